"""Kernel SVMs. Pair values have a column for each pair of classes, positive where it favours the first."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from separatrix._math import pairwise
from separatrix._math.kernels import Kernel
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._store.onnx.answer import Answer, logistic, winners
from separatrix._store.onnx.graph import concatenate, refusal, total

# Support vectors at a time. This bounds the memory that a row takes.
_DENSE_BLOCK = 256
_SPARSE_BLOCK = 32
_FARTHEST_EXPANDED = 1e4  # Of gamma ‖vector‖². Beyond it, expanding the square would cancel too many digits.


def kernel_machine(model: BaseEstimator, X: Any) -> Answer:
    count = len(model.classes_)
    values = machine_values(model, X)
    answer = _by_votes(model, values, count)
    if not (model.probability and len(model.probA_)):
        return answer
    log_odds = -(values * model.probA_ + model.probB_)
    has_weight = model.class_weight_ > 0
    if count == 2:
        probabilities = logistic(-log_odds, 1)
    elif has_weight.sum() == 1:
        probabilities = values.take([0]) * 0.0 + has_weight.astype(float)
    else:
        coupled = _couple(log_odds.take(pairwise.pairs_among(has_weight)), int(has_weight.sum()))
        probabilities = coupled @ np.eye(count)[has_weight]
    return Answer(probabilities.argmax() if model.decides_by_probability_ else answer.best, probabilities, count)


def _by_votes(model: BaseEstimator, values: Any, count: int) -> Answer:
    if count == 2:
        return Answer(winners(-values, 1), -values, 1)
    pairs, is_first = pairwise.pairs_of_class(count)
    own = values.take(pairs)
    votes = ((own > 0) == is_first).astype(float).reduce("Sum", 2, keepdims=False)
    sums = (own * (2.0 * is_first - 1)).reduce("Sum", 2, keepdims=False)
    ranks = votes + sums / (3 * (abs(sums) + 1))
    if model.tie_order_ is not None:
        votes = votes - np.argsort(model.tie_order_) / count
    best = (ranks if model.break_ties else votes).argmax()
    if model.decision_function_shape == "ovo":
        return Answer(best, values, len(model.intercept_))
    return Answer(best, ranks, count)


def machine_values(model: BaseEstimator, X: Any) -> Any:
    """A column for each machine."""
    if not model._has_built_in_kernel:
        kind = "a Python function" if callable(model.kernel) else model.kernel
        raise refusal(model, f"its kernel is {kind}, and only the built-in kernels have ONNX operators")
    intercepts = model._sign * model.intercept_
    if model.kernel == "linear":
        return X @ (model._sign * as_dense(model.coef_).T) + intercepts
    kernel = model._built_in_kernel()
    (weights, bounds, outputs) = model._terms()
    by_class = []
    for first, last in itertools.pairwise(bounds.tolist()):
        blocks = _blocks(model, first, last)
        parts = [_kernel_values(kernel, X, vectors) @ weights[:, block].T for block, vectors in blocks]
        by_class.append(total(parts) if parts else X.take([0]) * np.zeros(len(weights)))
    # A machine is the sum of one column from each of its classes.
    columns = np.argsort(outputs.ravel(), kind="stable").reshape(len(intercepts), -1)
    return concatenate(by_class).take(columns).reduce("Sum", 2, keepdims=False) + intercepts


def _blocks(model: BaseEstimator, first: int, last: int) -> Iterator[tuple[slice, Matrix]]:
    size = _SPARSE_BLOCK if sp.issparse(model.support_vectors_) else _DENSE_BLOCK
    for start in range(first, last, size):
        block = slice(start, min(start + size, last))
        yield block, model.support_vectors_[block]


def _kernel_values(kernel: Kernel, X: Any, vectors: Matrix) -> Any:
    """The kernel's own formula, run on tensors."""
    formula = kernel.formula
    outside = 0.0
    if sp.issparse(vectors):  # Store only the columns that these vectors use.
        used = np.union1d(vectors.indices, [0])
        if kernel.is_radial:
            is_unused = X.graph.tensor(np.isin(np.arange(vectors.shape[1]), used, invert=True)[:, None])
            outside = formula.distance(X, 0.0) @ is_unused.astype(float)
        X = X.take(used)
        vectors = vectors[:, used].toarray()
    if kernel.is_radial:
        return np.exp((_distances(kernel, X, vectors) + outside) * -formula.gamma)
    return formula.value(X @ (formula.gamma * vectors.T))


def _distances(kernel: Kernel, X: Any, vectors: Array) -> Any:
    centre = vectors.mean(axis=0)
    centred = vectors - centre
    sizes = np.square(centred).sum(axis=1)
    if kernel.is_dot_product and kernel.formula.gamma * sizes.max() <= _FARTHEST_EXPANDED:
        X = X - centre
        return np.maximum(X @ (-2 * centred.T) + sizes + X.reduce("SumSquare"), 0)

    def add_column(distances: Any, column: Any, of_vectors: Any) -> Any:
        return distances + kernel.formula.distance(column, of_vectors)

    zeros = X.take([0]) * np.zeros(len(vectors))
    return X.graph.fold(add_column, zeros, X.apply("Transpose").unsqueeze(2), vectors.T)


def _couple(log_odds: Any, count: int) -> Any:
    """As `pairwise.couple`. Its minimum of p·Qp solves (Q + 1)p ∝ 1, which is definite and needs no pivoting."""
    first, second = np.triu_indices(count, 1)
    pairs = np.zeros((count, count), int)
    signs = np.zeros((count, count))
    eye = np.eye(count)
    pairs[first, second] = pairs[second, first] = np.arange(len(first))
    signs[first, second] = 1
    signs[second, first] = -1
    least = pairwise.LEAST_PROBABILITY
    wins = (1 / (1 + np.exp(log_odds.take(pairs) * -signs))).apply("Clip", least, 1 - least) * (1 - eye)
    system = wins.reduce("SumSquare") * eye - wins * wins.apply("Transpose", perm=[0, 2, 1]) + 1
    system = system.apply("Pad", np.array([0, 0, 0, 0, 0, 1], np.int64), 1)
    for k in range(count):
        row = system.take([k])
        system = system - (system.take([k], 2) - eye[:, [k]]) * (row / row.take([k], 2))
    solution = np.maximum(system.take(count, 2), pairwise.LEAST_COUPLED)
    return solution / solution.reduce("Sum")
