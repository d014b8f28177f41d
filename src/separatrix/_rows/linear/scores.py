"""The passes of prediction. Scores have a line for each class, or one line for two classes."""

from typing import Any

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows import device_scores
from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.sparse import Sparse
from separatrix._rows.linear.storage import Storage
from separatrix._rows.linear.sweeps import nan_unless_finite, sweep_slopes
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.devices import is_on_device
from separatrix._runtime.parallel import Chunk, Chunking, parallel_map, parallel_ranges, run_chunks
from separatrix._runtime.simd import exp, lanes, load_first, log1p, maximum, narrow, store_first, where

_ONE_ROW = Chunk(0, 0, 1)
_WORTH_ARRANGING = 4  # Entries for each column. Fewer do not repay arranging the coefficients by column.
_WORTH_THREADS = 20_000  # Entries.
_FEW_SCORES = 2000  # NumPy finds their winners sooner than a compiled loop is called.
_CACHED_SUMS = 32_768
_LEAST_BLOCK = 256  # Rows.
_MOST_CHUNKS = 8
_LEAST_LOG = -690.0  # Of a probability that is not flushed to zero, clear of the slow subnormal numbers.


def linear_scores(X: Matrix, coef: Array, intercepts: Array) -> tuple[Array, bool]:
    """`coef @ X.T + intercepts` in double precision, and whether that is finite: only if X is."""
    if not isinstance(X, np.ndarray):
        if is_on_device(X):
            return device_scores.linear(X, coef, intercepts)
        if X.format == "csc":
            return _score_sparse_columns(Sparse.of(X), X.shape[0], coef, intercepts)
        if len(coef) > 1 and X.nnz < _WORTH_ARRANGING * X.shape[1]:
            return _score_class_by_class(Sparse.of(X), coef, intercepts)
        return score_rows(Sparse.of(X), coef, intercepts)
    if X.flags.f_contiguous and not X.flags.c_contiguous:
        return _score_columns(Dense.of(X.T), coef, intercepts)
    return score_rows(Dense.of(X), coef, intercepts)


def _score_class_by_class(X: Sparse, coef: Array, intercepts: Array) -> tuple[Array, bool]:
    def score(k: int) -> tuple[Array, bool]:
        return score_rows(X, coef[k, None], intercepts[k, None])

    classes = range(len(coef))
    results = parallel_map(score, classes) if len(X.values) > _WORTH_THREADS else map(score, classes)
    lines, finite = zip(*results, strict=True)
    return np.vstack(lines), all(finite)


def score_rows(X: Storage, coef: Array, intercepts: Array) -> tuple[Array, bool]:
    n_rows = len(X.starts)
    n_scores = len(coef)
    scores = np.empty((n_scores, n_rows))
    arranged = X.arrange(coef)
    intercepts = np.array(intercepts, float)
    if n_rows == 1:
        return scores, _score(_ONE_ROW, X, arranged, intercepts, scores) == 0
    chunking = Chunking.of(n_rows, n_rows * X.row_cost(n_scores), multiple=8)
    return scores, chunking.run(_score, X, arranged, intercepts, scores) == 0


