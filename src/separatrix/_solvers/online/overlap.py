"""A proof that no hyperplane parts one class from the rest.

By Gordan's theorem none does if a convex combination of the signed rows is zero. Newton's method on the squared
shortfalls of the margins from 1 (Han, 1980) finds either a hyperplane, or shortfalls that are such a combination.
It starts on the rows nearest to the perceptron's hyperplane, and those of least margin then join them. A few times
as many rows as columns show an overlap.

`newton/separation.py` asks another question: whether some direction helps a few rows and harms none. That can hold
for classes that overlap, and its linear programme is too slow for more than a few hundred columns.
"""

import math
from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp

from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.linalg import blas_threads, cholesky
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.errors import InseparableError
from separatrix._solvers.newton.line_search import line_search

_FIRST_ROWS = 64
_GROWTH = 4  # Of the subset. Newton's method is slowest where it only just overlaps, so it is best to leap past that.
_ZERO = 1e-7  # A margin, in standard deviations. The perceptron would need 1e14 mistakes to find so narrow a gap.
_STEPS_BEFORE_GROWTH = 20
_MOST_STEPS = 200
_MARGIN_DIGITS = 9
_JITTER = 1e4  # In units of rounding error. The rows that fall short are often dependent.
_MOST_ENTRIES = 2**24  # Of the subset, which is dense.
_MOST_PRODUCTS = 2 * 10**10  # In one step: about a second, during which Ctrl-C must wait.
_PRODUCTS_PER_UNIT = 20  # BLAS makes so many in the time that a pass of the perceptron makes one.
_STEP_OVERHEAD = 1e5  # In the same units.
_SPARSE_SHARE = 0.1  # Of the entries. With more non-zeros, few columns are one-sided.
_SETTLED_SHARE = 0.99  # A round that leaves so many of the rows is the last to look for one-sided columns.


def search_for_overlap(
    X: Matrix, rows: Array, signs: Array, guess: Array, density: float, *, has_intercept: bool
) -> Iterator[float]:
    """Yield the cost of each step before it is taken. Raise `InseparableError` if the class overlaps.

    `guess` is the perceptron's hyperplane. It ends if the class is separable, or if the steps grow too long to tell.
    """
    width = X.shape[1]
    n_first = min(_FIRST_ROWS + _GROWTH * width, _MOST_ENTRIES // width, math.isqrt(_MOST_PRODUCTS // width))
    if density < _SPARSE_SHARE:
        kept = _without_one_sided(sp.csr_array(X)[rows], signs)
        rows = rows[kept]
        signs = signs[kept]
        n_first = _FIRST_ROWS

    def margins_of(plane: Array) -> Array:
        """Rounded, so that dense and sparse rows rank alike."""
        margins = signs * ((X @ plane[:-1].astype(X.dtype))[rows] + plane[-1])
        return np.round(margins / (np.abs(margins).max(initial=0) or 1), _MARGIN_DIGITS)

    chosen = _nearest_on_each_side(margins_of(guess), n_first)
    while len(chosen):
        subset = X[rows[chosen]]
        columns = np.flatnonzero((subset != 0).sum(axis=0))
        if not _is_affordable(len(chosen), len(columns)):
            return
        n_next = min(_GROWTH * len(chosen), len(rows))
        is_last = n_next == len(chosen) or not _is_affordable(n_next, len(columns))
        max_steps = _MOST_STEPS if is_last else _STEPS_BEFORE_GROWTH
        found = yield from _hyperplane(as_dense(subset[:, columns]), signs[chosen], has_intercept, max_steps)
        margins = margins_of(np.bincount(np.append(columns, width), found))
        if is_last or margins.min() > 0:
            return
        margins[chosen] = -np.inf
        chosen = _least(margins, n_next)


def _is_affordable(n_rows: int, n_columns: int) -> bool:
    size = n_rows * n_columns
    return size <= _MOST_ENTRIES and size * min(n_rows, n_columns) <= _MOST_PRODUCTS


def _nearest_on_each_side(margins: Array, count: int) -> Array:
    """Up to half are mistakes. With more, the opposite hyperplane would part them."""
    wrong = np.flatnonzero(margins <= 0)
    right = np.flatnonzero(margins > 0)
    wrong = wrong[_least(-margins[wrong], count // 2)]
    return np.append(wrong, right[_least(margins[right], count - len(wrong))])


def _least(values: Array, count: int) -> Array:
    return np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))


def _without_one_sided(X: sp.csr_array, signs: Array) -> Array:
    """The rows that can be part of a combination that is zero. Of text, that leaves little but contradictions.

    A column whose signed entries agree, such as a word of one class, rules out every row that has it. Without those
    rows, more columns agree. X is overwritten.
    """
    np.sign(X.data, out=X.data)
    kept = np.arange(len(signs))
    while True:
        check_cancelled()
        is_present = sp.csr_array((np.abs(X.data), X.indices, X.indptr), X.shape)
        is_one_sided = np.abs(signs[kept] @ X) == np.ones(len(kept)) @ is_present
        is_left = is_present @ is_one_sided == 0
        kept = kept[is_left]
        if len(kept) >= _SETTLED_SHARE * len(is_left):
            return kept
        X = X[is_left]


def _hyperplane(X: Array, signs: Array, has_intercept: bool, max_steps: int) -> Generator[float, None, Array]:
    """Coefficients that part the rows unless the steps run out, with the intercept last."""
    signed = np.full((len(X), X.shape[1] + 1), float(has_intercept))
    signed[:, :-1] = X
    centre = np.append(signed[:, :-1].mean(axis=0) * has_intercept, 0)
    signed -= centre
    scale = np.sqrt(np.einsum("ij,ij->j", signed, signed) / len(X))
    scale[scale == 0] = 1
    signed /= scale
    signed *= signs[:, None]
    coef = np.zeros(len(scale))
    for _ in range(max_steps):
        shortfalls = 1 - signed @ coef
        if shortfalls.max() < 1:
            break
        n_short = int(np.count_nonzero(shortfalls > 0))
        yield _STEP_OVERHEAD + signed.size + n_short * len(coef) * min(n_short, len(coef)) / _PRODUCTS_PER_UNIT
        check_cancelled()
        with blas_threads():
            coef += _newton_step(signed, shortfalls)
    coef /= scale
    coef[-1] -= coef @ centre
    return coef


def _newton_step(signed: Array, shortfalls: Array) -> Array:
    short = signed[shortfalls > 0]
    weights = shortfalls[shortfalls > 0]
    combination = weights @ short
    if np.linalg.norm(combination) < _ZERO * weights.sum():
        raise InseparableError
    if len(short) > len(combination):
        direction = cholesky(short.T @ short, jitter=_JITTER).solve(combination)
    else:  # The same step, from the smaller Gram matrix.
        factor = cholesky(short @ short.T, jitter=_JITTER)
        direction = factor.solve(factor.solve(short @ combination)) @ short
    along = partial(_value_and_slope, shortfalls, signed @ direction)
    return line_search(along, weights @ weights / 2, combination @ direction, crosses_kinks=True) * direction


def _value_and_slope(shortfalls: Array, gains: Array, length: float) -> tuple[float, float]:
    left = np.maximum(shortfalls - length * gains, 0)
    return float(left @ left) / 2, -float(left @ gains)
