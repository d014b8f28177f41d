"""`TableEncoder` on a table in partitions."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from separatrix._models.dask.prediction import refuse_frame_output
from separatrix._models.dask.training import weights_of
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask.collections import Block, Collection
from separatrix._runtime.dask.partitions import Partitions
from separatrix._tables import text
from separatrix._tables.frames import as_table
from separatrix._tables.profiles import Profile
from separatrix._tables.table import Table

Weighted = tuple[Table, Array | None]
Votes = Counter[tuple[str, str]]  # Filled cells, by column and kind.


def fit_collection(encoder: Any, X: Any, sample_weight: Any) -> None:
    fit_partitions(encoder, Collection(X, sample_weight=sample_weight).blocks().map(_weighted))


def transform_collection(encoder: Any, X: Any) -> Any:
    refuse_frame_output(encoder, X)
    collection = Collection(X)
    as_table(collection.no_rows).find(column.name for column in encoder.columns_)
    return encoded(encoder, collection.blocks().map(_table), collection.known_lengths)


def fit_partitions(encoder: Any, tables: Partitions) -> None:
    """Two passes over `Weighted` values: one settles each column's kind, and one learns from its values."""
    found = tables.reduce(partial(_vote, encoder), lambda one, other: (one[0], one[1] + other[1]))
    if found is None:
        raise ValueError("There are no rows to learn from.")
    heading, votes = found
    kinds = {name: kind for (name, kind), _ in reversed(votes.most_common())}
    encoder._adopt(tables.reduce(partial(_profiles, encoder, kinds), _merge_profiles), heading)


def encoded(encoder: Any, tables: Partitions, lengths: Sequence[float] = ()) -> Any:
    """A lazy array, which a later fit of the encoder does not change."""
    shape = 0, len(encoder.outputs_)
    empty = sp.csr_array(shape) if encoder.sparse_output_ else np.empty(shape)
    task = partial(_encode, copy.copy(encoder))
    return tables.to_array(task, lengths or [math.nan] * len(tables), empty)


def _table(block: Block) -> Table:
    return as_table(block["X"])


def _weighted(block: Block) -> Weighted:
    table = _table(block)
    return table, None if block["sample_weight"] is None else weights_of(block, len(table))


def _encode(encoder: Any, table: Table) -> Any:
    return encoder.encode(table)[0]


def _vote(encoder: Any, rows: Weighted) -> tuple[Table, Votes]:
    table = rows[0]
    votes = {(name, kind): _count_filled(table.cells[name]) + 1e-9 for name, kind in encoder._kinds(table).items()}
    return table.slice(0, 0), Counter(votes)


def _count_filled(column: pl.Series) -> int:
    if column.dtype != pl.String:
        return column.count()
    return int((~column.str.strip_chars().str.to_uppercase().is_in(text.MISSING_QUANTITY)).sum())


def _profiles(encoder: Any, kinds: Mapping[str, str], rows: Weighted) -> Mapping[str, Profile]:
    return encoder._profiles(rows[0], kinds, rows[1])[1]


def _merge_profiles(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Profile]:
    return {name: profile.merge(other[name]) for name, profile in one.items()}
