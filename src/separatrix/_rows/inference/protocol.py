"""What inference asks of the rows, beyond what the Newton engine does."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array, Matrix


class Block(NamedTuple):
    """A few rows, as of the last `evaluate`."""

    Z: Matrix  # (x - centre, 1), dense or CSR.
    leads: Array  # Shape (n_rows, n_classes - 1), with any offsets. See `_math.responses`.
    labels: Array
    weights: Array
    clusters: Array | None  # Numbers that mean the same in every block.


Pass = Callable[[Block], Array]


class InferenceRows(LinearRows, Protocol):
    """A pass turns a block into an array whose size does not depend on the rows, and those arrays add up.

    Its parameters have the shape (n_classes - 1, n_columns + 1), to match `leads` and `Z`. Matrices over
    them have a line and a column for each entry of that shape.
    """

    @property
    def n_clusters(self) -> int: ...

    def total(self, task: Pass, clusters: range | None = None) -> Array:
        """The sum of a pass over all rows, or over those of some clusters."""


def block_length(n_parameters: int) -> int:
    """Rows whose products with the parameters fit the cache, or else are no larger than the covariance."""
    return max(2**17 // n_parameters, n_parameters)
