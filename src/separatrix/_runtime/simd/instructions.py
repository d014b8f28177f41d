"""Emitting LLVM that works alike on a number and on a vector."""

from collections.abc import Callable

from llvmlite import ir

from separatrix._runtime.compile.emitting import INT32, call

EXACT = ("nsz",)  # Any flag keeps Numba from adding those that would let LLVM reorder a rounding trick.


def shaped(element: ir.Type, like: ir.Type) -> ir.Type:
    return ir.VectorType(element, like.count) if isinstance(like, ir.VectorType) else element


def element_of(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def suffix(kind: ir.Type) -> str:
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    return lanes + str(element_of(kind).intrinsic_name)


def broadcast(builder: ir.IRBuilder, number: ir.Value, like: ir.Type) -> ir.Value:
    if not isinstance(like, ir.VectorType):
        return number
    empty = ir.Constant(ir.VectorType(number.type, like.count), ir.Undefined)
    first = builder.insert_element(empty, number, INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INT32, like.count), None))


def constant_like(builder: ir.IRBuilder, number: float, like: ir.Type) -> ir.Value:
    return broadcast(builder, element_of(like)(number), like)


def lanewise_call(name: str) -> Callable[..., ir.Value]:
    return lambda builder, *args: call(builder, f"llvm.{name}.{suffix(args[0].type)}", args[0].type, *args)


def convert(builder: ir.IRBuilder, vector: ir.Value, element: ir.Type) -> ir.Value:
    source = vector.type.element
    target = shaped(element, vector.type)
    if source == element:
        return vector
    if isinstance(source, ir.IntType):
        return builder.sitofp(vector, target)
    if isinstance(element, ir.IntType):
        return builder.fptosi(vector, target)
    return builder.fpext(vector, target) if element == ir.DoubleType() else builder.fptrunc(vector, target)


def emit_maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)  # One instruction on x86, unlike maxnum.


def emit_minimum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


emit_fma = lanewise_call("fmuladd")
