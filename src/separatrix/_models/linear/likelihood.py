"""The fit of every model that maximises a penalised likelihood."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._models import parameters as rules
from separatrix._models.inference.method import Summarised
from separatrix._models.linear.base import LogisticProbabilities
from separatrix._models.linear.penalty_weights import PENALTY_WEIGHTS, penalty_weights_of
from separatrix._models.linear.weightless import starting_intercepts
from separatrix._models.placement import on_its_device
from separatrix._models.trials import taking_trials
from separatrix._models.weightless import allows_one_weighted_class
from separatrix._rows.inference.protocol import InferenceRows
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.training import Columns
from separatrix._runtime.arrays import Array
from separatrix._solvers import newton


class LikelihoodClassifier(LogisticProbabilities, Summarised):
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **Summarised._rules,
        "l1_ratio": rules.number("[0, 1]"),
        "penalty_weights": PENALTY_WEIGHTS,
        "tol": rules.NON_NEGATIVE,
        "warm_start": rules.BOOLEAN,
    }

    penalty_weights: ArrayLike | Mapping[str, float] | None
    warm_start: bool

    @taking_trials
    @on_its_device
    @allows_one_weighted_class
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Find the optimum.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            An integer weight equals repeating the row.
        offset : array-like of shape (n_samples,), or (n_samples, n_classes) for more than two, optional
            A known term in each row's scores.
        trials : array-like of shape (n_samples,), optional
            Each row's number of trials. Then y counts its successes, and the classes are 0 and 1.

        Raises
        ------
        ValueError
            If `C` is infinite and the classes are separated.
        """
        # Without a penalty on every column, an error may have to name columns, so they keep their numbers.
        is_all_penalised = self.penalty_weights is None and self._C_and_l1_ratio()[0] != math.inf
        training = self._training_set(X, y, sample_weight, offset, skips_empty=is_all_penalised)
        with self._explaining_failure(training):
            solution = self._solve(training.rows(), self._loss(len(training.classes)), training.columns)
        self._conclude(solution, training.classes, has_offset=offset is not None)
        self._restore_classes(training.given)
        self._warn_unless_converged(solution.certificate, solution.n_iter)
        return self

    def _solve(self, rows: InferenceRows, loss: Loss, columns: Columns) -> newton.Solution:
        start = self._last_coefficients((rows.n_scores, columns.width))
        C, l1_ratio = self._C_and_l1_ratio()
        solution = newton.minimise(
            rows,
            loss,
            C=C,
            l1_ratio=l1_ratio,
            penalty_weights=penalty_weights_of(self),
            tol=self.tol,
            max_iter=self._iteration_limit(),
            start=None if start is None else columns.narrow(start),
        )
        return solution._replace(coef=columns.widen(solution.coef))

    def _C_and_l1_ratio(self) -> tuple[float, float]:
        """The values in force, which `LogisticRegression`'s `penalty` may override."""
        return self.C, self.l1_ratio

    def _penalty(self) -> Penalty:
        return Penalty.of(*self._C_and_l1_ratio(), penalty_weights_of(self))

    def _last_coefficients(self, shape: tuple[int, int]) -> Array | None:
        if not self.warm_start or np.shape(getattr(self, "coef_", ())) != shape:
            return None
        coef, intercepts = self._coefficients()
        return np.column_stack([coef, starting_intercepts(coef, intercepts) * self.fit_intercept]).astype(np.float64)
