"""Compiling and launching GPU kernels. Import this only after `devices.array_module()` has succeeded."""

import math
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda

from separatrix._runtime import simd
from separatrix._runtime.devices import SIMULATED, array_module, is_on_device

vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 dropped it, but numba-cuda 0.30 still looks it up.

_LN2 = math.log(2)
_loaded: dict[Any, Any] = {}


def _exp2(x: Any) -> Any:
    return math.exp(x * type(x)(_LN2)) if x > -1000 else type(x)(0)  # NaN counts as far away, as on the CPU.


_SCALAR_MEANINGS: dict[Any, Callable[..., Any]] = {
    simd.where: lambda condition, then, otherwise: then if condition else otherwise,
    simd.maximum: lambda a, b: a if a > b else b,
    simd.minimum: lambda a, b: a if a < b else b,
    simd.fma: lambda a, b, total: a * b + total,
    simd.sqrt: lambda x: math.sqrt(x),
    simd.exp: lambda x: math.exp(x if x < 87 else type(x)(87)),
    simd.exp2: _exp2,
    simd.log: lambda x: math.log(x),
    simd.log1p: lambda x: math.log1p(x),
}


@cache
def device_function(function: Any) -> Any:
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


def launch(kernel: Any, blocks: int | tuple[int, ...], threads: int | tuple[int, ...], *args: Any) -> None:
    """Queue a kernel behind CuPy's work, without waiting for either.

    Numba compiles it, but CuPy launches it: Numba takes a millisecond to do that with CuPy's arrays.
    """
    if SIMULATED:
        kernel[blocks, threads](*args)
        return
    cupy, values = array_module(), []  # type: ignore[var-annotated]
    key = kernel, cupy.cuda.runtime.getDevice(), _flatten(args, values)
    if key not in _loaded:
        compiled, module = kernel.compile(tuple(map(kernel.typeof_pyval, _for_numba(args)))), cupy.cuda.Module()
        module.load(bytes(compiled.library.get_cubin().code))
        _loaded[key] = module.get_function(compiled.entry_name)
    _loaded[key](*(tuple(np.ravel(size).tolist()) for size in (blocks, threads)), tuple(values))


def _flatten(arg: Any, values: list[Any]) -> Any:
    """Append the scalars that Numba's calling convention makes of an argument, and return its type."""
    if isinstance(arg, tuple):
        return type(arg), *(_flatten(member, values) for member in arg)
    if not hasattr(arg, "__dlpack__"):
        values.append(arg)
        return type(arg)
    values += (0, 0, arg.size, arg.itemsize, arg.data.ptr, *arg.shape, *arg.strides)
    return arg.dtype, arg.ndim, arg.flags.c_contiguous, arg.flags.f_contiguous


def _for_numba(arg: Any) -> Any:
    if type(arg) is tuple:
        return tuple(map(_for_numba, arg))
    return cuda.as_cuda_array(arg, sync=False) if is_on_device(arg) else arg
