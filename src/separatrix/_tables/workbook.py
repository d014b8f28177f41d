"""Excel workbooks."""

import fnmatch
import io
import re
import zipfile
from collections.abc import Collection

import fastexcel
import polars as pl

from separatrix._tables import text
from separatrix._tables.header import find_header
from separatrix._tables.limits import MOST_SHEET_CELLS, ROWS_ABOVE_HEADER

_LAST_CELL = re.compile(r'dimension ref="\w+:([A-Z]{1,3})(\d+)"')


def read_workbook(content: bytes, wanted: Collection[str], sheet: str | None) -> tuple[int, pl.DataFrame]:
    """The number of the first row below the header, and the cells from there on."""
    try:
        _check_extent(content)
        book = fastexcel.read_excel(content)
        name, cells = _choose_sheet(book, wanted, sheet)
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise ValueError(f"This is not a readable workbook ({str(error).splitlines()[0]}).") from None
    position, names = find_header(cells.head(ROWS_ABOVE_HEADER + 1).rows(), wanted)
    columns = map(_exact, cells[position + 1 :], numbers[position + 1 :])
    return position + 2, pl.DataFrame(dict(zip(names, columns, strict=True)))


def _check_extent(content: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner would exhaust memory."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                corner = _LAST_CELL.search(sheet.read(4096).decode("latin-1"))
            if corner:
                width = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                if width * int(corner[2]) > MOST_SHEET_CELLS:
                    raise ValueError(
                        f"A sheet reaches to cell {corner[1]}{corner[2]}, past the limit of {MOST_SHEET_CELLS:,} "
                        "cells. Delete the rows and columns beyond the table."
                    )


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
