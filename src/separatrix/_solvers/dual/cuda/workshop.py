"""Pairs of classes solved together on a GPU.

Each pair runs the ordinary solver in a thread of its own. When all of them are waiting for a
descent, the caller's thread runs those descents on the GPU as one batch.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from queue import SimpleQueue

import numpy as np

from separatrix._rows.kernel.base import pieces
from separatrix._rows.kernel.cuda.rows import CudaRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import SIMULATED, has_fast_doubles, on_device
from separatrix._runtime.parallel import Result
from separatrix._solvers.dual.cuda.rounds import Request, Rounds
from separatrix._solvers.dual.decomposition import Decomposition
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.problem import Settings, Solution
from separatrix._solvers.dual.smo import Run
from separatrix._solvers.dual.solve import solve
from separatrix._solvers.dual.state import Balance, Dual
from separatrix._solvers.dual.workshop import Pair, Workshop

_MOST_PAIRS = 132  # In a batch: about as many as a GPU has multiprocessors.
_MOST_VARIABLES = 2**24
_SMALL_CLASS = 5000


class CudaWorkshop(Workshop):
    rows: CudaRows

    def __init__(self, rows: CudaRows, classes: Sequence[Array], weights: Array, settings: Settings) -> None:
        # Each pair would correct its single precision on its own, which takes longer than solving small ones.
        are_small = len(classes) > 2 and sum(map(len, classes)) < _SMALL_CLASS * len(classes)
        is_precise = are_small and rows.is_dense and has_fast_doubles()
        super().__init__(rows if is_precise else settings.working_rows(rows, weights), classes, weights)
        self._cache_bytes = settings.cache_bytes
        self._inbox: SimpleQueue[tuple[Request, Future[Run]] | None] = SimpleQueue()  # None says a pair is done.
        self._serving = self._abandoned = False

    @contextmanager
    def pair(self, positive: int, negative: int) -> Iterator[Descent]:
        members, split = self._examples(positive, negative)
        # Newton's method, if the problem turns out to need it, keeps its working set in main memory.
        memory = np.empty(int(min(self._cache_bytes / len(self.classes), 32 * len(members) ** 2)) // 8)
        yield _BatchedDescent(self, (positive, negative), members, split, memory)

    def solve(self, problem: Descent, weights: Array, settings: Settings, start: Solution | None = None) -> Solution:
        return solve(problem, weights, settings, start)

    def descend(self, request: Request) -> Run:
        if not self._serving:
            return self._run([request])[0]
        if self._abandoned:
            raise CancelledError
        answer: Future[Run] = Future()
        self._inbox.put((request, answer))
        return answer.result()

    def map(self, task: Callable[[Pair], Result], pairs: Sequence[Pair], solves: int) -> list[Result]:
        if len(pairs) == 1:
            return [task(pairs[0])]
        size = max(1, min(_MOST_PAIRS, _MOST_VARIABLES // (2 * max(map(len, self.classes)))))
        return [result for first, last in pieces(0, len(pairs), size) for result in self._map(task, pairs[first:last])]

    def _map(self, task: Callable[[Pair], Result], pairs: Sequence[Pair]) -> list[Result]:
        self._serving, self._abandoned, self._live = True, False, len(pairs)
        self._waiting: list[tuple[Request, Future[Run]]] = []
        with ThreadPoolExecutor(len(pairs)) as pool:
            futures = [pool.submit(copy_context().run, task, pair) for pair in pairs]
            for future in futures:
                future.add_done_callback(lambda _: self._inbox.put(None))
            try:
                while batch := self._next_batch():
                    for (_, answer), run in zip(batch, self._run([request for request, _ in batch]), strict=True):
                        answer.set_result(run)
                    self._waiting = []
            finally:
                self._abandoned = True
                while batch := self._next_batch():
                    for _, answer in batch:
                        answer.cancel()
                    self._waiting = []
                self._serving = False
        return [future.result() for future in futures]

    def _next_batch(self) -> list[tuple[Request, Future[Run]]]:
        while len(self._waiting) < self._live:
            if message := self._inbox.get():
                self._waiting.append(message)
            else:
                self._live -= 1
        return sorted(self._waiting, key=lambda message: message[0].pair)

    def _run(self, requests: Sequence[Request]) -> list[Run]:
        with on_device(self.rows.anchor):
            return Rounds(self.rows, requests).run()


class _BatchedDescent(Decomposition):
    """The GPU samples its own working sets, so all that is left to do here is to set settled variables aside."""

    size = 50 if SIMULATED else 30_000

    def __init__(self, workshop: CudaWorkshop, pair: Pair, members: Array, split: int, memory: Array) -> None:
        super().__init__(workshop.rows, members, split, memory)
        self.workshop, self.pair = workshop, pair

    def improve(self, dual: Dual, state: Balance, goal: float, most_steps: int) -> Run:
        self._goal = goal
        return super().improve(dual, state, goal, most_steps)

    def _sample(self, dual: Dual, state: Balance, urge: Array, seed: int) -> Array:
        return np.arange(len(urge))

    def solve_block(self, dual: Dual, members: Array, state: Balance, goal: float, most_steps: int) -> Run:
        is_whole = len(members) == len(self.members)
        return self.workshop.descend(Request(self.pair, is_whole, members, dual, goal, self._goal, most_steps))
