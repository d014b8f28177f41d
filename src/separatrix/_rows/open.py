"""The one choice between main memory, a GPU and Dask's partitions. CuPy and Dask are imported only on request."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from separatrix._rows.base import Rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import is_dask
from separatrix._runtime.devices import array_module, is_on_device, on_device, placed_like

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from separatrix._math.kernels import Kernel
    from separatrix._rows.kernel.expansion import Expansion
    from separatrix._rows.kernel.measured import MeasuredRows
    from separatrix._rows.kernel.tiles import Terms
    from separatrix._rows.linear.design import Design
    from separatrix._rows.moments import ClassRows


def open_rows(X: Matrix, device: str = "cpu") -> Rows:
    """Rows that are on a GPU or in partitions stay there. Others go to `device`."""
    if is_dask(X):
        if device == "cuda":
            raise ValueError("A Dask collection is fitted on its workers' CPUs, so it cannot go with device='cuda'.")
        from separatrix._rows.dask.rows import PartitionedRows

        return PartitionedRows(X)
    if device == "cuda" or is_on_device(X):
        array_module()  # Raises if there is no GPU.
        return _GpuRows(X)
    return Rows(X)


class _GpuRows(Rows):
    device = "cuda"

    def working(self) -> AbstractContextManager[None]:
        return on_device(self.X)

    def map_rows(self, method: Callable[..., Array], model: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        with self.working():
            return placed_like(super().map_rows(method, model, *args, **kwargs), self.X)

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
