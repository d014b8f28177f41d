"""Whether a descent still gains, or only rounding error is left."""

import math
from typing import NamedTuple

from separatrix._solvers.newton.line_search import VALUE_NOISE


class History(NamedTuple):
    least_value: float
    least_decrement: float = math.inf
    last_decrement: float = 0.0
    idle_steps: int = 0  # Since the value last fell or the decrement halved.
    slow_steps: int = 0  # Since the decrement last halved.

    def after(self, value: float, decrement: float) -> "History":
        least_value = min(self.least_value, value)
        if decrement < self.least_decrement / 2:
            return History(least_value, decrement, decrement)
        idle_steps = 0 if value < self.least_value - VALUE_NOISE * abs(self.least_value) else self.idle_steps + 1
        return History(least_value, self.least_decrement, decrement, idle_steps, self.slow_steps + 1)
