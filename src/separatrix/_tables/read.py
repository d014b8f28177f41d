"""`read_table`."""

import logging
from collections.abc import Collection

import polars as pl

from separatrix._tables import categories, words
from separatrix._tables.footers import without_footer
from separatrix._tables.identifiers import is_plainly_unique
from separatrix._tables.kinds import kind_of
from separatrix._tables.labels import read_labels, whole_numbers_or_text
from separatrix._tables.options import ReadOptions
from separatrix._tables.sources import Source, read_whole
from separatrix._tables.svmlight import SparseTable
from separatrix._tables.table import Table, describe
from separatrix._tables.text import factorize, listing


def read_table(
    source: Source,
    target: str | None = None,
    *,
    categorical: Collection[str] = (),
    header: bool | None = None,
    case: str | None = None,
    missing: Collection[str] | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    first_index: int | None = None,
) -> pl.DataFrame | SparseTable:
    """Read a table as a person or a program saved it.

    What was skipped, merged or detected is logged as a warning, under the name "separatrix".

    Parameters
    ----------
    source : str or path
        A text file of rows, a workbook, Parquet, ARFF or svmlight text, perhaps compressed, or a folder of them.
        "-" is standard input, and "sample:iris" is one of scikit-learn's small tables.
    target : str, optional
        The column of labels. The header is the row that holds this name. The column is returned
        under it, and may mix numbers with text.
    categorical : collection of str
        Columns to read as categories whatever they hold.
    header : bool, optional
        False for a table with no header, whose columns are named "1", "2" and so on. True for
        one whose header looks like data.
    case : {"keep", "fold"}, optional
        Whether letter case tells categories apart. By default it does not, and short codes that
        differ by it alone are an error.
    missing : collection of str, optional
        The spellings of a missing value, in place of the usual ones. An empty cell is always missing.
    decimal : {"point", "comma"}, optional
        The decimal mark of columns that do not show it, such as one of values like 1,234.
    dates : {"day-first", "month-first"}, optional
        The order in columns that do not show it, such as one of dates like 01/02/2024.
    separator, encoding : str, optional
        Those of a text file, in place of the ones detected.
    sheet : str, optional
        The sheet of a workbook, if several could be the table.
    first_index : {0, 1}, optional
        The number of an svmlight file's first column. By default 1, unless there is a column 0.

    Returns
    -------
    polars.DataFrame or SparseTable
        Columns of numbers, dates and text, null where a value is missing. For svmlight text, a named
        tuple of a CSR matrix `X`, the labels `y` and `first_index`.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or a column of numbers or dates holds a stray value.
    """
    spellings = None if missing is None else tuple(map(str, [missing] if isinstance(missing, str) else missing))
    note = logging.getLogger("separatrix").warning
    options = ReadOptions(
        decimal, dates, separator, encoding, sheet, first_index, header, case, spellings, on_note=note
    )
    wanted = [] if target is None else [target]
    table = read_whole(source, wanted, options)
    if isinstance(table, SparseTable):
        return table
    table = without_footer(table)
    columns = {name: _categories(table, name) for name in table.find(categorical)}
    for name, spelling in zip(table.find(wanted), wanted, strict=True):
        columns[name] = _labels(table, name).alias(spelling)
    if index := [name for name in table.origin.index if name not in columns]:
        note(f"Left out {listing(index)}, where pandas stored its index.")
    names = table.without(index).cells.columns
    return pl.DataFrame([columns[name] if name in columns else _column(table, name) for name in names])


def _categories(table: Table, name: str) -> pl.Series:
    return categories.describe(table.column(name), table.choices()._replace(as_written=True))[1].cast(pl.Categorical)


def _labels(table: Table, name: str) -> pl.Series:
    if name in table.origin.numbered:
        return table.cells[name].cast(pl.String).cast(table.origin.numbered[name])
    if table.cells[name].dtype != pl.String:
        return table.cells[name]
    spellings, codes = factorize(read_labels(table, name))
    return whole_numbers_or_text(spellings).gather(codes)


def _column(table: Table, name: str) -> pl.Series:
    cells = table.column(name)
    choices = table.choices()
    if cells.values.dtype != pl.String and not (choices.missing and cells.values.dtype.is_numeric()):
        return cells.values
    kind = kind_of(cells, choices.missing)
    if kind == "text" and is_plainly_unique(cells.values):  # An identifier has no spellings to unite.
        return words.read(cells, choices.missing).str.strip_chars()
    reading, values = describe(cells, kind, choices)
    if kind == "number" and cells.values.dtype == pl.String:
        whole = cells.values.cast(pl.Int64, strict=False)
        if whole.null_count() == values.null_count() and not choices.missing:
            return whole
    if kind == "text":  # An encoder takes a Categorical exactly as it is, and so needs no options of its own.
        return values.cast(pl.Categorical if reading.case == "keep" or choices.missing is not None else pl.String)
    return values
