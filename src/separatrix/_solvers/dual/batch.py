"""Many small problems in one compiled call. One of them takes less time than its calls from Python would.

It is `solve_dual` without the changes of method: a problem that SMO finds hard, or whose proof needs a
recomputation, is left unconverged, for the general solver.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from separatrix._rows.kernel.base import DOUBLE_ROUNDOFF, KernelRows
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import compiled_without_allocation, inlined
from separatrix._runtime.parallel import parallel_ranges, pieces
from separatrix._solvers.dual.batch_values import (
    BlockValues,
    ExactCorrection,
    LazyValues,
    MatrixValues,
    NoCorrection,
    OpenPair,
    OwnSquares,
    Values,
)
from separatrix._solvers.dual.gap import NU_MARGIN, Status, StoppingRule, WorstCase, proved, status_from, worst_case
from separatrix._solvers.dual.plan import DualPlan
from separatrix._solvers.dual.qp import (
    BETA,
    DIAGONAL,
    GRADIENT,
    LANDING_SLACK,
    LOWER,
    N_FIELDS,
    QP,
    TARGET,
    UPPER,
    ObjectiveSums,
    kkt_of,
    make_feasible,
    objective_sums,
)
from separatrix._solvers.dual.refine import NEGLIGIBLE_DRIFT, publishing_error
from separatrix._solvers.dual.smo import add_rows, fetch_row, take_steps
from separatrix._solvers.dual.store import FullMatrix
from separatrix._solvers.dual.task import CONVERGED, Answers, Task

_VALUES_PER_CALL = 1e9  # At worst, and short enough for Ctrl-C.
_MAX_ROUNDS = 12  # Of SMO, each towards a smaller violation or from a fresh gradient.
_MOST_THREADS = 16  # Each has its own scratch memory.
_SMO_NANOSECONDS = 0.25  # Of a solve, for each entry of the problem's kernel matrix.
_LEAST_GROWTH = 1.001  # Of a point. Scaling it by less would only move its variables off their bounds.
_DIAGONAL_STRIP = 192  # Rows of a group's block with itself that are computed together: whole tiles.
_STRIDE_SLACK = 16  # Keeps the entries of a block's column from competing for one set of the cache.


class _Examples(NamedTuple):
    """The fields of `KernelRows` of the same names."""

    diagonal: Array
    magnitudes: Array
    rounding: Array
    origin_size: float


class _Limits(NamedTuple):
    precision: float  # The unit roundoff of the kernel values.
    lanes: int
    steps_per_variable: int
    extra_steps: int


class _Scratch(NamedTuple):
    """One thread's memory. The loop allocates none, which spares it the cost of counting references."""

    table: Array  # It keeps the last point from one call to the next.
    work: Array
    masks: Array
    slots: Array
    vacancy: Array
    variables: Array
    members: Array
    support: Array
    rounding: Array
    magnitudes: Array
    weights: Array
    sums: Array
    errors: Array

    @classmethod
    def of(cls, length: int, dtype: DTypeLike) -> "_Scratch":
        """For pairs of up to so many variables."""
        masks = np.empty(length, np.int64)
        cache = np.empty(2 * length, np.intp), np.empty(1, np.intp)
        lists = *np.empty((3, length), np.intp), *np.empty((5, length))
        return cls(np.empty(N_FIELDS * length), aligned_empty(2 * length, dtype), masks, *cache, *lists)


