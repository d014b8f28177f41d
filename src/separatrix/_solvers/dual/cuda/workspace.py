"""Problems solved together on a GPU. Their descents meet in one batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.cuda.rows import CudaRows
from separatrix._runtime import gpu_sizes
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import on_device
from separatrix._runtime.parallel import Item, Result, pieces
from separatrix._solvers.dual.cuda.rounds import RoundRequest, Rounds
from separatrix._solvers.dual.decomposition import Decomposition
from separatrix._solvers.dual.plan import DualPlan, DualRoute
from separatrix._solvers.dual.qp import KKT, QP
from separatrix._solvers.dual.rendezvous import Rendezvous
from separatrix._solvers.dual.smo import SmoProgress
from separatrix._solvers.dual.store import KernelStore, Workspace

_MOST_PAIRS = 132  # In a batch: about as many as a GPU has multiprocessors.
_MOST_VARIABLES = 2**24  # In a batch.


class CudaWorkspace(Workspace):
    def __init__(self, rows: KernelRows, classes: Sequence[Array], plan: DualPlan, cache_bytes: float) -> None:
        super().__init__(rows, classes, plan)
        self.cache_bytes = cache_bytes
        self.rendezvous = Rendezvous(self._serve, key=lambda request: request.classes)

    @contextmanager
    def open(self, numbers: tuple[int, ...]) -> Iterator[KernelStore]:
        members = self.members(numbers)
        # Newton's method, if the problem turns out to need it, keeps its working set in main memory.
        memory = np.empty(int(min(self.cache_bytes / len(self.classes), 32 * len(members) ** 2)) // 8)
        yield _CudaStore(self, numbers, members, memory)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], n_solves: int) -> list[Result]:
        size = max(1, min(_MOST_PAIRS, _MOST_VARIABLES // (2 * max(map(len, self.classes)))))
        batches = (items[first:last] for first, last in pieces(0, len(items), size))
        return [result for batch in batches for result in self.rendezvous.map(task, batch)]

    def _serve(self, requests: list[RoundRequest]) -> list[SmoProgress]:
        rows = cast(CudaRows, self.rows)
        with on_device(rows.anchor):
            return Rounds(rows, requests).run()


class _CudaStore(Decomposition):
    """The GPU samples its own working sets, so all that is left to do here is shrinking."""

    route = DualRoute.GPU
    size = gpu_sizes.MIN_SHRINKING_SIZE

    def __init__(self, workspace: CudaWorkspace, numbers: tuple[int, ...], members: Array, memory: Array) -> None:
        super().__init__(workspace.rows, members, memory, workspace.plan)
        self.workspace = workspace
        self.numbers = numbers

    def improve(self, qp: QP, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        self._final_goal = goal
        return super().improve(qp, kkt, goal, max_iter)

    def improve_sample(
        self, qp: QP, members: Array, kkt: KKT, violations: Array, goal: float, max_iter: int, seed: int
    ) -> SmoProgress:
        return self.solve_block(qp, members, kkt, goal, max_iter)

    def solve_block(self, qp: QP, members: Array, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        split = len(self.workspace.classes[self.numbers[0]]) if len(members) == len(self.members) else None
        request = RoundRequest(self.numbers, split, members, qp, goal, self._final_goal, max_iter)
        return self.workspace.rendezvous.ask(request)
