"""What the online loop descends, built from the definitions in `_math.losses`.

`evaluate` writes the loss and its slope for each score, and whether that score is on the wrong side.
"""

from typing import Any, NamedTuple

from separatrix._math.losses import Derivatives, Loss, Softmax
from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import at, put, where


class OneAgainstRest(NamedTuple):
    loss: Loss

    @inlined
    def evaluate(self, scores: Array, count: int, own: int, values: Array, slopes: Array, wrong: Array) -> None:
        """`own` is the score of the row's class, which need not be one of the `count` in hand."""
        for k in range(count):
            sign = 2.0 * (k == own) - 1.0
            value, slope, _ = self.loss.derivatives(at(scores, k), sign)
            put(values, k, value)
            put(slopes, k, slope)
            put(wrong, k, sign * at(scores, k) <= 0)


class AllAtOnce(NamedTuple):
    """The scores share one loss and are right or wrong together, so each is given the same."""

    loss: Softmax

    @inlined
    def evaluate(self, scores: Array, count: int, own: int, values: Array, slopes: Array, wrong: Array) -> None:
        value = self.loss.of_row(scores[:count], own, slopes)
        is_beaten = False
        for k in range(count):
            is_beaten |= k != own and at(scores, k) >= at(scores, own)
        for k in range(count):
            put(values, k, value)
            put(wrong, k, is_beaten)


Criterion = OneAgainstRest | AllAtOnce


class BothSides(NamedTuple):
    """A hinge on either side of the target ±1, beyond a distance `epsilon`: a loss for regression."""

    hinge: Loss
    epsilon: float

    @inlined
    def derivatives(self, score: Any, sign: Any) -> Derivatives:
        side = where(score > sign, -1.0, 1.0)
        return self.hinge.derivatives(score - sign + side * (1.0 + self.epsilon), side)
