"""The online loop. Each row costs only as much as its entries, whatever the penalty and the averaging."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._math.cumulative_l1 import CumulativeL1
from separatrix._rows.moments.memory import LINE
from separatrix._rows.online.storage import StepStorage
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_in_order, compiled_without_allocation, inlined
from separatrix._runtime.parallel import Chunk, run_chunks
from separatrix._runtime.simd import at, fma, held, maximum, minimum, prefetch, put, where
from separatrix._solvers.online.criteria import Criterion

CONSTANT, OPTIMAL, INVERSE_SCALING, PASSIVE_AGGRESSIVE_1, PASSIVE_AGGRESSIVE_2 = range(5)
TIME, SCALE, SCALE_SUM, OWED = range(4)  # The entries of `OnlineState.clock`.
LOSS, MISTAKES, MISSED_WEIGHT, SCORES, VALUES, SLOPES, WRONG = range(7)  # The lines of a tally.

_PREFETCH_ROWS = 16  # Rows between asking memory for one and needing it.
_TERM_ERROR = 1e-15  # Bounds the relative rounding error that each term adds to a dot product.
_LARGEST_SLOPE = 1e12  # As in scikit-learn.
_LEAST_SCALE = 1e-5  # Below it the table is rescaled, before its entries grow large enough to cancel.


class Labels(NamedTuple):
    """A row's weight is multiplied by its class's weight only in the score that stands for that class."""

    labels: Array
    weights: Array
    class_weights: Array

    @classmethod
    def of(cls, labels: Array, weights: Array, class_weights: Array) -> "Labels":
        """Rows are visited at random, so these are kept small: equal weights become a single one."""
        return cls(labels.astype(np.int32), weights[:1] if (weights == weights[0]).all() else weights, class_weights)


class StepRule(NamedTuple):
    """How to step. A `rate` of 0 only scores the rows."""

    schedule: int
    rate: float
    power: float
    alpha: float
    l2: float
    l1: float
    fit_intercept: bool
    average_from: float


class OnlineState(NamedTuple):
    """The scores of `n_scores` consecutive classes from `first`.

    Their coefficients are `table` times the scale. Summed over the averaged steps they are `sums` plus
    `table` times the sum of scales. `paid` is the L1 penalty applied to each so far, out of what is owed.
    """

    first: int
    n_scores: int
    table: Array
    sums: Array
    paid: Array
    intercepts: Array
    intercept_sums: Array
    norm_bounds: Array  # Bounds the norm of each score's coefficients.
    clock: Array


def blank_tallies(count: int, n_scores: int) -> Array:
    return np.zeros((count, WRONG + 1, -(-n_scores // LINE) * LINE))


@compiled_without_allocation
def run_rows(
    chunk: Chunk,
    X: StepStorage,
    y: Labels,
    order: Array,
    criterion: Criterion,
    rule: StepRule,
    kept: OnlineState,
    tallies: Array,
) -> float:
    """Take a step for each of the chunk's rows in `order`, and add to its tally what was seen before each."""
    if chunk.queue:
        return run_chunks(chunk)
    # Each row waits for the last, so with one score its numbers are kept out of memory.
    one = int(kept.table.ndim == 1)
    tally = tallies[chunk.number]
    count = 1 if one else kept.n_scores
    is_weighted = len(y.weights) > 1
    scores = held(tally[SCORES], one)
    values = held(tally[VALUES], one)
    slopes = held(tally[SLOPES], one)
    wrong = held(tally[WRONG], one)
    losses = held(tally[LOSS], one)
    mistakes = held(tally[MISTAKES], one)
    missed = held(tally[MISSED_WEIGHT], one)
    intercepts = held(kept.intercepts, one)
    intercept_sums = held(kept.intercept_sums, one)
    norm_bounds = held(kept.norm_bounds, one)
    clock = held(kept.clock, 4)
    all_squares = 0.0
    state = OnlineState(
        kept.first, count, kept.table, kept.sums, kept.paid, intercepts, intercept_sums, norm_bounds, clock
    )
    for position in range(chunk.first, chunk.last):
        row = at(order, position)
        upcoming = at(order, min(position + _PREFETCH_ROWS, len(order) - 1))
        X.fetch(upcoming)
        prefetch(y.labels, upcoming)
        prefetch(y.weights, upcoming * is_weighted)
        squares = _score(X, row, state, count, scores)
        own = at(y.labels, row) - state.first
        weight = at(y.weights, row * is_weighted)
        own_weight = weight * at(y.class_weights, at(y.labels, row))
        criterion.evaluate(scores, count, own, values, slopes, wrong)
        all_squares += squares
        for k in range(np.uint64(count)):
            losses[k] += values[k]
            mistakes[k] += wrong[k]
            missed[k] += wrong[k] * where(np.int64(k) == own, own_weight, weight)
        if rule.rate == 0:
            continue
        rate = _rate(rule, state.clock[TIME])
        if rule.schedule >= PASSIVE_AGGRESSIVE_1:
            _aggressive_slopes(rule, squares, count, values, slopes)
        moved = 0.0
        for k in range(count):
            step = (
                -rate
                * minimum(maximum(at(slopes, k), -_LARGEST_SLOPE), _LARGEST_SLOPE)
                * where(k == own, own_weight, weight)
            )
            put(slopes, k, step)
            moved += abs(step)
        _step(X, row, rule, rate, state, count, slopes, squares, moved != 0)
    tally[LOSS, 0] = losses[0]
    tally[MISTAKES, 0] = mistakes[0]
    tally[MISSED_WEIGHT, 0] = missed[0]
    if rule.rate != 0:
        kept.intercepts[0] = intercepts[0]
        kept.intercept_sums[0] = intercept_sums[0]
        kept.norm_bounds[0] = norm_bounds[0]
        kept.clock[0] = clock[0]
        kept.clock[1] = clock[1]
        kept.clock[2] = clock[2]
        kept.clock[3] = clock[3]
    return all_squares


