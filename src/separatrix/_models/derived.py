"""What prediction derives from a model's fitted attributes, kept until they change.

It is kept beside the models rather than in them, so that predicting leaves a model and its pickle unchanged.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator

from separatrix._runtime.arrays import Array

Value = TypeVar("Value")

_MOST_COMPARED = 2**18  # Entries. Deriving from more costs little beside a prediction with them.
_known: "WeakKeyDictionary[Any, tuple[Any, Any]]" = WeakKeyDictionary()


def while_equal(model: BaseEstimator, arrays: Sequence[Array], setting: Hashable, derive: Callable[[], Value]) -> Value:
    """It also notices a change that is made in place."""
    if arrays[0].size > _MOST_COMPARED:
        return derive()
    key = (setting, [array.tobytes() for array in arrays])
    known = _known.get(model)
    if known is None or known[0] != key:
        known = _known[model] = key, derive()
    return known[1]


def while_identical(model: BaseEstimator, sources: Sequence[Any], derive: Callable[[], Value]) -> Value:
    """For attributes that are too large to compare."""
    known = _known.get(model)
    if known is None or not all(map(operator.is_, sources, known[0])):
        known = _known[model] = sources, derive()
    return known[1]
