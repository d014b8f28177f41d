"""Excel workbooks."""

import fnmatch
import io
import re
import zipfile
from collections.abc import Collection
from typing import IO

import fastexcel
import polars as pl

from separatrix._tables import text
from separatrix._tables.header import Header, find_header
from separatrix._tables.limits import MOST_SHEET_CELLS, ROWS_ABOVE_HEADER
from separatrix._tables.options import ReadOptions

# A sheet has at most 2**20 rows, so only one that reaches past column GH can pass the limit on cells.
_FAR_COLUMN = re.compile(rb' r="([A-Z]{3}|[G-Z][A-Z])\d')
_ROW_NUMBER = re.compile(rb' r="[A-Z]+(\d+)"')
_CHUNK = 1 << 22
_OVERLAP = 32  # Bytes, so that no cell's address is cut in two.


def read_workbook(content: bytes, wanted: Collection[str], options: ReadOptions) -> tuple[Header, pl.DataFrame]:
    """The header, and the cells below it."""
    try:
        _check_extent(content)
        book = fastexcel.read_excel(content)
        name, cells = _choose_sheet(book, wanted, options.sheet)
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise ValueError(f"This is not a readable workbook ({str(error).splitlines()[0]}).") from None
    header = find_header(cells.head(ROWS_ABOVE_HEADER + 1).fill_null("").rows(), wanted, options)
    columns = map(_exact, cells[header.n_rows :], numbers[header.n_rows :])
    return header, pl.DataFrame(dict(zip(header.names, columns, strict=True)))


def _check_extent(content: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner would exhaust memory."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as sheet:
                letters, row = _last_cell(sheet)
            width = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1]))
            if width * row > MOST_SHEET_CELLS:
                raise ValueError(
                    f"A sheet reaches to cell {letters}{row}, past the limit of {MOST_SHEET_CELLS:,} "
                    "cells. Delete the rows and columns beyond the table."
                )


def _last_cell(sheet: IO[bytes]) -> tuple[str, int]:
    """The last column, if it is a far one, and the last row. A sheet need not declare its extent truly."""
    columns = {b"A"}
    row = 0
    chunk = b""
    while more := sheet.read(_CHUNK):
        chunk = chunk[-_OVERLAP:] + more
        columns.update(_FAR_COLUMN.findall(chunk))
        last_row = chunk[max(chunk.rfind(b"row ", 0, chunk.rfind(b"c r=") + 1), 0) :]
        row = max([row, *map(int, _ROW_NUMBER.findall(last_row))])
    return max(columns, key=lambda letters: (len(letters), letters)).decode(), row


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
    is_numeric = rounded.null_count() == texts.null_count() == numbers.null_count() and (rounded % 1 != 0).any()
    if is_numeric and not texts.str.contains(r"\.\d*0$").any():  # A cell such as 1.10 was typed as text.
        return numbers
    return numbers.cast(pl.String).zip_with((rounded != numbers).fill_null(False), texts)
