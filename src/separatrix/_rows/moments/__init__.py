"""The passes of the closed-form models."""

from collections.abc import Callable
from typing import Any, Protocol

import scipy.sparse as sp

from separatrix._math.moments import Form, Moments, Sums
from separatrix._rows.moments.cuda import CudaClassRows
from separatrix._rows.moments.dense import DenseRows
from separatrix._rows.moments.memory import BLOCK_ENTRIES, loop_ready
from separatrix._rows.moments.sparse import SparseRows
from separatrix._runtime.arrays import Array, Matrix


class ClassRows(Protocol):
    """Rows with their class numbers and weights. No pass copies them, or checks that they are finite."""

    n_classes: int

    @property
    def shape(self) -> tuple[int, int]: ...

    def sums(self, threshold: float | None = None) -> Sums:
        """Of the values, or of whether each exceeds `threshold`."""

    def moments(self, form: Form) -> Moments: ...

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        """The merged summaries of short dense blocks of the rows."""

    def combine(self, task: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        """The merged results of a task on each partition, which it is given as `Whole` rows."""

    def first(self, task: Callable[[Any], Any]) -> Any:
        """The result of a task on the first partition that has rows."""

    def inspect(self, check: Callable[[Matrix], Any]) -> Any:
        """Look for the cause of trouble in each partition's matrix. The result is the first that is not None."""


def class_rows(X: Matrix, labels: Array, weights: Array, n_classes: int, device: str = "cpu") -> Any:
    kind = CudaClassRows if device == "cuda" else SparseRows if sp.issparse(X) else DenseRows
    if kind is DenseRows and X.size <= 8 * BLOCK_ENTRIES:  # Some models make several passes.
        X = loop_ready(X)
    return kind(X, labels, weights, n_classes)
