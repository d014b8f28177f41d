"""The `summary` method of the likelihood models."""

import math
from typing import Any

import numpy as np
from narwhals.dependencies import is_dask_dataframe, is_pandas_dataframe
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from separatrix._math.losses import Logistic, Loss, Softmax
from separatrix._math.penalty import Penalty
from separatrix._models.inference.request import Request, require_same_classes
from separatrix._models.inference.results import Summary
from separatrix._models.inference.summarise import summarise
from separatrix._models.inference.terms import Terms
from separatrix._models.linear.fitting import CertifiedLinearClassifier
from separatrix._models.linear.training import training_set
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import working_on
from separatrix._solvers.inference.estimate import Estimate
from separatrix._solvers.inference.likelihood import Likelihood
from separatrix._solvers.newton.problem import Solution

_ADVICE = "A summary needs the rows, weights and offsets of the fit, and a fit that converged."


class Summarised(CertifiedLinearClassifier):
    """A model that maximises a likelihood, by default the logistic one, less a penalty."""

    firth = False
    l1_ratio: float
    tol: float

    def _loss(self, n_classes: int) -> Loss:
        return Logistic() if n_classes == 2 else Softmax()

    def _penalty(self) -> Penalty:
        return Penalty.of(self.C, self.l1_ratio)

    def _conclude(self, solution: Solution, classes: Array) -> None:
        self.n_iter_ = np.array([solution.n_iter], np.int32)
        self._publish(solution.coef, solution.certificate, classes)
        if len(classes) > 2:
            self.intercept_ -= self.intercept_.mean()

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        cov: str = "classical",
        groups: ArrayLike | None = None,
        level: float = 0.95,
        *,
        offset: ArrayLike | None = None,
        intervals: str = "wald",
        reference: Any = None,
    ) -> Summary:
        """Standard errors, tests, intervals, marginal effects and measures of fit.

        A penalised fit gets posterior intervals, and no tests.

        Parameters
        ----------
        X, y, sample_weight, offset
            As they were given to `fit`. A weight counts as that many rows.
        cov : {"classical", "HC0", "HC1", "HC3", "cluster"}, default="classical"
            The inverse of the observed information, or one of the sandwich estimators.
        groups : array-like of shape (n_samples,), optional
            Each row's cluster, for `cov="cluster"`.
        level : float, default=0.95
            The coverage of the intervals.
        intervals : {"wald", "profile"}, default="wald"
            "profile" takes intervals and p-values from the profile likelihood, which with `firth=True` is
            the penalised one. It refits the model several times for each coefficient.
        reference : class, optional
            The class with which the others are compared. By default it is `classes_[0]`.

        Returns
        -------
        Summary

        Raises
        ------
        ValueError
            If the model is not the optimum for these rows.
        """
        backend = "pandas" if is_pandas_dataframe(X) or is_dask_dataframe(X) else "polars"
        request = Request(cov, groups, level, intervals, reference, backend)
        with working_on("cpu", X):
            return self._summary(X, y, sample_weight, offset, request)

    def _summary(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        request: Request,
        terms: Terms | None = None,
    ) -> Summary:
        check_is_fitted(self)
        request.check(penalised=any(self._penalty()))
        training = training_set(self, X, y, sample_weight, offset, request.groups, reset=False)
        require_same_classes(training.classes, self.classes_)
        terms = terms or Terms.plain(self._column_names())
        with self._explaining_failure(training):
            return summarise(
                self._estimate(Likelihood(training.rows(), self._loss(len(self.classes_))), terms),
                terms,
                request,
                title=self._title(),
                classes=self.classes_.tolist(),
                class_weights=training.class_weights,
                has_offsets=offset is not None,
            )

    def _title(self) -> str:
        strength = sum(self._penalty())
        penalty = f"C={1 / strength:.4g}" if strength else "Firth's penalty" if self.firth else "no penalty"
        return f"{type(self).__name__}, {penalty}"

    def _column_names(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_.tolist()
        return [f"x{j}" for j in range(self.n_features_in_)]

    def _estimate(self, likelihood: Likelihood, terms: Terms) -> Estimate:
        """Away from the optimum the standard errors would look sound, and mean nothing."""
        coef, order = np.column_stack([self.coef_, self.intercept_]), np.argsort(terms.is_baseline, kind="stable")
        try:
            estimate = Estimate(likelihood, coef, self._penalty(), firth=self.firth, order=order)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"The model is not at a strict maximum of the likelihood of these rows. {_ADVICE}"
            ) from None
        objective = estimate.expansion.loss + estimate.penalty.value(self.coef_)
        gap = min(self.tol, self.certificate_.gap) if hasattr(self, "certificate_") else 0.0
        if not (decrement := estimate.decrement()) <= 0.01 + 4 * gap * objective:
            raise ValueError(
                f"The model is {math.sqrt(decrement):.2g} standard errors from the optimum for these rows. {_ADVICE}"
            )
        return estimate
