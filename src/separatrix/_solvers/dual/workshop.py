"""Shares the kernel cache among the pairs of classes that are solved side by side."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from queue import LifoQueue

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.threads import Item, Result, parallel_map
from separatrix._solvers.dual.caching import FEWEST_ROWS, Caching, ClassCache
from separatrix._solvers.dual.decomposition import Recomputing
from separatrix._solvers.dual.descent import Descent

# A pair's share of memory decides its path, so it must not depend on the number of threads.
_DESKS = 8
_MOST_DESKS = 64


class Workshop:
    """`classes` lists each class's examples. Memory is only touched, and so only taken, as it fills."""

    def __init__(self, rows: KernelRows, classes: Sequence[Array], cache_bytes: float) -> None:
        self.rows, self.classes = rows, classes
        budget = int(cache_bytes / rows.dtype.itemsize)
        lengths = [rows.padded(len(members)) for members in classes]
        squares = [length**2 for length in lengths]
        shared = 0 if rows.is_cheap or len(classes) == 2 else min(budget // 2, sum(squares))
        pairs, longest = len(classes) * (len(classes) - 1) // 2, sum(sorted(lengths)[-2:])
        least = FEWEST_ROWS * (FEWEST_ROWS if rows.is_cheap else longest)
        # Four squares leave room for Newton's method, in double precision.
        self.desk = rows.padded(min(4 * longest**2, max(least, (budget - shared) // min(pairs, _DESKS))))
        desks = max(1, min(pairs, _MOST_DESKS, (budget - shared) // self.desk))
        bounds = np.cumsum([desks * self.desk] + [rows.padded(shared * square // sum(squares)) for square in squares])
        self.arena = aligned_empty(int(bounds[-1]), rows.dtype)
        self.vacant: LifoQueue[int] = LifoQueue()
        for desk in range(desks):
            self.vacant.put(desk * self.desk)
        self.caches = (
            []
            if rows.is_cheap
            else self.map(
                lambda k: ClassCache(rows, classes[k], int(bounds[k]), int(bounds[k + 1])),
                range(len(classes)),
            )
        )

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return parallel_map(task, items) if self.rows.is_thread_safe else list(map(task, items))

    @contextmanager
    def pair(self, positive: int, negative: int) -> Iterator[Descent]:
        """A descent for two classes, as soon as memory is free for it."""
        start = self.vacant.get()
        try:
            if self.caches:
                yield Caching(
                    self.rows,
                    (self.caches[positive], self.caches[negative]),
                    self.arena,
                    start,
                    start + self.desk,
                )
            else:
                members = np.concatenate([self.classes[positive], self.classes[negative]])
                yield Recomputing(
                    self.rows, members, len(self.classes[positive]), self.arena[start : start + self.desk]
                )
        finally:
            self.vacant.put(start)

    def weights(self, descent: Descent, positive: int, negative: int, of_example: Array) -> Array:
        """The weight of each of a descent's variables, which is zero for its padding."""
        weights = of_example.take(descent.members)
        if self.caches:
            weights[len(self.classes[positive]) : descent.split] = 0
            weights[descent.split + len(self.classes[negative]) :] = 0
        return weights
