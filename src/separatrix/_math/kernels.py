"""The built-in kernels.

Each is `value(total)`, where the total adds one term for each column of two rows, once both are
multiplied by `scale`. A term is zero if either entry is, so sparse rows cost only their non-zeros.
A radial kernel also subtracts half of each row's total with itself, which leaves minus a distance.

`rounding(size, largest, terms)` bounds the error of a row's kernel values, in units of the working
precision. `size` is the row's total with itself, and `largest` the greatest size of any other row.
"""

import math
from typing import Any, NamedTuple

from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import exp, exp2, fma


def _radial_rounding(size: Any, terms: Any) -> Any:
    # No partial total exceeds 1.25 size + 3 distance, and distance × 2 ** -distance is at most 1 / (e ln 2).
    return (terms + 6) * (0.87 * size + 1.1) + 4


class RBF(NamedTuple):
    """exp(-gamma ‖a - b‖²)."""

    gamma: float

    @property
    def scale(self) -> float:
        return math.sqrt(2 * self.gamma / math.log(2))

    @inlined
    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return fma(a, b, total)

    @inlined
    def distance(self, difference: Any) -> Any:
        return difference * difference * 0.5

    @inlined
    def value(self, total: Any) -> Any:
        return exp2(total)

    def rounding(self, size: Any, largest: float, terms: Any) -> Any:
        return _radial_rounding(size, terms)


class Laplacian(NamedTuple):
    """exp(-gamma ‖a - b‖₁)."""

    gamma: float

    @property
    def scale(self) -> float:
        return self.gamma / math.log(2)

    @inlined
    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total + (abs(a) + abs(b) - abs(a - b))

    @inlined
    def distance(self, difference: Any) -> Any:
        return abs(difference)

    @inlined
    def value(self, total: Any) -> Any:
        return exp2(total)

    def rounding(self, size: Any, largest: float, terms: Any) -> Any:
        return _radial_rounding(size, terms)


class Polynomial(NamedTuple):
    """(gamma a·b + coef0) ** degree. The linear kernel is the first degree."""

    gamma: float
    coef0: float
    degree: int

    @property
    def scale(self) -> float:
        return math.sqrt(self.gamma)

    @inlined
    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return fma(a, b, total)

    @inlined
    def value(self, total: Any) -> Any:
        base = total + self.coef0
        power = base if self.degree else base * 0 + 1
        for _ in range(self.degree - 1):
            power = power * base
        return power

    def rounding(self, size: Any, largest: float, terms: Any) -> Any:
        return self.degree * (terms + 5) * ((size * largest) ** 0.5 + abs(self.coef0)) ** self.degree


class Sigmoid(NamedTuple):
    """tanh(gamma a·b + coef0)."""

    gamma: float
    coef0: float

    @property
    def scale(self) -> float:
        return math.sqrt(self.gamma)

    @inlined
    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return fma(a, b, total)

    @inlined
    def value(self, total: Any) -> Any:
        return 1 - 2 / (exp((total + self.coef0) * 2) + 1)

    def rounding(self, size: Any, largest: float, terms: Any) -> Any:
        return (terms + 5) * ((size * largest) ** 0.5 + abs(self.coef0)) + 8


class ByDifference(NamedTuple):
    """A radial kernel summed from differences: slower and dense, but exact however far apart rows lie."""

    radial: RBF | Laplacian

    @inlined
    def add_term(self, total: Any, a: Any, b: Any) -> Any:
        return total - self.radial.distance(a - b)

    @inlined
    def value(self, total: Any) -> Any:
        return exp2(total)


Kernel = RBF | Laplacian | Polynomial | Sigmoid

LINEAR = Polynomial(1.0, 0.0, 1)


def is_radial(kernel: Kernel) -> bool:
    return hasattr(kernel, "distance")


def is_positive_semidefinite(kernel: Kernel) -> bool:
    """Whether every Gram matrix is, so that the SVM's problem is convex."""
    return is_radial(kernel) or (isinstance(kernel, Polynomial) and (kernel.coef0 >= 0 or kernel.degree < 2))
