"""Excel workbooks."""

from collections.abc import Collection

import fastexcel
import polars as pl

from separatrix._tables import text
from separatrix._tables.header import find_header
from separatrix._tables.limits import ROWS_ABOVE_HEADER


def read_workbook(content: bytes, wanted: Collection[str], sheet: str | None) -> tuple[int, pl.DataFrame]:
    """The number of the first row below the header, and the cells from there on."""
    try:
        book = fastexcel.read_excel(content)
        name, cells = _choose_sheet(book, wanted, sheet)
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise ValueError(f"This is not a readable workbook ({str(error).splitlines()[0]}).") from None
    position, names = find_header(cells.head(ROWS_ABOVE_HEADER + 1).rows(), wanted)
    columns = map(_exact, cells[position + 1 :], numbers[position + 1 :])
    return position + 2, pl.DataFrame(dict(zip(names, columns, strict=True)))


def _choose_sheet(book: fastexcel.ExcelReader, wanted: Collection[str], sheet: str | None) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the only one that holds the wanted names."""
    names = book.sheet_names
    if sheet is not None:
        names = [name for name in names if name.casefold() == sheet.casefold()]
        if not names:
            raise ValueError(f"There is no sheet {text.quote(sheet)}. The sheets are {text.listing(book.sheet_names)}.")
    loaded = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names)
    sheets = {one.name: one.to_polars() for one in loaded if one.height and (sheet or one.visible == "visible")}
    if not sheets:
        raise ValueError("The table is empty.")
    suitable = [name for name, cells in sheets.items() if _holds(cells, wanted)] or [next(iter(sheets))]
    if len(suitable) > 1:
        raise ValueError(f"The table could be on any of the sheets {text.listing(suitable)}. Say which with --sheet.")
    return suitable[0], sheets[suitable[0]]


def _holds(cells: pl.DataFrame, wanted: Collection[str]) -> bool:
    head = text.keys(pl.concat(cells.head(ROWS_ABOVE_HEADER + 1).get_columns()))
    return set(text.keys(text.as_text(wanted))) <= set(head)


def _exact(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column with its numbers in full, since the library rounds them when it gives text."""
    rounded = texts.cast(pl.Float64, strict=False)
    if rounded.null_count() == texts.null_count() == numbers.null_count() and (rounded % 1 != 0).any():
        return numbers
    return numbers.cast(pl.String).zip_with((rounded != numbers).fill_null(False), texts)
