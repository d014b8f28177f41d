"""CSV and TSV, a block at a time."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import chardet
import polars as pl

from separatrix._tables.header import find_header
from separatrix._tables.limits import LONGEST_CELL, LONGEST_LINE, ROWS_ABOVE_HEADER, batch_factor

BLOCK = 4_000_000  # Characters.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|"]


def as_text_stream(stream: IO[bytes], encoding: str | None) -> IO[str]:
    if encoding is None:
        sample = _telling_bytes(stream)
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise ValueError("This is not a CSV, TSV, xlsx, Parquet or svmlight file.")
    return io.TextIOWrapper(stream, encoding)


def _telling_bytes(stream: IO[bytes]) -> bytes:
    """The first stretch that is not plain ASCII, since that is where encodings differ."""
    first = stream.read(1 << 16)
    blocks = chain([first], iter(lambda: stream.read(1 << 16), b""))
    sample = next((block for block in blocks if not block.isascii()), first) + stream.read(1 << 12)
    stream.seek(0)
    return sample


class DelimitedFile:
    """Iterating gives blocks of text cells, each with the number of its first row."""

    def __init__(self, stream: IO[str], wanted: Collection[str], separator: str | None) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        self.stream = stream
        self.rows_read, self._block = 0, BLOCK
        start = self._read_block()
        self.separator = separator or _find_separator(start)
        lines = io.StringIO(start)
        head = list(islice(self._records(lines, n_lines=_count_lines(start)), ROWS_ABOVE_HEADER + 1))
        position, self.names = find_header(head, wanted)
        self.rows_read, self._block = position + 1, BLOCK * batch_factor(len(self.names))
        self._first_rows, self._rest_of_start = head[position + 1 :], lines.read()

    def __iter__(self) -> Iterator[tuple[int, pl.DataFrame]]:
        first, parts = self.rows_read + 1, []
        for cells in self._parts():
            parts.append(cells)
            self.rows_read += cells.height
            if self.rows_read > 2 * ROWS_ABOVE_HEADER:  # The rows read with the header are too few to judge by.
                yield first, pl.concat(parts)
                first, parts = self.rows_read + 1, []
        if parts:
            yield first, pl.concat(parts)

    def _parts(self) -> Iterator[pl.DataFrame]:
        yield self._frame(self._first_rows)
        yield from map(self._parse, filter(None, chain([self._rest_of_start], iter(self._read_block, ""))))

    def _read_block(self) -> str:
        return self.stream.read(self._block).replace("\0", "") + self._read_line()

    def _read_line(self) -> str:
        line = self.stream.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise ValueError(f"A line is longer than the limit of {LONGEST_LINE:,} characters.")
        return line.replace("\0", "")

    def _parse(self, block: str) -> pl.DataFrame:
        """Polars is fast but needs regular rows, so the others go to the standard library's parser."""
        if self._is_quoted_plainly(block) and not _may_hold_a_long_cell(block):
            header = self.separator.join(map(str, range(len(self.names))))
            with suppress(pl.exceptions.PolarsError):
                cells = pl.read_csv(f"{header}\n{block}".encode(), separator=self.separator, infer_schema=False)
                cells.columns = self.names
                return cells
        return self._frame(self._records(io.StringIO(block), n_lines=_count_lines(block)))

    def _is_quoted_plainly(self, block: str) -> bool:
        """Whether quotes only ever enclose a whole cell on one line."""
        if '"' not in block:
            return True
        edge = rf"\x{{{ord(self.separator):x}}}\n"
        cell = rf'(?:[^"{edge}]*|"(?:[^"\n]|"")*")'
        return pl.Series([block]).str.contains(rf"\A{cell}(?:[{edge}]{cell})*\z").item()

    def _records(self, lines: Iterable[str], n_lines: int) -> Iterator[list[str]]:
        """Parse lines, and read on from the file if the last one ends inside a quoted cell."""
        every_line = chain(lines, iter(self._read_line, ""))
        reader = csv.reader(every_line, delimiter=self.separator, skipinitialspace=True, strict=True)
        row = self.rows_read + 1
        try:
            for record in reader:
                yield record
                row += 1
                if reader.line_num >= n_lines:
                    return
        except csv.Error as error:
            raise ValueError(f"Row {row} has an unmatched quote or too long a cell ({error}).") from None

    def _frame(self, records: Iterable[list[str]]) -> pl.DataFrame:
        width, rows = len(self.names), []
        for row, record in enumerate(records, self.rows_read + 1):
            if len(record) > width and any(map(str.strip, record[width:])):
                raise ValueError(
                    f"Row {row} has {len(record)} cells, but the header has {width}. Quote those that hold "
                    f"{self.separator!r}, or name another separator with --separator."
                )
            rows.append(record if len(record) == width else (record + [""] * width)[:width])
        columns = zip(*rows, strict=True) if rows else [()] * width
        return pl.DataFrame(dict(zip(self.names, columns, strict=True)), dict.fromkeys(self.names, pl.String))


def _count_lines(block: str) -> int:
    return block.count("\n") + (not block.endswith("\n"))


def _may_hold_a_long_cell(block: str) -> bool:
    """A cell past the limit leaves some stretch of half that length without a line end."""
    half = LONGEST_CELL // 2
    return any(block.find("\n", first, first + half) < 0 for first in range(0, len(block) - half, half))


def _find_separator(start: str) -> str:
    lines = [line for line in start[:20_000].split("\n") if line.strip()][: 2 * ROWS_ABOVE_HEADER]
    sample = "\n".join(lines[:-1] if len(lines) > 5 else lines)
    candidates = [separator for separator in _SEPARATORS if separator in sample] or [","]
    if len(candidates) == 1:
        return candidates[0]
    import clevercsv  # Slow to import, and there is often nothing to choose between.

    dialect = clevercsv.Sniffer().sniff(sample, candidates)
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]
