"""A fitted likelihood model, seen again on its training rows."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from separatrix._math.penalty import Penalty
from separatrix._rows.inference.effects import Settings, count_non_binary, probabilities_when_set, probability_slopes
from separatrix._rows.inference.spread import volume_gradient
from separatrix._runtime.arrays import Array
from separatrix._solvers.inference.covariance import curvature, gradient_covariance
from separatrix._solvers.inference.likelihood import Likelihood
from separatrix._solvers.inference.matrices import Basis, invert
from separatrix._solvers.inference.search import Objective, Point, descend


class Estimate:
    """The parameters, and the inverse of the objective's Hessian.

    Without a penalty, a column that depends on those before it in `order` is folded into them. A lasso has
    no curvature, so the Gaussian prior of the same variance stands in for it.
    """

    def __init__(self, likelihood: Likelihood, coef: Array, penalty: Penalty, *, firth: bool, order: Array) -> None:
        self.likelihood, self.coef, self.penalty, self.firth = likelihood, coef, penalty, firth
        self.expansion = expansion = likelihood.expand(coef)
        self.basis = Basis.of(expansion.information, likelihood.width, likelihood.rows.has_intercept, order)
        self.parameters, self.penalised = likelihood.parameters(coef), any(penalty)
        hessian = curvature(likelihood, expansion)
        if self.penalised:
            self._kept, self._precision = likelihood.free, likelihood.prior_precision(penalty.l2 + penalty.l1**2 / 2)
            self.inverse = invert(hessian + self._precision, self._kept)[0]
            self.n_parameters = float(self._kept.sum() - np.vdot(self.inverse, self._precision))
        else:
            self._kept = likelihood.for_each_lead(self.basis.kept)
            self.parameters = self.basis.fold(self.parameters.reshape(likelihood.n_leads, -1)).ravel()
            self.inverse, self.n_parameters = invert(hessian, self._kept)[0], int(self._kept.sum())

    def decrement(self) -> float:
        """The squared distance from the optimum for these rows, in standard errors."""
        likelihood, w, (l1, l2) = self.likelihood, self.coef[:, :-1], self.penalty
        gradient = self.expansion.gradient.reshape(likelihood.n_leads, -1).copy()
        if self.penalised:
            slopes = gradient[:, :-1]
            slopes = np.vstack([-slopes.sum(axis=0), slopes]) if len(w) > 1 else slopes
            slopes = slopes + l2 * w + np.where(w == 0, -np.clip(slopes, -l1, l1), l1 * np.sign(w))
            gradient[:, :-1] = (slopes - slopes.mean(axis=0))[1:] if len(w) > 1 else slopes
        flat = gradient.ravel() - (likelihood.rows.total(partial(volume_gradient, self.inverse)) if self.firth else 0)
        return float(flat @ self.inverse @ flat)

    def covariance(self, kind: str, class_weights: Array) -> Array:
        """A sandwich around a penalty includes the prior's share, so it is the posterior if the model is true."""
        if kind == "classical":
            return self.inverse
        filling = gradient_covariance(self.likelihood, kind, self.inverse, class_weights, self.n_parameters)
        return self.inverse @ (filling + self._precision if self.penalised else filling) @ self.inverse

    @property
    def objective(self) -> Objective:
        return Objective(self.likelihood, self._kept, self.firth)

    @cached_property
    def best(self) -> Point:
        return self.objective.at(self.parameters)

    def null_loss(self, *, has_offsets: bool) -> float:
        """Of the model with no columns. It keeps an intercept if the columns could stand for one."""
        if self.basis.has_constant and not has_offsets:
            totals = self.likelihood.rows.class_weights
            return -float(totals @ np.log(totals / totals.sum()))
        involved = np.count_nonzero(self.basis.constants(self.likelihood.n_leads), axis=1) > 0
        return self._null_point(Objective(self.likelihood, involved, firth=False)).loss

    def _null_point(self, objective: Objective) -> Point:
        start = objective.at(np.zeros(self.likelihood.size))
        return descend(objective, start, self.basis.constants(self.likelihood.n_leads))[0]

    def likelihood_ratio(self, null_loss: float) -> tuple[float, float]:
        """The statistic against the null model, and its degrees of freedom. Firth's keeps the penalty in both."""
        if self.penalised:
            return math.nan, math.nan
        gain = (
            self._null_point(self.objective).value - self.best.value if self.firth else null_loss - self.expansion.loss
        )
        return 2 * max(gain, 0), self.n_parameters - self.basis.has_constant * self.likelihood.n_leads

    def return_to_optimum(self) -> bool:
        """Make the rows remember the fitted scores again, and say whether they are still the same rows."""
        return self.likelihood.rows.evaluate(self.likelihood.loss, self.coef)[0] == self.expansion.loss

    def indicators(self, zeros: Array, scales: Array) -> Array:
        rows = self.likelihood.rows
        return rows.total(partial(count_non_binary, zeros - rows.centre, scales)) == 0

    def mean_slopes(self, columns: Array) -> Array:
        """In the layout of `_rows.inference.effects`, as is the next."""
        return self._mean(probability_slopes, columns)

    def mean_probabilities(self, settings: Settings) -> Array:
        return self._mean(probabilities_when_set, settings)

    def _mean(self, task: Callable[..., Array], subject: Array | Settings) -> Array:
        likelihood, rows = self.likelihood, self.likelihood.rows
        parameters = self.parameters.reshape(likelihood.n_leads, -1)
        return rows.total(partial(task, likelihood.loss, parameters, subject)) / rows.class_weights.sum()
