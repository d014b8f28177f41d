"""The estimate of a model with a score for each class, or one score for two."""

from functools import partial

import numpy as np

from separatrix._math.penalty import Penalty
from separatrix._rows.inference.effects import EffectPass
from separatrix._rows.inference.information import log_determinant_gradient, observed_information
from separatrix._rows.inference.matrix import MatrixBlocks
from separatrix._rows.inference.protocol import Blocks
from separatrix._rows.inference.responses import has_observed_curvature, logits_of
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.inference.estimate import Estimate
from separatrix._solvers.inference.likelihood import Likelihood
from separatrix._solvers.inference.matrices import ColumnBasis
from separatrix._solvers.inference.search import LikelihoodPoint, Objective, minimum


class LinearEstimate(Estimate):
    """`coef` is in the engine's layout. Of dependent columns, those that come first in `order` are kept."""

    likelihood: Likelihood

    def __init__(self, likelihood: Likelihood, coef: Array, penalty: Penalty, *, firth: bool, order: Array) -> None:
        rows = likelihood.rows
        self.likelihood = likelihood
        self.penalty = penalty
        self.firth = firth
        self.blocks = rows
        self.centre = rows.centre
        self.class_totals = rows.class_weights
        self._coef = coef
        self.loss, self._gradient, information = likelihood.expand(coef)
        self.basis = ColumnBasis.of(information, likelihood.width, rows.has_intercept, order)
        self.parameters = likelihood.parameters(coef)
        if not has_observed_curvature(likelihood.loss):
            information = rows.total(partial(observed_information, likelihood.loss))
        if self.penalised:
            self._invert(information, likelihood.prior_precision(self.prior_strength), likelihood.free)
        else:
            self.parameters = self._folded()
            self._invert(information, None, likelihood.for_each_logit(self.basis.kept))

    @property
    def _lines(self) -> Array:
        """The parameters, with a line for each logit."""
        return self.parameters.reshape(self.likelihood.n_logits, -1)

    def _folded(self) -> Array:
        return self.basis.fold(self._lines).ravel()

    def _null_directions(self) -> Array:
        return self.basis.constants(self.likelihood.n_logits)

    def _null_point(self, objective: Objective) -> LikelihoodPoint:
        return minimum(objective, objective.at(np.zeros(len(self.parameters))), self._null_directions()).point

    def decrement(self) -> float:
        gradient = self._gradient.reshape(self.likelihood.n_logits, -1).copy()
        w = self._coef[:, :-1]
        if self.penalised and len(w) == 1:
            gradient[:, :-1] = self._subgradient(w, gradient[:, :-1])
        elif self.penalised:  # The penalty is on every class's coefficients, the first's too.
            slopes = self._subgradient(w, np.vstack([-gradient[:, :-1].sum(axis=0), gradient[:, :-1]]))
            gradient[:, :-1] = (slopes - slopes.mean(axis=0))[1:]
        flat = gradient.ravel()
        if self.firth:
            flat -= self.blocks.total(partial(log_determinant_gradient, self.inverse))
        return float(flat @ self.inverse @ flat)

    def return_to_optimum(self) -> bool:
        return self.likelihood.rows.evaluate(self.likelihood.loss, self._coef)[0] == self.loss

    def blocks_of(self, X: Matrix, weights: Array, offsets: Array | None) -> MatrixBlocks:
        if offsets is not None:
            offsets = logits_of(offsets.reshape(len(weights), -1).T).T
        return MatrixBlocks(X, self.centre, self._lines, weights, np.zeros(len(weights), np.intp), offsets)

    def effect_sums(self, task: EffectPass, blocks: Blocks) -> Array:
        return blocks.total(partial(task, self.likelihood.loss, self._lines))
