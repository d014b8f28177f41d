"""The layout that `LogisticRegressionCV`'s attributes have by default in scikit-learn up to 1.9."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._runtime.arrays import Array


class LegacyAttribute:
    """An attribute that is stored in today's layout, and read in the old one under `use_legacy_attributes`."""

    def __init__(self, old_layout: Callable[[Any, Any], Any]) -> None:
        self.old_layout = old_layout

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, model: BaseEstimator, value: Any) -> None:
        vars(model)[self.name] = value

    def __get__(self, model: BaseEstimator, owner: type | None = None) -> Any:
        if model is None:
            return self
        if self.name not in vars(model):
            raise AttributeError(f"{type(model).__name__!r} object has no attribute {self.name!r}")
        value = vars(model)[self.name]
        return self.old_layout(model, value) if model.use_legacy_attributes else value


def repeated_by_class(model: BaseEstimator, value: float) -> Array:
    return np.full(len(_scored_classes(model)), value)


def scores_by_class(model: BaseEstimator, scores: Array) -> dict[Any, Array]:
    return dict.fromkeys(_scored_classes(model), _by_fold_and_C(model, scores))


def paths_by_class(model: BaseEstimator, paths: Array) -> dict[Any, Array]:
    return {label: _by_fold_and_C(model, paths[:, :, :, k]) for k, label in enumerate(_scored_classes(model))}


def iterations(model: BaseEstimator, n_iter: Array) -> Array:
    return _by_fold_and_C(model, n_iter)[None]


def _scored_classes(model: BaseEstimator) -> Array:
    return model.classes_[1:] if len(model.classes_) == 2 else model.classes_


def _by_fold_and_C(model: BaseEstimator, table: Array) -> Array:
    """The axis of `l1_ratios` follows that of C, and is there only if they were given."""
    return table[:, 0] if model.l1_ratios is None else table.swapaxes(1, 2)
