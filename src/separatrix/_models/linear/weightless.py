"""A linear model's attributes when some classes have no weight."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._models.weightless import CERTAIN_LOG_ODDS
from separatrix._runtime.arrays import Array

NEVER = -1e100  # The intercept of a class that is never predicted. It is finite, so that no score is NaN.


def widened_coefficients(
    coef: Array, has_weight: Array, *, are_rivals: bool, certain: float = CERTAIN_LOG_ODDS
) -> Array:
    """From the coefficients of the classes that have weight, with a line for each score and the intercept last.

    Rivals' scores count only by their differences, as in the softmax. The others are each against the rest.
    """
    if has_weight.all():
        return coef
    if has_weight.sum() == 2:
        coef = coef * np.array([[-1.0], [1.0]]) / (2 if are_rivals else 1)
    return _with_constant_lines(coef, has_weight, certain)


def exclude_classes(coef: Array, intercepts: Array, has_weight: Array, *, certain: float = CERTAIN_LOG_ODDS) -> None:
    """Change coefficients that were fitted for all the classes, so that those without weight are never predicted."""
    if has_weight.all():
        return
    is_fitted = has_weight if len(has_weight) > 2 else slice(None)
    fitted = np.column_stack([coef, intercepts])[is_fitted]
    excluded = _with_constant_lines(fitted, has_weight, certain)
    coef[:] = excluded[:, :-1]
    intercepts[:] = excluded[:, -1]


def _with_constant_lines(coef: Array, has_weight: Array, certain: float) -> Array:
    if len(has_weight) == 2:
        constant = np.zeros_like(coef)
        constant[..., -1] = certain if has_weight[1] else -certain
        return constant
    widened = np.zeros((*coef.shape[:-2], len(has_weight), coef.shape[-1]))
    widened[..., has_weight, :] = coef
    widened[..., ~has_weight, -1] = NEVER
    return widened


def without_weightless_classes(model: BaseEstimator) -> Any:
    """A softmax model as it was fitted: to the classes that had weight. It may be the model itself."""
    has_weight = np.ravel(model.intercept_) > NEVER
    if has_weight.all() or has_weight.sum() < 2:
        return model
    narrow = copy.copy(model)
    narrow.classes_ = model.classes_[has_weight]
    narrow.coef_ = model.coef_[has_weight]
    narrow.intercept_ = model.intercept_[has_weight]
    if has_weight.sum() == 2:
        narrow.coef_ = np.diff(narrow.coef_, axis=0)
        narrow.intercept_ = np.diff(narrow.intercept_)
    return narrow


def starting_intercepts(coef: Array, intercepts: Array) -> Array:
    """For a warm start, in which a class that had no weight starts from zero."""
    return np.where(~coef.any(axis=1) & (np.abs(intercepts) >= CERTAIN_LOG_ODDS), 0.0, intercepts)
