"""The built-in links. ONNX Runtime has Erf and Atan in single precision only, so they are series here."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import erfcx

from separatrix._runtime.arrays import Array
from separatrix._store.onnx.graph import where

_SMALL_RATE = 1e-4  # Below this, 1 - exp(-rate) cancels, and its series is used.
_SERIES_DEGREE = 42


def log_logistic(score: Any) -> Any:
    return np.minimum(score, 0) - np.log(1 + np.exp(-abs(score)))


def log_normal(score: Any) -> Any:
    t = 3 / (3 + abs(score))
    log_tail = np.log(t) - 0.5 * score * score + _series(lambda t: np.log(erfcx((3 / t - 3) / 2**0.5) / (2 * t)), t)
    return where(score < 0, log_tail, np.log(1 - np.exp(log_tail)))


def log_cauchy(score: Any) -> Any:
    t = 1 / (1 + abs(score))
    tail = t * _series(lambda t: np.arctan2(t, 1 - t) / (np.pi * t), t)
    return np.log(where(score < 0, tail, 1 - tail))


def complementary_log_log(score: Any) -> list[Any]:
    """The probabilities of the two classes."""
    rate = np.exp(score)
    negative = np.exp(-rate)
    return [negative, where(rate < _SMALL_RATE, rate * (1 - rate / 2 * (1 - rate / 3)), 1 - negative)]


# The logarithms of the distribution functions that are symmetric about zero.
SYMMETRIC = {"logit": log_logistic, "probit": log_normal, "cauchit": log_cauchy}


def _series(function: Callable[[Array], Array], t: Any) -> Any:
    """A smooth function on (0, 1], to rounding error, by Clenshaw's sum of its Chebyshev series."""
    first, *others = np.polynomial.Chebyshev.interpolate(function, _SERIES_DEGREE, (0, 1)).coef.tolist()
    twice = 4 * t - 2
    current = 0.0
    previous = 0.0
    for coefficient in reversed(others):
        current, previous = twice * current + (coefficient - previous), current
    return 0.5 * twice * current + (first - previous)
