"""Each pass is that of `LocalRows` on every partition, merged."""

import math
import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows.linear.dask.journal import Journal, Replica, Setup
from separatrix._rows.linear.dask.survey import Survey
from separatrix._rows.linear.hessian import AssembledRows, own_pairs
from separatrix._rows.linear.protocol import Costs, Margins, Precision, Sampling
from separatrix._rows.part import Part, stacked
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask.partitions import Merge, Partitions

_FEWEST_SAMPLED = 25  # A class that would have fewer rows in a sample is kept whole.
_WIDEST_AHEAD = 500  # Columns of a Gram matrix that is sent before it is asked for.
_ROUND_COST = 3e7  # The nanoseconds that the scheduler takes for a pass.
_SWEEPS_IN_A_READ = 10  # Reading and checking the rows takes at least as long as so many evaluations.


class DaskRows(AssembledRows):
    """The methods are described in `LinearRows`.

    Class k of the `parts` counts here as class `labels[k]`, with `factors[k]` times its weights.
    """

    def __init__(
        self,
        parts: Partitions,
        survey: Survey,
        *,
        has_intercept: bool,
        labels: Array | None = None,
        factors: Array | None = None,
    ) -> None:
        labels = np.arange(len(survey.counts)) if labels is None else labels
        factors = np.ones(len(labels)) if factors is None else factors
        self._parts = parts
        self._survey = survey
        self.has_intercept = has_intercept
        self.sizes = survey.sizes
        self.class_weights = np.bincount(labels, survey.totals * factors)
        self.least_weight = survey.least_weight * float(factors.min())
        self.n_rows = int(survey.counts.sum())
        self.n_columns = len(survey.centre)
        self.n_scores = 1 if len(self.class_weights) == 2 else len(self.class_weights)
        self.centre = np.where(survey.has_zeros | (not has_intercept), 0.0, survey.centre)
        row_cost = 2 * survey.row_cost(self.n_scores) + self.n_scores
        self.costs = Costs(self.n_rows * row_cost, survey.gram_cost, survey.is_sparse, call=_ROUND_COST)
        self._journal = Journal.begin(Setup(labels, factors, self.centre, has_intercept))

    def _pass(self, task: Callable[[Replica], Any], merge: Merge) -> Any:
        return self._parts.reduce(partial(self._journal.run, task), merge)

    def _call(self, merge: Merge, method: str, *arguments: Any, **keywords: Any) -> Any:
        return self._pass(partial(_call, operator.methodcaller(method, *arguments, **keywords)), merge)

    def evaluate(self, loss: Loss, coef: Array, precision: Precision = Precision.DOUBLE) -> tuple[float, Array]:
        """Rows that are read anew for each pass also answer what is likely to be asked next."""
        looks_ahead = not self._parts.is_kept and self.n_scores == 1
        gram_is_cheap = self.n_rows * self.costs.gram_row(self.n_columns) < _SWEEPS_IN_A_READ * self.costs.sweep
        with_gram = looks_ahead and gram_is_cheap and not self._journal.entries and self.n_columns <= _WIDEST_AHEAD
        self._journal = self._journal.noting("evaluate", loss, coef.copy(), precision)
        self._last = self._pass(partial(_Evaluation.of, looks_ahead, with_gram), _Evaluation.merge)
        return self._last.value, self._last.gradient.copy()

    def between(self, loss: Loss, length: float, *, multipliers: bool = True) -> tuple[float, float]:
        return self._call(_add_each, "between", loss, length, multipliers=multipliers)

    def curvatures(self, pairs: Array) -> Array:
        """Those of a single score came with the last evaluation, which saves a round."""
        return self._call(np.add, "curvatures", pairs) if self._last.curvature is None else self._last.curvature

    def grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: Any) -> Array:
        if self._last.gram is not None and len(columns) == self.n_columns:
            return self._last.gram.astype(dtype)
        return np.array(self._call(np.add, "grams", pairs, columns, sampling, dtype))

    def hessian_product(self, step: Array) -> Array:
        return np.array(self._call(np.add, "hessian_product", step))

    def damp_curvatures(self, loss: Loss, damping: float) -> None:
        self._journal = self._journal.noting("damp_curvatures", loss, damping)
        self._last = self._last._replace(curvature=None, gram=None)

    def moments(self, *, curved: bool) -> tuple[float, Array, Array]:
        return self._call(_add_each, "moments", curved=True) if curved else self._plain_moments

    @cached_property
    def _plain_moments(self) -> tuple[float, Array, Array]:
        return self._call(_add_each, "moments", curved=False)

    def count_curved(self) -> int:
        return self._call(operator.add, "count_curved")

    def curved_rows(self, score: int, most: int) -> tuple[Matrix, Array]:
        X, curvatures = self._call(partial(_most_curved, most), "curved_rows", score, most)
        return X.copy(), curvatures  # The caller writes to it.

    def class_slopes(self) -> Array:
        """They came with the last evaluation, which saves a round."""
        return self._last.class_slopes

    def scaled_gradient(self, class_factors: Array, compensated: bool = False) -> Array:
        would_cancel = compensated or class_factors.min() < 0.5
        if self._last.first_class_gradient is None or would_cancel:
            return np.array(self._call(np.add, "scaled_gradient", class_factors, compensated))
        first, second = class_factors
        return second * self._last.gradient + (first - second) * self._last.first_class_gradient

    def gradient_magnitudes(self) -> Array:
        return self._call(np.add, "gradient_magnitudes")

    def dual_terms(self, loss: Loss, class_factors: Array | None) -> float:
        return self._call(operator.add, "dual_terms", loss, class_factors)

    def correct_slopes(self, loss: Loss, step: Array) -> float:
        self._journal = self._journal.noting("correct_slopes", loss, step.copy())
        distance, class_slopes = self._pass(_correction, _add_each)
        self._last = self._last._replace(class_slopes=class_slopes, first_class_gradient=None)
        return distance

    def pearson_statistic(self) -> float:
        return self._call(operator.add, "pearson_statistic")

    def update_multipliers(self, factor: float) -> None:
        self._journal = self._journal.noting("update_multipliers", factor)

    def largest_change(self, step: Array) -> float:
        return float(self._call(np.maximum, "largest_change", step))

    def score_change(self, step: Array) -> float:
        return math.sqrt(self._pass(partial(_score_squares, step), operator.add) / self.class_weights.sum())

    def least_margins(self, coef: Array, count: int) -> Margins:
        return self._call(partial(_least_margins, count), "least_margins", coef, count)

    def subsample(self, stride: int) -> Self:
        survey = self._survey
        setup = self._journal.setup
        rates = np.where(survey.counts < _FEWEST_SAMPLED * stride, 1.0, 1 / stride)
        n_bytes = survey.n_bytes * float(rates @ survey.counts) / self.n_rows
        parts = self._parts.map(partial(_sample, rates)).kept_if_they_fit(n_bytes)
        sample = parts.reduce(partial(Survey.of, len(rates)), Survey.merge)
        if sample is None or not sample.counts.all():
            return self
        factors = setup.factors * survey.totals / sample.totals
        return type(self)(parts, sample, has_intercept=self.has_intercept, labels=setup.labels, factors=factors)


