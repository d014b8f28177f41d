"""CSV, TSV and columns lined up with spaces, a block at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

import polars as pl

from separatrix._tables.dialect import MASKS, Dialect
from separatrix._tables.footers import TOTAL
from separatrix._tables.header import DECORATION
from separatrix._tables.limits import LONGEST_CELL, LONGEST_LINE, ROWS_ABOVE_HEADER, batch_factor

BLOCK = 4_000_000  # Characters.
_LONGEST_FOOTER = 12  # Lines.
_FIRST_LINES_SIZE = 32_000_000  # Characters. The header of a very wide table is sought among fewer rows.
# An extra cell at the end of each line shows where its row ends, since Polars would pad a short row in silence.
_END = "\0"
_END_OF_FILE = "\x1a"  # As DOS marks it.
# A comment, or a database client's count.
_REMARK = r"^\s*(?:#+(?:\s|$|[A-Za-z][a-z])|\(\d+\srows?\b|\d+\srows?\s(?:in\sset|selected))"


class Lines:
    """The lines of a text stream, each with its line end and without the NULs that some programs pad with."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def take(self, count: int) -> list[str]:
        """Fewer at the end of the stream."""
        return list(islice(iter(self._next, ""), count))

    def first(self) -> list[str]:
        """Enough to find the dialect and the header in."""
        lines: list[str] = []
        size = 0
        while len(lines) < 2 * ROWS_ABOVE_HEADER + 2 and size < _FIRST_LINES_SIZE and (line := self._next()):
            lines.append(line)
            size += len(line)
        return lines

    def block(self, size: int) -> str:
        """Whole lines, of about this many characters."""
        block = self._stream.read(size).replace("\0", "") + self._next()
        return block if block.endswith("\n") or not block else block.rstrip(_END_OF_FILE) + "\n"

    def _next(self) -> str:
        line = self._stream.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise ValueError(f"A line is longer than the limit of {LONGEST_LINE:,} characters.")
        is_ended = line.endswith("\n") or not line
        return (line if is_ended else line.rstrip(_END_OF_FILE) + "\n").replace("\0", "")


def first_rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """The cells of the rows among which the header is sought, each row as long as it was written."""
    rows = dialect.masked(dialect.with_separators("".join(lines)))[0].split("\n")[:-1]
    return [dialect.cells_of(row) for row in rows[: ROWS_ABOVE_HEADER + 1]]


def lines_below(lines: list[str], rows: list[list[str]]) -> list[str]:
    """The lines that follow these first rows."""
    return lines[sum(1 + "".join(row).count("\n") for row in rows) :]


def read_blocks(
    first_lines: list[str], lines: Lines, dialect: Dialect, names: list[str], first: int
) -> Iterator[tuple[int, pl.DataFrame]]:
    """At least one block of text cells, each with the number of its first row."""
    dialect = replace(dialect, usual_width=dialect.usual_width and len(names))
    ahead = first_lines
    open_row = ""
    while True:
        block = "".join(ahead) + lines.block(BLOCK * batch_factor(len(names)))
        ahead = lines.take(_LONGEST_FOOTER)
        is_last = len(ahead) < _LONGEST_FOOTER
        block = open_row + dialect.with_separators(block + "".join(ahead) * is_last)
        rows, open_row = dialect.rows_of(block)
        if open_row and is_last:  # No later quote can close it, but it may be a stray.
            rows, open_row = dialect.masked(block)
        _refuse_long_cells(rows, dialect, first)
        cells = _parse(rows, dialect, len(names), first, is_last)
        if len(open_row) > LONGEST_CELL or (open_row and is_last):
            raise ValueError(f"Row {first + cells.height} has an unmatched quote or too long a cell.")
        cells.columns = names
        yield first, cells
        if is_last:
            return
        first += cells.height


def _parse(rows: str, dialect: Dialect, width: int, first: int, is_last: bool) -> pl.DataFrame:
    separator = dialect.separator
    header = separator.join(map(str, range(width + 1))) + "\n"
    content = header.encode() + rows.encode().replace(b"\n", f"{separator}{_END}\n".encode())
    cells = pl.read_csv(content, separator=separator, infer_schema=False, truncate_ragged_lines=True)
    irregular = cells.drop_in_place(str(width)).ne_missing(_END)
    if irregular.any():
        is_remark = _check_lengths(rows, irregular, dialect, width, first, is_last)
        cells = cells.select(pl.when(pl.all().ne(_END) & ~is_remark).then(pl.all()))
    for mask, character in zip(MASKS, [separator, "\n", '"'], strict=True):
        if mask in rows:
            cells = cells.select(pl.all().str.replace_all(mask, character, literal=True))
    return cells


def _check_lengths(
    rows: str, irregular: pl.Series, dialect: Dialect, width: int, first: int, is_last: bool
) -> pl.Series:
    """Refuse a row that has lost or gained a cell, as blank lines, footers and remarks have not. Mark the remarks."""
    lines = pl.Series([rows]).str.split("\n").explode().head(-1)
    bare = lines.str.strip_chars_end(dialect.separator + " \t")
    is_blank = bare == ""
    is_remark = irregular & (lines.str.contains(_REMARK) | lines.str.contains(f"^(?:{DECORATION})$"))
    # Separators in quotes do not count, nor do empty cells past the header's.
    unquoted = (text.str.replace_all('"[^"]*"', "_") for text in (lines, bare))
    n_cells, n_filled = (text.str.count_matches(dialect.separator, literal=True) + 1 for text in unquoted)
    is_wrong = irregular & ~is_blank & ~is_remark & ((n_cells < width) | (n_filled > width))
    last_whole = max((~is_wrong & ~is_blank & ~is_remark).arg_true().tail(1), default=-1)
    for row in is_wrong.arg_true():
        is_at_end = is_last and row > max(last_whole, len(lines) - _LONGEST_FOOTER)
        stands_apart = n_cells[row] == 1 or is_blank[last_whole + 1 : row].any()
        label = lines[row].split(dialect.separator)[0].strip('" ')
        if not (is_at_end and n_cells[row] < width and _is_footer(label, stands_apart)):
            raise _wrong_length(first + row, n_cells[row], width, dialect)
    return is_remark


def _is_footer(label: str, stands_apart: bool) -> bool:
    is_prose = any(map(str.isalpha, label)) and (" " in label or ":" in label)
    return bool(TOTAL.fullmatch(label)) or (is_prose and (stands_apart or ":" in label))


def _wrong_length(row: int, n_cells: int, width: int, dialect: Dialect) -> ValueError:
    if dialect.spaced_cell:
        cure = "Where spaces separate cells, write NA in an empty one, and quote one that holds a space."
    elif n_cells < width:
        cure = f"Restore what is missing, with a {dialect.separator!r} for each empty cell."
    else:
        cure = f"Quote those that hold {dialect.separator!r}, or name another separator with --separator."
    return ValueError(f"Row {row} has {n_cells} cell{'s' * (n_cells != 1)}, but the header has {width}. {cure}")


def _refuse_long_cells(rows: str, dialect: Dialect, first: int) -> None:
    """A cell past the limit leaves some stretch of half that length without a line end."""
    half = LONGEST_CELL // 2
    if any(rows.find("\n", start, start + half) < 0 for start in range(0, len(rows) - half, half)):
        for row, line in enumerate(dialect.masked(rows)[0].split("\n"), first):
            if len(line) > LONGEST_CELL and max(map(len, line.split(dialect.separator))) > LONGEST_CELL:
                raise ValueError(f"Row {row} has too long a cell: the limit is {LONGEST_CELL:,} characters.")
