"""A kernel store improves a point of a QP, and keeps whatever kernel values that needs. A workspace opens stores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Self

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief
from separatrix._runtime.parallel import Item, Result
from separatrix._solvers.dual.plan import DualPlan, DualRoute, Routes
from separatrix._solvers.dual.qp import BETA, DIAGONAL, GRADIENT, KKT, QP
from separatrix._solvers.dual.smo import ABSENT, KernelCache, SmoProgress, Stored, run_smo, stored_product


class KernelStore(ABC):
    """It serves any QP whose variables stand for the examples `members`, with only `memory` for kernel values."""

    route: DualRoute
    cache: KernelCache | None = None  # If it has a slot for every member.

    def __init__(self, rows: KernelRows, members: Array, memory: Array, plan: DualPlan) -> None:
        self.rows = rows
        self.members = members
        self.memory = memory
        self.plan = plan

    @abstractmethod
    def improve(self, qp: QP, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        """Work towards a violation below `goal`, and keep the gradient of every variable up to date."""

    def release_memory(self) -> Array:
        """Forget the kernel values in `memory`, so that another store may use it for a while."""
        return self.memory

    def move(self, qp: QP, beta: Array) -> float:
        """Jump to another feasible point. Returns the drift, as in `SmoProgress`."""
        change = beta - qp.table[BETA]
        if len(moved := np.flatnonzero(change)):
            qp.table[GRADIENT] -= self.product(moved, change[moved])
        qp.table[BETA] = beta
        return summing_drift(self.rows, qp, len(moved), np.abs(change).sum())

    def product(self, variables: Array, weights: Array) -> Array:
        """`weights @ K(variables, all)`."""
        if self.cache is None:
            return self.rows.product(self.members[variables], weights, self.members)
        is_stored = self.cache.slots[0, variables] != ABSENT
        total = stored_product(self.cache, variables[is_stored], weights[is_stored])
        if not is_stored.all():
            total += self.rows.product(self.members[variables[~is_stored]], weights[~is_stored], self.members)
        return total


class Workspace(ABC):
    """It opens a store for one class or a pair. The store's members are those of `classes`, one after the other."""

    def __init__(self, rows: KernelRows, classes: Sequence[Array], plan: DualPlan) -> None:
        self.rows = rows
        self.classes = classes  # They may be padded with copies of their last member.
        self.plan = plan

    @abstractmethod
    def open(self, numbers: tuple[int, ...]) -> AbstractContextManager[KernelStore]:
        """Whatever the store learns of the kernel serves every solve within the block."""

    @abstractmethod
    def map(self, task: Callable[[Item], Result], items: Sequence[Item], n_solves: int) -> list[Result]:
        """Run tasks that each open one store, and make about so many solves with it."""

    def members(self, numbers: tuple[int, ...]) -> Array:
        return np.concatenate([self.classes[k] for k in numbers])


def precision_routes(rows: KernelRows) -> Routes:
    """What to record of a descent on these rows."""
    if rows is rows.precise:
        return ()
    return (DualRoute.FIXED_POINT if rows.is_fixed_point else DualRoute.SINGLE,)


def summing_drift(rows: KernelRows, qp: QP, n_terms: int, weight: float) -> float:
    """A bound on the error of summing so many kernel values, with this total absolute weight."""
    largest = np.abs(qp.table[DIAGONAL]).max() if rows.convex else np.inf
    return float(rows.sum_rounding(n_terms) * largest * weight) if weight else 0.0


class FullMatrix(NamedTuple):
    """The kernel values among some classes, each of which is padded to whole Vectors."""

    memory: Array
    starts: Array  # Of each class, along either side.
    length: int  # Of a side.

    @classmethod
    def of(cls, rows: KernelRows, padded_classes: Sequence[Array], memory: Array) -> Self:
        members = np.concatenate(padded_classes)
        rows.square(members, memory)
        return cls(memory, np.cumsum([0, *map(len, padded_classes)]), len(members))


@compiled_brief
def locate_rows(matrix: FullMatrix, first: int, second: int, slots: Array) -> int:
    """Fill in the `slots` of a cache for the variables of one class, or of two. Returns its `split`."""
    split = matrix.starts[first + 1] - matrix.starts[first]
    for t in range(slots.shape[1]):
        example = matrix.starts[first] + t if t < split else matrix.starts[second] + t - split
        slots[0, t] = example * matrix.length + matrix.starts[first]
        slots[1, t] = example * matrix.length + matrix.starts[second] - split
    return int(split)


class FullStore(KernelStore):
    route = DualRoute.FULL
    cache: KernelCache

    def __init__(self, rows: KernelRows, members: Array, memory: Array, plan: DualPlan, cache: KernelCache) -> None:
        super().__init__(rows, members, memory, plan)
        self.cache = cache

    def improve(self, qp: QP, kkt: KKT, goal: float, max_iter: int) -> SmoProgress:
        return run_smo(qp, kkt, self.cache, Stored(), goal, max_iter)