def _call(method: Callable[[Any], Any], replica: Replica) -> Any:
    return method(replica.rows)


def _score_squares(step: Array, replica: Replica) -> float:
    return float(replica.rows.score_change(step) ** 2 * replica.rows.class_weights.sum())


def _correction(replica: Replica) -> tuple[float, Array]:
    return replica.result, replica.rows.class_slopes()


class _Evaluation(NamedTuple):
    value: float
    gradient: Array
    class_slopes: Array
    curvature: Array | None
    first_class_gradient: Array | None  # With the gradient, it gives the proof of a fit to two classes.
    gram: Array | None  # Exact. A descent and a summary both begin with one.

    @classmethod
    def of(cls, with_first_class: bool, with_gram: bool, replica: Replica) -> "_Evaluation":
        rows = replica.rows
        (value, gradient) = replica.result
        first = rows.scaled_gradient(np.array([1.0, 0.0])) if with_first_class else None
        only_pair = own_pairs(1)
        columns = np.arange(rows.n_columns)
        gram = rows.grams(only_pair, columns, Sampling(np.zeros(1)), np.float64) if with_gram else None
        curvature = rows.curvatures(only_pair) if rows.n_scores == 1 else None
        return cls(value, gradient, rows.class_slopes(), curvature, first, gram)

    def merge(self, other: "_Evaluation") -> "_Evaluation":
        sums: list[Any] = [None if a is None else operator.add(a, b) for a, b in zip(self, other, strict=True)]
        return _Evaluation(*sums)


def _sample(rates: Array, part: Part) -> Part | None:
    draws = np.random.default_rng(0).random(len(part.labels), np.float32)
    rows = np.flatnonzero(draws < (rates[0] if (rates == rates[0]).all() else rates[part.labels]))
    if not len(rows := rows[part.weights[rows] > 0]):
        return None
    offsets = None if part.offsets is None else part.offsets[:, rows]
    return Part(part.X[rows], part.labels[rows], part.weights[rows], part.sample_weights[rows], offsets)


def _add_each(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, one, other))


def _most_curved(most: int, one: tuple[Matrix, Array], other: tuple[Matrix, Array]) -> tuple[Matrix, Array]:
    curvatures = np.concatenate([one[1], other[1]])
    rows = np.sort(np.argsort(-curvatures, kind="stable")[:most])
    return stacked([one[0], other[0]])[rows], curvatures[rows]


def _least_margins(count: int, one: Margins, other: Margins) -> Margins:
    rows = np.argsort(np.concatenate([one.margins, other.margins]), kind="stable")[:count]
    labels, rivals, margins = (np.concatenate(pair)[rows] for pair in zip(one[1:], other[1:], strict=True))
    return Margins(stacked([one.X, other.X])[rows], labels, rivals, margins)
