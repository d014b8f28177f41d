"""Naive Bayes for columns of one family: their summary, and their log-likelihood under each class.

Scores have a line for each class. Beside them comes a flag, which is false if X may hold a value that is
missing or not finite, or a score may be -∞.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from separatrix._math.families import Categorical, Family, Gaussian, Multinomial, Parameters
from separatrix._math.moments import Moments, Sums, share
from separatrix._rows import device_scores
from separatrix._rows.linear.scores import linear_scores
from separatrix._rows.moments.discrete import (
    Scores,
    binarize,
    category_scorer,
    count_categories,
    scores_by_blocks,
)
from separatrix._rows.moments.distances import diagonal_scorer
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import is_on_device

FamilySummary = Sums | Moments

_LARGEST_SCORE = 1e300


def summarise(family: Family, rows: Any) -> FamilySummary:
    """The summary of rows in memory, whose values are in the support or, if dense, NaN."""
    if isinstance(family, Categorical):
        return count_categories(rows, family.starts)
    x, missing = _fill_missing(family, rows.X)
    statistics = _statistics(family, x, missing)
    rows = rows.with_values(statistics)
    if missing is None:
        return rows.moments("diagonal") if isinstance(family, Gaussian) else rows.sums()
    counts = rows.with_values(~missing).sums().totals
    totals = rows.sums().totals
    if not isinstance(family, Gaussian):
        return Sums(counts, totals)
    origins = share(totals, counts)
    for _ in range(2):  # The first round makes the mean of equal values exact.
        deviations = np.where(missing, 0.0, statistics - origins[rows.labels])
        sums = rows.with_values(deviations).sums().totals
        about = origins
        origins = origins + share(sums, counts)
    return Moments.about("diagonal", counts, about, sums, rows.with_values(deviations**2).sums().totals)


def scorer(
    family: Family, parameters: Parameters, *, complete: bool, offsets: Array | float = 0.0
) -> Callable[[Matrix], Scores]:
    """`offsets` + ln p(x | class), for rows without missing values. Unless `complete`, less terms common to all."""
    if isinstance(family, Categorical):
        return category_scorer(family.starts, parameters["log_probability"], offsets)
    if isinstance(family, Gaussian):
        return _gaussian_scorer(parameters, family.log_normaliser(**parameters).sum(axis=1) + offsets, complete)
    natural, normalisers = family.linear_form(parameters)
    coef = natural[0] if len(natural) == 1 else np.hstack(natural)
    return lambda U: linear_log_likelihood(U, coef, normalisers, offsets)


def log_likelihood(family: Family, parameters: Parameters, X: Matrix, *, complete: bool) -> Array:
    """As `scorer`, for rows as in `summarise`. A missing value drops its column's term."""
    score = scorer(family, parameters, complete=complete)
    if isinstance(family, Categorical):
        return score(X)[0]
    x, missing = _fill_missing(family, X)
    if missing is None:
        scores = score(_statistics(family, x, None))[0]
    elif isinstance(family, Gaussian):
        scores = score(np.where(missing, np.nan, _statistics(family, x, None)))[0]
        scores -= family.log_normaliser(**parameters) @ missing.T
    else:
        natural, normalisers = family.linear_form(parameters)
        coef = np.hstack([*natural, np.zeros(x.shape[1]) - normalisers])
        inputs = np.hstack([_statistics(family, x, missing), missing])
        scores = linear_log_likelihood(inputs, coef, normalisers)[0]
    return scores + log_base(family, x, missing) if complete else scores


def first_outside(family: Family, X: Matrix) -> tuple[int, float] | None:
    """The column and the value of the first entry that is neither missing nor in the family's support."""
    values = X.data if sp.issparse(X) else X
    with np.errstate(invalid="ignore"):
        is_outside = ~(family.contains(values) & np.isfinite(values))
    if not (is_outside.any() and (is_outside := is_outside & ~np.isnan(values)).any()):
        return None
    place = np.unravel_index(is_outside.argmax(), values.shape)
    return int(X.indices[place] if sp.issparse(X) else place[1]), float(values[place])


def notices_bad_values(family: Family, X: Matrix) -> bool:
    """Whether the passes would themselves notice a value that is missing or outside the family's support."""
    return type(family) is Gaussian and not sp.issparse(X)


