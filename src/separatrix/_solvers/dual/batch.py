"""Many small problems in one compiled call. One of them takes less time than its calls from Python would.

It is `solve_dual` without the changes of method: a problem that SMO finds hard, or whose proof needs a
recomputation, is left unconverged, for the general solver.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.kernel.base import KernelRows, pieces
from separatrix._rows.kernel.tiles import LazyBlock, Panels
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.compile import compiled, inlined
from separatrix._runtime.parallel import parallel_ranges, thread_count
from separatrix._solvers.dual.gap import NU_MARGIN, Doubt, Status, StoppingRule, proved, status_from, worst_case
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
from separatrix._solvers.dual.refine import NEGLIGIBLE_DRIFT, PUBLISHING_ROUNDING
from separatrix._solvers.dual.smo import ABSENT, KernelCache, Stored, add_rows, fetch_row, take_steps
from separatrix._solvers.dual.store import FullMatrix, full_cache
from separatrix._solvers.dual.task import CONVERGED, Answers, Task

_VALUES_PER_CALL = 1e9  # At worst, and short enough for Ctrl-C.
_MAX_ROUNDS = 12  # Of SMO, each towards a smaller violation or from a fresh gradient.
_MOST_THREADS = 16  # Each has its own scratch memory.


class _StoredValues(NamedTuple):
    """Pair p has the classes `places[p]` of the matrix."""

    matrix: FullMatrix
    places: Array

    @inlined
    def first_length(self, p: int, size: int) -> int:
        return int(self.matrix.starts[self.places[p, 0] + 1] - self.matrix.starts[self.places[p, 0]])

    @inlined
    def open(self, p: int, members: Array) -> tuple[KernelCache, Stored]:
        return full_cache(self.matrix, self.places[p, 0], self.places[p, 1], len(members)), Stored()


class _LazyValues(NamedTuple):
    """Each kernel row is computed when SMO first needs it."""

    formula: Any
    source: Any
    all_rows: Any
    panels: Panels
    memory: Array

    @inlined
    def first_length(self, p: int, size: int) -> int:
        return size

    @inlined
    def open(self, p: int, members: Array) -> tuple[KernelCache, LazyBlock]:
        lanes = self.panels.values.shape[2]
        panels = Panels(self.panels.values[: (len(members) + lanes - 1) // lanes], self.panels.offsets)
        for v in range(len(panels.values)):
            self.source.pack(members, v * lanes, panels, v)
        slots = np.empty((2, len(members)), np.intp)
        vacancy = np.empty(1, np.intp)
        vacancy[0] = 0
        for t in range(len(members)):
            slots[0, t] = slots[1, t] = ABSENT
        return KernelCache(self.memory, slots, vacancy, 0), LazyBlock(self.formula, self.all_rows, members, panels)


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


class Batch:
    """Solves some pairs of a task. `pairs` has a line for each: its number and its two classes."""

    def __init__(
        self,
        rows: KernelRows,
        task: Task,
        rule: StoppingRule,
        plan: DualPlan,
        out: Answers,
        tick: Callable[[int], None],
    ) -> None:
        self.rows = rows
        self.task = task
        self.rule = rule
        self.out = out
        self.tick = tick
        self.group_size = plan.group_size
        precision = float(np.finfo(rows.dtype).epsneg)
        self.limits = _Limits(precision, rows.padded(1), plan.batch_steps_per_variable, plan.batch_extra_steps)
        self.examples = _Examples(rows.diagonal, rows.magnitudes, rows.rounding, rows.origin_size)

    def solve_in_blocks(self, pairs: Array, padded_classes: list[Array], cache_bytes: float) -> None:
        """Neighbouring classes form groups. One matrix at a time serves all pairs within a group, or between two."""
        rows = self.rows
        most_values = cache_bytes / 2 / rows.dtype.itemsize
        groups = _grouped(padded_classes, min(self.group_size, int(most_values**0.5) // 2))
        group_of = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        place_of = np.array([place for group in groups for place in range(len(group))])  # Of a class, in its group.
        lengths = [sum(map(len, group)) for group in groups]
        keys = group_of[pairs[:, 1]] * len(groups) + group_of[pairs[:, 2]]
        order = np.argsort(keys, kind="stable")
        blocks = np.split(pairs[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(groups) > 1 else [pairs]
        size = max(sum(lengths[group] for group in set(group_of[block[0, 1:]].tolist())) for block in blocks) ** 2
        n_matrices = max(1, min(len(blocks), thread_count(), int(most_values / size)))

        def solve_share(first: int) -> None:
            memory = aligned_empty(size, rows.dtype)
            for block in blocks[first::n_matrices]:
                one, other = group_of[block[0, 1:]].tolist()
                places = np.ascontiguousarray(place_of[block[:, 1:]])
                if one == other:
                    matrix = FullMatrix.of(rows, groups[one], memory)
                else:
                    matrix = FullMatrix.between(rows, groups[one], groups[other], memory)
                    places[:, 1] += len(groups[one])
                self._solve_stored(block, _StoredValues(matrix, places))

        rows.map(solve_share, range(n_matrices), len(blocks) * size * rows.nanoseconds)

    def _solve_stored(self, pairs: Array, values: _StoredValues) -> None:
        """The weightings of a pair share its values, so they run side by side."""
        self._solve(pairs, lambda length: values, len(self.task.Cs), nanoseconds_per_value=0.25)

    def solve_lazily(self, pairs: Array) -> None:
        rows: Any = self.rows  # The plan has made sure that they can be packed into panels.
        all_rows = rows.all_rows

        def make_values(length: int) -> _LazyValues:
            memory = aligned_empty(length**2, rows.dtype)
            return _LazyValues(rows.formula, rows.source, all_rows, rows.empty_panels(length), memory)

        self._solve(pairs, make_values, len(self.task.weights) * len(self.task.Cs), rows.nanoseconds / 4)

    def _solve(self, pairs: Array, make_values: Callable[[int], Any], unit: int, nanoseconds_per_value: float) -> None:
        """Problems are numbered by pair, weighting and C. Each run of `unit` of them stays with one thread."""
        task = self.task
        limits = self.limits
        per_pair = len(task.weights) * len(task.Cs)
        sizes = np.diff(task.bounds)[pairs[:, 1:]].sum(axis=1)
        length = self.rows.padded(int(sizes.max()) + limits.lanes)
        per_call = 1 + int(_VALUES_PER_CALL / (length * (limits.steps_per_variable * length + limits.extra_steps)))

        def solve_range(first: int, last: int) -> None:
            values = make_values(length)
            table = np.empty(N_FIELDS * length)
            work = aligned_empty(2 * length, self.rows.dtype)
            for start, stop in pieces(first * unit, last * unit, per_call):
                problems = values, self.examples, task, pairs, start, stop
                self.tick(_solve_problems(*problems, self.rule, limits, table, work, self.out))

        nanoseconds = float(np.square(sizes).sum()) * per_pair * nanoseconds_per_value
        parallel_ranges(solve_range, len(pairs) * per_pair // unit, nanoseconds, most=_MOST_THREADS)


def _grouped(classes: list[Array], size: int) -> list[list[Array]]:
    """Runs of classes with at most `size` members in all, or of one larger class."""
    groups: list[list[Array]] = []
    room = 0
    for members in classes:
        if len(members) > room:
            groups.append([])
            room = size
        groups[-1].append(members)
        room -= len(members)
    return groups


@compiled
def _solve_problems(
    values: Any, examples: _Examples, task: Task, pairs: Array, first: int, last: int, rule: StoppingRule,
    limits: _Limits, memory: Array, work: Array, out: Answers,
) -> int:  # fmt: skip
    """Returns how many converged. `memory` keeps the last point from one call to the next."""
    n_Cs = len(task.Cs)
    n_solved = 0
    per_pair = len(task.weights) * n_Cs
    for p in range(first // per_pair, (last - 1) // per_pair + 1):
        number = pairs[p, 0]
        a = pairs[p, 1]
        b = pairs[p, 2]
        split = values.first_length(p, task.bounds[a + 1] - task.bounds[a])
        variables, members = _list_variables(task, a, b, split)
        cache, block = values.open(p, members)
        qp = QP(memory[: N_FIELDS * len(members)].reshape(N_FIELDS, len(members)), task.nu > 0)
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
            status, n_iter, drift = _run(qp, cache, block, work, drift, rule, certify, limits)
            if certify and status.error <= rule.aim and drift < NEGLIGIBLE_DRIFT * status.margin:
                status = _proved(qp.table, examples, members, drift, status, rule)
            elif certify:
                continue
            if status.error <= rule.tol and math.isfinite(status.sums.square):
                _write(qp.table, status, n_iter, task, variables, split, (weighting, k, number, a, b), out)
                n_solved += 1
    return n_solved


@inlined
def _list_variables(task: Task, a: int, b: int, split: int) -> tuple[Array, Array]:
    """Each place's variable, or -1 for the padding of the first class, and its example."""
    n = split + task.bounds[b + 1] - task.bounds[b]
    variables = np.empty(n, np.intp)
    members = np.empty(n, np.intp)
    for t in range(n):
        variable = task.bounds[a] + t if t < split else task.bounds[b] + t - split
        is_padding = t < split and variable >= task.bounds[a + 1]
        variables[t] = -1 if is_padding else variable
        members[t] = task.examples[task.bounds[a] if is_padding else variable]
    return variables, members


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
    factor = ratio if linear >= ratio * square else linear / square if linear > 1.001 * square else 1.0
    for t in range(table.shape[1]):
        beta = factor * table[BETA, t]
        bound = table[LOWER, t] + table[UPPER, t]
        table[BETA, t] = bound if abs(beta) >= (1 - LANDING_SLACK) * abs(bound) else beta
        table[GRADIENT, t] = table[TARGET, t] - factor * (table[TARGET, t] - table[GRADIENT, t])
    return float(factor)


