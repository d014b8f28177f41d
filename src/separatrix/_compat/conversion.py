"""`to_sklearn`."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from separatrix._compat.equivalents import equivalent


def to_sklearn(model: BaseEstimator) -> Any:
    """The fitted scikit-learn estimator that predicts as this one does, and needs no separatrix.

    Parameters
    ----------
    model : estimator
        A fitted estimator of separatrix, or a pipeline, search or ensemble that holds some. It is left unchanged.

    Returns
    -------
    estimator
        A copy, with each of separatrix's estimators replaced.

    Raises
    ------
    ValueError
        If the model is not fitted, or scikit-learn has no equivalent. The message says why.
    """
    check_is_fitted(model)
    copies: dict[int, Any] = {}  # The memo of deepcopy, which takes what it finds there for an object's copy.
    contents = list(_contents(model, seen=set()))
    copies |= {id(value): equivalent(value) for value in contents if _is_ours(value)}
    for value in contents:
        if isinstance(value, np.ma.MaskedArray):  # Of a search's results. Its own deepcopy ignores the memo.
            copies[id(value)] = np.ma.MaskedArray(copy.deepcopy(value.data, copies), value.mask.copy())
    return copy.deepcopy(model, copies)


def _contents(value: Any, seen: set[int]) -> Iterator[Any]:
    """The value and all that it holds, down to our estimators."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    for part in () if _is_ours(value) else _parts(value):
        yield from _contents(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, np.ndarray):
        return np.asarray(value).ravel().tolist() if value.dtype == object else []
    return list(getattr(value, "__dict__", {}).values()) if _is_from("sklearn", value) else []


def _is_ours(value: Any) -> bool:
    return isinstance(value, BaseEstimator) and _is_from("separatrix", value)


def _is_from(package: str, value: Any) -> bool:
    return any(kind.__module__.startswith(f"{package}.") for kind in type(value).__mro__)
