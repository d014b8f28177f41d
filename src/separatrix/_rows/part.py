"""One partition of a training set, checked and encoded, as a worker holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix

_STATE_BYTES = 64  # About what an engine keeps for each row.


@dataclass
class Part:
    """Labels are positions among the classes of all partitions. Some row has weight."""

    X: Matrix
    labels: Array
    weights: Array  # Sample weight times class weight.
    sample_weights: Array
    offsets: Array | None = None  # Shape (n_scores, n_rows).
    groups: Array | None = None
    first_row: int = 0  # Its number in the whole collection.
    # What an engine keeps between passes. It does not travel, so the engine must be able to make it again.
    memo: Any = field(default=None, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"memo": None}

    def __sizeof__(self) -> int:
        """Dask decides by this what to move and what to spill."""
        arrays = [self.X.data, self.X.indices] if sp.issparse(self.X) else [self.X]
        arrays += [self.labels, self.weights, self.offsets, self.groups]
        return _STATE_BYTES * len(self.labels) + sum(a.nbytes for a in arrays if isinstance(a, np.ndarray))


def stacked(pieces: Sequence[Matrix]) -> Matrix:
    """Rows from several partitions, of which some may be sparse and others not."""
    if any(map(sp.issparse, pieces)):
        return sp.vstack([sp.csr_array(piece) for piece in pieces], format="csr")
    return np.concatenate(pieces)
