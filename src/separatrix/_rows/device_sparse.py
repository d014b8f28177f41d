"""Sparse products on a GPU, summed in a set order. cuSPARSE's can differ from one run to the next."""

from typing import Any

import numpy as np
from numba import cuda

from separatrix._runtime.cuda import launch
from separatrix._runtime.cuda_memory import at
from separatrix._runtime.devices import DeviceArray, array_module
from separatrix._runtime.gpu_sizes import SPARSE_THREADS

_USUAL_SHARE = 4  # The entries that one thread sums, in a line of the mean length.
_LONGEST_SHARE = 256  # And in the longest.
_MOST_BLOCKS = 2**15  # Within CUDA's limit on a grid's second dimension.


class SparseLines:
    """The rows of a CSR matrix, or the columns of a CSC one."""

    def __init__(self, matrix: Any) -> None:
        self.starts = matrix.indptr
        self.indices = matrix.indices
        self.values = matrix.data
        self.count = len(self.starts) - 1
        longest = int((self.starts[1:] - self.starts[:-1]).max())
        wanted = max(len(self.values) / self.count / _USUAL_SHARE, longest / _LONGEST_SHARE)
        self._lanes = min(SPARSE_THREADS, 1 << int(wanted).bit_length())  # The threads that share a line.

    def times(self, factors: DeviceArray, values: DeviceArray = None) -> DeviceArray:
        """The product of each row of `factors` with each line, whose entries may be given other `values`."""
        xp = array_module()
        lines = SPARSE_THREADS // self._lanes
        out = xp.empty((len(factors), self.count))
        entries = self.values if values is None else values
        blocks = -(-self.count // lines), min(len(factors), _MOST_BLOCKS)
        factors = xp.ascontiguousarray(factors, np.float64)
        launch(multiply, blocks, (self._lanes, lines), self.starts, self.indices, entries, factors, out)
        return out

    def owners(self) -> DeviceArray:
        """The line of each entry."""
        xp = array_module()
        return xp.searchsorted(self.starts, xp.arange(len(self.values), dtype=self.starts.dtype), "right") - 1


@cuda.jit
def multiply(starts: Any, indices: Any, values: Any, factors: Any, out: Any) -> None:
    lane = cuda.threadIdx.x
    lanes = cuda.blockDim.x
    line = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
    me = cuda.threadIdx.y * lanes + lane
    sums = cuda.shared.array(SPARSE_THREADS, np.float64)
    first = starts[min(line, starts.size - 1)]
    last = starts[min(line + 1, starts.size - 1)]
    for k in range(cuda.blockIdx.y, len(factors), cuda.gridDim.y):
        total = 0.0
        own = factors[k]
        for entry in range(first + lane, last, lanes):
            total += at(values, entry) * at(own, at(indices, entry))
        sums[me] = total
        half = lanes // 2
        while half:
            cuda.syncthreads()
            if lane < half:
                sums[me] += sums[me + half]
            half //= 2
        if lane == 0 and line < out.shape[1]:
            out[k, line] = sums[me]
        cuda.syncthreads()
