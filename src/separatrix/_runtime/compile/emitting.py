"""What intrinsics share. An intrinsic is given its arguments' types, and returns a signature and a way to emit LLVM."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext as Context
from numba.core.typing import Context as Typing
from numba.core.typing import Signature

__all__ = ["INT32", "INT64", "Context", "Intrinsic", "Signature", "Typing", "Values", "call"]

Values = Sequence[ir.Value]
Intrinsic = tuple[Signature, Callable[[Context, ir.IRBuilder, Signature, Values], ir.Value | None]]

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value, flags: Sequence[str] = ()) -> ir.Value:
    """Call a function of LLVM's or of the system's, with these fast-math flags."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, fastmath=flags)
