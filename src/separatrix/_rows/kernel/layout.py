"""How to arrange examples so that their kernel values are cheap and accurate."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from separatrix._math.kernels import Kernel
from separatrix._runtime.arrays import Array, Matrix

FAR = 1e6  # Beyond this size, a distance formed from sizes and products loses too many digits.

_SAMPLE = 127  # Rows from which the layout is chosen. It decides speed, and never what is proved.
# Sorting a full sample of so many dense columns would take too long.
_WIDE = 2000
_WIDE_SAMPLE = 15
_NARROW = 256  # A matrix of no more columns goes into panels whole.
_RARE = 1 / 12  # A column with fewer non-zeros is multiplied sooner through an inverted index.
_MOSTLY_COMMON = 0.75  # With a larger share of common columns, setting the others apart costs more than it saves.
# With a larger share of non-zeros, skipping the zeros costs more than it saves. A tiny panel is quicker to read.
_DENSE = 0.4
_TINY = 48
_DENSE_IF_TINY = 0.6


class KernelLayout(NamedTuple):
    """Chosen once from the training rows, since both sides of a block must agree on it."""

    common: Array | None  # The columns that go into panels, if not all do.
    shift: Array  # Their medians, where the kernel allows: that curbs cancellation and makes more zeros.
    scale: float
    dense: bool
    by_difference: bool = False

    @classmethod
    def choose(cls, X: Matrix, kernel: Kernel) -> Self:
        scale = kernel.formula.scale
        sample = X[:: X.shape[0] // (_SAMPLE if X.shape[1] < _WIDE or sp.issparse(X) else _WIDE_SAMPLE) + 1]
        common = None
        if X.shape[1] > _NARROW and (sp.issparse(X) or np.count_nonzero(sample) < _RARE * sample.size):
            common = _common_columns(sp.csr_array(X))
            common = common if len(common) < _MOSTLY_COMMON * X.shape[1] else None
            sample = sample if common is None else sample[:, common]
        sample = np.sort(sample.toarray() if sp.issparse(sample) else sample, axis=0)
        shift = sample[len(sample) // 2].astype(np.float64) if kernel.is_shift_invariant else np.zeros(sample.shape[1])
        if common is not None:  # Filling in a sparse column repays its cost only where that saves digits.
            shift[np.abs(shift) * scale < 1] = 0
        nonzeros = np.count_nonzero(sample != shift) / len(sample)
        dense_share = _DENSE_IF_TINY if len(shift) <= _TINY else _DENSE
        return cls(common, shift, scale, bool(nonzeros > dense_share * len(shift)))

    def for_differences(self) -> Self:
        """Shifting or scaling would round the entries, and so lose the small differences of large ones."""
        return self._replace(shift=np.zeros_like(self.shift), scale=1.0, dense=True, by_difference=True)

    def origin(self, width: int) -> Array:
        """The shift of every column."""
        origin = np.zeros(width)
        origin[slice(None) if self.common is None else self.common] = self.shift
        return origin


def _common_columns(X: Matrix) -> Array:
    counts = np.bincount(X.indices, minlength=X.shape[1])
    common = np.flatnonzero(counts >= _RARE * X.shape[0])
    most = max(_NARROW, 2 * X.nnz // X.shape[0])  # Panels are dense, so this bounds their memory.
    common = common[np.argsort(-counts[common], kind="stable")[:most]]
    return np.union1d(common, [counts.argmax()])


def shifted(X: Matrix, shift: Array) -> Matrix:
    """`X - shift`. Sparse stays sparse, since a column whose median is not zero was mostly full already."""
    if not sp.issparse(X):
        return X - shift
    X = sp.csr_array(X, dtype=np.float64)
    return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(shift[None]) if shift.any() else X
