"""What inference asks of the rows, beyond what the Newton engine does."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array, Matrix

_ENTRIES_IN_CACHE = 2**17


class Block(NamedTuple):
    """A few rows."""

    Z: Matrix  # (x - centre, 1), dense or CSR.
    logits: Array  # Shape (n_rows, n_classes - 1), with any offsets. See `responses`.
    labels: Array
    weights: Array
    clusters: Array | None  # Numbers that mean the same in every block.


Pass = Callable[[Block], Array]


class Blocks(Protocol):
    """A pass turns a block into an array whose size does not depend on the rows, and those arrays add up.

    Its parameters have the shape (n_classes - 1, n_columns + 1), to match `logits` and `Z`. Matrices over
    them have a line and a column for each entry of that shape.
    """

    @property
    def n_clusters(self) -> int: ...

    def total(self, task: Pass, clusters: range | None = None) -> Array:
        """The sum of a pass over all rows, or over those of some clusters."""


class InferenceRows(LinearRows, Blocks, Protocol):
    """Their blocks hold the logits of the last `evaluate`."""


def block_length(n_parameters: int) -> int:
    """Rows whose products with the parameters fit the cache, or else are no larger than the covariance."""
    return max(_ENTRIES_IN_CACHE // n_parameters, n_parameters)
