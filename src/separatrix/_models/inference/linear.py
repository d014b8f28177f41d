"""The summary of a linear model that maximises a likelihood."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from separatrix._math.links import Cauchit
from separatrix._math.losses import ComplementaryLogLog, Logistic, Loss, Probit, Softmax
from separatrix._models.inference.design import DesignInfo
from separatrix._models.inference.reporting import ClassReporting
from separatrix._models.inference.request import Request, require_same_classes
from separatrix._models.inference.results import Summary
from separatrix._models.inference.summarise import FitFacts, estimate_at, summarise
from separatrix._models.linear.weightless import without_weightless_classes
from separatrix._models.trials import Trials
from separatrix._rows.inference.outcomes import Binomial, OneClass
from separatrix._rows.input.groups import number_groups
from separatrix._rows.input.matrices import check_rows
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host
from separatrix._runtime.linalg import blas_threads
from separatrix._solvers.inference.covariance import Observations
from separatrix._solvers.inference.likelihood import Likelihood
from separatrix._solvers.inference.linear import LinearEstimate

if TYPE_CHECKING:
    from separatrix._models.inference.method import Summarised

_LINK_NAMES = {
    Logistic: "logit",
    Softmax: "logit",
    Probit: "probit",
    ComplementaryLogLog: "cloglog",
    Cauchit: "cauchit",
}


def summarise_linear(
    fitted: "Summarised",
    X: Matrix,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    request: Request,
    design: DesignInfo | None = None,
    trials: ArrayLike | None = None,
) -> Summary:
    check_is_fitted(fitted)
    request.check()
    model = without_weightless_classes(fitted)
    design = design or DesignInfo.of_estimator(fitted, fitted.n_features_in_)
    grouped = None if trials is None else Trials.checked(X, y, trials, sample_weight)
    if grouped is None:
        training = open_rows(X).training_set(model, y, sample_weight, offset, request.groups, reset=False)
    else:
        doubled, labels, counts, offsets = grouped.by_outcome(X, offset)
        training = open_rows(doubled).training_set(model, labels, counts, offsets, reset=False)
    require_same_classes(training.classes, model.classes_)
    classes = model.classes_.tolist()
    loss = fitted._loss(len(classes))
    class_weights = training.class_weights
    with fitted._explaining_failure(training):
        rows = training.rows()
    likelihood = Likelihood(rows, loss)
    with fitted._explaining_failure(training), blas_threads(likelihood.pass_flops):
        estimate = _estimate(model, likelihood, design)
        if grouped is not None:
            observations = _binomial_rows(fitted, estimate, X, offset, grouped, class_weights, request)
        elif sample_weight is None:
            observations = Observations.unweighted(rows, OneClass(loss), class_weights, rows.n_rows)
        else:
            observations = Observations.of(rows, OneClass(loss), class_weights, request.are_counts)
        reference = request.reference_among(classes)
        reporting = ClassReporting(design, estimate.centre, fitted.fit_intercept, classes, reference)
        gap = min(fitted.tol, fitted.certificate_.gap) if hasattr(fitted, "certificate_") else 0.0
        facts = FitFacts(
            model=type(fitted).__name__,
            link=_link_name(loss),
            classes=classes,
            X=X,
            excess=gap * (estimate.loss + estimate.penalty.value(model._coefficients()[0])),
            has_weights=sample_weight is not None,
            has_offsets=offset is not None,
            trials=grouped,
        )
        return summarise(estimate, observations, reporting, facts, request)


def _estimate(model: "Summarised", likelihood: Likelihood, design: DesignInfo) -> LinearEstimate:
    fitted = np.column_stack(model._coefficients())
    parameters = likelihood.parameters(fitted)

    def build(at: Array) -> LinearEstimate:
        coef = fitted if at is parameters else likelihood.coefficients(at)  # A lasso's zeros must stay exact.
        return LinearEstimate(likelihood, coef, model._penalty(), firth=model.firth, order=design.preferred_order)

    return estimate_at(parameters, build, design, likelihood.rows.n_rows)


def _binomial_rows(
    fitted: "Summarised",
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
    blocks = estimate.blocks_of(to_host(check_rows(fitted, X, reset=False)), weights, offsets)
    blocks = replace(blocks, labels=trials.counts * class_weights, clusters=clusters)
    return Observations.of(blocks, Binomial(estimate.likelihood.loss), None, request.are_counts)


def _link_name(loss: Loss) -> str:
    """The others are distributions of SciPy."""
    return _LINK_NAMES.get(type(loss)) or loss.frozen.dist.name
