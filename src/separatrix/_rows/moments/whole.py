"""Rows that are all in one place."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from separatrix._runtime.arrays import Array, Matrix


class Unpartitioned:
    """The methods of `ClassRows` that go through the partitions, for rows that are their own only partition."""

    X: Any

    def in_memory(self) -> Any:
        return None

    def combine(self, task: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return task(self)

    def first(self, task: Callable[[Any], Any]) -> Any:
        return task(self)

    def inspect(self, check: Callable[[Any], Any]) -> Any:
        return check(self.X)


@dataclass
class LabelledMatrix(Unpartitioned):
    X: Matrix
    labels: Array
    weights: Array
    n_classes: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def with_values(self, X: Matrix) -> Self:
        return replace(self, X=X)

    def counts(self) -> Array:
        return np.bincount(self.labels, self.weights, self.n_classes)[:, None]
