"""Products with the rows in about 24 digits, for sums whose terms nearly cancel.

Each factor is split into a head of 26 bits and a tail (Dekker, 1971), so the product of the heads is exact. The
rounding error of each addition is recovered and summed apart (Ogita, Rump and Oishi, 2005).
"""

import numpy as np

from separatrix._rows.linear.storage import Storage
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_in_order
from separatrix._runtime.parallel import parallel_ranges
from separatrix._runtime.simd import at, put

_SPLITTER = 2.0**27 + 1
_NANOSECONDS_PER_TERM = 1.5


def compensated_scores(X: Storage, coef: Array) -> Array:
    """The scores, of shape (n_scores, n_rows), for coefficients with the intercepts last."""
    scores = np.empty((len(coef), len(X.starts)))
    coef = np.array(coef, np.float64, order="C")
    cost = _NANOSECONDS_PER_TERM * scores.size * X.row_size()
    parallel_ranges(lambda first, last: _score(X, coef, first, last, scores), len(X.starts), cost)
    return scores


def compensated_gradient(X: Storage, slopes: Array) -> tuple[Array, Array]:
    """Σ slope × (x, 1) over the rows, and the sum of those terms' magnitudes. Each has a line for each score."""
    sums = np.zeros((len(slopes), 3, X.width + 1))

    def add_lines(first: int, last: int) -> None:
        for k in range(first, last):
            _accumulate(X, slopes[k], *sums[k])

    parallel_ranges(add_lines, len(slopes), _NANOSECONDS_PER_TERM * slopes.size * X.row_size())
    return sums[:, 0] + sums[:, 1], sums[:, 2]


@compiled_in_order
def _add_product(total: float, error: float, a: float, b: float) -> tuple[float, float]:
    """Add a b to the number `total + error`."""
    a_head = a * _SPLITTER - (a * _SPLITTER - a)
    b_head = b * _SPLITTER - (b * _SPLITTER - b)
    term = a_head * b_head
    rounded = total + term
    kept = rounded - total
    lost = (total - (rounded - kept)) + (term - kept)
    return rounded, error + (lost + (a_head * (b - b_head) + (a - a_head) * b))


@compiled_in_order
def _score(X: Storage, coef: Array, first: int, last: int, scores: Array) -> None:
    for row in range(first, last):
        start, stop = X.entries(row)
        for k in range(len(coef)):
            total = coef[k, -1]
            error = 0.0
            for entry in range(start, stop):
                w = at(coef, k * coef.shape[1] + X.column(start, entry))
                total, error = _add_product(total, error, np.float64(at(X.values, entry)), w)
            scores[k, row] = total + error


@compiled_in_order
def _accumulate(X: Storage, slopes: Array, totals: Array, errors: Array, magnitudes: Array) -> None:
    for row in range(len(slopes)):
        slope = slopes[row]
        if slope == 0:
            continue
        start, stop = X.entries(row)
        for entry in range(start, stop):
            j = X.column(start, entry)
            x = np.float64(at(X.values, entry))
            total, error = _add_product(at(totals, j), at(errors, j), x, slope)
            put(totals, j, total)
            put(errors, j, error)
            put(magnitudes, j, at(magnitudes, j) + abs(slope * x))
        totals[-1], errors[-1] = _add_product(totals[-1], errors[-1], 1.0, slope)