@compiled_without_allocation
def _score(chunk: Chunk, X: Storage, coef: Array, intercepts: Array, scores: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    X.score(coef, intercepts, chunk.first, chunk.last, scores)
    return nan_unless_finite(scores, chunk.first, chunk.last)


def _score_columns(columns: Dense, coef: Array, intercepts: Array) -> tuple[Array, bool]:
    """The scores of a Fortran-ordered matrix are the gradient pass of its transpose."""
    n_scores = len(coef)
    n_rows = columns.width
    scores = np.empty((n_scores, n_rows))
    factors = np.array(coef, float, order="C")

    def score(first: int, last: int) -> None:
        sums = columns._replace(width=min(block, last - first)).blank_gradient(n_scores, 1)
        for start in range(first, last, block):
            part = Dense(columns.values, columns.starts + start, min(block, last - start))
            sweep_slopes(Chunk(0, 0, len(part.starts)), part, factors, sums)
            products = part.as_lines(sums[0], n_scores)[:, :-1]
            np.add(products, intercepts[:, None], out=scores[:, start : start + part.width])

    block = max(_LEAST_BLOCK, _CACHED_SUMS // n_scores)
    parallel_ranges(score, n_rows, len(columns.starts) * columns.row_cost(n_scores), most=_MOST_CHUNKS)
    return scores, _all_finite(scores, coef, columns)


def _score_sparse_columns(columns: Sparse, n_rows: int, coef: Array, intercepts: Array) -> tuple[Array, bool]:
    """So are those of a CSC matrix."""
    columns = columns._replace(width=n_rows)
    n_scores = len(coef)
    chunking = Chunking.of(len(columns.starts), len(columns.starts) * columns.row_cost(n_scores), most=2)
    sums = columns.blank_gradient(n_scores, chunking.n_chunks)
    chunking.run(sweep_slopes, columns, np.array(coef, float, order="C"), sums)
    with np.errstate(invalid="ignore", over="ignore"):
        scores = np.add(columns.as_lines(np.add.reduce(sums), n_scores)[:, :-1], intercepts[:, None], order="C")
    return scores, _all_finite(scores, coef, columns)


def _all_finite(scores: Array, coef: Array, columns: Storage) -> bool:
    """The gradient pass may skip a column whose coefficient is zero, and so miss what it holds."""
    return bool(np.isfinite(scores).all() and (coef.all() or np.isfinite(columns.values).all()))


def winners(scores: Array) -> Array:
    """The number of each row's predicted class."""
    if len(scores) == 1:
        return (scores[0] > 0).view(np.uint8)
    if scores.size < _FEW_SCORES:
        return scores.argmax(axis=0)
    best = np.empty(scores.shape[1], np.intp)
    Chunking.of(len(best), scores.size / 4, most=_MOST_CHUNKS, multiple=8).run(_argmax, scores, best)
    return best


@compiled_without_allocation
def _argmax(chunk: Chunk, scores: Array, best: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    for row in range(chunk.first, chunk.last, lanes(narrow(scores))):
        store_first(best, row, _top(scores, row, chunk.last - row)[1], chunk.last - row)
    return 0.0


@inlined
def _top(scores: Array, row: int, count: int) -> Any:
    zero = narrow(scores)
    top = load_first(zero, scores, row, count)
    winner = zero
    for k in range(1, len(scores)):
        score = load_first(zero, scores, k * scores.shape[1] + row, count)
        winner = where(score > top, k, winner)
        top = maximum(score, top)
    return top, winner


def softmax(scores: Array, *, log: bool) -> Array:
    """Turn scores into probabilities or their logarithms, in place."""
    Chunking.of(scores.shape[1], scores.size, most=_MOST_CHUNKS, multiple=8).run(_softmax, scores, log)
    return scores


@compiled_without_allocation
def _softmax(chunk: Chunk, scores: Array, log: bool) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    zero = narrow(scores)
    for row in range(chunk.first, chunk.last, lanes(zero)):
        count = chunk.last - row
        rivals = zero
        top, winner = _top(scores, row, count)
        for k in range(len(scores)):
            index = k * scores.shape[1] + row
            behind = load_first(zero, scores, index, count) - top
            odds = where(behind < _LEAST_LOG, 0.0, exp(maximum(behind, _LEAST_LOG)))
            rivals += where(winner == k, 0.0, odds)
            store_first(scores, index, behind if log else odds, count)
        normaliser = log1p(rivals) if log else 1.0 / (1.0 + rivals)
        for k in range(len(scores)):
            index = k * scores.shape[1] + row
            entry = load_first(zero, scores, index, count)
            store_first(scores, index, entry - normaliser if log else entry * normaliser, count)
    return 0.0


def two_class_probabilities(loss: Loss, scores: Array, *, log: bool) -> Array:
    """Two lines of probabilities or their logarithms, for a loss that is a negative log-likelihood."""
    out = np.empty((2, len(scores)))
    Chunking.of(len(scores), 3 * out.size, most=_MOST_CHUNKS, multiple=8).run(_likelihoods, loss, scores, log, out)
    return out


@compiled_without_allocation
def _likelihoods(chunk: Chunk, loss: Loss, scores: Array, log: bool, out: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    zero = narrow(scores)
    first = chunk.first
    last = chunk.last
    for k in range(2):
        for row in range(first, last, lanes(zero)):
            value = loss.derivatives(load_first(zero, scores, row, last - row), zero + (2 * k - 1))[0]
            result = -value if log else where(value > 700.0, 0.0, exp(-value))
            store_first(out, k * len(scores) + row, result, last - row)
    return 0.0
