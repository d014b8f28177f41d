"""The order of the classes, which never comes from the alphabet."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._math.label import Label
from separatrix._rows.input.targets import ClassWeight, Targets, all_targets, weigh_classes
from separatrix._runtime.arrays import Array

_MAX_GRADES_PER_ROW = 0.25  # With more distinct numbers, y is a measurement.
_MAX_NAMES = 10  # In a message.


def ordinal_targets(
    model: BaseEstimator, y: ArrayLike, n_rows: int, sample_weight: ArrayLike | None, class_weight: ClassWeight
) -> Targets:
    """As `all_targets`, but labels need not be whole: they may be grades such as 3.5."""
    values = np.asarray(y)
    if values.dtype.kind == "f" and values.ndim == 1 and np.isfinite(values).all() and (values % 1).any():
        grades, labels = np.unique(values, return_inverse=True)
        if len(grades) <= _MAX_GRADES_PER_ROW * n_rows:
            if isinstance(class_weight, Mapping):
                class_weight = dict(enumerate(weigh_classes(class_weight, grades, np.bincount(labels))))
            return all_targets(model, labels, n_rows, sample_weight, class_weight)._replace(classes=grades)
    return all_targets(model, y, n_rows, sample_weight, class_weight)


def ranking(classes: Array, y: ArrayLike, order: Sequence[Label] | None) -> Array:
    """The positions that arrange the classes of y from the lowest to the highest."""
    if order is None:
        order = _declared_order(y)
    return np.argsort(_numeric_ranks(classes) if order is None else _ranks_in(list(order), classes))


def _declared_order(y: Any) -> list[Label] | None:
    """That of an ordered categorical of pandas or Arrow, or of an Enum of Polars."""
    dtype: Any = getattr(y, "dtype", None)
    if getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum":
        return list(dtype.categories)
    if getattr(getattr(y, "type", None), "ordered", False):
        return (y.combine_chunks() if hasattr(y, "chunks") else y).dictionary.to_pylist()
    return None


def _numeric_ranks(classes: Array) -> Array:
    if classes.dtype.kind in "biufmM":
        return classes
    try:
        numbers = classes.astype(np.float64)
    except (TypeError, ValueError):
        numbers = np.full(len(classes), np.nan)
    if np.isnan(numbers).any() or len(np.unique(numbers)) < len(numbers):
        raise ValueError(
            f"The classes {classes.tolist()[:_MAX_NAMES]} are text, so their order is unknown. "
            "List them from the lowest to the highest in order=, or make y an ordered categorical."
        )
    return numbers


def _ranks_in(order: list[Label], classes: Array) -> Array:
    """A fold may lack a class, so the order may name more than y has."""
    ranks = {label: rank for rank, label in enumerate(order)}
    if len(ranks) < len(order):
        raise ValueError(f"order names a class twice: {order}.")
    if unlisted := [label for label in classes.tolist() if label not in ranks]:
        raise ValueError(f"y has the classes {unlisted[:_MAX_NAMES]}, which are not in the order {order}.")
    return np.array([ranks[label] for label in classes.tolist()])
