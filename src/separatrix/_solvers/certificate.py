"""What a solver has proved about its answer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Certificate:
    """Bounds on the optimum, which stay true when a fit stops early.

    Attributes
    ----------
    primal : float
        The objective of the returned coefficients on the training data.
    dual : float
        A lower bound on the objective of any coefficients. NaN if the problem is not convex.
    gap : float
        `(primal - dual) / primal`: how much better, relatively, the optimum can be at most.
    converged : bool
        Whether the fit met its tolerance. If the problem is not convex, whether it is stationary.
    """

    primal: float
    dual: float
    gap: float
    converged: bool

    @classmethod
    def of_all(cls, certificates: Iterable["Certificate"]) -> Self:
        """The certificate of several independent problems: their sums and their worst gap."""
        parts = list(certificates)
        gaps = [part.gap for part in parts]
        return cls(
            primal=sum(part.primal for part in parts),
            dual=sum(part.dual for part in parts),
            gap=math.nan if any(map(math.isnan, gaps)) else max(gaps),
            converged=all(part.converged for part in parts),
        )
