"""Vector primitives for compiled loops. They emit portable LLVM, at the register width of the processor's level.

A Vector is one Numba value of several lanes. `narrow` and `wide` make one, `load` and `store` move
it, and Python's arithmetic and comparison operators work on it lane by lane, broadcasting numbers.

The functions from `where` on also take plain numbers, in loops that LLVM can then vectorise, and
outside compiled code they take arrays. So a formula written with them has one definition for all uses.

Indices are into `array.flat` of a contiguous array, and are checked only under NUMBA_BOUNDSCHECK=1.
"""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from separatrix._runtime.compile.fingerprint import fingerprint_by_file
from separatrix._runtime.compile.levels import LEVEL

fingerprint_by_file(__name__)

REGISTER_BYTES = LEVEL.register_bytes
# Six wide sums and one wide operand just fit the registers of AVX-512, AVX2 and NEON.
WIDE_BYTES = 256 if REGISTER_BYTES == 64 else 64

_INT32 = ir.IntType(32)
_EXACT = ("nsz",)  # Any flag keeps Numba from adding those that would let LLVM reorder a rounding trick.


class Vector(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vector({dtype} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


# ---- LLVM ----------------------------------------------------------------------------------------------


def _shaped(element: ir.Type, like: ir.Type) -> ir.Type:
    return ir.VectorType(element, like.count) if isinstance(like, ir.VectorType) else element


def _element(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _suffix(kind: ir.Type) -> str:
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    return lanes + str(_element(kind).intrinsic_name)


def _broadcast(builder: ir.IRBuilder, number: ir.Value, like: ir.Type) -> ir.Value:
    if not isinstance(like, ir.VectorType):
        return number
    empty = ir.Constant(ir.VectorType(number.type, like.count), ir.Undefined)
    first = builder.insert_element(empty, number, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, like.count), None))


def _constant(builder: ir.IRBuilder, number: float, like: ir.Type) -> ir.Value:
    return _broadcast(builder, _element(like)(number), like)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value, **flags: Any) -> ir.Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args, **flags)


def _lanewise_call(name: str) -> Callable[..., ir.Value]:
    return lambda builder, *args: _call(builder, f"{name}.{_suffix(args[0].type)}", args[0].type, *args)


def _convert(builder: ir.IRBuilder, vector: ir.Value, element: ir.Type) -> ir.Value:
    source = vector.type.element
    target = _shaped(element, vector.type)
    if source == element:
        return vector
    if isinstance(source, ir.IntType):
        return builder.sitofp(vector, target)
    if isinstance(element, ir.IntType):
        return builder.fptosi(vector, target)
    return builder.fpext(vector, target) if element == ir.DoubleType() else builder.fptrunc(vector, target)


def _address(context: Any, builder: ir.IRBuilder, kinds: Sequence[Any], args: Sequence[Any], span: Any = 1) -> ir.Value:
    """The address of `args[0].flat[args[1]]`. `span` is how many entries are used: a number, or a mask of lanes."""
    array = context.make_array(kinds[0])(context, builder, args[0])
    index = context.cast(builder, args[1], kinds[1], types.intp)
    if config.BOUNDSCHECK:
        if isinstance(span, int):
            span = cgutils.intp_t(span)
        else:
            span = builder.ctpop(builder.zext(builder.bitcast(span, ir.IntType(span.type.count)), cgutils.intp_t))
        with builder.if_then(cgutils.is_not_null(builder, span)):
            for place in index, builder.add(index, builder.sub(span, cgutils.intp_t(1))):
                cgutils.do_boundscheck(context, builder, place, array.nitems)
    return builder.gep(array.data, [index])


def _vector_address(builder: ir.IRBuilder, address: ir.Value, context: Any, array: Any, count: int) -> ir.Value:
    return builder.bitcast(address, ir.VectorType(context.get_data_type(array.dtype), count).as_pointer())


