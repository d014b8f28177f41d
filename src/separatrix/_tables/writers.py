"""Writing batches of rows as CSV, Parquet or xlsx."""

import errno
import gzip
import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from separatrix._tables.atomic import FilePath, replacing
from separatrix._tables.text import as_text, quote

Batches = Iterable[pl.DataFrame]

_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_SHEET_CELL = 32_767  # Characters.
_SHEET_DIGITS = 15
_BOOK_OPTIONS = {
    "constant_memory": True,
    "remove_timezone": True,
    "nan_inf_to_errors": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
}
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EPIPE, errno.EROFS, errno.EACCES)
_FORMULA = r"^\s*[-+=@]"
_HARMLESS = r"^\s*(?:[-+]+|[-+]\p{Sc}?[\d., ]+(?:[eE][-+]?\d+)?[%\p{Sc}]?)\s*$"


def write_table(batches: Batches, path: FilePath) -> None:
    """Write atomically, in the format that the name's ending asks for."""
    name = Path(path).name.lower()
    endings = [ending for ending in _WRITERS if name.endswith(ending)]
    if not endings and Path(name).suffix:
        raise ValueError(f"{path}: The name of the output must end in one of {', '.join(_WRITERS)}.")
    with replacing(path) as file:
        (_WRITERS[endings[0]] if endings else write_csv)(batches, file)


def write_csv(batches: Batches, file: Any, separator: str = ",") -> None:
    for number, batch in enumerate(batches):
        if number == 0:
            header = pl.DataFrame([_as_inert_text(as_text(batch.columns))]).transpose()
            file.write(header.write_csv(separator=separator, include_header=False).encode())
        inert = pl.DataFrame([_as_inert_text(_as_plain_cells(column)) for column in batch])
        lines = io.BytesIO()
        inert.write_csv(lines, separator=separator, include_header=False)
        file.write(lines.getbuffer())


def _as_plain_cells(column: pl.Series) -> pl.Series:
    """Parquet has types that CSV and sheets lack."""
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise ValueError(f"Column {quote(column.name)} holds {column.dtype} values. Write Parquet to keep it.")
    if column.dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    return column.dt.to_string("%T%.f") if column.dtype == pl.Time else column


def _as_inert_text(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    distinct = column.dtype.categories if isinstance(column.dtype, pl.Enum) else column.unique().cast(pl.String)
    formulas = distinct.filter(distinct.str.contains(_FORMULA) & ~distinct.str.contains(_HARMLESS))
    return column if formulas.is_empty() else column.cast(pl.String).replace(formulas, "'" + formulas)


def _write_gzipped_csv(batches: Batches, file: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as compressed:
        write_csv(batches, compressed)


def _write_parquet(batches: Batches, file: BinaryIO) -> None:
    """Polars cannot append to a file, so the batches wait on disk and are then streamed into one."""
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for number, batch in enumerate(batches):
            parts.append(Path(folder, f"{number}.parquet"))
            with _as_system_errors(pl.exceptions.PolarsError):
                batch.with_columns(pl.col(pl.Enum).cast(pl.String)).write_parquet(parts[-1], compression="lz4")
        with _as_system_errors(pl.exceptions.PolarsError):
            pl.scan_parquet(parts, glob=False).sink_parquet(file)


def _write_xlsx(batches: Batches, file: BinaryIO) -> None:
    import xlsxwriter  # Slow to import, and most output is CSV.

    packed = io.BytesIO()  # The library leaves its archive open if writing to a file fails.
    with (
        tempfile.TemporaryDirectory() as folder,
        _as_system_errors(xlsxwriter.exceptions.XlsxFileError),
        xlsxwriter.Workbook(packed, _BOOK_OPTIONS | {"tmpdir": folder}) as book,
    ):
        _fill_sheet(book.add_worksheet(), batches)
    file.write(packed.getbuffer())


def _fill_sheet(sheet: Any, batches: Batches) -> None:
    sheet.add_write_handler(str, _write_text)
    sheet.add_write_handler(int, _write_exact_number)
    sheet.add_write_handler(Decimal, _write_exact_number)
    row = 1
    for number, batch in enumerate(batches):
        if row + batch.height > _SHEET_ROWS or batch.width > _SHEET_COLUMNS:
            raise ValueError(f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns. Write CSV or Parquet.")
        if number == 0:
            sheet.write_row(0, 0, batch.columns)
        for cells in pl.DataFrame(list(map(_as_plain_cells, batch))).iter_rows():
            sheet.write_row(row, 0, cells)
            row += 1


@contextmanager
def _as_system_errors(kind: type[Exception]) -> Iterator[None]:
    """The libraries wrap an error such as a full disk in one of their own, of which only the words tell."""
    try:
        yield
    except (kind, OSError) as error:
        code = next((code for code in _WRITE_ERRORS if os.strerror(code) in str(error)), None)
        if code is None:
            raise
        raise OSError(code, os.strerror(code)) from None


def _write_text(sheet: Any, row: int, column: int, value: str, *style: Any) -> int:
    """The library's default would make formulas and links of some text."""
    if len(value) > _SHEET_CELL:
        raise ValueError(f"Row {row + 1} has a cell of over {_SHEET_CELL:,} characters. Write CSV or Parquet.")
    return sheet.write_string(row, column, value, *style)


def _write_exact_number(sheet: Any, row: int, column: int, value: int | Decimal, *style: Any) -> int:
    """A spreadsheet keeps 15 digits of a number, so a longer identifier goes in as text."""
    if abs(value) >= 10**_SHEET_DIGITS or Decimal(f"{value:.{_SHEET_DIGITS}g}") != value:
        return sheet.write_string(row, column, f"{Decimal(value):f}", *style)
    return sheet.write_number(row, column, value, *style)


_WRITERS: dict[str, Callable[[Batches, BinaryIO], None]] = {
    ".csv": write_csv,
    ".txt": write_csv,
    ".csv.gz": _write_gzipped_csv,
    ".tsv": lambda batches, file: write_csv(batches, file, "\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
