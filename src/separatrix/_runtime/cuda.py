"""Compiling and launching GPU kernels. Import this only after `devices.array_module()` has succeeded."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import cache, wraps
from importlib.metadata import version
from types import FunctionType
from typing import TYPE_CHECKING, Any

from numba import cuda

from separatrix._runtime import simd
from separatrix._runtime.compile import built_once
from separatrix._runtime.devices import array_module, is_on_device
from separatrix._runtime.gpu_sizes import MAX_STRIDE_BLOCKS, STRIDE_THREADS

if TYPE_CHECKING:
    from cupy.cuda import Function
    from numba.cuda.dispatcher import CUDADispatcher

    from separatrix._runtime.compile.loop import ArgumentTypes

_EXP2_FLOOR = -1100  # The power is 0 even in double precision.
_EXP_CEILING = 87  # The power is finite even in single precision.

_loaded: dict[Hashable, Function] = {}


def _exp2(x: float) -> float:
    return math.exp2(x if x > type(x)(_EXP2_FLOOR) else type(x)(_EXP2_FLOOR))  # NaN counts as far away.


_SCALAR_MEANINGS: dict[object, Callable[..., float]] = {
    simd.where: lambda condition, then, otherwise: then if condition else otherwise,
    simd.maximum: lambda a, b: a if a > b else b,
    simd.minimum: lambda a, b: a if a < b else b,
    simd.fma: lambda a, b, total: a * b + total,
    simd.sqrt: lambda x: math.sqrt(x),
    simd.exp: lambda x: math.exp(x if x < _EXP_CEILING else type(x)(_EXP_CEILING)),
    simd.exp2: _exp2,
    simd.log: lambda x: math.log(x),
    simd.log1p: lambda x: math.log1p(x),
}


@cache
def device_function(function: Callable[..., Any]) -> CUDADispatcher:
    """A formula of ours, such as a method of a kernel or a loss, for GPU kernels to call on plain numbers."""
    function = _SCALAR_MEANINGS.get(function, function)
    callees = {
        name: device_function(callee)
        for name in function.__code__.co_names
        if isinstance(callee := function.__globals__.get(name), FunctionType)
    }
    rebound = FunctionType(
        function.__code__, function.__globals__ | callees, None, function.__defaults__, function.__closure__
    )
    return cuda.jit(device=True)(rebound)


def kernel_family(make: Callable[..., CUDADispatcher]) -> Callable[..., CUDADispatcher]:
    """Mark a function that makes kernels. Its arguments tell them apart, here and in the disk cache."""

    @cache
    @wraps(make)
    def make_once(*args: Hashable) -> CUDADispatcher:
        kernel = make(*args)
        kernel.variant = [getattr(arg, "__qualname__", arg) for arg in args]
        return kernel

    return make_once


def launch(kernel: CUDADispatcher, blocks: tuple[int, ...], threads: tuple[int, ...], *args: object) -> None:
    """Queue a kernel behind CuPy's work, without waiting for either.

    Numba compiles it, but CuPy launches it: Numba takes a millisecond to do that with CuPy's arrays.
    """
    values: list[object] = []
    key = kernel, array_module().cuda.runtime.getDevice(), _flatten(args, values)
    if key not in _loaded:
        _loaded[key] = _load(kernel, tuple(map(kernel.typeof_pyval, _for_numba(args))))
    _loaded[key](blocks, threads, tuple(values))


def launch_over(kernel: CUDADispatcher, count: int, *args: object) -> None:
    """Launch a kernel whose threads stride over `count` items."""
    launch(kernel, (min(count // STRIDE_THREADS + 1, MAX_STRIDE_BLOCKS),), (STRIDE_THREADS,), *args)


def _load(kernel: CUDADispatcher, signature: ArgumentTypes) -> Function:
    def build() -> tuple[bytes, str]:
        compiled = kernel.compile(signature)
        return bytes(compiled.library.get_cubin().code), compiled.entry_name

    cupy = array_module()
    target = getattr(kernel, "variant", None), cupy.cuda.Device().compute_capability, version("numba-cuda")
    code, name = built_once(kernel.py_func, signature, target, build)
    module = cupy.cuda.Module()
    module.load(code)
    return module.get_function(name)


def _flatten(arg: Any, values: list[object]) -> object:
    """Append the scalars that Numba's calling convention makes of an argument, and return its type."""
    if isinstance(arg, tuple):
        return type(arg), *[_flatten(member, values) for member in arg]
    if not hasattr(arg, "__dlpack__"):
        values.append(arg)
        return type(arg)
    values += (0, 0, arg.size, arg.itemsize, arg.data.ptr, *arg.shape, *arg.strides)
    # Numba's layouts: by rows, else by columns, else any.
    return arg.dtype, arg.ndim, (flags := arg.flags).c_contiguous or 2 * flags.f_contiguous


def _for_numba(arg: object) -> Any:
    if type(arg) is tuple:
        return tuple(map(_for_numba, arg))
    return cuda.as_cuda_array(arg, sync=False) if is_on_device(arg) else arg
