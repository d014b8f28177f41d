"""`ClassRows` in the partitions of a Dask collection. Each pass is that of the rows in memory, merged in a tree."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.moments.dense import DenseRows
from separatrix._runtime.dask.partitions import Partitions


@dataclass
class DaskClassRows:
    parts: Partitions  # Of rows in memory.
    shape: tuple[int, int]
    n_classes: int

    def sums(self, threshold: float | None = None) -> Sums:
        return self.combine(methodcaller("sums", threshold), Sums.merge)

    def moments(self, form: Form) -> Moments:
        return self.combine(methodcaller("moments", form), Moments.merge)

    def reduce(self, summarise: Callable[[DenseRows], Any]) -> Any:
        return self.combine(methodcaller("reduce", summarise), lambda one, other: one.merge(other))

    def in_memory(self) -> None:
        return None

    def combine(self, task: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return self.parts.reduce(task, merge)

    def first(self, task: Callable[[Any], Any]) -> Any:
        return self.parts.first(task)

    def inspect(self, check: Callable[[Any], Any]) -> Any:
        return self.combine(lambda rows: check(rows.X), lambda one, other: one)
