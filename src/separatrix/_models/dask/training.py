"""A Dask collection as a training set: its classes are found in one pass over y, and each partition is checked."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from separatrix._models.groups import comparable_groups
from separatrix._models.linear.base import check_offset
from separatrix._models.validation import (
    Targets,
    check_rows,
    check_targets,
    check_weights,
    encode_labels,
    require_finite,
)
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask.collections import Block, Collection

Check = Callable[[Any, Any], Any]  # From an estimator and some rows to those rows as an engine takes them.


def _as_matrix(estimator: Any, X: Any) -> Any:
    return check_rows(estimator, X, reset=False, finite=False)


class PartitionedSet:
    """`parts` is lazy. As in memory, rows that carry weight are left for the engine's first pass to find not finite."""

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        offset: Any = None,
        groups: Any = None,
        reset: bool = True,
        check: Check = _as_matrix,
        encode: Callable[..., Targets] = check_targets,
    ) -> None:
        if y is None or np.isscalar(y):
            encode_labels(estimator, y, 0)
        collection = Collection(X, y=y, sample_weight=sample_weight, offset=offset, groups=groups)
        validate_data(estimator, collection.no_rows, reset=reset, skip_check_array=True)
        self.stand_in = _stand_in(estimator)
        found = collection.companions("y", "sample_weight").each(partial(_count_classes, self.stand_in))
        lengths = [0 if census is None else census.n_rows for census in found]
        self.shape = sum(lengths), collection.width
        if 0 in self.shape:
            raise ValueError(f"X has shape {self.shape}, but needs at least one row and one column.")
        census = reduce(_Census.merge, filter(None, found))
        # Two rows stand for each class, since one apiece would look like a regression target.
        names = census.classes.repeat(2)
        totals = census.totals.repeat(2) / 2
        targets = encode(estimator, names, len(names), totals, getattr(estimator, "class_weight", None))
        self.classes = targets.classes
        self.class_weights = targets.class_weights
        self.has_weight = targets.has_weight()
        numbers = targets.labels[::2]
        factors = np.where(targets.weights[::2] > 0, targets.class_weights[numbers], 0.0)
        encoding = _Encoding(self.stand_in, check, census.classes, numbers, factors)
        starts = np.cumsum([0, *lengths[:-1]]).tolist()
        self.parts = replace(collection.blocks(), lengths=lengths).beside_values(starts).map(encoding.part)

    def require_finite(self) -> None:
        self.parts.each(partial(_require_finite, self.stand_in))


def _require_finite(estimator: Any, part: Part) -> None:
    require_finite(estimator, part.X)


def _stand_in(estimator: Any) -> Any:
    """What the workers check rows for: the estimator, without the results of any earlier fit."""
    light = clone(estimator)
    vars(light).update({name: value for name, value in vars(estimator).items() if name.endswith("_in_")})
    return light


class _Census(NamedTuple):
    n_rows: int
    classes: Array
    totals: Array  # Of the sample weights.

    def merge(self, other: "_Census") -> "_Census":
        if _is_text(self.classes) != _is_text(other.classes):
            raise ValueError("Unknown label type: y holds text in some partitions, and numbers in others.")
        classes, places = np.unique(np.concatenate([self.classes, other.classes]), return_inverse=True)
        return _Census(self.n_rows + other.n_rows, classes, np.bincount(places, np.append(self.totals, other.totals)))


def _is_text(classes: Array) -> bool:
    return isinstance(classes[0], str)


def _count_classes(estimator: Any, block: Block) -> _Census:
    n_rows = len(block["y"])
    classes, labels = encode_labels(estimator, block["y"], n_rows)
    weights = None if block.get("sample_weight") is None else weights_of(block, n_rows)
    return _Census(n_rows, classes, np.bincount(labels, weights))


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

    def part(self, values: tuple[Block, int]) -> Part | None:
        block, first_row = values
        X = self.check(self.estimator, block["X"])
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
        n_scores = 1 if self.numbers.max() == 1 else self.numbers.max() + 1
        offsets = None if block["offset"] is None else check_offset(block["offset"], (n_scores, n_rows))
        groups = None if block["groups"] is None else comparable_groups(block["groups"], n_rows)
        return Part(X, labels, weights, sample_weights, offsets, groups, first_row)
