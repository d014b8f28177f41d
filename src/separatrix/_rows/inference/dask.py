"""`InferenceRows` in the partitions of a Dask collection."""

from functools import cached_property, partial

import numpy as np

from separatrix._rows.inference.protocol import Pass
from separatrix._rows.linear.dask.journal import Journal
from separatrix._rows.linear.dask.rows import DaskRows
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array


class DaskInferenceRows(DaskRows):
    """A cluster's number is its position among the sorted groups of all partitions."""

    @property
    def n_clusters(self) -> int:
        return len(self._groups)

    @cached_property
    def _groups(self) -> Array:
        groups = self._parts.reduce(_distinct_groups, np.union1d)
        return np.empty(0) if groups is None else groups

    def total(self, task: Pass, clusters: range | None = None) -> Array:
        if clusters is None:
            return np.array(self._call(np.add, "total", task))
        groups = self._groups[clusters.start : clusters.stop]
        return self._parts.reduce(partial(_total_of_groups, self._journal, task, clusters, groups), np.add)


def _distinct_groups(part: Part) -> Array | None:
    return None if part.groups is None else np.unique(part.groups[part.weights > 0])


def _total_of_groups(journal: Journal, task: Pass, clusters: range, groups: Array, part: Part) -> Array | None:
    assert part.groups is not None
    own = part.groups[part.weights > 0]
    is_wanted = (groups[0] <= own) & (own <= groups[-1])
    if not is_wanted.any():
        return None
    numbers = np.where(is_wanted, clusters.start + groups.searchsorted(own), -1)
    return journal.run(lambda replica: replica.rows.total_of(task, np.flatnonzero(is_wanted), numbers), part)
