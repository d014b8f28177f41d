"""Operators and functions that work lane by lane.

The functions also take plain numbers, in loops that LLVM can then vectorise, and outside compiled code they take
arrays. So a formula written with them has one definition for all uses.
"""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from separatrix._runtime.compile.emitting import Context, Signature, Values
from separatrix._runtime.simd.elementary import emit_exp, emit_exp2, emit_log, emit_log1p
from separatrix._runtime.simd.instructions import (
    broadcast,
    emit_fma,
    emit_maximum,
    emit_minimum,
    lanewise_call,
)
from separatrix._runtime.simd.vector import Vector


def _define(function: Callable[..., Any], emit: Callable[..., ir.Value], *, compares: bool = False) -> None:
    """Give a Python function a meaning in compiled code. Numbers take the type of any Vector beside them."""
    is_ours = function.__module__ == __name__
    skip = int(function.__name__ == "where")  # Its condition keeps its own type.

    def common(kinds: Sequence[types.Type]) -> types.Type | None:
        if vectors := [kind for kind in kinds[skip:] if isinstance(kind, Vector)]:
            return vectors[0]
        if not is_ours or not all(isinstance(kind, types.Number) for kind in kinds[skip:]):
            return None
        number = types.float32 if all(kind == types.float32 for kind in kinds[skip:]) else types.float64
        return Vector(number, kinds[0].count) if isinstance(kinds[0], Vector) else number

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Sequence[types.Type], kws: Mapping[str, types.Type]) -> Signature | None:
            kind = common(args)
            return kind and (Vector(types.boolean, kind.count) if compares else kind)(*args)

    def lower(context: Context, builder: ir.IRBuilder, signature: Signature, args: Values) -> ir.Value:
        target = common(signature.args)
        number = getattr(target, "dtype", target)
        shape = context.get_value_type(target)
        values = [
            value if kind == target else broadcast(builder, context.cast(builder, value, kind, number), shape)
            for kind, value in zip(signature.args[skip:], args[skip:], strict=True)
        ]
        return emit(builder, *args[:skip], *values)

    infer_global(function)(Template)
    count = len(inspect.signature(function).parameters)
    if is_ours:
        lower_builtin(function, *[types.Any] * count)(lower)
    else:
        mixed = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
        for kinds in [(Vector,)] if count == 1 else mixed:
            lower_builtin(function, *kinds)(lower)


def _comparison(symbol: str) -> Callable[..., ir.Value]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, symbol, a, b)


for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), getattr(ir.IRBuilder, _emit))
    _define(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _emit))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), compares=True)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.neg, ir.IRBuilder.fneg)
_define(abs, lanewise_call("fabs"))


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.where(condition, then, otherwise)


def maximum(a: Any, b: Any) -> Any:
    """Where `a` is NaN, this is `b`."""
    return np.fmax(a, b)


def minimum(a: Any, b: Any) -> Any:
    """Where `a` is NaN, this is `b`."""
    return np.fmin(a, b)


def fma(a: Any, b: Any, total: Any) -> Any:
    return a * b + total


def sqrt(x: Any) -> Any:
    return np.sqrt(x)


def floor(x: Any) -> Any:
    return np.floor(x)


def exp(x: Any) -> Any:
    """Compiled, it clamps x (NaN too) to the range where the result is a normal number."""
    return np.exp(x)


def exp2(x: Any) -> Any:
    """For kernels: x is at most about 0. Compiled, its relative error is 2e-7, or 2e-14 in double."""
    return np.exp2(x)


def log(x: Any) -> Any:
    """Compiled, it needs a positive normal number."""
    return np.log(x)


def log1p(x: Any) -> Any:
    return np.log1p(x)


_define(where, ir.IRBuilder.select)
_define(maximum, emit_maximum)
_define(minimum, emit_minimum)
_define(fma, emit_fma)
_define(sqrt, lanewise_call("sqrt"))
_define(floor, lanewise_call("floor"))
_define(exp, emit_exp)
_define(exp2, emit_exp2)
_define(log, emit_log)
_define(log1p, emit_log1p)
