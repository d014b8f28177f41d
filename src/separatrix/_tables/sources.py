"""From the name of a table to its rows, whatever the format."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TextIO

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._runtime.pool import result_of
from separatrix._tables import samples
from separatrix._tables.arff import is_arff, read_arff, with_types
from separatrix._tables.cells import Origin
from separatrix._tables.decoding import as_text_stream
from separatrix._tables.delimited import Lines, first_rows, lines_below, read_blocks
from separatrix._tables.description import Layout
from separatrix._tables.dialect import find_dialect
from separatrix._tables.files import columns_in_path, files_of, is_many
from separatrix._tables.header import find_header
from separatrix._tables.options import ReadOptions
from separatrix._tables.packing import DAMAGE, open_unpacked
from separatrix._tables.parquet import ParquetFile
from separatrix._tables.svmlight import SparseTable, is_svmlight, read_svmlight
from separatrix._tables.table import Table
from separatrix._tables.text import counted
from separatrix._tables.workbook import read_workbook

Source = str | os.PathLike[str]
Blocks = Iterable[tuple[int, pl.DataFrame]]  # Each with the number of its first row.

_SIGNATURE_SIZE = 1 << 16  # ARFF and svmlight text may begin with long comments.
_COLUMNS_COMPARED = 5
_OTHER_FORMATS = {
    "JSON": rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
    "HTML or XML": rb"(?i)\s*<(?:!doctype|html|table|\?xml)\b",
    "a PDF": rb"%PDF-\d",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "a model": rb"separatrix model",
}


def name_of(source: Source) -> str:
    return "standard input" if source == "-" else os.fspath(source)


def read_whole(source: Source, wanted: Collection[str], options: ReadOptions) -> Table | SparseTable:
    batches: list[Any] = list(read_batches(source, wanted, options))
    if len(batches) == 1:
        return batches[0]
    if not is_many(source):
        cells = pl.concat((batch.cells for batch in batches), how="vertical_relaxed", rechunk=True)
        return replace(batches[0], cells=cells, rows=np.concatenate([batch.rows for batch in batches]))
    origin = batches[0].origin
    if len({batch.origin.decimal for batch in batches} - {None}) > 1:
        batches = [batch.with_decimal_points() for batch in batches]
        origin = replace(origin, decimal_shown="point")
    cells = pl.concat((batch.cells for batch in batches), how="vertical_relaxed", rechunk=True)
    return Table(cells, np.arange(1, cells.height + 1), origin, name_of(source))  # Numbered as the rows of one file.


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
    except (*DAMAGE, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if isinstance(error, OSError) and error.errno:  # The system's complaint, and not a decompressor's.
            raise
        raise ValueError(f"{name}: The file is damaged or cut short ({str(error).splitlines()[0]}).") from None


def read_ahead(batches: Iterator[Table | SparseTable]) -> Iterator[Table | SparseTable]:
    """The same batches, each read by another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        batch = next(batches, None)  # The first may wait on standard input, where Ctrl-C must reach it.
        while batch is not None:
            following = reader.submit(next, batches, None)
            yield batch
            batch = result_of(following)


def _batches_of_files(source: Source, wanted: Collection[str], options: ReadOptions) -> Iterator[Table]:
    names = None
    for file in files_of(source, options.note):
        constants = columns_in_path(file, source)
        for batch in read_batches(file, [name for name in wanted if name not in constants], options):
            if not isinstance(batch, Table):
                raise ValueError(f"{file}: svmlight text cannot be one of several files.")
            batch = batch.as_part(file, constants, names)
            names = batch.cells.columns
            yield batch


def _batches(
    source: Source, wanted: Collection[str], options: ReadOptions, stack: ExitStack
) -> Iterator[Table | SparseTable]:
    name = name_of(source)
    layout = Layout(missing=options.missing)
    if isinstance(source, str) and source.startswith(samples.PREFIX):
        yield from _tables([(1, samples.read_sample(source))], "typed", options, layout, name)
        return
    stream = open_unpacked(source, stack)
    start = stream.read(_SIGNATURE_SIZE)
    stream.seek(0)
    for other_format, signature in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise ValueError(f"This is {other_format}. Save the table as CSV, xlsx or Parquet.")
    if start.startswith(b"PAR1\x15"):
        yield from ParquetFile(stream, wanted).tables(options, name)
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        header, cells = read_workbook(stream.read(), wanted, options)
        layout = replace(layout, header=header.is_written)
        yield from _tables([(header.n_rows + 1, cells)], "sheet", options, layout, name)
    elif is_svmlight(start):
        yield read_svmlight(stream, options.first_index)
    elif is_arff(start):
        types, blocks = read_arff(stack.enter_context(as_text_stream(stream, options)))
        for table in _tables(blocks, "text", options, replace(layout, separator=","), name):
            yield with_types(table, types)
    else:
        yield from _delimited_tables(stack.enter_context(as_text_stream(stream, options)), wanted, options, name)


def _delimited_tables(stream: TextIO, wanted: Collection[str], options: ReadOptions, source: str) -> Iterator[Table]:
    lines = Lines(stream)
    first_lines = lines.first()
    dialect = find_dialect(first_lines, wanted, options)
    rows = first_rows(first_lines, dialect)
    header = find_header(rows, wanted, options)
    separator = " " if dialect.spaced_cell else dialect.separator
    layout = Layout(header.is_written, stream.encoding, separator, options.missing)
    body = lines_below(first_lines, rows[: header.n_rows])
    blocks = read_blocks(body, lines, dialect, header.names, header.n_rows + 1)
    yield from _tables(blocks, "text", options, layout, source)


def _tables(blocks: Blocks, format: str, options: ReadOptions, layout: Layout, source: str) -> Iterator[Table]:
    origin = None
    n_headers = 0
    for first, cells in blocks:
        origin = origin or Origin.of(cells, format, options, layout)
        table = Table(cells, np.arange(first, first + cells.height), origin, source)
        if format != "typed":
            is_header = _repeats_header(cells) if layout.header else np.zeros(cells.height, bool)
            n_headers += int(is_header.sum())
            table = table.filter(~(is_header | _is_empty(cells, format)))
        yield table
    if n_headers:
        options.note(f"Skipped {counted(n_headers, 'row')} in which the header is repeated.")


def _is_empty(cells: pl.DataFrame, format: str) -> Array:
    if cells.width == 1 and format == "text":  # A line of "" is a missing value, and is written to say so.
        return cells.to_series().is_null().to_numpy()
    empty = np.ones(cells.height, bool)
    for column in cells:
        blank = column.str.strip_chars() == "" if column.dtype == pl.String else column.is_null()
        empty &= blank.fill_null(True).to_numpy()
        if not empty.any():
            break
    return empty


def _repeats_header(cells: pl.DataFrame) -> Array:
    """As happens where files were joined end to end."""
    named = [column for column in cells[:, :_COLUMNS_COMPARED] if not column.name.startswith("unnamed ")]
    repeats = np.full(cells.height, len(named) > 1)
    for column in reversed(named):
        repeats &= column.dtype == pl.String and column.eq_missing(column.name).to_numpy()
        if not repeats.any():
            break
    return repeats