def _first_lanes(context: Any, builder: ir.IRBuilder, number: ir.Value, kind: Any, count: int) -> ir.Value:
    numbers = ir.Constant(ir.VectorType(_INT32, count), list(range(count)))
    limit = _broadcast(builder, context.cast(builder, number, kind, types.int32), numbers.type)
    return builder.icmp_signed("<", numbers, limit)


def _move_lane_by_lane(builder: ir.IRBuilder, address: ir.Value, mask: ir.Value, value: ir.Value, is_load: bool) -> Any:
    """A masked load or store, for a processor that has none. LLVM would spend a branch on every lane.

    Here a full vector moves at once. Otherwise each lane moves to or from either its place or a spare cell.
    """
    kind = value.type
    result = cgutils.alloca_once_value(builder, value)
    is_full = builder.extract_element(mask, _INT32(kind.count - 1))
    with builder.if_else(is_full, likely=True) as (whole, partial):
        with whole:
            pointer = builder.bitcast(address, kind.as_pointer())
            if is_load:
                builder.store(builder.load(pointer, align=1), result)
            else:
                builder.store(value, pointer, align=1)
        with partial:
            spare = cgutils.alloca_once_value(builder, kind.element(0))
            for number in map(_INT32, range(kind.count - 1)):
                cell = builder.select(builder.extract_element(mask, number), builder.gep(address, [number]), spare)
                if is_load:
                    value = builder.insert_element(value, builder.load(cell), number)
                else:
                    builder.store(builder.extract_element(value, number), cell)
            builder.store(value, result)
    return builder.load(result)


# ---- Making and moving Vectors -------------------------------------------------------------------------


def _zero_vector(size: int) -> Any:
    def zero(typing: Any, like: Any) -> Any:
        vector = Vector(like.dtype, 8 * size // like.dtype.bitwidth)
        return vector(like), lambda context, *_: ir.Constant(context.get_value_type(vector), None)

    return intrinsic(zero)


narrow = _zero_vector(REGISTER_BYTES)  # narrow(array): one register of zeros, in the array's precision.
wide = _zero_vector(WIDE_BYTES)  # wide(array): several, so that independent chains hide latency.


@intrinsic
def lanes(typing: Any, vector: Any) -> Any:
    return types.intp(vector), lambda *_: cgutils.intp_t(vector.count)


@intrinsic
def splat(typing: Any, like: Any, number: Any) -> Any:
    """`number` in every lane."""
    return like(like, number), lambda context, builder, signature, args: _broadcast(
        builder, context.cast(builder, args[1], number, like.dtype), args[0].type
    )


@intrinsic
def at(typing: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]` without the test for a negative index, which shows in the innermost loops."""
    return array.dtype(array, index), lambda context, builder, signature, args: context.unpack_value(
        builder, array.dtype, _address(context, builder, signature.args, args)
    )


@intrinsic
def put(typing: Any, array: Any, index: Any, number: Any) -> Any:
    """`array.flat[index] = number`, as `at` reads it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = context.cast(builder, args[2], number, array.dtype)
        context.pack_value(builder, array.dtype, value, _address(context, builder, signature.args, args))

    return types.none(array, index, number), emit


@intrinsic
def load(typing: Any, like: Any, array: Any, index: Any) -> Any:
    """The lanes from `index` on, in the width and precision of `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature.args[1:], args[1:], like.count)
        vector = builder.load(_vector_address(builder, address, context, array, like.count), align=1)
        return _convert(builder, vector, args[0].type.element)

    return like(like, array, index), emit


