"""Working-set descent for many pairs of classes at once. The host hears from the GPU once in a round."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from separatrix._rows.kernel.cuda.rows import CudaRows, DeviceColumns, Segments
from separatrix._runtime.arrays import Array
from separatrix._runtime.cuda import launch
from separatrix._runtime.devices import DeviceArray, array_module, to_device, to_host
from separatrix._runtime.parallel import pieces
from separatrix._solvers.dual.cuda import selection, smo
from separatrix._solvers.dual.qp import BETA, GRADIENT, QP, TARGET
from separatrix._solvers.dual.smo import INNER_SLACK, SmoProgress
from separatrix._solvers.dual.store import summing_drift

_SQUARES_WORK = 3e10  # Multiply-adds that a round may spend on the working sets' own kernel values.
_LEAST_SET = 1024
_POINT = slice(GRADIENT, BETA + 1)  # The lines of a table that a round changes.
_IDLE_ROUNDS = 8  # Working sets are random, so one without a step proves nothing.


class RoundRequest(NamedTuple):
    classes: tuple[int, ...]
    split: int | None  # Where the second class starts, if the members are all of the classes.
    members: Array
    qp: QP
    goal: float
    final_goal: float  # That of the whole problem. No working set is solved much further.
    max_iter: int


class _Columns:
    """The runs of variables whose gradient is updated together. A class is one run for all the pairs that it is in."""

    def __init__(self, rows: CudaRows, requests: Sequence[RoundRequest], spans: Array, members: DeviceArray) -> None:
        numbers: dict[Hashable, int] = {}
        self.examples: list[DeviceArray] = []
        uses = []
        self.rows = rows
        for p, (request, (start, stop)) in enumerate(zip(requests, spans.tolist(), strict=True)):
            runs: list[tuple[Hashable, int, int]] = [(request.classes, start, stop)]
            if request.split is not None and len(requests) > 1:
                split = start + request.split
                runs = [(request.classes[0], start, split), (request.classes[1], split, stop)]
            for name, first, last in runs:
                if numbers.setdefault(name, len(numbers)) == len(self.examples):
                    self.examples.append(members[first:last])
                uses.append((numbers[name], p, first))
        self.uses = np.array(sorted(uses))  # Of a run, by a pair, whose variables in it start at a place.
        self._kept: dict[int, DeviceColumns] | None = {} if sum(map(len, self.examples)) <= rows.most_columns else None

    def table(self, number: int, first: int, last: int) -> DeviceColumns:
        """Tables are kept if all fit in the scratch memory, and else made when needed."""
        if self._kept is None:
            return self.rows.table(self.examples[number][first:last])
        if number not in self._kept:
            self._kept[number] = self.rows.table(self.examples[number])
        return self._kept[number]


class Rounds:
    def __init__(self, rows: CudaRows, requests: Sequence[RoundRequest]) -> None:
        self.xp = array_module()
        self.rows = rows
        self.requests = requests
        self.by_sign = requests[0].qp.by_sign
        bounds = np.cumsum([0] + [len(request.members) for request in requests])
        self.spans = np.column_stack([bounds[:-1], bounds[1:]])
        self.table = self.xp.concatenate([to_device(request.qp.table[:TARGET]) for request in requests], axis=1)
        self.members = to_device(np.concatenate([request.members for request in requests]))
        self.columns = _Columns(rows, requests, self.spans, self.members)
        self.goals = np.array(
            [(request.goal, INNER_SLACK * min(request.goal, request.final_goal)) for request in requests]
        )
        self.allowances = np.array([request.max_iter for request in requests])
        self.steps, self.idle = np.zeros((2, len(requests)), int)
        self.travel = np.zeros(len(requests))

    def run(self) -> list[SmoProgress]:
        """Improve each request's point in place."""
        active = np.arange(len(self.requests))
        seed = 0
        while True:
            active = active[(self.steps[active] < self.allowances[active]) & (self.idle[active] < _IDLE_ROUNDS)]
            if not len(active):
                break
            active = self._round(active, seed)
            seed += 1
        points = to_host(self.table[_POINT])
        results = []
        for request, (start, stop), steps, travel in zip(
            self.requests, self.spans, self.steps, self.travel, strict=True
        ):
            request.qp.table[_POINT] = points[:, start:stop]
            drift = summing_drift(self.rows, request.qp, 4 * seed + smo.LARGEST_SET, travel)
            if self.rows.is_dense:  # A matrix product does not round a kernel value in the same way each time.
                drift += (
                    travel * self.rows.rounding[request.members].max() * self.rows.magnitudes[request.members].max()
                )
            results.append(SmoProgress(int(steps), drift))
        return results

    def _round(self, active: Array, seed: int) -> Array:
        """Returns the pairs that had not yet reached their goal."""
        longest = int((self.spans[active, 1] - self.spans[active, 0]).max())
        size = self._set_size(len(active), longest)
        goals = to_device(self.goals[active])
        spans = to_device(np.column_stack([self.spans, self.allowances - self.steps])[active])
        out = self.xp.empty((len(active), 2 * size + 2))
        for first, last in pieces(0, len(active), max(1, self.rows.scratch // (8 * size**2))):
            some = slice(first, last)
            self._take_steps(spans[some], goals[some], *self._choose(spans[some], longest, size, seed), out[some])
        results = to_host(out)
        self._update_gradients(active, results[:, :size], results[:, size:-2])
        steps = results[:, -2].astype(int)
        violations = results[:, -1]
        self.steps[active] += steps
        self.idle[active] = (self.idle[active] + 1) * (steps == 0)
        self.travel[active] += np.abs(results[:, :size]).sum(axis=1)
        return active[violations >= self.goals[active, 0]]

    def _set_size(self, count: int, longest: int) -> int:
        """A power of two: as large as is of use, while its kernel values stay a small part of a round."""
        size = self.rows.padded(smo.EACH)
        work = count * (min(self.rows.width, 8 * int(self.rows.lengths[0])) + 100)
        most = min(longest, smo.LARGEST_SET, (self.rows.scratch / 32) ** 0.5)
        while size < most and (size < _LEAST_SET or work * (2 * size) ** 2 < _SQUARES_WORK):
            size *= 2
        return size

    def _choose(self, spans: DeviceArray, longest: int, size: int, seed: int) -> tuple[DeviceArray, DeviceArray]:
        xp = self.xp
        count = len(spans)
        threads = selection.THREADS
        parts = xp.empty((count, min(threads, longest // (8 * threads) + 1), 8))
        states = xp.empty((count, 3))
        chosen = xp.empty((2, count, size), np.int64)
        problems = self.table, spans, self.by_sign, parts
        launch(selection.survey, parts.shape[:2], (threads,), *problems)
        launch(selection.choose, (count, size // threads), (threads,), *problems, self.members, seed, states, chosen)
        return states, chosen

    def _take_steps(
        self, spans: DeviceArray, goals: DeviceArray, states: DeviceArray, chosen: DeviceArray, out: DeviceArray
    ) -> None:
        kernel = smo.take_steps(self.rows.dtype.type)
        (_, count, size) = chosen.shape
        sets = states, chosen, self.rows.squares(chosen[1]).ravel()
        launch(kernel, (count,), (size // smo.EACH,), self.table, spans, self.by_sign, *sets, goals, out)

    def _update_gradients(self, active: Array, changes: Array, examples: Array) -> None:
        has_moved = changes != 0
        lines = np.full(len(self.requests), -1)
        lines[active] = np.where(has_moved.any(axis=1), np.arange(len(active)), -1)
        numbers, pairs, targets = self.columns.uses[lines[self.columns.uses[:, 1]] >= 0].T
        if not len(pairs):
            return
        lines = lines[pairs]
        moved = has_moved[lines]
        bounds = np.concatenate([[0], np.count_nonzero(moved, axis=1).cumsum()])
        which = examples[lines][moved].astype(np.int64)
        weights = -changes[lines][moved]
        segments = Segments.of(which, weights, bounds, targets, self.rows.dtype)
        starts = numbers.searchsorted(np.arange(len(self.columns.examples) + 1)).tolist()
        for number, run in enumerate(self.columns.examples):
            if chosen := range(starts[number], starts[number + 1]):
                for first, last in pieces(0, len(run), self.rows.most_columns):
                    self.rows.add_sums(
                        segments, chosen, self.columns.table(number, first, last), self.table[GRADIENT, first:]
                    )
