"""A loss over the rows. Every array of per-row numbers has one line for each score."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from separatrix._math.losses import AT_KINK, CrammerSinger, Loss, Softmax
from separatrix._rows.linear.storage import Storage
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.parallel import Chunk, run_chunks
from separatrix._runtime.simd import (
    at,
    exp,
    fma,
    lane_sum,
    lanes,
    load_first,
    log1p,
    maximum,
    narrow,
    put,
    sqrt,
    store,
    store_first,
    where,
)


class State(NamedTuple):
    """What is kept of each row. All but the first two have the shape (n_scores, n_rows).

    With one score, `curvatures` is the loss's second derivative, without the weight. With several, the weighted
    second derivative in two different scores is minus the product of their `curvatures`.
    """

    targets: Array  # Signs for two classes, class numbers for more, or the values to regress on.
    weights: Array
    shifts: Array  # Added to the scores: offsets, and the terms of the method of multipliers. It may be empty.
    scores: Array
    slopes: Array  # The loss's derivatives, times the row's weight.
    curvatures: Array


@inlined
def _shifted(like: Any, state: State, index: int, count: int) -> Any:
    score = load_first(like, state.scores, index, count)
    return score + load_first(like, state.shifts, index, count) if state.shifts.size else score


def _two_classes(loss: Loss, state: State, first: int, last: int) -> float:
    total = zero = narrow(state.scores)
    for row in range(first, last, lanes(zero)):
        count = last - row
        weight = load_first(zero, state.weights, row, count)
        sign = load_first(zero, state.targets, row, count)
        value, slope, curvature = loss.derivatives(_shifted(zero, state, row, count), sign)
        total += weight * value
        store_first(state.slopes, row, weight * slope, count)
        store_first(state.curvatures, row, curvature, count)
    return lane_sum(total)


def _softmax(loss: Loss, state: State, first: int, last: int) -> float:
    """`Softmax.of_row`, with a row in each lane."""
    total = zero = narrow(state.scores)
    n_scores, n_rows = state.scores.shape
    for row in range(first, last, lanes(zero)):
        count = last - row
        weight = load_first(zero, state.weights, row, count)
        label = load_first(zero, state.targets, row, count)
        top = zero - np.inf
        own = zero
        rivals = zero
        for k in range(n_scores):
            score = _shifted(zero, state, k * n_rows + row, count)
            top = maximum(score, top)
            own = where(label == k, score, own)
        for k in range(n_scores):
            # The floor keeps products of two probabilities clear of slow subnormal numbers.
            odds = exp(maximum(_shifted(zero, state, k * n_rows + row, count) - top, -200.0))
            rivals += where(label == k, 0.0, odds)
            store_first(state.curvatures, k * n_rows + row, odds, count)
        own_odds = exp(maximum(own - top, -200.0))
        share = 1.0 / (own_odds + rivals)
        total += weight * (top - own + log1p(where(own == top, rivals, rivals + own_odds - 1.0)))
        slope_unit = weight * share
        curvature_unit = sqrt(weight) * share
        for k in range(n_scores):
            odds = load_first(zero, state.curvatures, k * n_rows + row, count)
            store_first(state.slopes, k * n_rows + row, slope_unit * where(label == k, -rivals, odds), count)
            store_first(state.curvatures, k * n_rows + row, curvature_unit * odds, count)
    return lane_sum(total)


def _crammer_singer(loss: Loss, state: State, first: int, last: int) -> float:
    n_scores, n_rows = state.scores.shape
    total = 0.0
    for row in range(first, last):
        weight = at(state.weights, row)
        label = int(at(state.targets, row))
        scores = state.curvatures[:, row]
        slopes = state.slopes[:, row]
        for k in range(n_scores):
            index = k * n_rows + row
            scores[k] = at(state.scores, index) + (at(state.shifts, index) if state.shifts.size else 0.0)
        total += weight * loss.of_row(scores, label, slopes)
        # The classes that share the slope are those that tie for the highest level.
        level = -np.inf
        tied = 0
        for k in range(n_scores):
            scores[k] += (k != label) - loss.width * slopes[k]
            level = max(level, scores[k])
        for k in range(n_scores):
            scores[k] = scores[k] >= level - AT_KINK * (1.0 + abs(level))
            tied += scores[k] > 0
        curvature = np.sqrt(weight / (loss.width * tied)) if tied > 1 else 0.0
        for k in range(n_scores):
            slopes[k] *= weight
            scores[k] *= curvature
    return total


def _apply(loss: Loss, state: State, first: int, last: int) -> float:
    """Fill in the slopes and curvatures of some rows from their scores, and return their weighted loss."""
    raise NotImplementedError("Only compiled code calls this.")


@overload(_apply, strict=False, jit_options={"fastmath": {"contract"}, "error_model": "numpy"})
def _choose_apply(loss: Any, state: Any, first: Any, last: Any) -> Any:
    return {Softmax: _softmax, CrammerSinger: _crammer_singer}.get(loss.instance_class, _two_classes)


@compiled_without_allocation
def apply_loss(loss: Loss, state: State, first: int, last: int) -> float:
    return _apply(loss, state, first, last)


@compiled_without_allocation
def sweep(
    chunk: Chunk, X: Storage, loss: Loss, state: State, coef: Array, intercepts: Array, block: int, gradients: Array
) -> float:
    """Scores, loss and gradient in one read of X: a block is still in the cache when it is used again."""
    if chunk.queue:
        return run_chunks(chunk)
    gradient = cleared(gradients[chunk.number])
    total = 0.0
    for first in range(chunk.first, chunk.last, block):
        last = min(first + block, chunk.last)
        X.score(coef, intercepts, first, last, state.scores)
        total += apply_loss(loss, state, first, last) + nan_unless_finite(state.scores, first, last)
        add_gradient(X, state.slopes, first, last, gradient)
    return total


@compiled_without_allocation
def sweep_slopes(chunk: Chunk, X: Storage, slopes: Array, gradients: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    gradient = cleared(gradients[chunk.number])
    for first in range(chunk.first, chunk.last, 32):
        for row in range(first + 32, min(first + 64, chunk.last)):
            X.fetch(row)
        add_gradient(X, slopes, first, min(first + 32, chunk.last), gradient)
    return 0.0


@inlined
def cleared(array: Array) -> Array:
    for index in range(array.size):
        put(array, index, 0.0)
    return array


@inlined
def nan_unless_finite(lines: Array, first: int, last: int) -> float:
    poison = zero = narrow(lines)
    for k in range(len(lines)):
        for row in range(first, last, lanes(zero)):
            poison = fma(load_first(zero, lines, k * lines.shape[1] + row, last - row), zero, poison)
    return lane_sum(poison)


@inlined
def add_gradient(X: Storage, slopes: Array, first: int, last: int, gradient: Array) -> None:
    X.accumulate(slopes, first, last, gradient)
    for k in range(len(slopes)):
        sums = zero = narrow(slopes)
        for row in range(first, last, lanes(zero)):
            sums += load_first(zero, slopes, k * slopes.shape[1] + row, last - row)
        put(gradient, X.intercept_cell(k, gradient), at(gradient, X.intercept_cell(k, gradient)) + lane_sum(sums))


def between_workspace(n_chunks: int, n_scores: int) -> Array:
    """For each chunk, the targets, weights, scores, slopes and curvatures of a block of rows."""
    return aligned_empty((n_chunks, 2 + 3 * n_scores, 128), np.float64)


@compiled_without_allocation
def sweep_between(
    chunk: Chunk, loss: Loss, state: State, before: Array, length: float, workspace: Array, slopes: Array
) -> float:
    """The loss at `before + length * (scores - before)`. Its slope goes to the chunk's place in `slopes`."""
    if chunk.queue:
        return run_chunks(chunk)
    (n_scores, n_rows) = state.scores.shape
    lines = workspace[chunk.number]
    size = workspace.shape[2]
    a = 2 + n_scores
    b = 2 + 2 * n_scores
    block = State(lines[0], lines[1], lines[:0], lines[2:a], lines[a:b], lines[b:])
    origin = State(state.targets, state.weights, state.shifts, before, state.slopes, state.curvatures)
    total = 0.0
    slope = narrow(before)
    for start in range(chunk.first, chunk.last, size):
        count = min(size, chunk.last - start)
        for i in range(0, count, lanes(slope)):
            store(block.targets, i, load_first(slope, state.targets, start + i, count - i))
            store(block.weights, i, load_first(slope, state.weights, start + i, count - i))
            for k in range(n_scores):
                index = k * n_rows + start + i
                score = _shifted(slope, state if length == 1 else origin, index, count - i)
                if length != 1:
                    score += length * _change(state.scores, before, index, count - i)
                store(block.scores, k * size + i, score)
        total += apply_loss(loss, block, 0, count)
        for k in range(n_scores):
            for i in range(0, count, lanes(slope)):
                change = _change(state.scores, before, k * n_rows + start + i, count - i)
                slope = fma(load_first(slope, block.slopes, k * size + i, count - i), change, slope)
    slopes[chunk.number] = lane_sum(slope)
    return total


@inlined
def _change(scores: Array, before: Array, index: int, count: int) -> Any:
    return load_first(narrow(scores), scores, index, count) - load_first(narrow(scores), before, index, count)


@compiled_without_allocation
def add_by_class(slopes: Array, labels: Array, sums: Array) -> None:
    if len(slopes) == 1:
        of_class_0 = of_class_1 = 0.0
        for row in range(len(labels)):
            of_class_0 += max(at(slopes, row), 0.0)
            of_class_1 += min(at(slopes, row), 0.0)
        sums[0, 0] = of_class_0
        sums[1, 0] = of_class_1
    else:
        for first in range(0, len(slopes), 8):  # Eight streams through memory, and eight independent sums.
            for row in range(len(labels)):
                line = at(labels, row) * len(slopes)
                for k in range(first, min(first + 8, len(slopes))):
                    put(sums, line + k, at(sums, line + k) + at(slopes, k * len(labels) + row))
