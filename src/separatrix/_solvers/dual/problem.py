"""What is asked for one pair of classes, where its solver starts, and what it answers."""

import math
from typing import NamedTuple

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.dual.state import BETA, DIAGONAL, GRADIENT, LOWER, UPPER, Dual

_THINNEST_MARGIN = 3e-7  # Relative to the longest row in feature space. Rounding error hides a thinner one.


class Settings(NamedTuple):
    C: float  # May be infinite. It is 1 for the ν-SVM.
    nu: float | None
    tol: float
    most_steps: int
    cache_bytes: float
    polish: bool = False  # Whether to go on to rounding error.
    certify: bool = True  # If not, `tol` bounds only the violation, as in LIBSVM, and in the working precision.

    @property
    def aim(self) -> float:
        return min(self.tol, 1e-12) if self.polish else self.tol

    def working_rows(self, rows: KernelRows, weights: Array) -> KernelRows:
        """Single precision, unless one rounding error times a full α could upset the solution."""
        if self.polish or self.tol < 1e-5:
            return rows
        return rows.working(0.1 / max(1.0, self.C * weights.max() ** 0.5))


class Solution(NamedTuple):
    beta: Array
    intercept: float
    norm: float  # ‖w‖
    steps: int
    certificate: Certificate
    dual: Dual
    margin: float  # What the dual's β was divided by.
    w: Array | None = None  # If the solver found it directly.

    def scores(self, chosen: Array) -> Array:
        """The decision values of some variables' examples, in the working precision. They may have no weight."""
        signs = np.where(chosen < self.dual.split, 1.0, -1.0)
        return np.asarray((signs - self.dual.table[GRADIENT, chosen]) / self.margin + self.intercept)


class Machine(NamedTuple):
    """The support vectors of one pair of classes, and what goes with them."""

    examples: Array
    beta: Array
    coef: Matrix | None
    intercept: float
    norm: float
    steps: int
    sigmoid: tuple[float, ...]
    certificate: Certificate


def pose(diagonal: Array, split: int, weights: Array, settings: Settings) -> Dual:
    """The problem with 0 ≤ α ≤ C × `weights`, at α = 0."""
    table = np.zeros((5, len(weights)))
    table[DIAGONAL], table[GRADIENT, :split], table[GRADIENT, split:] = diagonal, 1, -1
    # No α of a hard margin that can be resolved reaches the bound that stands in for infinity.
    costs = (weights > 0) * most_mass(diagonal) if math.inf == settings.C else settings.C * weights
    table[UPPER, :split], table[LOWER, split:] = costs[:split], -costs[split:]
    return Dual(table, split, settings.nu is not None)


def most_mass(diagonal: Array) -> float:
    """Σα of the thinnest hard margin, which is 1 / margin²."""
    return float(1 / (_THINNEST_MARGIN**2 * (np.abs(diagonal).max() or 1.0)))


def largest_nu(one_total: float, other_total: float) -> float:
    """Each class must supply half of Σα, which is ν times the weight of both."""
    return 2 * min(one_total, other_total) / (one_total + other_total)


def feasible_point(dual: Dual, settings: Settings, near: Dual | None) -> Array:
    """A feasible β, like that of the solved problem `near` in which variables are at which bound."""
    costs = dual.table[UPPER] - dual.table[LOWER]
    alpha = np.zeros(len(costs))
    if near is not None:
        before, old_costs = np.abs(near.table[BETA]), near.table[UPPER] - near.table[LOWER]
        alpha = np.where((before == old_costs) & (before > 0), costs, np.minimum(before, costs))
    positive, negative = slice(dual.split), slice(dual.split, None)
    wanted = min(alpha[positive].sum(), alpha[negative].sum()) if settings.nu is None else settings.nu * costs.sum() / 2
    for part in positive, negative:
        _make_sum(alpha[part], costs[part], wanted)
    alpha[negative] *= -1
    return alpha


def _make_sum(alpha: Array, costs: Array, wanted: float) -> None:
    """Fill or empty variables spread evenly through a class, so that at most one more becomes free."""
    order = np.argsort(np.arange(len(alpha)) * 0.6180339887498949 % 1)
    lacking = wanted - alpha.sum()
    ends = costs[order] if lacking > 0 else np.zeros(len(alpha))
    room = np.abs(ends - alpha[order])
    left, slack = abs(lacking) - (room.cumsum() - room), 1e-14 * wanted
    alpha[order] = np.where(left >= room - slack, ends, alpha[order] + np.sign(lacking) * left * (left > slack))


def not_separable() -> ValueError:
    return ValueError("The classes are not separable under this kernel, so there is no hard margin. Use a finite C.")


def overflow() -> ValueError:
    return ValueError("The kernel's values overflow. Scale the columns, or lower gamma, degree or C.")
