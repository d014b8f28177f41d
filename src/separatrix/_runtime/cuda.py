"""Compiling and launching GPU kernels. Import this only after `devices.array_module()` has succeeded."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from numba import cuda

from separatrix._runtime import simd
from separatrix._runtime.devices import SIMULATED, is_on_device

_LN2 = math.log(2)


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
    """Queue a kernel behind CuPy's work, without waiting for either."""
    if not SIMULATED:
        args = tuple(_for_numba(arg) for arg in args)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*Grid size")  # One block for each problem is deliberate.
        kernel[blocks, threads](*args)


def _for_numba(arg: Any) -> Any:
    if type(arg) is tuple:
        return tuple(map(_for_numba, arg))
    return cuda.as_cuda_array(arg, sync=False) if is_on_device(arg) else arg
