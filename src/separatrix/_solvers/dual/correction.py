"""Makes the gradient true in double precision wherever the certificate depends on it.

That is at the support vectors, and at any other row that the worst case of rounding could bring
to the margin. The remaining rows provably add nothing to the objective, the gap or the violation.
"""

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import compiled_brief
from separatrix._runtime.simd import at, put
from separatrix._solvers.dual.descent import Descent
from separatrix._solvers.dual.state import BETA, GRADIENT, LOWER, UPPER, Balance, Dual

_NEGLIGIBLE = 1e-9  # A worst-case error no larger than that of any double-precision evaluation.


class Correction:
    def __init__(self, descent: Descent, dual: Dual, drift: float = 0.0) -> None:
        self.rows, self.members, self.dual = descent.rows, descent.members, dual
        self.drift = drift  # Bounds the error that summing has added to the gradient.
        self.rounds = 0
        # `values` is the true gradient at `checked` when β is `anchor`.
        self.checked, self.values, self.anchor = np.empty(0, np.intp), np.empty(0), np.empty(0)
        self.is_checked = np.zeros(len(self.members), np.int8)

    def apply(self, state: Balance, mass: float) -> bool:
        """Correct the rows that matter, given Σα. False if none needed it."""
        if self.rows is self.rows.precise and self.drift < _NEGLIGIBLE and not self.rounds:
            return False
        if self.rounds and self._follow_beta():
            return True
        table, members, precise = self.dual.table, self.members, self.rows.precise
        # A row at zero matters if it might lie beyond the pivot, or be the extreme that fixes the pivot.
        limits = min(state.pivots[0], state.tops[0]), max(state.pivots[1], state.bottoms[1])
        listed = np.empty((2, len(members)), np.intp)
        count, supporting = _list_doubtful(
            self.dual, members, self.rows.rounding, mass, self.drift, limits, self.is_checked, listed
        )
        if not count:
            return False
        fresh = listed[0, :count]
        if self.rounds:
            support = np.flatnonzero(table[BETA])
            sums = precise.product(members[support], table[BETA, support], members[fresh])
        else:
            sums = precise.own_product(members.take(fresh), table[BETA].take(fresh[:supporting]))
        table[GRADIENT, fresh] = values = np.where(fresh < self.dual.split, 1.0, -1.0) - sums
        self.checked, self.values = (
            np.concatenate([self.checked, fresh]),
            np.concatenate([self.values, values]),
        )
        self.anchor, self.rounds = table[BETA].copy(), max(self.rounds, 1)
        return True

    def _follow_beta(self) -> bool:
        """Bring the checked rows up to date with the steps taken since."""
        table, members = self.dual.table, self.members
        change = table[BETA] - self.anchor
        moved = change.nonzero()[0]
        if not len(moved):
            return False
        if np.abs(change).sum() > np.abs(table[BETA]).sum():  # Starting afresh rounds less.
            change, moved = table[BETA], table[BETA].nonzero()[0]
            self.values = np.where(self.checked < self.dual.split, 1.0, -1.0)
        self.values -= self.rows.precise.product(members[moved], change[moved], members[self.checked])
        table[GRADIENT, self.checked], self.anchor = self.values, table[BETA].copy()
        self.rounds += 1
        return True


@compiled_brief
def _list_doubtful(
    dual: Dual, members: Array, rounding: Array, mass: float, drift: float, limits: tuple[float, float],
    is_checked: Array, out: Array,
) -> tuple[int, int]:  # fmt: skip
    """List and mark the unchecked rows that matter in `out[0]`, support vectors first: (all, those)."""
    table, n, supporting, others = dual.table, members.size, 0, 0
    for t in range(n):
        beyond = at(table, t) - limits[0] if t < dual.split else limits[1] - at(table, t)
        in_doubt = not beyond + at(rounding, at(members, t)) * mass + drift < 0
        eligible = (at(is_checked, t) == 0) & (at(table, LOWER * n + t) < at(table, UPPER * n + t))
        supports = at(table, BETA * n + t) != 0
        put(out, supporting, t)
        put(out, n + others, t)
        supporting += eligible & supports
        others += eligible & in_doubt & (not supports)
        put(is_checked, t, at(is_checked, t) | (eligible & (supports | in_doubt)))
    for k in range(others):
        put(out, supporting + k, at(out, n + k))
    return supporting + others, supporting
