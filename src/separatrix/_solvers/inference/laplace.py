"""Laplace's approximation to the posterior, and the prior that maximises its evidence (MacKay, 1992).

Each coefficient has the prior N(0, C). The intercepts have a flat one, of density 1.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from separatrix._rows.inference.information import log_determinant_gradient
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.inference.likelihood import Likelihood
from separatrix._solvers.inference.matrices import invert
from separatrix._solvers.newton.problem import Solution
from separatrix._solvers.newton.solve import minimise

_STRIDE = math.log(10)  # Of the scan over ln C.
_SEARCH_TOLERANCE = 1e-10  # The duality gap of each fit in the search. The evidence's slope needs a precise mode.
_PEAK_TOLERANCE = 1e-4  # In ln C.
_TINY_PEAK_TOLERANCE = 1e-11  # For a problem so small that more fits cost nothing.
_CONSTANT = 1e-12  # A column whose scatter is below this share of its sum of squares does not vary.
_STRONGEST_PRIOR = 1e-2  # C times the columns' total scatter, where the scan starts.
_STRIDES_PAST_WEAK = 8  # How far the scan may go beyond the C at which the prior overrules no column.


class LaplacePosterior(NamedTuple):
    C: float
    solution: Solution
    loss: float
    covariance: Array
    log_evidence: float


def posterior_at(
    likelihood: Likelihood, C: float, tol: float, max_iter: int | None, start: Array | None = None
) -> LaplacePosterior:
    rows = likelihood.rows
    solution = minimise(rows, likelihood.loss, C=C, tol=tol, max_iter=max_iter, start=start)
    loss, _, information = likelihood.expand(solution.coef)
    covariance, log_determinant = invert(information + likelihood.prior_precision(1 / C), likelihood.free)
    prior_volume = rows.n_columns * (likelihood.n_logits * math.log(C) + math.log(rows.n_scores))
    intercept_volume = rows.has_intercept * likelihood.n_logits * math.log(2 * math.pi)
    log_evidence = -solution.certificate.primal / C + (intercept_volume - prior_volume - log_determinant) / 2
    return LaplacePosterior(C, solution, loss, covariance, log_evidence)


def most_evident_posterior(likelihood: Likelihood, tol: float, max_iter: int | None) -> LaplacePosterior:
    """Columns in different units give the evidence several peaks, so it is scanned before one is climbed."""
    search = _Search(likelihood, max_iter)
    scan = search.scan()
    best = max(scan, key=scan.__getitem__)
    other = best + math.copysign(_STRIDE, search.slope(best))
    if min(scan) - 1 < other < max(scan) + 1 and search.slope(best) * search.slope(other) < 0:
        best = brentq(search.slope, best, other, xtol=_TINY_PEAK_TOLERANCE if likelihood.is_tiny else _PEAK_TOLERANCE)
    posterior = posterior_at(likelihood, math.exp(best), tol, max_iter, search.start(best))
    return posterior._replace(solution=posterior.solution._replace(n_iter=posterior.solution.n_iter + search.n_iter))


class _Search:
    """The evidence as a function of ln C.

    If the classes are completely separated, the flat prior of the intercept lets it grow without end. So C
    is not raised past the point at which the training labels, all together, get a probability of one half.
    """

    def __init__(self, likelihood: Likelihood, max_iter: int | None) -> None:
        self._likelihood = likelihood
        self._max_iter = max_iter
        self._least_loss = math.log(2) * min(1.0, likelihood.rows.least_weight)
        self._modes: dict[float, Array] = {}
        self._slopes: dict[float, float] = {}
        self.n_iter = 0

    def start(self, log_C: float) -> Array | None:
        return self._modes[min(self._modes, key=lambda known: abs(known - log_C))] if self._modes else None

    def _posterior(self, log_C: float) -> LaplacePosterior:
        report("Maximising the evidence")
        posterior = posterior_at(
            self._likelihood, math.exp(log_C), _SEARCH_TOLERANCE, self._max_iter, self.start(log_C)
        )
        self._modes[log_C] = posterior.solution.coef
        self.n_iter += posterior.solution.n_iter
        return posterior

    def scan(self) -> dict[float, float]:
        """From a prior that overrules every column to one that overrules none."""
        rows = self._likelihood.rows
        total, sums, squares = rows.moments(curved=False)
        if not np.isfinite(squares).all():
            raise NotFiniteError
        spreads = squares - rows.has_intercept * sums**2 / total
        spreads = spreads[spreads > _CONSTANT * squares]
        if not len(spreads):
            return {0.0: self._posterior(0.0).log_evidence}
        weak = -math.log(spreads.min() * rows.class_weights.min() / total)
        evidences: dict[float, float] = {}
        for log_C in np.arange(
            math.log(_STRONGEST_PRIOR / spreads.sum()), weak + _STRIDES_PAST_WEAK * _STRIDE, _STRIDE
        ).tolist():
            posterior = self._posterior(log_C)
            is_falling = posterior.log_evidence < next(reversed(evidences.values()), -math.inf)
            evidences[log_C] = posterior.log_evidence
            if posterior.loss < self._least_loss or (is_falling and log_C > weak + _STRIDE):
                break
        return evidences

    def slope(self, log_C: float) -> float:
        """It allows for the change in the Hessian as the mode moves, which MacKay's updates leave out."""
        if log_C not in self._slopes:
            likelihood = self._likelihood
            C, solution, loss, covariance, _ = self._posterior(log_C)
            precision = likelihood.prior_precision(1 / C)
            mode = likelihood.parameters(solution.coef)
            n_effective = likelihood.n_logits * likelihood.rows.n_columns - np.vdot(covariance, precision)
            determinant_drift = likelihood.rows.total(partial(log_determinant_gradient, covariance)) @ covariance
            slope = (mode / 2 - determinant_drift) @ precision @ mode - n_effective / 2
            self._slopes[log_C] = min(float(slope), loss - self._least_loss)
        return self._slopes[log_C]
