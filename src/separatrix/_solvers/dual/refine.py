"""Bounds on the errors of the gradient, and its recomputation wherever the certificate depends on it.

SMO's gradient errs by the rounding of the kernel values, and by the drift of its running sums. It is recomputed in
double precision at the support vectors, and at any other row that the worst case could bring to the margin. The
remaining rows provably add nothing to the objective, the gap or the violation. If even double precision leaves the
gap in doubt, the rows at the margin are recomputed in extended precision.
"""

from typing import TypeVar

import numpy as np

from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.extended import ERROR_RATIO
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief, inlined
from separatrix._runtime.simd import at, put
from separatrix._solvers.dual.qp import BETA, GRADIENT, KKT, LOWER, QP, TARGET, UPPER
from separatrix._solvers.dual.selection import kkt_violations

NEGLIGIBLE_DRIFT = 1e-9  # Recomputing a double-precision gradient with less would gain too little.
# β is rounded again when it is scaled or shared among equal rows, and so is the intercept of a shifted linear model.
_PUBLISHING_ROUNDING = 2.0**-52

Figures = TypeVar("Figures", float, Array)  # Of one variable, or of all.


@inlined
def publishing_error(mass: float, magnitude: Figures, target: Figures, intercept_size: float) -> Figures:
    """What that rounding can add to a variable's gradient."""
    return _PUBLISHING_ROUNDING * (mass * magnitude + abs(target) + intercept_size)


