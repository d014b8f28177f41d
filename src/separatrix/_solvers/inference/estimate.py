"""A fitted likelihood model, seen again on its training rows."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from separatrix._math.penalty import Penalty
from separatrix._rows.inference.effects import EffectPass
from separatrix._rows.inference.protocol import Blocks
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.inference.covariance import Observations
from separatrix._solvers.inference.likelihood import Expandable
from separatrix._solvers.inference.matrices import ColumnBasis, invert, require_chance_gain
from separatrix._solvers.inference.search import LikelihoodPoint, Objective, minimum

_ROUNDING = 1e-9  # Of the loss.
_NEAR_OPTIMUM = 1e-4  # A decrement, as a share of the loss.


class Estimate(ABC):
    """The flat parameters, for centred columns, and the inverse of the objective's Hessian.

    Without a penalty, a column that depends on those before it is folded into them, and its parameters are zero.
    """

    likelihood: Expandable
    parameters: Array
    loss: float  # The negative log-likelihood.
    basis: ColumnBasis
    centre: Array
    class_totals: Array  # The weight of each class's rows.
    blocks: Blocks
    penalty: Penalty
    firth = False

    def _invert(self, information: Array, prior_precision: Array | None, free: Array) -> None:
        """Finish the estimate. `free` marks the parameters that the fit determines."""
        self._free = free
        self._prior_precision = prior_precision
        if prior_precision is None:
            self.inverse = invert(information, free)[0]
            self.n_parameters: float = int(free.sum())
        else:
            self.inverse = invert(information + prior_precision, free)[0]
            self.n_parameters = float(free.sum() - np.vdot(self.inverse, prior_precision))

    @property
    def penalised(self) -> bool:
        return bool(self.penalty)

    @property
    def prior_strength(self) -> float | Array:
        """Each coefficient's precision. A lasso has no curvature, so the Gaussian of its variance stands in for it."""
        return self.penalty.ridge + self.penalty.lasso**2 / 2

    def _subgradient(self, w: Array, loss_gradient: Array) -> Array:
        """The least one of the penalised objective in the coefficients."""
        return loss_gradient + self.penalty.nearest_subgradient(w, -loss_gradient)

    def covariance(self, kind: str, observations: Observations) -> Array:
        """A sandwich around a penalty includes the prior's share, so it is the posterior if the model is true."""
        if kind == "classical":
            return self.inverse * observations.mean_weight
        middle = observations.gradient_covariance(kind, self.inverse, self.n_parameters)
        if self._prior_precision is not None:
            middle = middle + observations.mean_weight * self._prior_precision
        return self.inverse @ middle @ self.inverse

    @property
    def objective(self) -> Objective:
        return Objective(self.likelihood, self._free, self.blocks if self.firth else None)

    @cached_property
    def best(self) -> LikelihoodPoint:
        return self.objective.at(self.parameters)

    def without_rounding_errors(self, mean_weight: float) -> Array | None:
        """The parameters of the fit without the dependent columns, unless those are the same.

        A fit resolves more digits than its Hessian has. So it may have drawn on the rounding errors of a column that
        copies others, or on a real but tiny difference, for which this raises `NearlyDependentError`.
        """
        dependent = np.flatnonzero(~self.basis.kept[:-1])
        if not len(dependent) or self.firth or self.decrement() > _NEAR_OPTIMUM * self.loss:
            return None
        folded = self._folded()
        rise = self.likelihood.at(folded).loss - self.loss
        refitted = None
        if rise > _ROUNDING * self.loss and not self.penalised:
            point = minimum(self.objective, self.objective.at(folded), np.eye(len(folded))[:, self._free]).point
            refitted = point.parameters
            rise = point.loss - self.loss
        self.return_to_optimum()
        require_chance_gain(rise, mean_weight, dependent)
        return refitted

    def null_loss(self, *, has_offsets: bool) -> float:
        """Of the model with no columns. It keeps an intercept if the columns could stand for one."""
        if self.basis.has_constant and not has_offsets:
            return -float(self.class_totals @ np.log(self.class_totals / self.class_totals.sum()))
        involved = np.count_nonzero(self._null_directions(), axis=1) > 0
        return self._null_point(Objective(self.likelihood, involved)).loss

    def likelihood_ratio(self, null_loss: float) -> tuple[float, float]:
        """The statistic against the null model, and its degrees of freedom. Firth's keeps the penalty in both."""
        if self.penalised:
            return math.nan, math.nan
        gain = self._null_point(self.objective).value - self.best.value if self.firth else null_loss - self.loss
        return 2 * max(gain, 0), self.n_parameters - self._null_directions().shape[1]

    @abstractmethod
    def _folded(self) -> Array:
        """The parameters that give the same scores without the dependent columns."""

    @abstractmethod
    def _null_directions(self) -> Array:
        """As columns, the changes of the parameters that the null model allows."""

    @abstractmethod
    def _null_point(self, objective: Objective) -> LikelihoodPoint: ...

    @abstractmethod
    def decrement(self) -> float:
        """The squared distance from the optimum for these rows, in standard errors."""

    @abstractmethod
    def return_to_optimum(self) -> bool:
        """Make the blocks hold the fitted logits again, and say whether they are still the same rows."""

    @abstractmethod
    def blocks_of(self, X: Matrix, weights: Array, offsets: Array | None) -> Blocks:
        """Other rows at the same parameters, without labels. The offsets are as the user gives them."""

    @abstractmethod
    def effect_sums(self, task: EffectPass, blocks: Blocks) -> Array:
        """In the layout of `_rows.inference.effects`."""
