"""Exponentials and logarithms as polynomials, which have no branches and so work on vectors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from separatrix._runtime.compile.emitting import INT32
from separatrix._runtime.simd.instructions import (
    EXACT,
    constant_like,
    element_of,
    emit_fma,
    emit_maximum,
    emit_minimum,
    shaped,
)


def _emit_polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    total = constant_like(builder, float(coefficients[-1]), x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = emit_fma(builder, total, x, constant_like(builder, float(coefficient), x.type))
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
    return _DOUBLE if element_of(kind) == ir.DoubleType() else _SINGLE


def _layout(kind: ir.Type) -> tuple[int, ir.Type]:
    """The number of mantissa bits of a float type, and the integer type of the same size."""
    return _precision(kind).mantissa_bits, shaped(ir.IntType(_precision(kind).bits), kind)


def _emit_power_of_two(builder: ir.IRBuilder, x: ir.Value, natural: bool) -> ir.Value:
    """A polynomial in the fraction of the binary exponent, with the whole part added to its exponent bits."""
    kind = x.type
    mantissa, integers = _layout(kind)

    def constant(number: float) -> ir.Value:
        return constant_like(builder, number, kind)

    rounder = constant(1.5 * 2.0**mantissa)  # Adding it leaves the nearest integer in the lowest bits.
    if natural:
        shifted = emit_fma(builder, x, constant(1 / math.log(2)), rounder)
        whole = builder.fsub(shifted, rounder, flags=EXACT)
        fraction = emit_fma(builder, whole, constant(-_LN2_HIGH), x)
        fraction = emit_fma(builder, whole, constant(-_LN2_LOW), fraction)
    else:
        shifted = builder.fadd(x, rounder, flags=EXACT)
        fraction = builder.fsub(x, builder.fsub(shifted, rounder, flags=EXACT), flags=EXACT)
    # Fitting (e^r - 1) / r makes the power of 0 exactly 1.
    exponents = np.polynomial.chebyshev.chebpts1(_FITTED_POINTS) * math.log(2) / 2
    nodes = exponents if natural else exponents / math.log(2)
    degree = _precision(kind).exp_degree if natural else _precision(kind).exp2_degree
    fit = np.polynomial.polynomial.polyfit(nodes, np.expm1(exponents) / nodes, degree - 1, w=abs(nodes))
    power = _emit_polynomial(builder, fraction, [1.0, *fit])
    exponent = builder.shl(builder.bitcast(shifted, integers), constant_like(builder, mantissa, integers))
    return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), kind)


def emit_exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    limit = _precision(x.type).exp_limit
    x = emit_maximum(builder, x, constant_like(builder, -limit, x.type))
    return _emit_power_of_two(builder, emit_minimum(builder, x, constant_like(builder, limit, x.type)), natural=True)


def emit_exp2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    floor = _precision(x.type).exp2_floor
    return _emit_power_of_two(builder, emit_maximum(builder, x, constant_like(builder, floor, x.type)), natural=False)


def emit_log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """With x = m 2^e and m within a factor √2 of 1, ln x = e ln 2 + 2 artanh((m - 1) / (m + 1))."""
    kind = x.type
    mantissa, integers = _layout(kind)
    bits = builder.bitcast(x, integers)
    shift = constant_like(builder, mantissa, integers)
    least = builder.bitcast(constant_like(builder, math.sqrt(0.5), kind), integers)
    exponent = builder.ashr(builder.sub(bits, least), shift)
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), kind)
    one = constant_like(builder, 1.0, kind)
    ratio = builder.fdiv(builder.fsub(m, one, flags=EXACT), builder.fadd(m, one, flags=EXACT))
    terms = [2 / (2 * k + 1) for k in range(_precision(kind).log_terms)]
    series = builder.fmul(ratio, _emit_polynomial(builder, builder.fmul(ratio, ratio), terms))
    whole = builder.sitofp(builder.trunc(exponent, shaped(INT32, kind)), kind)
    return emit_fma(builder, whole, constant_like(builder, math.log(2), kind), series)


def emit_log1p(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    one = constant_like(builder, 1.0, x.type)
    rounded = builder.fadd(one, x, flags=EXACT)
    lost = builder.fsub(x, builder.fsub(rounded, one, flags=EXACT), flags=EXACT)
    return builder.fadd(emit_log(builder, rounded), builder.fdiv(lost, rounded), flags=EXACT)
