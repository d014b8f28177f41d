"""`TableEncoder` on a table in partitions."""

import copy
import math
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import polars as pl

from separatrix._rows.dask.training import weights_of
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask.collections import Block, Collection
from separatrix._runtime.dask.partitions import Partitions
from separatrix._tables import categories
from separatrix._tables.categories import Choices
from separatrix._tables.cells import Cells
from separatrix._tables.description import Reading
from separatrix._tables.frames import as_table
from separatrix._tables.profiles import TextProfile, profiles_of, with_weight
from separatrix._tables.selection import Selection
from separatrix._tables.spellings import MISSING_QUANTITY
from separatrix._tables.table import Table, describe

if TYPE_CHECKING:
    from separatrix._tables.encoder import TableEncoder

Learnt = tuple[dict[str, Reading], dict[str, Any]]  # The readings and the profiles, by column.
Weighted = tuple[Table, Array | None]
Votes = Counter[tuple[str, str]]  # Filled cells, by column and kind.
_EMPTY_VOTE = 1e-9  # A Counter would drop the vote of a column with no values.


def fit_collection(encoder: "TableEncoder", X: Any, sample_weight: Any) -> None:
    fit_partitions(encoder, Collection(X, sample_weight=sample_weight).blocks().map(_weighted))


def fit_partitions(encoder: "TableEncoder", tables: Partitions) -> None:
    """Two passes over `Weighted` values: one settles each column's kind, and one learns from its values."""
    if encoder.formula is not None:
        raise ValueError("A formula has no distributed form. Fit it to one file, or to a table in memory.")
    found = tables.reduce(partial(_vote, encoder), lambda one, other: (one[0], one[1] + other[1]))
    if found is None:
        raise ValueError("There are no rows to learn from.")
    heading, votes = found
    selection = encoder._selection(heading)
    kinds = {name: kind for (name, kind), _ in reversed(votes.most_common())}
    kinds = {name: kind for name, kind in kinds.items() if kind != "identifier"}
    readings, profiles = tables.reduce(partial(_learn, selection, kinds), _merge)
    for name, learnt in profiles.items():
        if isinstance(learnt, TextProfile):
            readings[name], profiles[name] = with_levels(learnt, heading.column(name), selection.choices_for(name))
    encoder._adopt(heading, selection, readings, profiles)


def with_levels(spellings: TextProfile, cells: Cells, choices: Choices) -> tuple[Reading, TextProfile]:
    """Which spellings are one category can only be judged from the counts of all partitions."""
    counts = dict(spellings.counts.select("level", "rows").rows())
    reading, levels = categories.levels_of(cells, counts, spellings.missing > 0, choices)
    return reading, spellings.renamed(pl.Series(levels, dtype=pl.String))


def encoded(encoder: "TableEncoder", tables: Partitions) -> da.Array:
    """A lazy array, which a later fit of the encoder does not change."""
    return tables.to_array(partial(_encode, copy.copy(encoder)), [math.nan] * len(tables), encoder._without_rows())


def _weighted(block: Block) -> Weighted:
    table = as_table(block["X"])
    return table, None if block["sample_weight"] is None else weights_of(block, len(table))


def _encode(encoder: "TableEncoder", table: Table) -> Any:
    return encoder.encode(table)[0]


def _vote(encoder: "TableEncoder", rows: Weighted) -> tuple[Table, Votes]:
    table = rows[0]
    selection = encoder._selection(table)
    columns = map(table.column, table.without(selection.unused).cells.columns)
    votes = {(cells.name, selection.kind(table, cells)): _count_filled(cells.values) + _EMPTY_VOTE for cells in columns}
    return table.slice(0, 0), Counter(votes)


def _count_filled(column: pl.Series) -> int:
    if column.dtype != pl.String:
        return column.count()
    return int((~column.str.strip_chars().str.to_uppercase().is_in(MISSING_QUANTITY)).sum())


def _learn(selection: Selection, kinds: Mapping[str, str], rows: Weighted) -> Learnt:
    table, weights = rows
    table = table.with_values(
        (Reading(kind), categories.as_written(table.column(name)))
        if kind == "text"
        else describe(table.column(name), kind, selection.choices)
        for name, kind in kinds.items()
    )
    readings = {name: table.readings[name] for name in kinds}
    table, weights = with_weight(table, weights)
    return readings, profiles_of(table, readings, weights)


def _merge(one: Learnt, other: Learnt) -> Learnt:
    readings = {name: reading.merge(other[0][name]) for name, reading in one[0].items()}
    return readings, {name: profile.merge(other[1][name]) for name, profile in one[1].items()}