@intrinsic
def load_first(typing: Any, like: Any, array: Any, index: Any, count: Any) -> Any:
    """`load` that reads only the first `count` lanes and leaves zeros in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(array.dtype), like.count)
        mask = _first_lanes(context, builder, args[3], count, like.count)
        address = _address(context, builder, signature.args[1:], args[1:], mask)
        zeros = ir.Constant(kind, None)
        if LEVEL.has_masked_moves:
            pointer = builder.bitcast(address, kind.as_pointer())
            vector = _call(builder, f"masked.load.{_suffix(kind)}.p0", kind, pointer, _INT32(1), mask, zeros)
        else:
            vector = _move_lane_by_lane(builder, address, mask, zeros, is_load=True)
        return _convert(builder, vector, args[0].type.element)

    return like(like, array, index, count), emit


def _writer(add: bool) -> Any:
    def write(typing: Any, array: Any, index: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            value = _convert(builder, args[2], context.get_data_type(array.dtype))
            address = _address(context, builder, signature.args, args, vector.count)
            pointer = builder.bitcast(address, value.type.as_pointer())
            builder.store(builder.fadd(builder.load(pointer, align=1), value) if add else value, pointer, align=1)

        return types.none(array, index, vector), emit

    return intrinsic(write)


store = _writer(add=False)  # store(array, index, vector), in the array's precision.
add_to = _writer(add=True)


@intrinsic
def store_first(typing: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    """`store` that writes only the first `count` lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = _convert(builder, args[2], context.get_data_type(array.dtype))
        mask = _first_lanes(context, builder, args[3], count, vector.count)
        address = _address(context, builder, signature.args, args, mask)
        if LEVEL.has_masked_moves:
            pointer = builder.bitcast(address, value.type.as_pointer())
            _call(builder, f"masked.store.{_suffix(value.type)}.p0", ir.VoidType(), value, pointer, _INT32(1), mask)
        else:
            _move_lane_by_lane(builder, address, mask, value, is_load=False)

    return types.none(array, index, vector, count), emit


@intrinsic
def held(typing: Any, array: Any, count: Any) -> Any:
    """A copy of the first `count` entries of a vector, at most four, that can live in registers.

    With a count of 0 it is the vector itself. The copy lasts as long as the function that makes it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        copy = context.make_array(array)(context, builder, args[0])
        number = context.cast(builder, args[1], count, types.intp)
        room = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(copy.data.type.pointee, 4)), copy.data.type)
        for index in map(cgutils.intp_t, range(4)):
            with builder.if_then(builder.icmp_signed("<", index, number)):
                builder.store(builder.load(builder.gep(copy.data, [index])), builder.gep(room, [index]))
        copy.data = builder.select(cgutils.is_null(builder, number), copy.data, room)
        return copy._getvalue()

    return array(array, count), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start moving `array.flat[index]` to the L2 cache. An index out of range is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature.args, args, 0), cgutils.voidptr_t)
        _call(builder, "prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(2), _INT32(1))

    return types.none(array, index), emit


# ---- Across lanes --------------------------------------------------------------------------------------


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = args[0].type.element
        name = f"vector.reduce.fadd.{_suffix(args[0].type)}"
        return _call(builder, name, element, element(-0.0), args[0], fastmath=("reassoc",))

    return vector.dtype(vector), emit


@intrinsic
def lane_sums(typing: Any, vectors: Any) -> Any:
    """`lane_sum` of each of four Vectors, as a Vector of four lanes. That takes half the instructions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pick(a: ir.Value, b: ir.Value, numbers: range) -> ir.Value:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(numbers)), list(numbers)))

        def add_neighbours(a: ir.Value, b: ir.Value, count: int) -> ir.Value:
            return builder.fadd(pick(a, b, range(0, count, 2)), pick(a, b, range(1, count, 2)), flags=_EXACT)

        a, b, c, d = cgutils.unpack_tuple(builder, args[0])
        count = 2 * vectors.dtype.count
        sums = pick(add_neighbours(a, b, count), add_neighbours(c, d, count), range(count))
        while sums.type.count > 4:
            sums = add_neighbours(sums, sums, sums.type.count)
        return sums

    return Vector(vectors.dtype.dtype, 4)(vectors), emit