class Batch:
    """Solves some pairs of a task. `pairs` has a line for each: its number and its two classes.

    SMO works in the precision of `rows`. Blocks between classes come from `rough`, and are corrected if that differs.
    """

    def __init__(
        self,
        rows: KernelRows,
        rough: KernelRows,
        task: Task,
        rule: StoppingRule,
        plan: DualPlan,
        out: Answers,
        tick: Callable[[int], None],
    ) -> None:
        self.rows = rows
        self.rough = rough
        self.task = task
        self.rule = rule
        self.out = out
        self.tick = tick
        self.group_size = plan.group_size
        self.per_pair = len(task.weights) * len(task.Cs)
        precision = float(np.finfo(rows.dtype).epsneg)
        self.limits = _Limits(precision, rows.padded(1), plan.batch_steps_per_variable, plan.batch_extra_steps)
        self.examples = _Examples(rows.diagonal, rows.magnitudes, rough.rounding, rows.origin_size)

    def solve_in_matrix(self, pairs: Array, padded_classes: list[Array]) -> None:
        """The weightings of a pair share its values, so they run side by side."""
        is_used = np.bincount(pairs[:, 1:].ravel(), minlength=len(padded_classes)) > 0
        classes = list(itertools.compress(padded_classes, is_used))
        memory = aligned_empty(sum(map(len, classes)) ** 2, self.rows.dtype)
        values = MatrixValues(FullMatrix.of(self.rows, classes, memory), is_used.cumsum() - 1)
        self._solve(pairs, lambda length: values, len(self.task.Cs), _SMO_NANOSECONDS, _MOST_THREADS)

    def solve_lazily(self, pairs: Array) -> None:
        rows = self.rows
        assert isinstance(rows, BuiltInRows)  # The plan has made sure that they can be packed into panels.
        all_rows = rows.all_rows

        def make_values(length: int) -> LazyValues:
            memory = aligned_empty(length**2, rows.dtype)
            return LazyValues(rows.formula, rows.source, all_rows, rows.empty_panels(length), memory)

        self._solve(pairs, make_values, self.per_pair, rows.nanoseconds / 4, _MOST_THREADS)

    def solve_in_blocks(self, pairs: Array, classes: list[Array], cache_bytes: float) -> None:
        """Neighbouring classes form groups. One block at a time serves all pairs between two groups, or within one."""
        itemsize = self.rows.dtype.itemsize
        sizes = np.diff(self.task.bounds) * (np.bincount(pairs[:, 1:].ravel(), minlength=len(classes)) > 0)
        own = _own_squares(self.rows, classes, sizes)
        groups = _Groups.of(classes, sizes, min(self.group_size, math.isqrt(int(cache_bytes / itemsize)) // 4))
        keys = groups.numbers[pairs[:, 1]] * len(classes) + groups.numbers[pairs[:, 2]]
        order = np.argsort(keys, kind="stable")
        jobs = np.split(pairs[order], np.flatnonzero(np.diff(keys[order])) + 1)
        longest = max(map(len, groups.members))
        scratch_values = longest**2 + int(sizes[pairs[:, 1:]].sum(axis=1).max()) ** 2
        at_once = max(1, int(cache_bytes / 2 / itemsize / scratch_values))
        threads_per_job = max(1, min(at_once, _MOST_THREADS) // len(jobs))

        def solve_job(job: Array) -> None:
            block = self._block(*(groups.members[number] for number in groups.numbers[job[0, 1:]]))

            def make_values(length: int) -> BlockValues:
                return BlockValues(own, block, groups.places, aligned_empty(length**2, self.rows.dtype))

            self._solve(job, make_values, self.per_pair, _SMO_NANOSECONDS, threads_per_job)

        jobs.sort(key=len, reverse=True)  # So that the threads end together.
        self.rows.map(solve_job, jobs, float(sizes.sum()) ** 2 * self.rough.nanoseconds / 2, at_once)

    def _block(self, earlier: Array, later: Array) -> Array:
        """`K(later, earlier)`, or of one group with itself only the lower triangle."""
        rough = self.rough
        columns = rough.columns(earlier)
        block = aligned_empty((len(later), columns.length + _STRIDE_SLACK), rough.dtype)
        for first, last in pieces(0, len(later), _DIAGONAL_STRIP if later is earlier else len(later)):
            needed = columns._replace(length=rough.padded(last)) if later is earlier else columns
            rough.store(later[first:last], needed, block.reshape(-1), np.arange(first, last) * block.shape[1])
        return block

    def _solve(
        self, pairs: Array, make_values: Callable[[int], Values], unit: int, nanoseconds: float, most_threads: int
    ) -> None:
        """Problems are numbered by pair, weighting and C. Each run of `unit` of them stays with one thread.

        `nanoseconds` are for each entry of a problem's kernel matrix.
        """
        rows = self.rows
        limits = self.limits
        sizes = np.diff(self.task.bounds)[pairs[:, 1:]].sum(axis=1)
        length = rows.padded(int(sizes.max()) + limits.lanes)
        per_call = 1 + int(_VALUES_PER_CALL / (length * (limits.steps_per_variable * length + limits.extra_steps)))

        def solve_range(first: int, last: int) -> None:
            values = make_values(length)
            correction: ExactCorrection | NoCorrection = NoCorrection()
            if self.rough is not rows:
                correction = ExactCorrection.of(rows.exact_values(), length)
            scratch = _Scratch.of(length, rows.dtype)
            for start, stop in pieces(first * unit, last * unit, per_call):
                problems = values, correction, self.examples, self.task, pairs, start, stop
                self.tick(_solve_problems(*problems, self.rule, limits, scratch, self.out))

        total = float(np.square(sizes).sum()) * self.per_pair * nanoseconds
        parallel_ranges(solve_range, len(pairs) * self.per_pair // unit, total, most=most_threads)


def _own_squares(rows: KernelRows, classes: list[Array], sizes: Array) -> OwnSquares:
    """Of the classes whose size is not zero."""
    strides = np.array([rows.padded(size) for size in sizes.tolist()])
    starts = np.concatenate([[0], np.cumsum(sizes * strides)])
    memory = aligned_empty(int(starts[-1]), rows.dtype)
    nanoseconds = starts[-1] * rows.nanoseconds
    rows.map(lambda k: rows.square(classes[k], memory[starts[k] :]), np.flatnonzero(sizes), nanoseconds)
    return OwnSquares(memory, starts, strides, sizes)


class _Groups(NamedTuple):
    """Runs of classes with a limited number of rows in all, or of one larger class."""

    members: list[Array]
    numbers: Array  # Of each class's group.
    places: Array  # Where each class starts in its group.

    @classmethod
    def of(cls, classes: list[Array], sizes: Array, limit: int) -> "_Groups":
        groups: list[list[Array]] = [[]]
        numbers, places = np.zeros((2, len(classes)), np.intp)
        length = 0
        for k in np.flatnonzero(sizes).tolist():
            if length and length + len(classes[k]) > limit:
                groups.append([])
                length = 0
            numbers[k] = len(groups) - 1
            places[k] = length
            groups[-1].append(classes[k])
            length += len(classes[k])
        return cls([np.concatenate(group) for group in groups], numbers, places)


@compiled_without_allocation
def _solve_problems(
    values: Values, correction: ExactCorrection | NoCorrection, examples: _Examples, task: Task, pairs: Array,
    first: int, last: int, rule: StoppingRule, limits: _Limits, scratch: _Scratch, out: Answers,
) -> int:  # fmt: skip
    """Returns how many converged."""
    n_Cs = len(task.Cs)
    n_solved = 0
    per_pair = len(task.weights) * n_Cs
    for p in range(first // per_pair, (last - 1) // per_pair + 1):
        number = pairs[p, 0]
        a = pairs[p, 1]
        b = pairs[p, 2]
        split = values.first_length(a, task.bounds[a + 1] - task.bounds[a])
        n = split + task.bounds[b + 1] - task.bounds[b]
        variables = scratch.variables[:n]
        members = scratch.members[:n]
        _list_variables(task, a, b, split, variables, members)
        cache, block = values.open(a, b, members, scratch.slots[: 2 * n].reshape(2, n), scratch.vacancy)
        pair = OpenPair(members, split, cache, block, scratch.rounding, scratch.magnitudes)
        for t in range(n):
            pair.rounding[t] = examples.rounding[members[t]]
            pair.magnitudes[t] = examples.magnitudes[members[t]]
        qp = QP(scratch.table[: N_FIELDS * n].reshape(N_FIELDS, n), task.nu > 0)
        drift = math.inf  # Of a point that an earlier call left.
        for problem in range(max(first, p * per_pair), min(last, (p + 1) * per_pair)):
            weighting = problem % per_pair // n_Cs
            k = problem % n_Cs
            if k and not out.figures[weighting, k - 1, number, CONVERGED]:
                continue
            if not _pose(qp.table, examples.diagonal, members, variables, split, task.weights[weighting], task.Cs[k]):
                continue
            if k:
                drift *= _scale_last_point(qp.table, task.Cs[k] / task.Cs[k - 1])
            else:
                drift = _start(qp.table, task.nu)
            certify = weighting < task.n_certified
            status, n_iter, drift = _run(qp, pair, correction, scratch, drift, rule, certify, limits)
            if certify and status.error <= rule.aim and drift < NEGLIGIBLE_DRIFT * status.margin:
                status = _proved(qp.table, pair, scratch.errors[:n], examples.origin_size, drift, status, rule)
            elif certify:
                continue
            if status.error <= rule.tol and math.isfinite(status.sums.square):
                _write(qp.table, status, n_iter, task, variables, split, (weighting, k, number, a, b), out)
                n_solved += 1
    return n_solved


@inlined
def _list_variables(task: Task, a: int, b: int, split: int, variables: Array, members: Array) -> None:
    """Write each place's variable, or -1 for the padding of the first class, and its example."""
    for t in range(len(variables)):
        variable = task.bounds[a] + t if t < split else task.bounds[b] + t - split
        is_padding = t < split and variable >= task.bounds[a + 1]
        variables[t] = -1 if is_padding else variable
        members[t] = task.examples[task.bounds[a] if is_padding else variable]


@inlined
def _pose(
    table: Array, diagonal: Array, members: Array, variables: Array, split: int, weights: Array, C: float
) -> bool:
    """Set all but the point. False for a hard margin, or if a class has no weight."""
    positive = negative = 0.0
    for t in range(len(members)):
        cost = C * weights[variables[t]] if variables[t] >= 0 else 0.0
        table[DIAGONAL, t] = diagonal[members[t]]
        table[TARGET, t] = 1.0 if t < split else -1.0
        table[UPPER, t] = cost if t < split else 0.0
        table[LOWER, t] = 0.0 if t < split else -cost
        positive += table[UPPER, t]
        negative -= table[LOWER, t]
    return 0 < positive < math.inf and negative > 0


@inlined
def _start(table: Array, nu: float) -> float:
    """Go to the first point, and return its drift. An infinite one has the gradient summed afresh."""
    for t in range(table.shape[1]):
        table[BETA, t] = 0.0
        table[GRADIENT, t] = table[TARGET, t]
    if not nu:
        return 0.0
    make_feasible(table, nu)
    return math.inf


@inlined
def _scale_last_point(table: Array, ratio: float) -> float:
    """Move to the best multiple of the solution under the last C. Any from 1 to the `ratio` of the two is feasible."""
    linear, square, _ = objective_sums(table, (0.0, 0.0))
    factor = ratio if linear >= ratio * square else linear / square if linear > _LEAST_GROWTH * square else 1.0
    for t in range(table.shape[1]):
        beta = factor * table[BETA, t]
        bound = table[LOWER, t] + table[UPPER, t]
        table[BETA, t] = bound if abs(beta) >= (1 - LANDING_SLACK) * abs(bound) else beta
        table[GRADIENT, t] = table[TARGET, t] - factor * (table[TARGET, t] - table[GRADIENT, t])
    return float(factor)


@inlined
def _sum_gradient(table: Array, pair: OpenPair, scratch: _Scratch, limits: _Limits) -> float:
    """Sum the gradient afresh, in double precision, and return its drift."""
    n = table.shape[1]
    sums = scratch.sums[: (n + limits.lanes - 1) // limits.lanes * limits.lanes]
    for t in range(len(sums)):
        sums[t] = 0.0
    support = scratch.support
    weights = scratch.weights
    count = 0
    mass = largest = 0.0
    for t in range(n):
        largest = max(largest, abs(table[DIAGONAL, t]))
        if table[BETA, t]:
            fetch_row(pair.cache, pair.block, t, len(sums))
            support[count] = t
            weights[count] = table[BETA, t]
            mass += abs(table[BETA, t])
            count += 1
    add_rows(pair.cache, support[:count], weights, sums)
    for t in range(n):
        table[GRADIENT, t] = table[TARGET, t] - sums[t]
    return (count + 1) * DOUBLE_ROUNDOFF * mass * largest


@inlined
def _run(
    qp: QP, pair: OpenPair, correction: ExactCorrection | NoCorrection, scratch: _Scratch, drift: float,
    rule: StoppingRule, certify: bool, limits: _Limits,
) -> tuple[Status, int, float]:  # fmt: skip
    """Returns the last status, the number of steps and the drift."""
    n = qp.table.shape[1]
    n_vectors = (n + limits.lanes - 1) // limits.lanes
    work = scratch.work[: 2 * n_vectors * limits.lanes].reshape(2, n_vectors * limits.lanes)
    masks = scratch.masks[: 3 * n_vectors].reshape(3, n_vectors)
    max_iter = min(rule.max_iter, limits.steps_per_variable * n + limits.extra_steps)
    n_iter = n_rounds = 0
    n_steps = 1
    while True:
        if not drift <= (NEGLIGIBLE_DRIFT if certify else rule.tol) / 2:
            drift = _sum_gradient(qp.table, pair, scratch, limits)
        kkt = kkt_of(qp)
        status = status_from(kkt, ObjectiveSums(*objective_sums(qp.table, kkt.intercepts)), rule.kind, certify, rule)
        if certify and status.error <= rule.aim and correction.apply(qp.table, kkt, pair, work.shape[1]):
            drift = math.inf
            continue
        if status.error <= rule.aim or not n_steps or n_iter >= max_iter or n_rounds == _MAX_ROUNDS:
            return status, n_iter, drift
        goal = status.goal(rule.aim, rule.kind == NU_MARGIN)
        n_steps, added = take_steps(
            qp, kkt.intercepts, pair.cache, pair.block, work, masks, limits.precision, goal, max_iter - n_iter
        )
        n_iter += n_steps
        n_rounds += 1
        drift += added


@inlined
def _proved(
    table: Array, pair: OpenPair, errors: Array, origin_size: float, drift: float, status: Status, rule: StoppingRule
) -> Status:
    """`errors` gets the same bounds as `Refiner.errors` gives."""
    mass = pair.mass(table)
    intercept_size = origin_size * math.sqrt(abs(status.sums.square))
    for t in range(len(errors)):
        publishing = publishing_error(mass, pair.magnitudes[t], table[TARGET, t], intercept_size)
        errors[t] = pair.rounding[t] * mass + drift + publishing
    return proved(status, WorstCase(*worst_case(table, status.kkt.intercepts, errors)), rule)


@inlined
def _write(
    table: Array, status: Status, n_iter: int, task: Task, variables: Array, split: int,
    place: tuple[int, int, int, int, int], out: Answers,
) -> None:  # fmt: skip
    weighting, k, number, a, b = place
    margin, intercept, norm = status.scaling()
    for t in range(len(variables)):
        line = b - 1 if t < split else a
        variable = variables[t]
        if variable >= 0 and weighting < len(out.beta):
            out.beta[weighting, k, line, variable] = table[BETA, t] / margin
        if variable >= 0 and task.wants_value[weighting, variable]:
            value = (table[TARGET, t] - table[GRADIENT, t]) / margin + intercept
            out.values[min(weighting, len(out.values) - 1), k, line, variable] = value
    for field, figure in enumerate((intercept, norm, 1.0 * n_iter, status.primal, status.dual, status.gap, 1.0)):
        out.figures[weighting, k, number, field] = figure
