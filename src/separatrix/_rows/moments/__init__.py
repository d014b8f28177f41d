"""The passes of the closed-form models."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from separatrix._math.moments import Form, Moments, Sums
from separatrix._runtime.arrays import Matrix

if TYPE_CHECKING:
    from separatrix._rows.moments.memory import RowsInMemory


class ClassRows(Protocol):
    """Rows with their class numbers and weights. No pass copies them, or checks that they are finite."""

    n_classes: int

    @property
    def shape(self) -> tuple[int, int]: ...

    def in_memory(self) -> "RowsInMemory | None":
        """These rows, if they are all in this process's main memory. Some methods need them so."""

    def sums(self, threshold: float | None = None) -> Sums:
        """Of the values, or of whether each exceeds `threshold`."""

    def moments(self, form: Form) -> Moments: ...

    def reduce(self, summarise: Callable[[Any], Any]) -> Any:
        """The merged summaries of short dense blocks of the rows."""

    def combine(self, task: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        """The merged results of a task on each partition, which it is given as `Unpartitioned` rows."""

    def first(self, task: Callable[[Any], Any]) -> Any:
        """The result of a task on the first partition that has rows."""

    def inspect(self, check: Callable[[Matrix], Any]) -> Any:
        """Look for the cause of trouble in each partition's matrix. The result is the first that is not None."""
