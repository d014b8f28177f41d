"""Which storage serves a built-in kernel. The GPU's libraries load only when they are asked for."""

from separatrix._math.kernels import Kernel
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._rows.kernel.expansion import BuiltInExpansion, Expansion
from separatrix._rows.kernel.measured import MeasuredRows
from separatrix._rows.kernel.tiles import Terms
from separatrix._runtime.arrays import Matrix
from separatrix._runtime.devices import array_module


def measured_rows(X: Matrix, kernel: Kernel, device: str) -> MeasuredRows:
    if device == "cpu":
        return BuiltInRows(X, kernel)
    array_module()
    from separatrix._rows.kernel.cuda.rows import CudaRows

    return CudaRows(X, kernel)


def kernel_expansion(terms: Terms, vectors: Matrix, kernel: Kernel, device: str) -> Expansion:
    if device == "cpu":
        return BuiltInExpansion(terms, vectors, kernel)
    array_module()
    from separatrix._rows.kernel.cuda.expansion import CudaExpansion

    return CudaExpansion(terms, vectors, kernel)
