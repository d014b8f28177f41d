"""Columns of text, and text in messages."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._tables import spellings

_LONGEST_QUOTE = 60


def as_text(values: Iterable[Any]) -> pl.Series:
    return pl.Series([str(value) for value in values], dtype=pl.String)


def tidy(texts: pl.Series) -> pl.Series:
    return _each(spellings.tidy, texts)


def keys(texts: pl.Series) -> pl.Series:
    return _each(spellings.key, texts)


def _each(change: Callable[[str], str], texts: pl.Series) -> pl.Series:
    return pl.Series(texts.name, [text and change(text) for text in texts.to_list()], pl.String)


def is_missing(texts: pl.Series, chosen: tuple[str, ...] | None = None) -> pl.Series:
    """Whether each text is empty, or one of the `chosen` spellings, or by default one of the usual."""
    return _has_key(texts, spellings.missing_keys(spellings.MISSING if chosen is None else chosen))


def _has_key(texts: pl.Series, absent: frozenset[str]) -> pl.Series:
    return pl.Series([spellings.key(text or "") in absent for text in texts.to_list()], dtype=pl.Boolean)


def is_missing_quantity(texts: pl.Series, chosen: tuple[str, ...] | None = None) -> pl.Series:
    return _has_key(texts, spellings.missing_quantity_keys(chosen))


def positions(texts: pl.Series, among: pl.Series) -> Array:
    """Where each text stands among others, as it is written or else by a key that only one of them has, or -1."""
    return np.array(spellings.places_of(texts.to_list(), among.to_list(), spellings.Leeway.BOOLEANS), np.int32)


def factorize(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct values as text, and each row's position among them. Costly work is done on the former."""
    if isinstance(column.dtype, pl.Enum):
        return column.dtype.categories, column.to_physical()
    distinct = column.unique().drop_nulls() if column.has_nulls() else column.unique()
    if column.dtype == pl.String:
        return distinct, column.cast(pl.Enum(distinct)).to_physical()
    codes = column.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    return distinct.cast(pl.String), codes.cast(pl.UInt32)


def codes_or(codes: pl.Series, otherwise: int) -> Array:
    wide = codes.cast(pl.Int64)
    return (wide.fill_null(otherwise) if codes.has_nulls() else wide).to_numpy()


def tally(codes: pl.Series, size: int, weights: Array | None = None) -> Array:
    """How many rows hold each code."""
    return np.bincount(codes_or(codes, size), weights, size + 1)[:size]


def quote(text: object) -> str:
    """A value for a one-line message."""
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - len("...")] + "...")


def listing(texts: Sequence[object], most: int = 12) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
