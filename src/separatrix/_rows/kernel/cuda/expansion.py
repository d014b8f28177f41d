"""A model's kernel sums, on a GPU."""

import numpy as np

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.cuda.rows import CudaRows, segments_of
from separatrix._rows.kernel.expansion import Expansion
from separatrix._rows.kernel.tiles import Terms
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import on_device


class CudaExpansion(Expansion):
    def __init__(self, terms: Terms, vectors: Matrix, kernel: Kernel) -> None:
        self.vectors = CudaRows(vectors, kernel)
        self.segments = segments_of(terms)

    def sums(self, X: Matrix) -> Array:
        with on_device(self.vectors.anchor):
            examples = CudaRows(X, self.vectors.kernel, self.vectors.layout)
            return self.vectors.sums_at(*self.segments, examples, np.arange(X.shape[0]))
