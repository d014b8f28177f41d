"""Linear support vector regression."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from separatrix._math.losses import NO_WIDTH, SQUARED_HINGE, EpsilonInsensitive
from separatrix._models import parameters as rules
from separatrix._models.linear.fitting import CertifiedLinearModel
from separatrix._models.parameters import RandomState
from separatrix._models.placement import row_by_row
from separatrix._rows.input.matrices import MatrixLike, check_rows
from separatrix._rows.input.targets import check_real_targets, check_weights
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.storage import training_storage
from separatrix._rows.training import Columns
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.devices import to_host
from separatrix._solvers import newton


class LinearSVR(RegressorMixin, CertifiedLinearModel):
    """Linear support vector regression, fitted to a certified optimum.

    It minimises `C Σ weight × loss + |w|² / 2`. Unlike scikit-learn's, the intercept is free.

    Parameters
    ----------
    epsilon : float, default=0.0
        An error of at most this size costs nothing. It is in the units of y.
    tol : float or None, default=None
        The largest relative duality gap. None is 1e-4 for the plain loss and 1e-6 for the squared one.
    C : float, default=1.0
        The weight of the loss against the penalty.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        `max(0, |error| - epsilon)`, or its square.
    fit_intercept : bool, default=True
    max_iter : int, default=-1
        The most iterations, or -1 for no limit.
    verbose : int, default=0
        If not 0, print the routes that the fit took, and its gap.
    dual, intercept_scaling, random_state
        Accepted as in scikit-learn. They do not change the answer.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,), or 0.0 without an intercept
    certificate_ : Certificate
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _fitted_mark = "coef_"
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **CertifiedLinearModel._rules,
        "C": rules.POSITIVE,
        "epsilon": rules.NON_NEGATIVE,
        "tol": rules.NON_NEGATIVE | rules.NONE,
        "loss": rules.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    epsilon: float
    loss: str
    tol: float | None

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float | None = None,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
        max_iter: int = -1,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the optimum.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            An integer weight equals repeating the row.
        """
        self._begin_fit()
        refuse_dask(X, "LinearSVR.fit")
        X = check_rows(self, to_host(X), reset=True)
        targets = check_real_targets(self, y, X.shape[0])
        weights = check_weights(sample_weight, len(targets))
        X, columns = Columns.without_empty(X)
        with self._explaining_failure():
            solution = self._solve(X, targets, weights)
        self._print_routes([solution])
        coef = columns.widen(solution.coef)[0]
        self.n_iter_ = solution.n_iter
        self.certificate_ = solution.certificate
        self.intercept_ = coef[-1:].copy() if self.fit_intercept else 0.0
        self.coef_ = coef[:-1].copy()
        self._warn_unless_converged(self.certificate_, self.n_iter_)
        return self

    def _solve(self, X: MatrixLike, targets: Array, weights: Array) -> newton.Solution:
        """The engine's widths are made for margins near 1, so it gets targets of about that size."""
        origin = float(np.median(targets[weights > 0])) if self.fit_intercept else 0.0
        deviations = np.where(weights > 0, targets - origin, 0.0)
        unit = 2.0 ** math.frexp(float(np.average(np.abs(deviations), weights=weights)))[1]
        if self.loss == "epsilon_insensitive":
            loss = EpsilonInsensitive(NO_WIDTH, 1.0, float(self.epsilon) / unit)
            C = self.C / unit
            usual_tol = 1e-4
        else:
            loss = EpsilonInsensitive(*SQUARED_HINGE, float(self.epsilon) / unit)
            C = self.C
            usual_tol = 1e-6
        rows = LocalRows(
            training_storage(X),
            (deviations > 0).astype(np.intp),
            weights,
            has_intercept=self.fit_intercept,
            n_classes=2,
            targets=deviations / unit,
        )
        tol = usual_tol if self.tol is None else self.tol
        solution = newton.minimise(rows, loss, C=C, tol=tol, max_iter=self._iteration_limit())
        coef = unit * solution.coef
        coef[0, -1] += origin
        return solution.with_objective_times(unit * unit)._replace(coef=coef)

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """`X @ coef_ + intercept_`."""
        return self._linear_scores(X)[0]