def needs_dense_blocks(family: Family, X: Matrix) -> bool:
    stays_sparse = sp.issparse(X) and family.keeps_zeros and not np.isnan(X.data).any()
    return not (stays_sparse or isinstance(family, Categorical))


def log_base(family: Family, x: Matrix, missing: Array | None = None) -> Array:
    """ln h(x) of each row."""
    if sp.issparse(x):
        terms = type(x)((family.log_base(x.data.astype(np.float64)), x.indices, x.indptr), x.shape)
    else:
        x = np.asarray(x, np.float64)
        terms = family.log_base(x) if missing is None else np.where(missing, 0.0, family.log_base(x))
    sums = np.asarray(terms.sum(axis=1)).ravel()
    if isinstance(family, Multinomial):
        counts = x if missing is None else np.where(missing, 0.0, x)
        with np.errstate(over="ignore", invalid="ignore"):
            sums += gammaln(np.asarray(counts.sum(axis=1)).ravel() + 1)
        sums[~np.isfinite(sums)] = 0  # Beyond 1e305 the factorials overflow, and the other terms saturate.
    return sums


def binarized(score: Callable[[Matrix], Scores], X: Matrix, threshold: float, n_classes: int) -> Scores:
    """The scores of whether each value exceeds a threshold."""

    def score_block(block: Array) -> Scores:
        bits, finite = binarize(block, threshold)
        scores, is_plain = score(bits)
        return scores, finite and is_plain

    if is_on_device(X):
        return device_scores.binarized(score, X, threshold, n_classes)
    if not sp.issparse(X) or threshold < 0:
        return scores_by_blocks(X, n_classes, score_block)
    bits = type(X)(((X.data > threshold).astype(np.float64), X.indices, X.indptr), X.shape)
    scores, is_plain = score(bits)
    return scores, is_plain and bool(np.isfinite(X.data).all())


def linear_log_likelihood(U: Matrix, coef: Array, normalisers: Array | None, offsets: Array | float = 0.0) -> Scores:
    """`coef @ U.T` plus `offsets` and the sum of each line of `normalisers`, where 0 × ∞ and ∞ - ∞ count as 0."""
    constants = np.zeros(len(coef)) if normalisers is None else normalisers.sum(axis=1)
    scores, finite = linear_scores(U, coef, constants + offsets)
    if finite:
        return scores, True
    normalisers = np.zeros((len(coef), 1)) if normalisers is None else normalisers
    # A probability of zero makes a coefficient infinite. Count such terms apart from the finite ones.
    impossible = linear_scores(U, -np.sign(coef) * np.isinf(coef), np.isinf(normalisers).sum(axis=1))[0] > 0
    scores = linear_scores(U, _finite_part(coef), _finite_part(normalisers).sum(axis=1))[0]
    scores = np.nan_to_num(scores, nan=-_LARGEST_SCORE, posinf=_LARGEST_SCORE, neginf=-_LARGEST_SCORE)
    scores[impossible] = -np.inf
    return scores + np.reshape(offsets, (-1, 1)), False


def _finite_part(array: Array) -> Array:
    return np.where(np.isinf(array), 0.0, array)


def _gaussian_scorer(parameters: Parameters, constants: Array, complete: bool) -> Callable[[Matrix], Scores]:
    mean = parameters["mean"]
    variance = parameters["variance"]
    scales = 1 / np.sqrt(variance)
    if not complete:  # A far value in a constant column would swamp the other columns' terms.
        scales *= ((mean != mean[0]) | (variance != variance[0])).any(axis=0)
    return diagonal_scorer(mean, scales, constants)


def _fill_missing(family: Family, x: Matrix) -> tuple[Matrix, Array | None]:
    if sp.issparse(x) or not (missing := np.isnan(x)).any():
        return x, None
    return np.where(missing, family.example, x), missing


def _statistics(family: Family, x: Matrix, missing: Array | None) -> Matrix:
    """The statistics side by side, and zero for a missing value."""
    statistics = [x] if family.keeps_zeros else family.statistics(np.asarray(x, np.float64))
    if missing is not None:
        statistics = [np.where(missing, 0.0, statistic) for statistic in statistics]
    return statistics[0] if family.keeps_zeros else np.hstack(statistics, dtype=np.float64)
