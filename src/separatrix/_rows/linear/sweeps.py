"""A loss over the rows. Every array of per-row numbers has one line for each score."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from separatrix._math.losses import CrammerSinger, Loss, Softmax
from separatrix._runtime.arrays import Array
from separatrix._runtime.compiler import compiled_without_allocation, inlined
from separatrix._runtime.simd import (
    at,
    exp,
    lane_sum,
    lanes,
    load_first,
    log1p,
    maximum,
    narrow,
    put,
    sqrt,
    store_first,
    where,
)


class State(NamedTuple):
    """`targets` are signs for two classes and class numbers for more. `shifts` may be empty.

    `slopes` include the row's weight. With one score, `bends` is the curvature without the weight. With
    several, the weighted second derivative in two different scores is minus the product of their bends.
    """

    targets: Array
    weights: Array
    shifts: Array
    scores: Array
    slopes: Array
    bends: Array


@inlined
def _shifted(like: Any, state: State, index: int, count: int) -> Any:
    score = load_first(like, state.scores, index, count)
    return score + load_first(like, state.shifts, index, count) if state.shifts.size else score


def _two_classes(loss: Loss, state: State, first: int, last: int) -> float:
    total = zero = narrow(state.scores)
    for row in range(first, last, lanes(zero)):
        count = last - row
        weight, sign = load_first(zero, state.weights, row, count), load_first(zero, state.targets, row, count)
        value, slope, bend = loss.derivatives(_shifted(zero, state, row, count), sign)
        total += weight * value
        store_first(state.slopes, row, weight * slope, count)
        store_first(state.bends, row, bend, count)
    return lane_sum(total)


def _softmax(loss: Loss, state: State, first: int, last: int) -> float:
    """`Softmax.of_row`, with a row in each lane."""
    total = zero = narrow(state.scores)
    n_scores, n_rows = state.scores.shape
    for row in range(first, last, lanes(zero)):
        count = last - row
        weight, label = load_first(zero, state.weights, row, count), load_first(zero, state.targets, row, count)
        top, own, rivals = zero - np.inf, zero, zero
        for k in range(n_scores):
            score = _shifted(zero, state, k * n_rows + row, count)
            top, own = maximum(score, top), where(label == k, score, own)
        for k in range(n_scores):
            # The floor keeps products of two probabilities clear of slow subnormal numbers.
            odds = exp(maximum(_shifted(zero, state, k * n_rows + row, count) - top, -200.0))
            rivals += where(label == k, 0.0, odds)
            store_first(state.bends, k * n_rows + row, odds, count)
        own_odds = exp(maximum(own - top, -200.0))
        share = 1.0 / (own_odds + rivals)
        total += weight * (top - own + log1p(where(own == top, rivals, rivals + own_odds - 1.0)))
        pull, bend = weight * share, sqrt(weight) * share
        for k in range(n_scores):
            odds = load_first(zero, state.bends, k * n_rows + row, count)
            store_first(state.slopes, k * n_rows + row, pull * where(label == k, -rivals, odds), count)
            store_first(state.bends, k * n_rows + row, bend * odds, count)
    return lane_sum(total)


def _crammer_singer(loss: Loss, state: State, first: int, last: int) -> float:
    n_scores, n_rows = state.scores.shape
    total = 0.0
    for row in range(first, last):
        weight, label = at(state.weights, row), int(at(state.targets, row))
        scores, slopes = state.bends[:, row], state.slopes[:, row]
        for k in range(n_scores):
            index = k * n_rows + row
            scores[k] = at(state.scores, index) + (at(state.shifts, index) if state.shifts.size else 0.0)
        total += weight * loss.of_row(scores, label, slopes)
        tied = 0
        for k in range(n_scores):
            scores[k] = slopes[k] > (1e-12 - 1 if k == label else 0.0)
            tied += scores[k] > 0
        bend = np.sqrt(weight / (loss.width * tied)) if tied > 1 else 0.0
        for k in range(n_scores):
            slopes[k] *= weight
            scores[k] *= bend
    return total


def _apply(loss: Loss, state: State, first: int, last: int) -> float:
    """Fill in the slopes and bends of some rows from their scores, and return their weighted loss."""
    raise NotImplementedError("Only compiled code calls this.")


@overload(_apply, strict=False, jit_options={"fastmath": {"contract"}, "error_model": "numpy"})
def _choose_apply(loss: Any, state: Any, first: Any, last: Any) -> Any:
    return {Softmax: _softmax, CrammerSinger: _crammer_singer}.get(loss.instance_class, _two_classes)


@compiled_without_allocation
def apply_loss(loss: Loss, state: State, first: int, last: int) -> float:
    return _apply(loss, state, first, last)


@compiled_without_allocation
def sweep(
    X: Any, loss: Loss, state: State, coef: Array, intercepts: Array, rows: Any, gradient: Array, sums: Array
) -> float:
    """Scores, loss and gradient in one read of X: a block is still in the cache when it is used again."""
    total = poison = 0.0
    for first in range(rows[0], rows[1], rows[2]):
        last = min(first + rows[2], rows[1])
        X.score(coef, intercepts, first, last, state.scores)
        total += apply_loss(loss, state, first, last)
        X.accumulate(state.slopes, first, last, gradient)
        for k in range(len(sums)):
            line, part = k * state.slopes.shape[1], 0.0
            for index in range(line + first, line + last):
                part += at(state.slopes, index)
                poison += 0.0 * at(state.scores, index)
            sums[k] += part
    return total + poison


@compiled_without_allocation
def sweep_between(
    loss: Loss, state: State, before: Array, length: float, first: int, last: int, block: State
) -> tuple[float, float]:
    """The loss and its slope at `before + length * (scores - before)`. `block` is scratch space."""
    (n_scores, n_rows), size = state.scores.shape, len(block.weights)
    total = slope = 0.0
    for start in range(first, last, size):
        count = min(size, last - start)
        for i in range(count):
            put(block.targets, i, at(state.targets, start + i))
            put(block.weights, i, at(state.weights, start + i))
        for k in range(n_scores):
            line = k * n_rows + start
            for i in range(count):
                score = at(state.scores, line + i)
                score += (length - 1) * (score - at(before, line + i)) if length != 1 else 0.0
                put(block.scores, k * size + i, score + at(state.shifts, line + i) if state.shifts.size else score)
        total += apply_loss(loss, block, 0, count)
        for k in range(n_scores):
            line = k * n_rows + start
            for i in range(count):
                slope += at(block.slopes, k * size + i) * (at(state.scores, line + i) - at(before, line + i))
    return total, slope


@compiled_without_allocation
def add_by_class(slopes: Array, labels: Array, sums: Array) -> None:
    if len(slopes) == 1:
        negative = positive = 0.0
        for row in range(len(labels)):
            negative += max(at(slopes, row), 0.0)
            positive += min(at(slopes, row), 0.0)
        sums[0, 0], sums[1, 0] = negative, positive
    else:
        for k in range(len(slopes)):
            for row in range(len(labels)):
                index = at(labels, row) * len(slopes) + k
                put(sums, index, at(sums, index) + at(slopes, k * len(labels) + row))
