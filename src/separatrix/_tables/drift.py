"""What training saw of each column, and how far a new table lies from it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from separatrix._runtime.arrays import Array

FEWEST_SHIFTED = 20  # Rows. Fewer could be outliers.
_RANGES_AWAY = 5
_TIMES_SMALLER = 10
_SAMPLE_SIZE = 10_000  # Shares are then within half a percentage point.
_DECILES = np.arange(1, 10) / 10
_SHARE_DIGITS = 5


@dataclass(frozen=True)
class Histogram:
    """The share of training's weight in each of a column's bins. The last bin is for missing values.

    The bins of numbers end at `edges`, each including its upper edge. Those of categories are the
    levels, and then one for any other.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]

    @classmethod
    def of(cls, edges: Array, weights: Array, missing_share: float) -> Self:
        shares = np.append(weights / weights.sum() * (1 - missing_share), missing_share)
        return cls(tuple(edges.tolist()), tuple(shares.round(_SHARE_DIGITS).tolist()))


@dataclass(frozen=True)
class Extent:
    """The range of a column of numbers in training. It `moves` if it holds dates, years or a counter."""

    least: float
    greatest: float
    moves: bool

    @property
    def largest(self) -> float:
        return max(abs(self.least), abs(self.greatest))

    def share_far_away(self, values: Array) -> float:
        """Of the values that are not missing."""
        margin = _RANGES_AWAY * (self.greatest - self.least)
        if not margin:
            return 0.0
        is_far = (values < self.least - margin) | (values > self.greatest + margin)
        # A larger unit takes positive values towards 0, which is seldom even one range away.
        is_far |= (values > 0) & (values < self.least / _TIMES_SMALLER)
        return int(np.count_nonzero(is_far)) / max(int(np.count_nonzero(~np.isnan(values))), FEWEST_SHIFTED)


class Drift(NamedTuple):
    """The share of rows in each of a column's bins, in training and in a new table."""

    column: str
    bins: list[str]
    training: Array
    new: Array


class Sample(NamedTuple):
    """A bounded number of a column's values, each with the weight that it stands for."""

    values: Array
    weights: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> Self:
        rows = _sampled_rows(len(values))
        kept = values[rows]
        scale = len(values) / max(len(kept), 1)
        return cls(kept, _equal_weights(len(kept), scale) if weights is None else scale * weights[rows])

    def merge(self, other: Self) -> Self:
        values, weights = map(np.concatenate, zip(self, other, strict=True))
        if len(values) <= _SAMPLE_SIZE:
            return type(self)(values, weights)
        ordered, below = Sample(values, weights).cumulated()
        ranks = (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE * below[-1]
        return type(self)(ordered[below.searchsorted(ranks)], np.full(_SAMPLE_SIZE, below[-1] / _SAMPLE_SIZE))

    def cumulated(self) -> tuple[Array, Array]:
        """The values in order, and the weight up to each."""
        if self.weights.min() == self.weights.max():  # Sorting is several times quicker than finding the order.
            return np.sort(self.values), self.weights.cumsum()
        order = self.values.argsort()
        return self.values[order], self.weights[order].cumsum()

    def histogram(self, missing_share: float) -> Histogram:
        ordered, below = self.cumulated()
        edges = np.unique(ordered[below.searchsorted(_DECILES * below[-1])])
        up_to_edges = below[ordered.searchsorted(edges, "right") - 1]
        return Histogram.of(edges, np.diff([0, *up_to_edges, below[-1]]), missing_share)


@lru_cache(1)
def _sampled_rows(n_rows: int) -> Array | slice:
    if n_rows <= _SAMPLE_SIZE:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, _SAMPLE_SIZE, replace=False))


@lru_cache(1)
def _equal_weights(count: int, weight: float) -> Array:
    return np.broadcast_to(weight, count)