@intrinsic
def lane_max(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"vector.reduce.fmax.{_suffix(args[0].type)}"
        return _call(builder, name, args[0].type.element, args[0], fastmath=("nnan",))

    return vector.dtype(vector), emit


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    return vector.dtype(vector, number), lambda context, builder, signature, args: builder.extract_element(*args)


@intrinsic
def to_bits(typing: Any, mask: Any) -> Any:
    """The lanes of a comparison as the low bits of an integer."""
    return types.int64(mask), lambda context, builder, signature, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64)
    )


@intrinsic
def from_bits(typing: Any, like: Any, bits: Any) -> Any:
    """The inverse of `to_bits`, for as many lanes as `like` has."""
    mask = Vector(types.boolean, like.count)
    return mask(like, types.int64), lambda context, builder, signature, args: builder.bitcast(
        builder.trunc(args[1], ir.IntType(like.count)), context.get_value_type(mask)
    )


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit, or 64 if there is none."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit)


# ---- Lane by lane --------------------------------------------------------------------------------------


def _define(function: Callable[..., Any], emit: Callable[..., ir.Value], *, compares: bool = False) -> None:
    """Give a Python function a meaning in compiled code. Numbers take the type of any Vector beside them."""
    is_ours = function.__module__ == __name__
    skip = int(function.__name__ == "where")  # Its condition keeps its own type.

    def common(kinds: Sequence[Any]) -> Any:
        if vectors := [kind for kind in kinds[skip:] if isinstance(kind, Vector)]:
            return vectors[0]
        if not is_ours or not all(isinstance(kind, types.Number) for kind in kinds[skip:]):
            return None
        number = types.float32 if all(kind == types.float32 for kind in kinds[skip:]) else types.float64
        return Vector(number, kinds[0].count) if isinstance(kinds[0], Vector) else number

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Any:
            kind = common(args)
            return kind and (Vector(types.boolean, kind.count) if compares else kind)(*args)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        target = common(signature.args)
        number = getattr(target, "dtype", target)
        shape = context.get_value_type(target)
        values = [
            value if kind == target else _broadcast(builder, context.cast(builder, value, kind, number), shape)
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
_define(abs, _lanewise_call("fabs"))


def _emit_maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)  # One instruction on x86, unlike maxnum.


def _emit_minimum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


_emit_fma = _lanewise_call("fmuladd")


