"""When two pieces of text mean the same, and when one means nothing."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array

MISSING: tuple[str, ...] = ("", "?", "NA", "N/A", "N.A.", "NAN", "NAT", "NULL", "<NA>", "(NULL)", "\\N", "#N/A", "#NA")
MISSING += ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
# These can be real categories or labels, so they mean "missing" only among numbers and dates.
MISSING_QUANTITY = (*MISSING, "-", "--", "---", "–", "—", ".", "..", "...", "NONE", "NIL", "MISSING", "UNKNOWN", "-NAN")

TRUTHS = dict.fromkeys(["TRUE", "T", "YES", "Y", "1"], "1") | dict.fromkeys(["FALSE", "F", "NO", "N", "0"], "0")
STRAY_AT_START = "'\"`‘“"
STRAY_AT_END = ".,;'\"`’”。"


class Leeway(Enum):
    """How far a spelling may be from the one that it stands for."""

    SPACES = auto()
    BOOLEANS = auto()  # Also case, width and stray punctuation, and 1 or yes for true.
    ANSWERS = auto()  # Also 1 or true for yes, and the other way round.


def as_text(values: Iterable[Any]) -> pl.Series:
    return pl.Series([str(value) for value in values], dtype=pl.String)


def tidy(texts: pl.Series) -> pl.Series:
    """One spelling of each accent, and no stray spaces or invisible characters."""
    return texts.str.normalize("NFC").str.replace_all(r"[\s\p{Cc}\u200b\ufeff]+", " ").str.strip_chars()


def keys(texts: pl.Series) -> pl.Series:
    """What names, categories and labels are compared by: letter case and width are ignored, and 1.0 is 1."""
    return without_zero_fraction(tidy(texts.str.normalize("NFKC")).str.to_uppercase())


def without_zero_fraction(texts: pl.Series) -> pl.Series:
    return texts.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "$1")


def without_punctuation(texts: pl.Series) -> pl.Series:
    """Without a stray full stop, comma or quote at the end, or quote at the start."""
    return texts.str.replace(f"^[{STRAY_AT_START}]*(.*?[^{STRAY_AT_END} ])[{STRAY_AT_END} ]*$", "$1")


def loose_keys(texts: pl.Series) -> pl.Series:
    """Keys that also ignore stray punctuation, and the leading zeros that a spreadsheet takes from a code."""
    return without_punctuation(keys(texts)).str.replace(r"^0+([0-9]+)$", "$1")


def truth_keys(texts: pl.Series) -> pl.Series:
    """The text 1 for true, yes and the like, 0 for their opposites, and otherwise null."""
    return loose_keys(texts).replace_strict(TRUTHS, default=None)


def is_missing(texts: pl.Series, spellings: Iterable[str]) -> pl.Series:
    """Whether each text is empty or one of the spellings."""
    return keys(texts).is_in(_keys_of(("", *spellings)))


def is_missing_quantity(texts: pl.Series, chosen: Iterable[str] | None = None) -> pl.Series:
    """Among numbers and dates the usual spellings can mean nothing else, so the user's are added to them."""
    return is_missing(texts, (*MISSING_QUANTITY, *(chosen or ())))


@lru_cache(16)
def _keys_of(spellings: tuple[str, ...]) -> pl.Series:
    return keys(as_text(spellings)).implode()


def positions(texts: pl.Series, among: pl.Series, *, otherwise: int = -1, leeway: Leeway = Leeway.BOOLEANS) -> Array:
    """Where each text stands among others: as it is written, or else by the first key that only one of them has."""
    places = np.full(len(texts), -1, np.int32)
    for key in spelling_keys(among, leeway):
        unplaced = np.flatnonzero(places < 0)
        if not unplaced.size:
            break
        known = key(among).to_list()
        repeats = Counter(known)
        place = {one: number for number, one in enumerate(known) if repeats[one] == 1}
        places[unplaced] = [place.get(one, -1) for one in key(texts.gather(unplaced))]
    return np.where(places < 0, np.int32(otherwise), places)


def spelling_keys(among: pl.Series, leeway: Leeway) -> Iterator[Callable[[pl.Series], pl.Series]]:
    """The ways in which a text can match one of these, strictest first."""
    yield from (pl.Series.clone, tidy)
    if leeway is Leeway.SPACES:
        return
    yield from (keys, loose_keys)
    is_pair = len(among) == 2 and set(truth_keys(among)) == {"0", "1"}
    if is_pair and (leeway is Leeway.ANSWERS or "TRUE" in keys(among)):
        yield truth_keys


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


def quote(text: object) -> str:
    """A value for a one-line message."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(texts: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
