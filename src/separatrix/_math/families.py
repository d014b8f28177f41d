"""Exponential families, p(x) = h(x) g(λ) exp(λ·u(x)), for the columns of naive Bayes."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from separatrix._math.moments import Moments, Sums, share
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import parallel_ranges

Parameters = dict[str, Array]

_FLOOR = 1e-9  # Keeps a class whose values are all alike from having an infinite parameter.
_ROUNDING_VARIANCE = 1e-24  # A class with less of a column's total variance differs from a constant only by rounding.
_SHARE_OF_LEAST_VARIANCE = 0.01  # Less is overconfident on sparse pixels. More hides that the class is constant.
_GAMMA_STEPS = 5  # Of Newton's method for the shape.
_GAMMA_EXACT_START = 1e-5  # Below this gap, the start needs no step.


class Smoothing(NamedTuple):
    alpha: Any = 1.0  # Added to each count of a discrete family.
    variance: float = 0.0  # The share of a column's total variance that is added to each class's.


class Family:
    """An exponential family for the columns of `NaiveBayes`. Subclass it to add your own.

    Every method works entry by entry on NumPy arrays. A subclass defines `fit`, `natural` and
    `log_normaliser`, and whichever other methods differ from the defaults.

    Attributes
    ----------
    support : str
        The values that `contains` allows, in words, for error messages.
    example : float
        One such value.

    Examples
    --------
    >>> class Geometric(Family):
    ...     support = "whole numbers from 0"
    ...     def contains(self, x): return (x >= 0) & (x % 1 == 0)
    ...     def fit(self, mean): return {"p": 1 / (1 + mean)}
    ...     def natural(self, p): return [np.log1p(-p)]
    ...     def log_normaliser(self, p): return np.log(p)
    """

    support: ClassVar[str] = "any finite number"
    example: ClassVar[float] = 1.0
    keeps_zeros: ClassVar[bool] = False  # Whether u(x) = x, so that sparse columns can stay sparse.

    def contains(self, x: Array) -> Array:
        """Whether each finite value is in the support."""
        return np.ones(x.shape, bool)

    def statistics(self, x: Array) -> Sequence[Array]:
        """u(x): one array for each sufficient statistic. By default, x itself."""
        return [x]

    def fit(self, *means: Any, **unused: Any) -> Parameters:
        """The parameters, by name, given the mean of each statistic."""
        raise NotImplementedError(f"{type(self).__name__} does not define fit.")

    def natural(self, *unused: Any, **parameters: Any) -> Sequence[Array]:
        """λ: the factor of each statistic in ln p(x)."""
        raise NotImplementedError(f"{type(self).__name__} does not define natural.")

    def log_normaliser(self, *unused: Any, **parameters: Any) -> Array:
        """ln g(λ)."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_normaliser.")

    def log_base(self, x: Array) -> Array:
        """ln h(x). By default 0. It changes `score_samples`, but no prediction."""
        return np.zeros(x.shape)

    def draw(self, rng: np.random.Generator, *unused: Any, **parameters: Any) -> Array:
        """One random value for each entry of the parameters. Only `sample` needs it."""
        raise NotImplementedError(f"{type(self).__name__} does not define draw, so it cannot be sampled.")

    def linear_form(self, parameters: Parameters) -> tuple[Sequence[Array], Array]:
        """`natural` and `log_normaliser`, for a family that finds them together."""
        return self.natural(**parameters), self.log_normaliser(**parameters)

    def estimate(self, summary: Any, smoothing: Smoothing) -> Parameters:
        """The parameters of each class and column. A class with no value in a column takes that of all."""
        examples = self.statistics(np.array(self.example))
        counts = summary.counts
        pooled_count = summary.counts.sum(axis=0)
        means = []
        for totals, example in zip(np.hsplit(summary.totals, len(examples)), examples, strict=True):
            pooled = np.where(pooled_count > 0, share(totals.sum(axis=0), pooled_count), example)
            means.append(np.where(counts > 0, share(totals, counts), pooled))
        return self.fit(*means)


