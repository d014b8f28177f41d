"""When two pieces of text mean the same, and when one means nothing."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array

MISSING = ["", "?", "NA", "N/A", "N.A.", "NAN", "NAT", "NULL", "<NA>", "(NULL)", "\\N", "#N/A", "#NA"]
MISSING += ["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
# These can be real categories or labels, so they mean "missing" only among numbers and dates.
MISSING_QUANTITY = [
    *MISSING,
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
    "NONE",
    "NIL",
    "MISSING",
    "UNKNOWN",
    "-NAN",
]


def as_text(values: Iterable[Any]) -> pl.Series:
    return pl.Series([str(value) for value in values], dtype=pl.String)


def tidy(texts: pl.Series) -> pl.Series:
    """One spelling of each accent, and no stray spaces or invisible characters."""
    return texts.str.normalize("NFC").str.replace_all(r"[\s\p{Cc}\u200b\ufeff]+", " ").str.strip_chars()


def keys(texts: pl.Series) -> pl.Series:
    """What names, categories and labels are compared by: letter case is ignored, and 1.0 is 1."""
    return tidy(texts).str.to_uppercase().str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "$1")


def positions(texts: pl.Series, among: pl.Series, *, otherwise: int = -1) -> Array:
    """Where each text stands among others, by its key."""
    place = {key: number for number, key in enumerate(keys(among))}
    return np.array([place.get(key, otherwise) for key in keys(texts)], np.int32)


def factorize(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct values as text, and each row's position among them. Costly work is done on the former."""
    if isinstance(column.dtype, pl.Enum):
        return column.dtype.categories, column.to_physical()
    distinct = column.unique().drop_nulls()
    if column.dtype == pl.String:
        return distinct, column.cast(pl.Enum(distinct)).to_physical()
    codes = column.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    return distinct.cast(pl.String), codes.cast(pl.UInt32)


def codes_or(codes: pl.Series, otherwise: int) -> Array:
    return codes.cast(pl.Int64).fill_null(otherwise).to_numpy()


def tally(codes: pl.Series, size: int, weights: Array | None = None) -> Array:
    """How many rows hold each code."""
    return np.bincount(codes_or(codes, size), weights, size + 1)[:size]


def unify(column: pl.Series) -> pl.Series:
    """An Enum in which each value has its commonest spelling, and missing values are null."""
    distinct, codes = factorize(column)
    spellings = pl.DataFrame({"text": tidy(distinct), "key": keys(distinct), "rows": tally(codes, len(distinct))})
    commonest = pl.col("text").sort_by("rows", "text", descending=[True, False]).first().over("key")
    means_something = ~pl.col("key").is_in(MISSING) & (pl.col("rows") > 0)
    chosen = spellings.select(pl.when(means_something).then(commonest)).to_series()
    return chosen.cast(pl.Enum(chosen.drop_nulls().unique().sort())).gather(codes).alias(column.name)


def quote(text: object) -> str:
    """A value for a one-line message."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