class Refiner:
    """It follows one QP, whose gradient is kept by a store of these `rows`."""

    def __init__(self, rows: KernelRows, members: Array, qp: QP, drift: float) -> None:
        self.rows = rows
        self.members = members
        self.qp = qp
        self.drift = drift
        self.n_rounds = 0
        self.magnitudes = rows.magnitudes.take(members)
        # When β is `anchor`, the gradient of the `checked` variables is `values`, to within `checked_errors`.
        self.is_checked = np.zeros(len(members), np.int8)
        self.checked = np.empty(0, np.intp)
        self.values = self.checked_errors = self.anchor = np.empty(0)

    def errors(self) -> Array:
        """For each variable, a bound on its gradient's error. β must not have moved since `correct`."""
        mass = np.einsum("i,i", np.abs(self.qp.table[BETA]), self.magnitudes)
        errors = self.rows.rounding.take(self.members) * mass + self.drift
        errors[self.checked] = self.checked_errors
        return np.asarray(errors + self._publishing_errors(mass))

    def _publishing_errors(self, mass: float) -> Array:
        table = self.qp.table
        intercept_size = 0.0
        if self.rows.origin_size:
            square = np.einsum("i,i", table[BETA], table[TARGET] - table[GRADIENT])
            intercept_size = self.rows.origin_size * abs(square) ** 0.5
        return publishing_error(mass, self.magnitudes, table[TARGET], intercept_size)

    def correct(self, kkt: KKT, everywhere: bool = False) -> bool:
        """Recompute the gradient that matters in double precision. False if none needed it."""
        if self.rows is self.rows.precise and self.drift < NEGLIGIBLE_DRIFT and not self.n_rounds:
            return False
        if self.n_rounds and self._follow_beta():
            return True
        table = self.qp.table
        members = self.members
        precise = self.rows.precise
        errors = np.full(len(members), np.inf) if everywhere else self.errors()
        listed = np.empty((2, len(members)), np.intp)
        count, n_supports = list_doubtful(table, errors, kkt.limits(), self.is_checked, listed)
        if not count:
            return False
        fresh = listed[0, :count]
        support = np.flatnonzero(table[BETA]) if self.n_rounds else fresh[:n_supports]
        terms = members[support], table[BETA, support], members[fresh]
        sums = precise.product(*terms) if self.n_rounds else precise.own_product(members[fresh], table[BETA, support])
        self._record(fresh, table[TARGET, fresh] - sums, precise.product_errors(*terms))
        return True

    def extended_errors(self, kkt: KKT) -> tuple[Array, Array]:
        """The variables that `extend` should recompute, and what `errors` would then be."""
        errors = self.errors()
        support = np.flatnonzero(self.qp.table[BETA])
        chosen = np.flatnonzero(kkt_violations(self.qp, kkt) > -errors)
        terms = self.members[support], self.qp.table[BETA, support], self.members[chosen]
        mass = np.einsum("i,i", np.abs(terms[1]), self.magnitudes[support])
        errors[chosen] = ERROR_RATIO * self.rows.precise.product_errors(*terms)
        errors[chosen] += self._publishing_errors(mass)[chosen]
        return chosen, errors

    def extend(self, chosen: Array) -> None:
        """Recompute these variables' gradient in extended precision."""
        table = self.qp.table
        precise = self.rows.precise
        support = np.flatnonzero(table[BETA])
        terms = self.members[support], table[BETA, support], self.members[chosen]
        values = (table[TARGET, chosen] - precise.extended_product(*terms)).astype(np.float64)
        is_kept = ~np.isin(self.checked, chosen)
        self.checked = self.checked[is_kept]
        self.values = self.values[is_kept]
        self.checked_errors = self.checked_errors[is_kept]
        self.is_checked[chosen] = 1
        self._record(chosen, values, ERROR_RATIO * precise.product_errors(*terms))

    def _record(self, fresh: Array, values: Array, errors: Array) -> None:
        self.qp.table[GRADIENT, fresh] = values
        self.checked = np.concatenate([self.checked, fresh])
        self.values = np.concatenate([self.values, values])
        self.checked_errors = np.concatenate([self.checked_errors, errors])
        self.anchor = self.qp.table[BETA].copy()
        self.n_rounds = max(self.n_rounds, 1)

    def _follow_beta(self) -> bool:
        """Bring the checked variables up to date with the steps taken since. False if there were none."""
        table = self.qp.table
        members = self.members
        precise = self.rows.precise
        change = table[BETA] - self.anchor
        if not change.any():
            return False
        if np.abs(change).sum() > np.abs(table[BETA]).sum():  # Starting afresh rounds less.
            change = table[BETA]
            self.values = table[TARGET, self.checked]
            self.checked_errors = np.zeros(len(self.checked))
        moved = np.flatnonzero(change)
        terms = members[moved], change[moved], members[self.checked]
        self.values -= precise.product(*terms)
        self.checked_errors += precise.product_errors(*terms) + _PUBLISHING_ROUNDING * np.abs(self.values)
        table[GRADIENT, self.checked] = self.values
        self.anchor = table[BETA].copy()
        self.n_rounds += 1
        return True


@compiled_brief
def list_doubtful(
    table: Array, errors: Array, limits: tuple[float, float], is_checked: Array, out: Array
) -> tuple[int, int]:
    """List and mark the unchecked variables that matter in `out[0]`, support vectors first.

    Returns how many are listed, and how many of those are support vectors.
    """
    n = errors.size
    n_supports = n_others = 0
    for t in range(n):
        gradient = at(table, GRADIENT * n + t)
        can_rise = at(table, UPPER * n + t) > 0
        can_fall = at(table, LOWER * n + t) < 0
        may_rise = can_rise & (not gradient + at(errors, t) < limits[0])
        may_fall = can_fall & (not gradient - at(errors, t) > limits[1])
        is_support = at(table, BETA * n + t) != 0
        is_listed = (at(is_checked, t) == 0) & (is_support | may_rise | may_fall)
        put(out, n_supports, t)  # Writing both lists spares a branch that cannot be predicted.
        put(out, n + n_others, t)
        n_supports += is_listed & is_support
        n_others += is_listed & (not is_support)
        put(is_checked, t, at(is_checked, t) | is_listed)
    for k in range(n_others):
        put(out, n_supports + k, at(out, n + k))
    return n_supports + n_others, n_supports