class Gaussian(Family):
    """It is fitted from `Moments` and scored by distances, since sums of x² would cancel."""

    keeps_zeros = True

    def estimate(self, summary: Moments, smoothing: Smoothing) -> Parameters:
        total = summary.spreads() ** 2
        is_seen = summary.counts > 0
        variance = share(summary.scatter, summary.counts)
        # A class that is constant in a column would else rule out every other value, whatever the other columns say.
        least = np.where(variance > _ROUNDING_VARIANCE * total, variance, np.inf).min(axis=0)
        floor = np.where(least < np.inf, _SHARE_OF_LEAST_VARIANCE * least, _FLOOR * total)
        variance = np.maximum(variance if is_seen.all() else np.where(is_seen, variance, summary.variance()), floor)
        added = smoothing.variance * total
        mean = summary.means if is_seen.all() else np.where(is_seen, summary.means, summary.mean())
        return {"mean": mean, "variance": variance + added, "floor": added[None].repeat(len(mean), axis=0)}

    def log_normaliser(self, variance: Array, **unused: Any) -> Array:
        return -0.5 * np.log(2 * np.pi * variance)

    def draw(self, rng: np.random.Generator, mean: Array, variance: Array, **unused: Any) -> Array:
        return rng.normal(mean, np.sqrt(variance))


class LogNormal(Gaussian):
    support = "numbers above 0"
    keeps_zeros = False

    def contains(self, x: Array) -> Array:
        return x > 0

    def statistics(self, x: Array) -> Sequence[Array]:
        return [np.log(x)]

    def log_base(self, x: Array) -> Array:
        return -np.log(x)

    def draw(self, rng: np.random.Generator, mean: Array, variance: Array, **unused: Any) -> Array:
        return rng.lognormal(mean, np.sqrt(variance))


class Bernoulli(Family):
    support = "0 and 1"
    keeps_zeros = True

    def contains(self, x: Array) -> Array:
        return (x == 0) | (x == 1)

    def estimate(self, summary: Sums, smoothing: Smoothing) -> Parameters:
        whole = summary.counts + 2 * smoothing.alpha
        logs = _log_shares(summary.totals, smoothing.alpha, whole, 2)
        return {"log_probability": np.minimum(logs, 0, out=logs)}

    def log_normaliser(self, log_probability: Array) -> Array:
        def fill(lines: slice, out: Array) -> None:
            np.log(np.subtract(1, np.exp(log_probability[lines], out=out), out=out), out=out)

        return _by_classes(fill, log_probability.shape)

    def linear_form(self, parameters: Parameters) -> tuple[Sequence[Array], Array]:
        normalisers = self.log_normaliser(**parameters)
        return [parameters["log_probability"] - normalisers], normalisers

    def draw(self, rng: np.random.Generator, log_probability: Array) -> Array:
        return rng.random(log_probability.shape) < np.exp(log_probability)


class Multinomial(Family):
    """Its columns together are one vector of counts, whose total is taken as given."""

    support = "numbers from 0"
    keeps_zeros = True

    def contains(self, x: Array) -> Array:
        return x >= 0

    def estimate(self, summary: Sums, smoothing: Smoothing) -> Parameters:
        sums = summary.totals.sum(axis=1)
        d = summary.totals.shape[1]
        added = smoothing.alpha.sum() if np.ndim(smoothing.alpha) else smoothing.alpha * d
        logs = _log_shares(summary.totals, smoothing.alpha, (sums + added)[:, None], d)
        return {"log_probability": logs, "total": share(sums, summary.counts.max(axis=1))}

    def natural(self, log_probability: Array, **unused: Any) -> Sequence[Array]:
        return [log_probability]

    def log_normaliser(self, log_probability: Array, **unused: Any) -> Array:
        return np.zeros((len(log_probability), 1))

    def log_base(self, x: Array) -> Array:
        return -gammaln(x + 1)

    def draw(self, rng: np.random.Generator, log_probability: Array, total: Array) -> Array:
        return rng.multinomial(np.rint(total).astype(np.int64), np.exp(log_probability))


class Categorical(Family):
    """Its values are category numbers. The categories of all columns lie side by side in its arrays."""

    support = "whole numbers from 0"

    def __init__(self, sizes: Sequence[int] | Array = ()) -> None:
        self.sizes = np.maximum(np.asarray(sizes, np.int64), 1)
        self.starts = np.concatenate([[0], self.sizes.cumsum()])

    def contains(self, x: Array) -> Array:
        return (x >= 0) & (x == np.floor(x))

    def estimate(self, summary: Sums, smoothing: Smoothing) -> Parameters:
        sums = np.add.reduceat(summary.totals, self.starts[:-1], axis=1)
        wholes, sizes = (a.repeat(self.sizes, axis=-1) for a in (sums + smoothing.alpha * self.sizes, self.sizes))
        return {"log_probability": _log_shares(summary.totals, smoothing.alpha, wholes, sizes)}

    def by_column(self, table: Array) -> list[Array]:
        return [table[:, start:stop] for start, stop in pairwise(self.starts.tolist())]

    def side_by_side(self, tables: Sequence[Array]) -> Array:
        """The inverse of `by_column`, with zeros for the categories that have been added since."""
        joined = np.zeros((len(tables[0]), self.starts[-1]))
        for start, table in zip(self.starts, tables, strict=False):
            joined[:, start : start + table.shape[1]] = table
        return joined

    def draw(self, rng: np.random.Generator, log_probability: Array) -> Array:
        cumulative = (np.exp(table).cumsum(axis=1)[:, :-1] for table in self.by_column(log_probability))
        return np.column_stack([(sums <= rng.random((len(sums), 1))).sum(axis=1) for sums in cumulative])


