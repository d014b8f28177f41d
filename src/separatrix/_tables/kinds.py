"""Whether a column holds numbers, dates, categories or free text."""

import numpy as np
import polars as pl

from separatrix._tables import text
from separatrix._tables.cells import Cells
from separatrix._tables.quantities import PARSERS
from separatrix._tables.words import is_free_text

_MOST_EXAMINED = 5_000  # Distinct values.
_LARGEST_EXACT = 2**53  # Past this, double precision skips whole numbers.

# A few cells that are unlike the numbers or dates of their column are slips, and are reported.
_FEW_CELLS = 4
_FEW_SHARE = 0.05
# So are any number of cells in a few spellings, such as "refused", among values as varied as a measurement's.
_FEW_SPELLINGS = 3
_VARIED = 20


def kind_of(cells: Cells, missing: tuple[str, ...] | None) -> str:
    """The kind of a `Reading`."""
    column = cells.values
    if column.dtype.is_float() or column.dtype in (pl.Null, pl.Duration, pl.Time):
        return "number"
    if column.dtype.is_numeric():
        return "text" if _loses_digits(cells) else "number"
    if column.dtype.is_temporal():
        return "date"
    if column.dtype != pl.String:
        return "text"
    n_unread = cells.floats.null_count() - column.null_count()
    is_plain = n_unread <= _FEW_SHARE * column.count() and cells.floats.is_finite().any()
    kind = "number" if is_plain else _commonest_kind(column, missing)
    if kind == "number":
        return "text" if _has_leading_zeros(cells) or _loses_digits(cells) else kind
    return "words" if kind == "text" and is_free_text(column) else kind


def _commonest_kind(column: pl.Series, missing: tuple[str, ...] | None) -> str:
    if (n_distinct := column.n_unique()) > _MOST_EXAMINED:  # A sample of so varied a column holds enough values.
        column = column.sample(len(column) * _MOST_EXAMINED // n_distinct, seed=0)
    spellings, codes = text.factorize(column)
    is_filled = ~text.is_missing_quantity(spellings, missing)
    rows = text.tally(codes, len(spellings))[is_filled.to_numpy()]
    spellings = spellings.filter(is_filled)
    is_candidate = spellings.str.contains(r"[\d\p{Sc}]")  # "$ -" is a number without a digit.
    if 2 * rows[is_candidate.to_numpy()].sum() <= rows.sum():
        return "text"
    for kind, parse in PARSERS.items():
        first, second = parse(spellings).values()
        is_read = (first.is_not_null() | second.is_not_null()).to_numpy()
        strays = rows[~is_read]
        is_few = strays.sum() <= max(_FEW_CELLS, _FEW_SHARE * rows.sum())
        is_alike = len(strays) <= _FEW_SPELLINGS and np.count_nonzero(is_read) > _VARIED
        if 2 * strays.sum() < rows.sum() and (is_few or is_alike):
            return kind
    return "text"


def _has_leading_zeros(cells: Cells) -> bool:
    """Whether the column is of whole numbers, some written like 0215."""
    some = cells.floats.head(_MOST_EXAMINED)
    if (some.floor() != some).any():
        return False
    zeros = cells.values.filter(cells.values.str.starts_with("0") & (cells.values.str.len_bytes() > 1))
    return bool(zeros.str.contains(r"^\d+\s*$").any()) and not cells.values.str.contains(r"\d[.,]\d").any()


def _loses_digits(cells: Cells) -> bool:
    """Whether whole numbers that differ would be equal in double precision."""
    column, floats = cells.values, cells.floats
    if not (floats.abs() >= _LARGEST_EXACT).any():
        return False
    long = column.filter(floats.abs() >= _LARGEST_EXACT).cast(pl.String)
    return bool(long.str.contains(r"^-?\d+$").all()) and long.n_unique() > long.cast(pl.Float64).n_unique()
