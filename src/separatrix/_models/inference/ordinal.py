"""The summary of `OrdinalRegression`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.cumulative import LINKS
from separatrix._models.inference.design import DesignInfo
from separatrix._models.inference.reporting import OrdinalReporting
from separatrix._models.inference.request import Request, require_same_classes
from separatrix._models.inference.results import Summary
from separatrix._models.inference.summarise import FitFacts, estimate_at, not_a_maximum, summarise
from separatrix._rows.inference.outcomes import OrderedClass
from separatrix._rows.input.groups import number_groups
from separatrix._runtime.arrays import Matrix
from separatrix._runtime.linalg import blas_threads
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.inference.covariance import Observations
from separatrix._solvers.inference.ordinal import OrdinalEstimate
from separatrix._solvers.ordinal.problem import OrdinalProblem

if TYPE_CHECKING:
    from separatrix._models.ordinal.regression import OrdinalRegression


def summarise_ordinal(
    model: "OrdinalRegression",
    X: Matrix,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    offset: ArrayLike | None,
    request: Request,
    design: DesignInfo | None,
) -> Summary:
    X = model._rows_to_predict(X)
    request.check()
    design = design or DesignInfo.of_estimator(model, model.n_features_in_)
    training = model._training(X, y, sample_weight, offset, model.classes_.tolist())
    rows = training.rows
    edges = np.concatenate([[-np.inf], model.thresholds_, [np.inf]])
    had_weight = edges[:-1] < edges[1:]
    require_same_classes(training.classes[training.has_weight], model.classes_[had_weight])
    if not rows.n_thresholds:
        raise ValueError("Only one class has weight, so there is nothing to summarise.")
    classes = model.classes_[had_weight].tolist()
    problem = OrdinalProblem(rows, LINKS[model.link], model._penalty())
    parameters = np.append(model.coef_, edges[1:][had_weight][:-1] - rows.centre @ model.coef_)
    clusters = None if request.groups is None else number_groups(request.groups, X.shape[0])[rows.kept]
    with blas_threads():
        try:
            build = partial(OrdinalEstimate, problem, clusters=clusters, order=design.preferred_order)
            estimate = estimate_at(parameters, build, design, rows.n_rows)
        except NotFiniteError:
            raise not_a_maximum() from None
        outcome = OrderedClass(problem.link, estimate.thresholds)
        if sample_weight is None:
            observations = Observations.unweighted(estimate.blocks, outcome, training.class_weights, rows.n_rows)
        else:
            observations = Observations.of(estimate.blocks, outcome, training.class_weights, request.are_counts)
        facts = FitFacts(
            model=type(model).__name__,
            link=model.link,
            classes=classes,
            X=X,
            excess=min(model.tol, model.certificate_.gap) * (estimate.loss + problem.penalty.value(model.coef_[None])),
            has_weights=sample_weight is not None,
            has_offsets=offset is not None,
        )
        reporting = OrdinalReporting(design, rows.centre, classes, is_reversed=request.reference_among(classes) == 1)
        return summarise(estimate, observations, reporting, facts, request)
