"""The `summary` method of the likelihood models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from separatrix._math.label import Label
from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._models.linear.fitting import CertifiedLinearClassifier
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Matrix

if TYPE_CHECKING:  # The rest is imported with the first summary, since most programs make none.
    from separatrix._models.inference.design import DesignInfo
    from separatrix._models.inference.request import Request
    from separatrix._models.inference.results import Summary


class Summarised(CertifiedLinearClassifier):
    """A model that maximises a likelihood, less a penalty."""

    firth = False
    l1_ratio: float
    tol: float

    def _loss(self, n_classes: int) -> Loss:
        raise NotImplementedError

    def _penalty(self) -> Penalty:
        raise NotImplementedError

    def summary(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        cov: str | None = None,
        groups: ArrayLike | None = None,
        level: float = 0.95,
        *,
        weights: str | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        intervals: str = "wald",
        reference: Label | None = None,
    ) -> Summary:
        """Standard errors, tests, intervals, marginal effects and measures of fit.

        A penalised fit gets posterior intervals, and no tests.

        Parameters
        ----------
        X, y, sample_weight, offset, trials
            As they were given to `fit`.
        cov : {"classical", "HC0", "HC1", "HC3", "cluster"}, optional
            The inverse of the observed information, or one of the sandwich estimators. By default it is
            "cluster" with `groups`, "HC0" with sampling weights, and otherwise "classical".
        groups : array-like of shape (n_samples,), optional
            Each row's cluster.
        level : float, default=0.95
            The coverage of the intervals.
        weights : {"counts", "sampling"}, optional
            Whether a row stands for as many observations as its sample weight, or is one observation of a
            survey. By default the weights are counts if they are all whole.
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
        from separatrix._models.inference.request import Request

        request = Request(cov, groups, level, intervals, reference, weights).like(X)
        with open_rows(X).working():
            return self._summary(X, y, sample_weight, offset, request, trials=trials)

    def _summary(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        request: Request,
        design: DesignInfo | None = None,
        trials: ArrayLike | None = None,
    ) -> Summary:
        from separatrix._models.inference.linear import summarise_linear

        return summarise_linear(self, X, y, sample_weight, offset, request, design, trials)
