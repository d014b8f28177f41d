"""`Rows` in the partitions of a Dask collection."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._rows.base import Check, Labeller, Method, Rows
from separatrix._rows.dask import prediction
from separatrix._rows.dask.linear import DaskSet
from separatrix._rows.dask.training import PartitionedSet
from separatrix._rows.input.targets import Targets, all_targets
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.dask import DaskClassRows
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array


class PartitionedRows(Rows):
    """Each partition is checked on its worker. So X is never a checked matrix, and has no passes of its own."""

    def choose(self, *, whole: Method, partitioned: Method) -> Method:
        return partitioned

    def map_rows(self, method: Callable[..., Array], model: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        return prediction.lazily(model, method.__name__, self.X, *args, **kwargs)

    def accuracy(self, model: BaseEstimator, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        return prediction.accuracy(model, self.X, y, sample_weight)

    def training_set(
        self,
        model: BaseEstimator,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        reset: bool = True,
        skips_empty: bool = False,
    ) -> DaskSet:
        return DaskSet(model, self.X, y, sample_weight, offset=offset, groups=groups, reset=reset)

    def class_rows(
        self, model: BaseEstimator, y: ArrayLike, sample_weight: ArrayLike | None, check: Check, label: Labeller
    ) -> tuple[ClassRows, Array]:
        """Nothing is kept between passes, since most closed-form models make only one."""
        found = PartitionedSet(model, self.X, y, sample_weight, check=check, encode=all_targets)
        parts = found.parts.map(partial(_labelled, label, found.stand_in, found.classes, found.class_weights))
        return DaskClassRows(parts, found.shape, len(found.classes)), found.classes


def _labelled(label: Labeller, model: BaseEstimator, classes: Array, class_weights: Array, part: Part) -> ClassRows:
    return label(model, part.X, Targets(classes, part.labels, part.weights, part.sample_weights, class_weights))
