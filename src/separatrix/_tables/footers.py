"""Totals and footnotes below the last row of a table."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from separatrix._tables import text
from separatrix._tables.numbers import read_numbers
from separatrix._tables.svmlight import SparseTable
from separatrix._tables.table import Table

TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
_LONGEST = 10  # Rows.
_NEARLY = 0.99  # A total may be that of figures that were later rounded.
_MOST_ADDED = 20  # Columns.


def possible_footer(table: Table) -> list[dict[str, str]]:
    """The filled cells, by column, of the last rows that are shaped like totals or like a note."""
    rows: list[dict[str, str]] = []
    for row in reversed(range(len(table))[-_LONGEST:]):
        cells = text.as_text("" if cell is None else cell for cell in table.cells.row(row))
        is_filled = ~text.is_missing_quantity(cells)
        names = pl.Series(table.cells.columns).filter(is_filled)
        cells = cells.filter(is_filled)
        if (
            cells.is_empty()
            or table.cells[names[0]].dtype != pl.String
            or (table.cells[names[0]] == cells[0]).sum() > 1
        ):
            break
        filled = dict(zip(names, cells, strict=True))
        if not (_is_totals(filled) or len(filled) == 1 < table.cells.width - 1):
            break
        rows.insert(0, filled)
    return rows


def without_footer(table: Table) -> Table:
    """With no label to tell a row from a footer, only totals that add up go, and notes that stand apart."""
    rows = possible_footer(table)
    for row, filled in enumerate(rows, len(table) - len(rows)):
        first, *others = filled.values()
        if row and _is_totals(filled):
            is_footer = not others or _adds_up(filled, table.slice(0, row))
        else:
            is_footer = row > 0 and table.rows[row] > table.rows[row - 1] + 1 and _is_prose(first)
        if is_footer:
            return replace(table.slice(0, row), footer_rows=len(table) - row)
    return table


def without_footers(batches: Iterable[Table | SparseTable]) -> Iterator[Table | SparseTable]:
    """Each batch waits for the next, which shows whether it was the last of its file."""
    held: Table | None = None
    for batch in batches:
        if not isinstance(batch, Table):
            yield batch
        elif held is None:
            held = batch
        elif batch.source == held.source and len(batch) <= 2 * _LONGEST:
            held = replace(held, cells=pl.concat([held.cells, batch.cells]), rows=np.append(held.rows, batch.rows))
        else:
            yield held if batch.source == held.source else without_footer(held)
            held = batch
    if held is not None:
        yield without_footer(held)


def _is_totals(filled: dict[str, str]) -> bool:
    first, *others = filled.values()
    return bool(TOTAL.fullmatch(first.strip())) and _are_numbers(others).all()


def _is_prose(cell: str) -> bool:
    return " " in cell.strip() and not _are_numbers([cell]).item()


def _are_numbers(cells: list[str]) -> pl.Series:
    point, comma = read_numbers(text.as_text(cells)).values()
    return point.is_not_null() | comma.is_not_null()


def _adds_up(filled: dict[str, str], above: Table) -> bool:
    """Whether a figure reaches the sum of its column. It may exceed it, since earlier batches are gone."""
    for name in list(filled)[1 : _MOST_ADDED + 1]:
        column = pl.concat([above.cells[name].cast(pl.String), text.as_text([filled[name]])])
        readings = min(read_numbers(column).values(), key=pl.Series.null_count).fill_null(0).to_numpy()
        if abs(readings[-1]) >= _NEARLY * abs(readings[:-1].sum()) > abs(readings[:-1]).max():
            return True
    return False
