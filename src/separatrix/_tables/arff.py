"""Weka's ARFF: declarations, and then comma-separated rows."""

import re
from collections.abc import Iterator, Mapping
from typing import IO

import polars as pl

from separatrix._tables.delimited import Lines, read_blocks
from separatrix._tables.dialect import Dialect
from separatrix._tables.limits import LONGEST_LINE, check_width
from separatrix._tables.table import Table

_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|%[^\n]*+)*+@relation\b", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'((?:[^'\\]|\\.)*)'|"([^"]*)"|([^\s{]+))\s*(.*)""", re.IGNORECASE)
_DIALECT = Dialect(",", quotes="'\"", backslash=True, comment="%")


def is_arff(start: bytes) -> bool:
    return bool(_START.match(start))


def read_arff(stream: IO[str]) -> tuple[dict[str, str], Iterator[tuple[int, pl.DataFrame]]]:
    """The declared type of each column, and blocks of text cells, each with the number of its first line."""
    types, n_lines = _declarations(stream)
    lines = Lines(stream)
    first_lines = lines.first()
    if next((line for line in first_lines if line.strip() and line[0] != "%"), "").lstrip().startswith("{"):
        raise ValueError("This is sparse ARFF. Save it with Weka's SparseToNonSparse filter, or as svmlight text.")
    return types, read_blocks(first_lines, lines, _DIALECT, list(types), n_lines + 1)


def with_types(table: Table, types: Mapping[str, str]) -> Table:
    """Nominal attributes are exact categories."""
    return table.holding(_typed(column, types[column.name]) for column in table.cells)


def _declarations(stream: IO[str]) -> tuple[dict[str, str], int]:
    types: dict[str, str] = {}
    for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE), ""), 1):
        if line.strip().lower().startswith("@data") and types:
            return types, number
        if attribute := _ATTRIBUTE.match(line.strip()):
            name = attribute[1] or attribute[2] or attribute[3] or ""
            if name in types or attribute[4].lower().startswith("relational"):
                raise ValueError(f"Line {number} declares {name!r} again, or as a relation, which a table cannot hold.")
            types[name] = attribute[4]
            check_width(len(types))
    raise ValueError("This ARFF file has no @attribute or no @data line.")


def _typed(column: pl.Series, declared: str) -> pl.Series:
    column = column.str.strip_chars().replace("?", None)
    if declared.startswith("{"):
        return column.cast(pl.Categorical)
    numbers = column.cast(pl.Float64, strict=False)
    is_numeric = declared.lower().startswith(("numeric", "real", "integer"))
    # A stray cell is left as text, so that reading the column names its row.
    return numbers if is_numeric and numbers.null_count() == column.replace("", None).null_count() else column
