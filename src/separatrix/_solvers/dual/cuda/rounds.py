"""Working-set descent for many pairs of classes at once. The host hears from the GPU twice in a round."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from separatrix._rows.kernel.base import pieces
from separatrix._rows.kernel.cuda.rows import CudaRows, Table
from separatrix._runtime.arrays import Array
from separatrix._runtime.cuda import launch
from separatrix._runtime.devices import array_module, scratch_bytes, to_device, to_host
from separatrix._solvers.dual.cuda import kernels
from separatrix._solvers.dual.decomposition import product_rounding
from separatrix._solvers.dual.smo import Run
from separatrix._solvers.dual.state import BETA, GRADIENT, Dual
from separatrix._solvers.dual.workshop import Pair

_SQUARES_WORK = 3e10  # Multiply-adds that a round may spend on the working sets' own kernel values.
_AMBITION = 0.15  # The share of the violation at which a working set is left.
_IDLE_ROUNDS = 8  # Working sets are random, so one without a step proves nothing.


class Request(NamedTuple):
    pair: Pair
    members: Array
    dual: Dual
    goal: float
    most_steps: int


class ClassTables:
    """Each class as kernel columns. They are kept if they fit in the scratch memory, and else made when needed."""

    def __init__(self, rows: CudaRows, classes: Sequence[Array]) -> None:
        self.rows, self.classes = rows, classes
        self._kept: dict[int, Table] | None = {} if sum(map(len, classes)) <= rows.most_columns else None

    def table(self, number: int, first: int, last: int) -> Table:
        if self._kept is None:
            return self.rows.table(self.classes[number][first:last])
        if number not in self._kept:
            self._kept[number] = self.rows.table(self.classes[number])
        return self._kept[number]


class Rounds:
    def __init__(self, tables: ClassTables, requests: Sequence[Request]) -> None:
        self.xp, self.tables, self.rows, self.requests = array_module(), tables, tables.rows, requests
        bounds = np.cumsum([0] + [len(request.members) for request in requests])
        self.spans = np.column_stack(
            [bounds[:-1], bounds[:-1] + [request.dual.split for request in requests], bounds[1:]]
        )
        self.members = np.concatenate([request.members for request in requests])
        self.table = to_device(np.concatenate([request.dual.table for request in requests], axis=1))
        self.examples = to_device(self.members)
        self.by_class, self.scratch = requests[0].dual.by_class, scratch_bytes()
        self.goals = np.array([request.goal for request in requests])
        self.allowances = np.array([request.most_steps for request in requests])
        self.steps, self.idle = np.zeros((2, len(requests)), int)
        self.travel = np.zeros(len(requests))

    def run(self) -> list[Run]:
        """Improve each request's dual in place."""
        active, seed = np.arange(len(self.requests)), 0
        while len(
            active := active[(self.steps[active] < self.allowances[active]) & (self.idle[active] < _IDLE_ROUNDS)]
        ):
            active, seed = self._round(active, seed), seed + 1
        results, runs = to_host(self.table[[GRADIENT, BETA]]), []
        for request, (start, _, stop), steps, travel in zip(
            self.requests, self.spans, self.steps, self.travel, strict=True
        ):
            request.dual.table[[GRADIENT, BETA]] = results[:, start:stop]
            drift = product_rounding(self.rows, request.dual, travel)
            if self.rows.is_dense and self.rows is not self.rows.precise:  # A matrix product's rounding varies.
                drift += travel * self.rows.rounding[request.members].max()
            runs.append(Run(int(steps), drift))
        return runs

    def _round(self, active: Array, seed: int) -> Array:
        """Returns the pairs that had not yet reached their goal."""
        xp, size = self.xp, self._set_size(active)
        states, chosen = xp.empty((len(active), 3)), xp.empty((len(active), size), int)
        spans = to_device(self.spans[active])
        launch(kernels.choose, len(active), kernels.THREADS, self.table, spans, self.by_class, seed, states, chosen)
        violations, *pivots = to_host(states).T
        unsolved = np.flatnonzero(violations >= self.goals[active])
        if not len(unsolved):
            return unsolved
        goals = np.maximum(0.9 * self.goals[active], _AMBITION * violations)
        most_steps = np.minimum(self.allowances[active] - self.steps[active], 4 * size)
        aims = to_device(np.column_stack([goals, *pivots, most_steps])[unsolved])
        if len(unsolved) < len(active):
            active, chosen, spans = active[unsolved], chosen[unsolved], spans[unsolved]
        out, filled = xp.empty((len(active), size + 1)), xp.maximum(chosen, 0)
        for first, last in pieces(0, len(active), max(1, self.scratch // (8 * size**2))):
            some = slice(first, last)
            squares, boxes = self.rows.squares(self.examples[filled[some]]), xp.zeros((last - first, size, 4))
            arguments = self.table, spans[some], self.by_class, chosen[some], squares, boxes, aims[some], out[some]
            launch(kernels.take_steps(self.rows.dtype), last - first, kernels.THREADS, *arguments)
        results = to_host(out)
        self.steps[active] += results[:, -1].astype(int)
        self.idle[active] = (self.idle[active] + 1) * (results[:, -1] == 0)
        self._update_gradients(active, to_host(chosen), results[:, :-1])
        return active

    def _set_size(self, active: Array) -> int:
        """A power of two: as large as is of use, while its kernel values stay a small part of a round."""
        longest, size = (self.spans[active, 2] - self.spans[active, 0]).max(), self.rows.padded(1)
        work = len(active) * (min(self.rows.width, 8 * int(self.rows.lengths[0])) + 100)
        while size < min(longest, kernels.LARGEST_SET) and (size < 1024 or work * (2 * size) ** 2 < _SQUARES_WORK):
            size *= 2
        return size

    def _update_gradients(self, active: Array, chosen: Array, changes: Array) -> None:
        """One product for each class serves all the pairs that it is in."""
        by_class = defaultdict(list)
        for p, variables, change in zip(active, chosen, changes, strict=True):
            if len(moved := change.nonzero()[0]):
                self.travel[p] += np.abs(change).sum()
                for side, number in enumerate(self.requests[p].pair):
                    by_class[number].append((self.members[variables[moved]], change[moved], self.spans[p, side]))
        for number, entries in by_class.items():
            examples, weights, starts = zip(*entries, strict=True)
            segments = np.concatenate(examples), np.concatenate(weights), np.cumsum([0, *map(len, examples)])
            for first, last in pieces(0, len(self.tables.classes[number]), self.rows.most_columns):
                sums = self.rows.sums(*segments, self.tables.table(number, first, last))[:, : last - first]
                for start, line in zip(starts, sums, strict=True):
                    self.table[GRADIENT, start + first : start + last] -= line
