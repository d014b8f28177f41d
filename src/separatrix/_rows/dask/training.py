"""A Dask collection as a training set: its classes are found in one pass over y, and each partition is checked."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import validate_data

from separatrix._rows.base import Check
from separatrix._rows.input.groups import comparable_groups
from separatrix._rows.input.matrices import MatrixLike, check_rows, require_finite
from separatrix._rows.input.targets import (
    GivenClasses,
    Targets,
    check_targets,
    check_training_offset,
    check_weights,
    encode_labels,
)
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask.collections import Block, Collection

_CHECK_MATRIX = partial(check_rows, finite=False)


class PartitionedSet:
    """`parts` is lazy. As in memory, rows that carry weight are left for the engine's first pass to find not finite."""

    def __init__(
        self,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        *,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        reset: bool = True,
        check: Check = _CHECK_MATRIX,
        encode: Callable[..., Targets] = check_targets,
    ) -> None:
        if y is None or np.isscalar(y):
            encode_labels(estimator, y, 0)
        collection = Collection(X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
        validate_data(estimator, collection.no_rows, reset=reset, skip_check_array=True)
        self.stand_in = _stand_in(estimator)
        found = collection.companions("y", "sample_weight").each(partial(_count_classes, self.stand_in))
        lengths = [0 if counted is None else counted.n_rows for counted in found]
        self.shape = sum(lengths), collection.width
        if 0 in self.shape:
            raise ValueError(f"X has shape {self.shape}, but needs at least one row and one column.")
        counted = reduce(_ClassTotals.merge, filter(None, found))
        # Two rows stand for each class, since one apiece would look like a regression target.
        names = counted.classes.repeat(2)
        totals = counted.totals.repeat(2) / 2
        targets = encode(estimator, names, len(names), totals, getattr(estimator, "class_weight", None))
        self.classes = targets.classes
        self.class_weights = targets.class_weights
        self.given = targets.given
        numbers = targets.labels[::2]
        factors = np.where(targets.weights[::2] > 0, targets.class_weights[numbers], 0.0)
        encoding = _Encoding(self.stand_in, check, counted.classes, numbers, factors, self.given)
        starts = np.cumsum([0, *lengths[:-1]]).tolist()
        self.parts = replace(collection.blocks(), lengths=lengths).beside_values(starts).map(encoding.part)

    def require_finite(self) -> None:
        self.parts.each(partial(_require_finite, self.stand_in))


def _require_finite(estimator: BaseEstimator, part: Part) -> None:
    require_finite(estimator, part.X)


def _stand_in(estimator: BaseEstimator) -> Any:
    """What the workers check rows for: the estimator, without the results of any earlier fit."""
    light = clone(estimator)
    vars(light).update({name: value for name, value in vars(estimator).items() if name.endswith("_in_")})
    return light


class _ClassTotals(NamedTuple):
    n_rows: int
    classes: Array
    totals: Array  # Of the sample weights.

    def merge(self, other: "_ClassTotals") -> "_ClassTotals":
        if _is_text(self.classes) != _is_text(other.classes):
            raise ValueError("Unknown label type: y holds text in some partitions, and numbers in others.")
        classes, places = np.unique(np.concatenate([self.classes, other.classes]), return_inverse=True)
        return _ClassTotals(
            self.n_rows + other.n_rows, classes, np.bincount(places, np.append(self.totals, other.totals))
        )


def _is_text(classes: Array) -> bool:
    return isinstance(classes[0], str)


def _count_classes(estimator: BaseEstimator, block: Block) -> _ClassTotals:
    n_rows = len(block["y"])
    classes, labels = encode_labels(estimator, block["y"], n_rows)
    weights = None if block.get("sample_weight") is None else weights_of(block, n_rows)
    return _ClassTotals(n_rows, classes, np.bincount(labels, weights))


def weights_of(block: Block, n_rows: int) -> Array:
    """One partition may have no weight at all."""
    given = block["sample_weight"]
    is_weightless = given is not None and not np.any(np.asarray(given, np.float64))
    return np.zeros(n_rows) if is_weightless else check_weights(given, n_rows)


class _Encoding(NamedTuple):
    estimator: Any
    check: Check
    names: Array  # Every label that occurs.
    numbers: Array  # The class of each name.
    factors: Array  # Its class weight, or 0 if it is not among the classes.
    given: GivenClasses | None

    def part(self, values: tuple[Block, int]) -> Part | None:
        block, first_row = values
        X = self.check(self.estimator, block["X"], reset=False)
        n_rows = len(block["y"])
        found, labels = encode_labels(self.estimator, block["y"], n_rows)
        places = self.names.searchsorted(found)
        weights = sample_weights = weights_of(block, n_rows)
        if (self.factors != 1).any():
            weights = sample_weights * self.factors[places][labels]
        if not (self.estimator.__sklearn_tags__().input_tags.allow_nan or weights.all()):
            require_finite(self.estimator, X)
        if not weights.any():
            return None
        if not np.array_equal(self.numbers[places], np.arange(len(places))):
            labels = self.numbers[places][labels]
        offsets = block["offset"]
        if offsets is not None:
            offsets = check_training_offset(offsets, n_rows, self.numbers.max() + 1, self.given)
        groups = None if block["groups"] is None else comparable_groups(block["groups"], n_rows)
        return Part(X, labels, weights, sample_weights, offsets, groups, first_row)
