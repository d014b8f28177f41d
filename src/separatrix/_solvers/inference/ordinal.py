"""The estimate of the cumulative model."""

from functools import partial
from typing import NamedTuple

import numpy as np

from separatrix._rows.inference.effects import EffectPass, of_ordered_classes
from separatrix._rows.inference.matrix import MatrixBlocks
from separatrix._rows.inference.protocol import Blocks
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.inference.estimate import Estimate
from separatrix._solvers.inference.likelihood import SecondOrder, require_few_enough
from separatrix._solvers.inference.matrices import ColumnBasis
from separatrix._solvers.inference.search import LikelihoodPoint, Objective, minimum
from separatrix._solvers.ordinal.problem import OrdinalProblem


class OrdinalLikelihood(NamedTuple):
    problem: OrdinalProblem

    def at(self, parameters: Array) -> SecondOrder:
        rows = self.problem.rows
        point = self.problem.evaluate(parameters)
        if point is None:
            raise NotFiniteError
        return SecondOrder(point.loss, point.loss_gradient, rows.hessian(point.losses, np.arange(rows.n_columns)))


class OrdinalEstimate(Estimate):
    """`clusters` has a number for each of the problem's rows. `order` is as in `LinearEstimate`."""

    def __init__(self, problem: OrdinalProblem, parameters: Array, clusters: Array | None, order: Array) -> None:
        rows = problem.rows
        require_few_enough(rows.size)
        self._problem = problem
        self.likelihood = OrdinalLikelihood(problem)
        self.penalty = problem.penalty
        self.centre = rows.centre
        self.class_totals = rows.class_totals
        self.parameters = parameters
        self.loss, self._gradient, information = self.likelihood.at(parameters)

        # Lowering all thresholds together is what an intercept would do.
        with_intercept = np.eye(rows.size, rows.n_columns + 1)
        with_intercept[rows.n_columns :, -1] = -1
        self.basis = ColumnBasis.of(with_intercept.T @ information @ with_intercept, rows.n_columns + 1, True, order)
        if self.penalised:
            self._invert(information, np.diag(problem.on_coefficients(self.prior_strength)), np.ones(rows.size, bool))
        else:
            self.parameters = self._folded()
            self._invert(information, None, np.append(self.basis.kept[:-1], np.ones(rows.n_thresholds, bool)))
        offsets = rows.offsets[:, None]
        self.blocks = MatrixBlocks(rows.X, 0 * rows.centre, self._line, rows.weights, rows.labels, offsets, clusters)

    @property
    def thresholds(self) -> Array:
        return self.parameters[len(self.centre) :]

    @property
    def _line(self) -> Array:
        """The coefficients of the score, with an intercept of zero."""
        return np.append(self.parameters[: len(self.centre)], 0.0)[None]

    def _folded(self) -> Array:
        line = self.basis.fold(self._line)[0]
        return np.append(line[:-1], self.thresholds - line[-1])

    def _null_directions(self) -> Array:
        return np.eye(len(self.parameters))[:, len(self.centre) :]

    def _null_point(self, objective: Objective) -> LikelihoodPoint:
        return minimum(objective, objective.at(self._problem.start()), self._null_directions()).point

    def decrement(self) -> float:
        gradient = self._gradient.copy()
        n_columns = len(self.centre)
        gradient[:n_columns] = self._subgradient(self.parameters[:n_columns], gradient[:n_columns])
        return float(gradient @ self.inverse @ gradient)

    def return_to_optimum(self) -> bool:
        return True  # The rows are a copy, and remember nothing.

    def blocks_of(self, X: Matrix, weights: Array, offsets: Array | None) -> MatrixBlocks:
        offsets = None if offsets is None else offsets.reshape(-1, 1)
        return MatrixBlocks(X, self.centre, self._line, weights, np.zeros(len(weights), np.intp), offsets)

    def effect_sums(self, task: EffectPass, blocks: Blocks) -> Array:
        return blocks.total(partial(of_ordered_classes, task, self._problem.link, self._line[0, :-1], self.thresholds))