def _emit_polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    total = _constant(builder, float(coefficients[-1]), x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = _emit_fma(builder, total, x, _constant(builder, float(coefficient), x.type))
    return total


class _Precision(NamedTuple):
    """What the elementary functions need to know of a float type."""

    bits: int
    mantissa_bits: int
    exp_degree: int  # Of the polynomial that reaches rounding error.
    exp2_degree: int  # Kernels need a few digits fewer.
    log_terms: int
    exp_limit: float  # Within ± this, the result is a normal number.
    exp2_floor: float  # Keeps products clear of slow subnormal numbers.


_SINGLE = _Precision(32, 23, exp_degree=5, exp2_degree=5, log_terms=5, exp_limit=87.0, exp2_floor=-60.0)
_DOUBLE = _Precision(64, 52, exp_degree=11, exp2_degree=9, log_terms=10, exp_limit=708.0, exp2_floor=-500.0)
# ln 2 in two parts, the first so short that its product with an exponent is exact (Cody and Waite, 1980).
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469058277e-4
_FITTED_POINTS = 40


def _precision(kind: ir.Type) -> _Precision:
    return _DOUBLE if _element(kind) == ir.DoubleType() else _SINGLE


def _layout(kind: ir.Type) -> tuple[int, ir.Type]:
    """The number of mantissa bits of a float type, and the integer type of the same size."""
    return _precision(kind).mantissa_bits, _shaped(ir.IntType(_precision(kind).bits), kind)


def _emit_power_of_two(builder: ir.IRBuilder, x: ir.Value, natural: bool) -> ir.Value:
    """A polynomial in the fraction of the binary exponent, with the whole part added to its exponent bits."""
    kind = x.type
    mantissa, integers = _layout(kind)

    def constant(number: float) -> ir.Value:
        return _constant(builder, number, kind)

    rounder = constant(1.5 * 2.0**mantissa)  # Adding it leaves the nearest integer in the lowest bits.
    if natural:
        shifted = _emit_fma(builder, x, constant(1 / math.log(2)), rounder)
        whole = builder.fsub(shifted, rounder, flags=_EXACT)
        fraction = _emit_fma(builder, whole, constant(-_LN2_HIGH), x)
        fraction = _emit_fma(builder, whole, constant(-_LN2_LOW), fraction)
    else:
        shifted = builder.fadd(x, rounder, flags=_EXACT)
        fraction = builder.fsub(x, builder.fsub(shifted, rounder, flags=_EXACT), flags=_EXACT)
    # Fitting (e^r - 1) / r makes the power of 0 exactly 1.
    exponents = np.polynomial.chebyshev.chebpts1(_FITTED_POINTS) * math.log(2) / 2
    nodes = exponents if natural else exponents / math.log(2)
    degree = _precision(kind).exp_degree if natural else _precision(kind).exp2_degree
    fit = np.polynomial.polynomial.polyfit(nodes, np.expm1(exponents) / nodes, degree - 1, w=abs(nodes))
    power = _emit_polynomial(builder, fraction, [1.0, *fit])
    exponent = builder.shl(builder.bitcast(shifted, integers), _constant(builder, mantissa, integers))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), kind)


def _emit_exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    limit = _precision(x.type).exp_limit
    x = _emit_maximum(builder, x, _constant(builder, -limit, x.type))
    return _emit_power_of_two(builder, _emit_minimum(builder, x, _constant(builder, limit, x.type)), natural=True)


def _emit_exp2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    floor = _precision(x.type).exp2_floor
    return _emit_power_of_two(builder, _emit_maximum(builder, x, _constant(builder, floor, x.type)), natural=False)


def _emit_log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """With x = m 2^e and m within a factor √2 of 1, ln x = e ln 2 + 2 artanh((m - 1) / (m + 1))."""
    kind = x.type
    mantissa, integers = _layout(kind)
    bits = builder.bitcast(x, integers)
    shift = _constant(builder, mantissa, integers)
    least = builder.bitcast(_constant(builder, math.sqrt(0.5), kind), integers)
    exponent = builder.ashr(builder.sub(bits, least), shift)
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), kind)
    one = _constant(builder, 1.0, kind)
    ratio = builder.fdiv(builder.fsub(m, one, flags=_EXACT), builder.fadd(m, one, flags=_EXACT))
    terms = [2 / (2 * k + 1) for k in range(_precision(kind).log_terms)]
    series = builder.fmul(ratio, _emit_polynomial(builder, builder.fmul(ratio, ratio), terms))
    whole = builder.sitofp(builder.trunc(exponent, _shaped(_INT32, kind)), kind)
    return _emit_fma(builder, whole, _constant(builder, math.log(2), kind), series)


def _emit_log1p(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    one = _constant(builder, 1.0, x.type)
    rounded = builder.fadd(one, x, flags=_EXACT)
    lost = builder.fsub(x, builder.fsub(rounded, one, flags=_EXACT), flags=_EXACT)
    return builder.fadd(_emit_log(builder, rounded), builder.fdiv(lost, rounded), flags=_EXACT)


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
_define(maximum, _emit_maximum)
_define(minimum, _emit_minimum)
_define(fma, _emit_fma)
_define(sqrt, _lanewise_call("sqrt"))
_define(floor, _lanewise_call("floor"))
_define(exp, _emit_exp)
_define(exp2, _emit_exp2)
_define(log, _emit_log)
_define(log1p, _emit_log1p)
