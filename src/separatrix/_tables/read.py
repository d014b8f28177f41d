"""`read_table`."""

from collections.abc import Collection

import polars as pl

from separatrix._tables.footers import without_footer
from separatrix._tables.labels import whole_numbers_or_text
from separatrix._tables.sources import ReadOptions, Source, read_whole
from separatrix._tables.svmlight import SparseTable
from separatrix._tables.table import Table


def read_table(
    source: Source,
    target: str | None = None,
    *,
    categorical: Collection[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    first_index: int | None = None,
) -> pl.DataFrame | SparseTable:
    """Read a table as a person or a program saved it.

    Parameters
    ----------
    source : str or path
        A CSV or TSV file (which may be gzipped), a workbook, a Parquet file or svmlight text.
        "-" is standard input, and "sample:iris" is one of scikit-learn's small tables.
    target : str, optional
        The column of labels. The header is the row that holds this name. The column is returned
        under it, and may mix numbers with text.
    categorical : collection of str
        Columns to read as categories whatever they hold.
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
    options = ReadOptions(decimal, dates, separator, encoding, sheet, first_index)
    wanted = [] if target is None else [target]
    table = read_whole(source, wanted, options)
    if isinstance(table, SparseTable):
        return table
    table = without_footer(table)
    columns = {name: table.text(name).cast(pl.Categorical) for name in table.find(categorical)}
    for name, spelling in zip(table.find(wanted), wanted, strict=True):
        columns[name] = _labels(table, name).alias(spelling)
    return pl.DataFrame([columns[name] if name in columns else _column(table, name) for name in table.cells.columns])


def _labels(table: Table, name: str) -> pl.Series:
    if table.cells[name].dtype != pl.String:
        return table.cells[name]
    return whole_numbers_or_text(table.text(name).cast(pl.String))


def _column(table: Table, name: str) -> pl.Series:
    cells = table.cells[name]
    if cells.dtype != pl.String:
        return cells
    kind = table.kind(name)
    values = table.read(name, kind)
    if kind == "number" and (whole := cells.cast(pl.Int64, strict=False)).null_count() == values.null_count():
        return whole
    return values.cast(pl.String) if kind == "text" else values
