"""Summaries of each class's rows. Those of two sets of rows merge into that of their union."""

from typing import Any, Literal, NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array

# The shape of `Moments.scatter`: (classes, columns), (columns, columns) or (classes, columns, columns).
Form = Literal["diagonal", "pooled", "separate"]
# Moments within these limits are moderate: no product of them overflows.
_MOST_MEAN = 1e100
_MOST_VARIANCE = 1e200
_MOST_SQUARES = 1e250


class Sums(NamedTuple):
    """The weighted sum of each column over each class."""

    counts: Array  # Total weights: (classes, 1), or one for each column where values may be missing.
    totals: Array
    least: float = 0.0  # Negative if any value was, and NaN if any was not finite.

    def merge(self, other: "Sums") -> "Sums":
        least = float(np.minimum(self.least, other.least))
        return Sums(self.counts + other.counts, self.totals + other.totals, least)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.least))


class Moments(NamedTuple):
    """Class means, and the weighted sums of products of deviations from them."""

    form: Form
    counts: Array  # As in `Sums`.
    means: Array
    scatter: Array

    @classmethod
    def about(cls, form: Form, counts: Array, origins: Array, sums: Array, products: Array) -> "Moments":
        """From sums of deviations from `origins`, which must lie among the rows. It takes over `products`."""
        with np.errstate(invalid="ignore", over="ignore"):  # Bad input shows in `is_finite`.
            shifts = share(sums, counts)
            products -= _products(form, counts, shifts)
            return cls(form, counts, origins + shifts, products)

    def merge(self, other: "Moments") -> "Moments":
        """Chan's update, in which nothing cancels however far the rows are from the origin."""
        counts = self.counts + other.counts
        fraction = share(other.counts, counts)
        with np.errstate(invalid="ignore", over="ignore"):
            start = np.where(self.counts > 0, self.means, other.means)
            gaps = other.means - start
            scatter = self.scatter + other.scatter + _products(self.form, self.counts * fraction, gaps)
            return Moments(self.form, counts, start + fraction * gaps, scatter)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.squares()).all())

    def is_moderate(self) -> bool:
        """A quick proof, for most data, that every column's variance is far within the range of floating point."""
        squares = self.squares()
        sizes = np.abs(self.means)
        total = float(self.counts.sum())
        least = squares.item(squares.argmin())
        most = squares.item(squares.argmax())
        has_room = least > total / _MOST_VARIANCE and most < _MOST_VARIANCE * total < _MOST_SQUARES
        return has_room and sizes.item(sizes.argmax()) < _MOST_MEAN

    def squares(self) -> Array:
        """Each column's sum of squared deviations from the class means."""
        diagonal = self.scatter if self.form == "diagonal" else self.scatter.diagonal(axis1=-2, axis2=-1)
        return diagonal if self.form == "pooled" else diagonal.sum(axis=0)

    def mean(self) -> Array:
        """The mean of all rows. It is exact for a constant column."""
        if self.counts.shape[1] == 1:  # Far quicker.
            origin = self.means[self.counts.argmax()]
            return origin + np.einsum("k,kj", self.counts[:, 0], self.means - origin) / (self.counts.sum() or 1)
        largest = self.counts.argmax(axis=0)
        origin = self.means[largest, np.arange(self.means.shape[1])]
        return origin + share((self.counts * (self.means - origin)).sum(axis=0), self.counts.sum(axis=0))

    def variance(self) -> Array:
        """The total variance of each column, within and between classes."""
        between = (self.counts * (self.means - self.mean()) ** 2).sum(axis=0)
        return share(np.maximum(self.squares(), 0) + between, self.counts.sum(axis=0))

    def spreads(self) -> Array:
        """The total standard deviation of each column, or 1 if it is constant."""
        variance = self.variance()
        return np.sqrt(np.where(variance > 0, variance, 1.0))

    def magnitudes(self) -> Array:
        """The root mean square of each column that varies. A constant column has no rounding error to scale."""
        deviations = np.sqrt(self.variance())
        return np.hypot(self.mean(), deviations) * (deviations > 0)

    def between(self, *, centred: bool = True) -> Array:
        """A row for each class. Their products are the scatter of the class means, about their mean or zero."""
        return (self.means - self.mean() * centred) * np.sqrt(self.counts)


def merged_spread(one: Any, other: Any) -> tuple[float, float, float]:
    """The `weight`, `mean` and `variance` of two sets of numbers together, from those of each."""
    weight = one.weight + other.weight
    fraction = other.weight / (weight or 1)
    gap = other.mean - one.mean
    variance = (1 - fraction) * (one.variance + fraction * gap * gap) + fraction * other.variance
    return weight, one.mean + fraction * gap, variance


def share(part: Array | float, whole: Array) -> Array:
    """`part / whole`, for a part that is zero wherever the whole is."""
    return part / (whole if whole.size and whole.item(whole.argmin()) > 0 else np.where(whole > 0, whole, 1.0))


def _products(form: Form, counts: Array, deviations: Array) -> Array:
    """The scatter of one row for each class."""
    roots = np.sqrt(counts) * deviations
    if form == "diagonal":
        return roots * roots
    return roots.T @ roots if form == "pooled" else roots[:, :, None] * roots[:, None, :]
