"""Where arrays live. Nothing here imports a GPU library until a GPU is asked for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from separatrix._runtime.arrays import Array
from separatrix._runtime.extras import import_extra
from separatrix._runtime.parallel import parallel_map

DeviceArray = Any

_CUDA_MEMORY = 2, 13  # DLPack's codes for device and managed memory.
_CUDA_13 = 13000  # As its runtime reports it.
_LEAST_CAPABILITY = 75  # CUDA 13 compiles for no older card.
_STAGING_BYTES = 2**22  # One thread's piece of an upload.
_MIN_STAGED_BYTES = 4 * _STAGING_BYTES  # A smaller array is sent as it is.
_STAGING_THREADS = 8
_MAX_SCRATCH_BYTES = 2**32
_SCRATCH_ARRAYS = 8  # That many fit in the free memory.
_FAST_DOUBLES_RATIO = 4  # Data-centre cards take twice as long in double precision, and the others 32 times or more.


class NoGpuError(RuntimeError):
    """There is no GPU that the code can run on."""


def is_on_device(array: Any) -> bool:
    if type(array) is np.ndarray:
        return False
    if type(array).__module__.startswith("cupyx.scipy.sparse"):
        return True
    return hasattr(type(array), "__dlpack_device__") and array.__dlpack_device__()[0] in _CUDA_MEMORY


@cache
def array_module() -> ModuleType:
    """CuPy, once it is known to have a GPU to run on."""
    import_extra("numba_cuda", "cuda")
    cupy = import_extra("cupy", "cuda")
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise NoGpuError(
            f"device='cuda' needs an NVIDIA GPU, but none was found ({error}). Use device='cpu'."
        ) from None
    return cupy


def to_device(array: Any, dtype: DTypeLike | None = None) -> DeviceArray:
    """An array that is on the device already is not copied."""
    xp = array_module()
    if is_on_device(array) and not isinstance(array, xp.ndarray):
        array = xp.from_dlpack(array)
    if type(array) is np.ndarray and array.nbytes > _MIN_STAGED_BYTES:
        return _upload(array, dtype or array.dtype)
    return xp.asarray(array, dtype)


def _upload(array: Array, dtype: DTypeLike | None) -> DeviceArray:
    """The bus reads only pinned memory, and it takes several threads to fill that as fast."""
    from cupyx import empty_pinned

    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return _upload(array.T, dtype).T
    out = array_module().empty(array.shape, dtype)
    step = max(1, _STAGING_BYTES // array[0].nbytes)

    def send(first: int) -> None:
        with out.device:
            staged = empty_pinned(array[first : first + step].shape, dtype)
            staged[:] = array[first : first + step]
            out[first : first + step].set(staged)
            array_module().cuda.get_current_stream().synchronize()  # Only then may the next piece reuse the memory.

    parallel_map(send, range(0, len(array), step), at_once=_STAGING_THREADS)
    return out


def to_host(array: Any) -> Any:
    """Anything that is not on a device is returned as it is."""
    if not is_on_device(array):
        return array
    return (array if hasattr(array, "toarray") else to_device(array)).get()


def placed_like(result: Array, source: object) -> Any:
    """`result`, where `source` lives. Text has no form on a GPU, so it stays."""
    if not is_on_device(source) or result.dtype.kind not in "biuf":
        return result
    with on_device(source):
        return to_device(result)


def scratch_bytes() -> int:
    """What a pass may take for its temporary arrays: a share of the device's free memory."""
    cupy = array_module()
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.Device().mem_info[0] + pool.free_bytes()
    if pool.get_limit():
        free = min(free, pool.get_limit() - pool.used_bytes())
    return int(min(_MAX_SCRATCH_BYTES, free // _SCRATCH_ARRAYS))


def has_fast_doubles() -> bool:
    """Whether a matrix product takes about as long in double precision as in single."""
    return array_module().cuda.Device().attributes["SingleToDoublePrecisionPerfRatio"] <= _FAST_DOUBLES_RATIO


def has_coarse_singles() -> bool:
    """Whether CuPy was told to multiply matrices with 11 bits, for which no bound on our rounding allows."""
    return os.environ.get("CUPY_TF32", "0") not in ("", "0")


@contextmanager
def on_device(array: Any = None) -> Iterator[None]:
    """Work on the GPU that holds `array`, or else the current one, in the stream that Numba's kernels use."""
    xp = array_module()
    number = array.__dlpack_device__()[1] if is_on_device(array) and not hasattr(array, "toarray") else None
    device = xp.cuda.Device(number)
    with device:
        _require_supported(device)
        xp.cuda.get_current_stream().synchronize()
        try:
            with xp.cuda.Stream.null:
                yield
        except xp.cuda.memory.OutOfMemoryError as error:
            raise MemoryError(f"The GPU's memory is exhausted. Use fewer rows or device='cpu'. {error}") from None


def _require_supported(device: Any) -> None:
    capability = int(device.compute_capability)
    if capability < _LEAST_CAPABILITY and array_module().cuda.runtime.runtimeGetVersion() >= _CUDA_13:
        raise NoGpuError(
            f"This GPU has compute capability {capability / 10}, but CUDA 13 needs {_LEAST_CAPABILITY / 10} or more "
            "(a T4, a GeForce 16 or 20, or newer). Use device='cpu'."
        )
