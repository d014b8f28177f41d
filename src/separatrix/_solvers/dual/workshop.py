"""Where the pairs of classes are solved."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import Result
from separatrix._solvers.dual.problem import Settings, Solution

Pair = tuple[int, int]


class Problem(Protocol):
    """The examples of a pair of classes, the positive class first."""

    @property
    def members(self) -> Array: ...

    @property
    def split(self) -> int: ...


class Examples(NamedTuple):
    members: Array
    split: int


class Workshop(ABC):
    """`classes` lists each class's examples, and `weights` has an entry for each example."""

    pairs_at_once = math.inf

    def __init__(self, rows: KernelRows, classes: Sequence[Array], weights: Array) -> None:
        self.rows, self.classes = rows, classes
        self._weights = [weights.take(members) for members in classes]

    @contextmanager
    def pair(self, positive: int, negative: int) -> Iterator[Problem]:
        """A pair's problem. Whatever is learnt of its kernel serves every `solve` within the block."""
        yield self._examples(positive, negative)

    def weights(self, positive: int, negative: int) -> Array:
        """The weight of each of a pair's members."""
        return np.concatenate([self._weights[positive], self._weights[negative]])

    @abstractmethod
    def solve(self, problem: Any, weights: Array, settings: Settings, start: Solution | None = None) -> Solution:
        """`start` may be the solution of the same pair under other weights or another C."""

    def map(self, task: Callable[[Pair], Result], pairs: Sequence[Pair], solves: int) -> list[Result]:
        """Run a task of so many solves for each pair. Over very small ones, threads would only fight for the GIL."""
        typical = 2 * sum(map(len, self.classes)) / len(self.classes)
        return self.rows.map(task, pairs, solves * self._nanoseconds(typical), self.pairs_at_once)

    def _nanoseconds(self, variables: float) -> float:
        """Roughly what a solve spends in compiled code."""
        return variables**2 * (self.rows.nanoseconds + 0.5) / 4

    def _examples(self, positive: int, negative: int) -> Examples:
        return Examples(np.concatenate([self.classes[positive], self.classes[negative]]), len(self.classes[positive]))