class Poisson(Family):
    support = "whole numbers from 0"
    keeps_zeros = True

    def contains(self, x: Array) -> Array:
        return (x >= 0) & (x == np.floor(x))

    def fit(self, mean: Array) -> Parameters:
        return {"rate": _above_zero(mean)}

    def natural(self, rate: Array) -> Sequence[Array]:
        return [np.log(rate)]

    def log_normaliser(self, rate: Array) -> Array:
        return -rate

    def log_base(self, x: Array) -> Array:
        return -gammaln(x + 1)

    def draw(self, rng: np.random.Generator, rate: Array) -> Array:
        return rng.poisson(rate)


class Exponential(Family):
    support = "numbers from 0"
    keeps_zeros = True

    def contains(self, x: Array) -> Array:
        return x >= 0

    def fit(self, mean: Array) -> Parameters:
        return {"rate": 1 / _above_zero(mean)}

    def natural(self, rate: Array) -> Sequence[Array]:
        return [-rate]

    def log_normaliser(self, rate: Array) -> Array:
        return np.log(rate)

    def draw(self, rng: np.random.Generator, rate: Array) -> Array:
        return rng.exponential(1 / rate)


class Gamma(Family):
    support = "numbers above 0"

    def contains(self, x: Array) -> Array:
        return x > 0

    def statistics(self, x: Array) -> Sequence[Array]:
        return [x, np.log(x)]

    def fit(self, mean: Array, mean_log: Array) -> Parameters:
        """Solve ln(shape) - digamma(shape) = gap, by Newton's method in 1 / shape from Minka's start."""
        gap = np.maximum(np.log(mean) - mean_log, _FLOOR)
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(_GAMMA_STEPS):
            step = (np.log(shape) - digamma(shape) - gap) / (shape - shape**2 * polygamma(1, shape))
            shape = np.where(gap > _GAMMA_EXACT_START, 1 / (1 / shape + step), shape)
        return {"shape": shape, "rate": shape / mean}

    def natural(self, shape: Array, rate: Array) -> Sequence[Array]:
        return [-rate, shape - 1]

    def log_normaliser(self, shape: Array, rate: Array) -> Array:
        return shape * np.log(rate) - gammaln(shape)

    def draw(self, rng: np.random.Generator, shape: Array, rate: Array) -> Array:
        return np.maximum(rng.gamma(shape, 1 / rate), np.finfo(float).tiny)


FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "bernoulli": Bernoulli(),
    "categorical": Categorical(),
    "multinomial": Multinomial(),
    "poisson": Poisson(),
    "exponential": Exponential(),
    "gamma": Gamma(),
    "lognormal": LogNormal(),
}


def _log_shares(totals: Array, alpha: Any, wholes: Array, n_parts: Any) -> Array:
    """ln((totals + alpha) / wholes). The shares of an empty whole are equal."""
    if not wholes.all():
        totals = totals + (wholes == 0)
        wholes = np.where(wholes == 0, n_parts, wholes)

    def fill(lines: slice, out: Array) -> None:
        np.log(np.add(totals[lines], alpha, out=out), out=out)
        out -= np.log(wholes[lines])

    return _by_classes(fill, totals.shape)


def _by_classes(fill: Callable[[slice, Array], None], shape: tuple[int, ...]) -> Array:
    """A table of logarithms. With a large vocabulary it costs as much as a pass, so threads share its lines."""
    table = np.empty(shape)

    def run(first: int, last: int) -> None:
        with np.errstate(divide="ignore"):
            fill(slice(first, last), table[first:last])

    parallel_ranges(run, len(table), 3.0 * table.size)
    return table


def _above_zero(means: Array) -> Array:
    largest = means.max(axis=0)
    return np.where(means > 0, means, _FLOOR * np.where(largest > 0, largest, 1.0))
