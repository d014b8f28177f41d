"""The built-in kernels. Each is a formula and an entry in `KERNELS`, which declares its properties.

A formula is `value(total)`, where the total adds one term for each column of two rows, once both are
multiplied by `scale`. A term is zero if either entry is, so sparse rows cost only their non-zeros.
A row's total with itself is its `size`.

A radial kernel is exp(-gamma Σ distance(a, b)). Its total also takes away half of each row's size,
which leaves that exponent, in base 2. docs/certificates.md derives the bounds on rounding error.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import Lanes, exp, exp2, fma, maximum

LOG2_E = 1 / math.log(2)
# The constants of the bounds in docs/certificates.md, rounded up.
_STEEPEST_PAIR = 1.02  # Twice the steepest slope of the RBF kernel against the distance.
_STEEPEST_STRETCH = 0.75  # The largest product of that slope and the distance.
_BOTH_MOVES = 2.5  # Two rows move, and a power compounds that.


class Formula(Protocol):
    """Its methods take numbers, arrays, or the lanes of a register."""

    def add_term(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes: ...

    def value(self, total: Lanes) -> Lanes: ...


class RBF(NamedTuple):
    """exp(-gamma ‖a - b‖²)."""

    gamma: float

    @property
    def scale(self) -> float:
        return math.sqrt(2 * self.gamma * LOG2_E)

    @inlined
    def add_term(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return fma(a, b, total)

    @inlined
    def distance(self, a: Lanes, b: Lanes) -> Lanes:
        difference = a - b
        return difference * difference

    @inlined
    def value(self, total: Lanes) -> Lanes:
        return exp2(total)


class Laplacian(NamedTuple):
    """exp(-gamma ‖a - b‖₁)."""

    gamma: float

    @property
    def scale(self) -> float:
        return self.gamma * LOG2_E

    @inlined
    def add_term(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return total + (abs(a) + abs(b) - abs(a - b))

    @inlined
    def distance(self, a: Lanes, b: Lanes) -> Lanes:
        return abs(a - b)

    @inlined
    def value(self, total: Lanes) -> Lanes:
        return exp2(total)


class ChiSquared(NamedTuple):
    """exp(-gamma Σ (a - b)² / (a + b)), for histograms. The tiny floors make 0 / 0 come out as 0."""

    gamma: float

    @property
    def scale(self) -> float:
        return self.gamma * LOG2_E

    @inlined
    def add_term(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return total + a * (b / maximum(a + b, 1e-30)) * 4

    @inlined
    def distance(self, a: Lanes, b: Lanes) -> Lanes:
        difference = a - b
        return difference * (difference / maximum(a + b, 1e-300))

    @inlined
    def value(self, total: Lanes) -> Lanes:
        return exp2(total)


class Polynomial(NamedTuple):
    """(gamma a·b + coef0) ** degree."""

    gamma: float
    coef0: float
    degree: int

    @property
    def scale(self) -> float:
        return math.sqrt(self.gamma)

    @inlined
    def add_term(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return fma(a, b, total)

    @inlined
    def value(self, total: Lanes) -> Lanes:
        base = total + self.coef0
        power = base if self.degree else base * 0 + 1
        for _ in range(self.degree - 1):
            power = power * base
        return power

    def magnitude(self, size: Array) -> Array:
        return (size + abs(self.coef0)) ** (self.degree / 2)

    def rounding(self, size: Array, terms: Array | int) -> Array:
        return self.degree * (terms + 5) * self.magnitude(size)


class Sigmoid(NamedTuple):
    """tanh(gamma a·b + coef0)."""

    gamma: float
    coef0: float

    @property
    def scale(self) -> float:
        return math.sqrt(self.gamma)

    @inlined
    def add_term(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return fma(a, b, total)

    @inlined
    def value(self, total: Lanes) -> Lanes:
        return 1 - 2 / (exp((total + self.coef0) * 2) + 1)

    def magnitude(self, size: Array) -> Array:
        return (size + abs(self.coef0) + 1) ** 0.5

    def rounding(self, size: Array, terms: Array | int) -> Array:
        return (terms + 13) * self.magnitude(size)


class ByDifference(NamedTuple):
    """A radial kernel summed from the unscaled rows' differences: slower, but accurate however far out they lie."""

    radial: Any

    @inlined
    def add_term(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return fma(self.radial.distance(a, b), -LOG2_E * self.radial.gamma, total)

    @inlined
    def value(self, total: Lanes) -> Lanes:
        return exp2(total)


class Kernel(NamedTuple):
    """A formula, and all that the rest of the library may assume about it."""

    formula: Lanes
    is_radial: bool  # If not, it is a function of gamma a·b, and the formula bounds its own rounding error.
    is_dot_product: bool  # Whether its terms are products, so that a matrix product can sum them.
    is_shift_invariant: bool  # Whether moving the origin leaves the model as it is.
    is_positive_semidefinite: bool  # Whether every Gram matrix is, so that the SVM's problem is convex.
    needs_non_negative: bool
    is_linear: bool  # Whether the model is w·x + b.

    def magnitudes(self, sizes: Array) -> Array:
        """For each row an r, such that no kernel value of rows i and j exceeds r[i] × r[j]."""
        return np.ones_like(sizes) if self.is_radial else np.asarray(self.formula.magnitude(sizes))

    def rounding(self, sizes: Array, terms: Array | int) -> Array:
        """For each row a ρ, such that its kernel value with row j errs by at most ρ × r[j] unit roundoffs."""
        if self.is_radial:
            return np.asarray((terms + 6) * (0.88 * sizes + 1.11) + 4)
        return np.asarray(self.formula.rounding(sizes, terms))

    def sensitivity(self, sizes: Array) -> Array:
        """Likewise for a dot-product kernel, in units of the small share of their lengths by which rows have moved."""
        if self.is_radial:
            return np.asarray(_STEEPEST_PAIR * np.sqrt(sizes) + _STEEPEST_STRETCH)
        return np.asarray(_BOTH_MOVES * (self.formula.rounding(sizes, 1) - self.formula.rounding(sizes, 0)))


def _radial(formula: Lanes, *, is_dot_product: bool, is_shift_invariant: bool, needs_non_negative: bool) -> Kernel:
    return Kernel(formula, True, is_dot_product, is_shift_invariant, True, needs_non_negative, is_linear=False)


def _of_products(formula: Lanes, *, is_positive_semidefinite: bool) -> Kernel:
    return Kernel(formula, False, True, False, is_positive_semidefinite, needs_non_negative=False, is_linear=False)


# Each takes gamma, coef0 and degree.
KERNELS: dict[str, Callable[[float, float, int], Kernel]] = {
    "rbf": lambda gamma, coef0, degree: _radial(
        RBF(gamma), is_dot_product=True, is_shift_invariant=True, needs_non_negative=False
    ),
    "poly": lambda gamma, coef0, degree: _of_products(
        Polynomial(gamma, coef0, degree), is_positive_semidefinite=coef0 >= 0 or degree < 2
    ),
    "linear": lambda gamma, coef0, degree: LINEAR,
    "laplacian": lambda gamma, coef0, degree: _radial(
        Laplacian(gamma), is_dot_product=False, is_shift_invariant=True, needs_non_negative=False
    ),
    "chi2": lambda gamma, coef0, degree: _radial(
        ChiSquared(gamma), is_dot_product=False, is_shift_invariant=False, needs_non_negative=True
    ),
    "sigmoid": lambda gamma, coef0, degree: _of_products(Sigmoid(gamma, coef0), is_positive_semidefinite=False),
}

# Where the dual coefficients sum to zero, a move of the origin changes only the intercept.
LINEAR: Kernel = KERNELS["poly"](1.0, 0.0, 1)._replace(is_shift_invariant=True, is_linear=True)
