"""The one choice between main memory and a GPU. Each engine then asks the rows for its own passes.

Passes are imported when they are asked for, so a model loads only its own, and a GPU's libraries only on request.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import scipy.sparse as sp

from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import array_module

if TYPE_CHECKING:
    from separatrix._math.kernels import Kernel
    from separatrix._rows.kernel.expansion import Expansion
    from separatrix._rows.kernel.measured import MeasuredRows
    from separatrix._rows.kernel.tiles import Terms
    from separatrix._rows.linear.design import Design
    from separatrix._rows.moments import ClassRows


class Rows(Protocol):
    """A checked matrix, in the place where its passes run."""

    def kernel(self, kernel: Kernel) -> MeasuredRows: ...

    def expansion(self, kernel: Kernel, terms: Terms) -> Expansion:
        """The rows as the support vectors of a model."""

    def moments(self, labels: Array, weights: Array, n_classes: int) -> ClassRows: ...

    def linear(self) -> Design: ...


def open_rows(X: Matrix, device: str) -> Rows:
    if device == "cpu":
        return _CpuRows(X)
    array_module()  # Raises if there is no GPU.
    return _GpuRows(X)


@dataclass
class _CpuRows:
    X: Matrix

    def kernel(self, kernel: Kernel) -> MeasuredRows:
        from separatrix._rows.kernel.builtin import BuiltInRows

        return BuiltInRows(self.X, kernel)

    def expansion(self, kernel: Kernel, terms: Terms) -> Expansion:
        from separatrix._rows.kernel.expansion import BuiltInExpansion

        return BuiltInExpansion(terms, self.X, kernel)

    def moments(self, labels: Array, weights: Array, n_classes: int) -> ClassRows:
        from separatrix._rows.moments.dense import DenseRows
        from separatrix._rows.moments.sparse import SparseRows

        if sp.issparse(self.X):
            return SparseRows(self.X, labels, weights, n_classes)
        return DenseRows.of(self.X, labels, weights, n_classes)

    def linear(self) -> Design:
        from separatrix._rows.linear.design import HostDesign
        from separatrix._rows.linear.storage import training_storage

        return HostDesign(training_storage(self.X))


@dataclass
class _GpuRows:
    X: Matrix

    def kernel(self, kernel: Kernel) -> MeasuredRows:
        from separatrix._rows.kernel.cuda.rows import CudaRows

        return CudaRows(self.X, kernel)

    def expansion(self, kernel: Kernel, terms: Terms) -> Expansion:
        from separatrix._rows.kernel.cuda.expansion import CudaExpansion

        return CudaExpansion(terms, self.X, kernel)

    def moments(self, labels: Array, weights: Array, n_classes: int) -> ClassRows:
        from separatrix._rows.moments.cuda import CudaClassRows

        return CudaClassRows(self.X, labels, weights, n_classes)

    def linear(self) -> Design:
        from separatrix._rows.device_matrix import DeviceMatrix
        from separatrix._rows.linear.design import DeviceDesign

        return DeviceDesign(DeviceMatrix(self.X))
