"""Whether a column holds numbers, dates, categories or free text."""

import re

import numpy as np
import polars as pl

from separatrix._tables import text
from separatrix._tables.cells import Cells
from separatrix._tables.quantities import PARSERS
from separatrix._tables.words import is_free_text

_MOST_EXAMINED = 5_000  # Distinct values.
_FEW_DISTINCT = 500  # With no more among its first cells, a column's values need not be counted.
_LARGEST_EXACT = 2**53  # Past this, double precision skips whole numbers.
_DIGIT_OR_DASH = re.compile(r"\d|\S\s*-|-\s*\S")
_OTHER_WORD = re.compile(r"(?i)@|(?<![a-z])(?!jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec|[a-z]+day|tue|thu)[a-z]{4}")

# A few cells that are unlike the numbers or dates of their column are slips, and are reported.
_FEW_CELLS = 4
_FEW_SHARE = 0.05
# So are any number of cells in a few spellings, such as "refused", among values as varied as a measurement's.
_FEW_SPELLINGS = 3
_VARIED = 20


def kind_of(cells: Cells, missing: tuple[str, ...] | None) -> str:
    """The kind of a `Reading`."""
    column = cells.values
    if column.dtype != pl.String:
        return _kind_of_type(cells)
    n_unread = cells.floats.null_count() - column.null_count()
    is_plain = n_unread <= _FEW_SHARE * column.count() and (cells.has_fractions or np.isfinite(cells.array).any())
    kind = "number" if is_plain else _commonest_kind(cells, missing)
    if kind == "number":
        return "text" if not cells.has_fractions and (_has_leading_zeros(cells) or _loses_digits(cells)) else kind
    return "words" if kind == "text" and is_free_text(column) else kind


def _kind_of_type(cells: Cells) -> str:
    dtype = cells.values.dtype
    if dtype.is_float() or dtype in (pl.Null, pl.Duration, pl.Time):
        return "number"
    if dtype.is_numeric():
        return "text" if _loses_digits(cells) else "number"
    return "date" if dtype.is_temporal() else "text"


def _commonest_kind(cells: Cells, missing: tuple[str, ...] | None) -> str:
    column = cells.values
    n_distinct = column.n_unique() if column.head(_MOST_EXAMINED).n_unique() > _FEW_DISTINCT else 0
    if n_distinct > _MOST_EXAMINED:  # A sample of so varied a column holds enough values.
        spellings, codes = text.factorize(column.sample(len(column) * _MOST_EXAMINED // n_distinct, seed=0))
    else:
        spellings, codes = cells.factorized
    rows = text.tally(codes, len(spellings))
    is_filled = ~text.is_missing_quantity(spellings, missing).to_numpy()
    is_candidate = np.array([_may_be_quantity(spelling) for spelling in spellings.to_list()], bool)
    if 2 * rows[is_candidate & is_filled].sum() <= rows[is_filled].sum():
        return "text"
    spellings = spellings.filter(is_filled)
    rows = rows[is_filled]
    for kind, parse in PARSERS.items():
        first, second = parse(spellings).values()
        is_read = (first.is_not_null() | second.is_not_null()).to_numpy()
        strays = rows[~is_read]
        is_few = strays.sum() <= max(_FEW_CELLS, _FEW_SHARE * rows.sum())
        is_alike = len(strays) <= _FEW_SPELLINGS and np.count_nonzero(is_read) > _VARIED
        if 2 * strays.sum() < rows.sum() and (is_few or is_alike):
            return kind
    return "text"


def _may_be_quantity(spelling: str) -> bool:
    """A quick look, which spares most text the parsers. A spreadsheet writes 0 as "$ -", with no digit."""
    return bool(_DIGIT_OR_DASH.search(spelling)) and not _OTHER_WORD.search(spelling)


def _has_leading_zeros(cells: Cells) -> bool:
    """Whether some cell is written like 0215, and none has a decimal mark."""
    if cells.values.str.starts_with("0").sum() <= np.count_nonzero(cells.array == 0):
        return False
    return bool(cells.values.str.contains(r"^0\d+\s*$").any() and not cells.values.str.contains(r"\d[.,]\d").any())


def _loses_digits(cells: Cells) -> bool:
    """Whether whole numbers that differ would be equal in double precision."""
    is_long = np.abs(cells.array) >= _LARGEST_EXACT
    if not is_long.any():
        return False
    long = cells.values.filter(is_long).cast(pl.String)
    return bool(long.str.contains(r"^-?\d+$").all()) and long.n_unique() > long.cast(pl.Float64).n_unique()
