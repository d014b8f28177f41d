"""From the name of a table to its rows, whatever the format."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import polars as pl

from separatrix._tables import samples
from separatrix._tables.delimited import DelimitedFile, as_text_stream
from separatrix._tables.files import columns_in_path, files_of, is_many
from separatrix._tables.limits import check_width
from separatrix._tables.svmlight import SparseTable, is_svmlight, read_svmlight
from separatrix._tables.table import Conventions, Table
from separatrix._tables.workbook import read_workbook

Source = str | os.PathLike[str]
Blocks = Iterable[tuple[int, pl.DataFrame]]  # Each with the number of its first row.

PARQUET_BATCH = 1_000_000  # Cells.


@dataclass(frozen=True)
class ReadOptions:
    """What the user says where a file does not speak for itself. `read_table` explains each."""

    decimal: str | None = None
    dates: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    first_index: int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma"):
            raise ValueError(f"decimal must be 'point' or 'comma', not {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first"):
            raise ValueError(f"dates must be 'day-first' or 'month-first', not {self.dates!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"separator must be one character, such as ';', not {self.separator!r}.")
        if self.first_index not in (None, 0, 1):
            raise ValueError(f"first_index must be 0 or 1, not {self.first_index!r}.")


def name_of(source: Source) -> str:
    return "standard input" if source == "-" else os.fspath(source)


def read_whole(source: Source, wanted: Collection[str], options: ReadOptions) -> Table | SparseTable:
    batches: list[Any] = list(read_batches(source, wanted, options))
    if len(batches) == 1:
        return batches[0]
    if is_many(source):  # Their rows are numbered as those of one file.
        cells = pl.concat((batch.with_decimal_points().cells for batch in batches), how="vertical_relaxed")
        conventions = Conventions.of(cells, None, "point", options.dates)
        return Table(cells.rechunk(), np.arange(1, cells.height + 1), conventions, name_of(source))
    cells = pl.concat((batch.cells for batch in batches), rechunk=True)
    return replace(batches[0], cells=cells, rows=np.concatenate([batch.rows for batch in batches]))


def read_batches(source: Source, wanted: Collection[str], options: ReadOptions) -> Iterator[Table | SparseTable]:
    """At least one batch, from below the header that holds the `wanted` names."""
    if is_many(source):
        yield from _batches_of_files(source, wanted, options)
        return
    name = name_of(source)
    try:
        with ExitStack() as stack:
            yield from _batches(source, wanted, options, stack)
    except UnicodeError as error:
        raise ValueError(f"{name}: The text cannot be decoded ({error}). Name its encoding with --encoding.") from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{name}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{name}: The file is damaged or cut short ({str(error).splitlines()[0]}).") from None


def _batches_of_files(source: Source, wanted: Collection[str], options: ReadOptions) -> Iterator[Table]:
    names = None
    for file in files_of(source):
        constants = columns_in_path(file, source)
        for batch in read_batches(file, [name for name in wanted if name not in constants], options):
            if not isinstance(batch, Table):
                raise ValueError(f"{file}: svmlight text cannot be one of several files.")
            batch = batch.as_part(file, constants, names)
            names = batch.cells.columns
            yield batch


def read_ahead(batches: Iterator[Table | SparseTable]) -> Iterator[Table | SparseTable]:
    """The same batches, each read by another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        batch = next(batches, None)  # The first may wait on standard input, where Ctrl-C must reach it.
        while batch is not None:
            following = reader.submit(next, batches, None)
            yield batch
            batch = following.result()


def _batches(
    source: Source, wanted: Collection[str], options: ReadOptions, stack: ExitStack
) -> Iterator[Table | SparseTable]:
    def tables(blocks: Blocks, separator: str | None = None) -> Iterator[Table]:
        conventions = None
        for first, cells in blocks:
            conventions = conventions or Conventions.of(cells, separator, options.decimal, options.dates)
            yield Table(cells, np.arange(first, first + cells.height), conventions, name_of(source))

    if isinstance(source, str) and source.startswith(samples.PREFIX):
        yield from tables([(1, samples.read_sample(source))])
        return
    stream = _open(source, stack)
    start = stream.read(1 << 16)
    stream.seek(0)
    if start.startswith(b"PAR1\x15"):
        yield from tables(_parquet_blocks(stream))
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield from map(_without_empty_rows, tables([read_workbook(stream.read(), wanted, options.sheet)]))
    elif is_svmlight(start):
        yield read_svmlight(stream, options.first_index)
    else:
        file = DelimitedFile(stack.enter_context(as_text_stream(stream, options.encoding)), wanted, options.separator)
        yield from map(_without_empty_rows, tables(file, file.separator))


def _open(source: Source, stack: ExitStack) -> IO[bytes]:
    """The uncompressed bytes, in a stream that can be rewound."""
    stream: Any = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))  # noqa: SIM115
    if source == "-" or not stream.seekable():
        stream = _spooled(stream, stack)
    is_gzip = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    if is_gzip:
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
    return stream


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _parquet_blocks(stream: IO[bytes]) -> Blocks:
    scan = pl.scan_parquet(stream.read() if isinstance(stream, gzip.GzipFile) else stream)
    width = len(scan.collect_schema())
    check_width(width)
    size = max(1_000, PARQUET_BATCH // max(width, 1))
    for first in range(0, max(scan.select(pl.len()).collect().item(), 1), size):
        yield first + 1, scan.slice(first, size).collect()


def _without_empty_rows(table: Table) -> Table:
    empty = np.ones(len(table), bool)
    for column in table.cells:
        blank = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        empty &= blank.fill_null(True).to_numpy()
        if not empty.any():
            break
    return table.filter(~empty)
