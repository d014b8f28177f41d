"""The closed-form models' rows, on a Dask collection."""

from functools import partial
from typing import Any

from separatrix._models.dask.training import PartitionedSet
from separatrix._models.validation import Targets, all_targets
from separatrix._rows.moments.dask import DaskClassRows
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array


def dask_class_rows(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[DaskClassRows, Array]:
    """Nothing is kept between passes, since most of these models make only one."""
    found = PartitionedSet(estimator, X, y, sample_weight, check=_check, encode=all_targets)
    parts = found.parts.map(partial(_rows, found.stand_in, found.classes, found.class_weights))
    return DaskClassRows(parts, found.shape, len(found.classes)), found.classes


def _check(estimator: Any, X: Any) -> Any:
    return estimator._check_rows(X, reset=False)


def _rows(estimator: Any, classes: Array, class_weights: Array, part: Part) -> Any:
    return estimator._rows(part.X, Targets(classes, part.labels, part.weights, part.sample_weights, class_weights))