@inlined
def _score(X: StepStorage, row: int, state: OnlineState, count: int, scores: Array) -> float:
    squares = X.score(row, state.table, count, scores)
    scale = state.clock[SCALE]
    start, stop = X.span(row)
    squared_error = squares * (_TERM_ERROR * (stop - start + 1)) ** 2
    is_near_zero = False
    for k in range(count):
        score = fma(at(scores, k), scale, at(state.intercepts, k))
        put(scores, k, score)
        is_near_zero |= score * score < squared_error * at(state.norm_bounds, k) ** 2
    # Where rounding could decide a sign, sum in the one order that dense and sparse rows share.
    for k in range(count if is_near_zero else 0):
        if at(scores, k) ** 2 < squared_error * at(state.norm_bounds, k) ** 2:
            put(scores, k, fma(_dot_in_order(X, row, k, state.table), scale, at(state.intercepts, k)))
    return squares


@compiled_in_order
def _dot_in_order(X: StepStorage, row: int, k: int, table: Array) -> float:
    start, stop = X.span(row)
    total = 0.0
    for p in range(start, stop):
        total += at(X.values, p) * at(table, X.cell(row, p, k, table))
    return total


@inlined
def _rate(rule: StepRule, time: float) -> float:
    if rule.schedule == OPTIMAL:  # Bottou's, which starts at `rule.rate`.
        return rule.rate / (1 + rule.rate * rule.alpha * (time - 1))
    if rule.schedule == INVERSE_SCALING:
        return rule.rate / (math.sqrt(time) if rule.power == 0.5 else time**rule.power)
    return rule.rate


@inlined
def _aggressive_slopes(rule: StepRule, squares: float, count: int, values: Array, slopes: Array) -> None:
    """Scale the hinge's slopes so that the step removes the loss, as far as the rate allows."""
    for k in range(count):
        if rule.schedule == PASSIVE_AGGRESSIVE_2:
            share = at(values, k) / (squares * rule.rate + 0.5)
        else:
            share = min(1.0, at(values, k) / (squares * rule.rate)) if squares > 0 else 0.0
        put(slopes, k, at(slopes, k) * share)


@inlined
def _step(
    X: StepStorage,
    row: int,
    rule: StepRule,
    rate: float,
    state: OnlineState,
    count: int,
    steps: Array,
    squares: float,
    moves: bool,
) -> None:
    clock = state.clock
    clock[SCALE] *= max(0.0, 1 - rate * rule.l2)
    if clock[SCALE] < _LEAST_SCALE:
        _absorb_scale(state)
    if moves:
        X.add(row, steps, 1 / clock[SCALE], count, state.table)
        if clock[SCALE_SUM]:
            X.add(row, steps, -clock[SCALE_SUM] / clock[SCALE], count, state.sums)
        for k in range(count):
            put(state.intercepts, k, at(state.intercepts, k) + (at(steps, k) if rule.fit_intercept else 0.0))
            put(state.norm_bounds, k, at(state.norm_bounds, k) + abs(at(steps, k)) * math.sqrt(squares))
    if rule.l1:
        clock[OWED] += rate * rule.l1
        X.penalise(row, count, _l1_penalty(state))
    if clock[TIME] >= rule.average_from:
        clock[SCALE_SUM] += clock[SCALE]
        for k in range(count):
            put(state.intercept_sums, k, at(state.intercept_sums, k) + at(state.intercepts, k))
    clock[TIME] += 1


@inlined
def _absorb_scale(state: OnlineState) -> None:
    scale = state.clock[SCALE]
    scale_sum = state.clock[SCALE_SUM]
    for cell in range(state.table.size):
        if scale_sum:
            put(state.sums, cell, at(state.sums, cell) + scale_sum * at(state.table, cell))
        put(state.table, cell, scale * at(state.table, cell))
    state.clock[SCALE] = 1.0
    state.clock[SCALE_SUM] = 0.0


@inlined
def _l1_penalty(state: OnlineState) -> CumulativeL1:
    clock = state.clock
    return CumulativeL1(
        state.table, state.paid, state.sums, clock[OWED], clock[SCALE], 1 / clock[SCALE], clock[SCALE_SUM]
    )


@compiled_without_allocation
def pay_all(state: OnlineState) -> None:
    """Bring the columns that recent rows lacked up to date with the L1 penalty."""
    penalty = _l1_penalty(state)
    for cell in range(state.table.size):
        penalty.pay(cell)
