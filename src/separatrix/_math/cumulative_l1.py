"""The cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou, which costs nothing for a column not in use."""

from typing import Any, NamedTuple

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import add_to, at, fma, load, maximum, minimum, put, store, where


class CumulativeL1(NamedTuple):
    """The arrays and numbers are those of the loop's `State`."""

    table: Array
    paid: Array
    sums: Array
    owed: float
    scale: float
    inverse_scale: float
    scale_sum: float

    @inlined
    def truncated(self, old: Any, paid: Any) -> Any:
        """Move towards zero by what is still owed."""
        lowered = maximum(fma(self.owed + paid, -self.inverse_scale, old), 0.0)
        raised = minimum(fma(self.owed - paid, self.inverse_scale, old), 0.0)
        return where(old > 0.0, lowered, where(old < 0.0, raised, 0.0))

    @inlined
    def pay(self, cell: int) -> None:
        old = at(self.table, cell)
        paid = at(self.paid, cell)
        new = self.truncated(old, paid)
        put(self.table, cell, new)
        put(self.paid, cell, fma(new - old, self.scale, paid))
        if self.scale_sum:
            put(self.sums, cell, at(self.sums, cell) - self.scale_sum * (new - old))

    @inlined
    def pay_lanes(self, cell: int, x: Any) -> None:
        """`pay` from `cell` on, in the lanes where x is not zero."""
        old = load(x, self.table, cell)
        paid = load(x, self.paid, cell)
        new = where(x != 0.0, self.truncated(old, paid), old)
        store(self.table, cell, new)
        store(self.paid, cell, fma(new - old, self.scale, paid))
        if self.scale_sum:
            add_to(self.sums, cell, (old - new) * self.scale_sum)
