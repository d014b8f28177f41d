"""The `summary` method of the likelihood models."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from separatrix._math.links import Cauchit
from separatrix._math.losses import ComplementaryLogLog, Logistic, Loss, Probit, Softmax
from separatrix._math.penalty import Penalty
from separatrix._models.groups import number_groups
from separatrix._models.inference.design import Design
from separatrix._models.inference.reporting import ClassReporting
from separatrix._models.inference.request import Label, Request, require_same_classes
from separatrix._models.inference.results import Summary
from separatrix._models.inference.summarise import FitFacts, not_a_maximum, summarise
from separatrix._models.linear.fitting import CertifiedLinearClassifier
from separatrix._models.linear.training import training_set
from separatrix._models.linear.weightless import without_weightless_classes
from separatrix._models.trials import Trials
from separatrix._models.validation import check_rows
from separatrix._rows.inference.outcomes import Binomial, OneClass
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host, working_on
from separatrix._runtime.linalg import blas_threads
from separatrix._solvers.inference.covariance import Observations
from separatrix._solvers.inference.likelihood import Likelihood
from separatrix._solvers.inference.linear import LinearEstimate

_LINK_NAMES = {
    Logistic: "logit",
    Softmax: "logit",
    Probit: "probit",
    ComplementaryLogLog: "cloglog",
    Cauchit: "cauchit",
}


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
        request = Request(cov, groups, level, intervals, reference, weights).like(X)
        with working_on("cpu", X):
            return self._summary(X, y, sample_weight, offset, request, trials=trials)

    def _summary(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        request: Request,
        design: Design | None = None,
        trials: ArrayLike | None = None,
    ) -> Summary:
        check_is_fitted(self)
        request.check()
        model = without_weightless_classes(self)
        design = design or Design.of_estimator(self, self.n_features_in_)
        grouped = None if trials is None else Trials.checked(X, y, trials, sample_weight)
        if grouped is None:
            training = training_set(model, X, y, sample_weight, offset, request.groups, reset=False)
        else:
            training = training_set(model, *grouped.by_outcome(X, offset), reset=False)
        require_same_classes(training.classes, model.classes_)
        classes = model.classes_.tolist()
        loss = self._loss(len(classes))
        class_weights = training.class_weights
        with self._explaining_failure(training):
            rows = training.rows()
        likelihood = Likelihood(rows, loss)
        with self._explaining_failure(training), blas_threads(likelihood.pass_flops):
            estimate = model._estimate(likelihood, design)
            if grouped is not None:
                observations = self._binomial_rows(estimate, X, offset, grouped, class_weights, request)
            elif sample_weight is None:
                observations = Observations.unweighted(rows, OneClass(loss), class_weights, rows.n_rows)
            else:
                observations = Observations.of(rows, OneClass(loss), class_weights, request.are_counts)
            reference = request.reference_among(classes)
            reporting = ClassReporting(design, estimate.centre, self.fit_intercept, classes, reference)
            gap = min(self.tol, self.certificate_.gap) if hasattr(self, "certificate_") else 0.0
            facts = FitFacts(
                model=type(self).__name__,
                link=_link_name(loss),
                classes=classes,
                X=X,
                excess=gap * (estimate.loss + estimate.penalty.value(model._coefficients()[0])),
                has_weights=sample_weight is not None,
                has_offsets=offset is not None,
                trials=grouped,
            )
            return summarise(estimate, observations, reporting, facts, request)

    def _estimate(self, likelihood: Likelihood, design: Design) -> LinearEstimate:
        coef = np.column_stack(self._coefficients())
        try:
            return LinearEstimate(likelihood, coef, self._penalty(), firth=self.firth, order=design.preferred_order)
        except np.linalg.LinAlgError:
            raise not_a_maximum() from None

    def _binomial_rows(
        self,
        estimate: LinearEstimate,
        X: Matrix,
        offset: ArrayLike | None,
        trials: Trials,
        class_weights: Array,
        request: Request,
    ) -> Observations:
        """With trials a whole row is one observation, so a sandwich allows for overdispersion."""
        weights = trials.weights * trials.counts.any(axis=1)
        offsets = None if offset is None else np.asarray(to_host(offset), np.float64)
        clusters = None if request.groups is None else number_groups(request.groups, len(weights))
        blocks = estimate.blocks_of(to_host(check_rows(self, X, reset=False)), weights, offsets)
        blocks = replace(blocks, labels=trials.counts * class_weights, clusters=clusters)
        return Observations.of(blocks, Binomial(estimate.likelihood.loss), None, request.are_counts)


def _link_name(loss: Loss) -> str:
    """The others are distributions of SciPy."""
    return _LINK_NAMES.get(type(loss)) or loss.frozen.dist.name