@inlined
def _sum_gradient(table: Array, cache: KernelCache, block: Any, limits: _Limits) -> float:
    """Sum the gradient afresh, in double precision, and return its drift."""
    n = table.shape[1]
    sums = np.empty((n + limits.lanes - 1) // limits.lanes * limits.lanes)
    for t in range(len(sums)):
        sums[t] = 0.0
    support = np.empty(n, np.intp)
    weights = np.empty(n)
    count = 0
    mass = largest = 0.0
    for t in range(n):
        largest = max(largest, abs(table[DIAGONAL, t]))
        if table[BETA, t]:
            fetch_row(cache, block, t, len(sums))
            support[count] = t
            weights[count] = table[BETA, t]
            mass += abs(table[BETA, t])
            count += 1
    add_rows(cache, support[:count], weights, sums)
    for t in range(n):
        table[GRADIENT, t] = table[TARGET, t] - sums[t]
    return (count + 1) * 2.0**-53 * mass * largest


@inlined
def _run(
    qp: QP, cache: KernelCache, block: Any, memory: Array, drift: float, rule: StoppingRule, certify: bool,
    limits: _Limits,
) -> tuple[Status, int, float]:  # fmt: skip
    """Returns the last status, the number of steps and the drift."""
    n = qp.table.shape[1]
    n_vectors = (n + limits.lanes - 1) // limits.lanes
    work = memory[: 2 * n_vectors * limits.lanes].reshape(2, n_vectors * limits.lanes)
    masks = np.empty((3, n_vectors), np.int64)
    max_iter = min(rule.max_iter, limits.steps_per_variable * n + limits.extra_steps)
    aim = rule.aim if certify else rule.tol
    n_iter = n_rounds = 0
    n_steps = 1
    while True:
        if not drift <= (NEGLIGIBLE_DRIFT if certify else rule.tol) / 2:
            drift = _sum_gradient(qp.table, cache, block, limits)
        kkt = kkt_of(qp)
        status = status_from(kkt, ObjectiveSums(*objective_sums(qp.table, kkt.intercepts)), rule.kind, certify, rule)
        if status.error <= aim or not n_steps or n_iter >= max_iter or n_rounds == _MAX_ROUNDS:
            return status, n_iter, drift
        goal = status.goal(aim, rule.kind == NU_MARGIN)
        n_steps, added = take_steps(
            qp, kkt.intercepts, cache, block, work, masks, limits.precision, goal, max_iter - n_iter
        )
        n_iter += n_steps
        n_rounds += 1
        drift += added


@inlined
def _proved(
    table: Array, examples: _Examples, members: Array, drift: float, status: Status, rule: StoppingRule
) -> Status:
    """With the errors of `Refiner.errors`."""
    mass = 0.0
    for t in range(len(members)):
        mass += abs(table[BETA, t]) * examples.magnitudes[members[t]]
    errors = np.empty(len(members))
    intercept_size = examples.origin_size * math.sqrt(abs(status.sums.square))
    for t in range(len(members)):
        publishing = PUBLISHING_ROUNDING * (mass * examples.magnitudes[members[t]] + 1 + intercept_size)
        errors[t] = examples.rounding[members[t]] * mass + drift + publishing
    return proved(status, Doubt(*worst_case(table, status.kkt.intercepts, errors)), rule)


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
