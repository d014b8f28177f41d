"""From a fitted model and its table to their summary."""

import copy

import numpy as np

from separatrix._models.inference.request import Request
from separatrix._models.inference.results import Summary
from separatrix._tables.labels import Examples
from separatrix._workflow.parts import positions_of_labels
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.summary.design import design_of, scales_each_column
from separatrix._workflow.summary.sample import ObservedRows


def require_summary(predictor: Predictor) -> None:
    if not hasattr(predictor.estimator, "summary"):
        raise ValueError(
            f"{type(predictor.estimator).__name__} has no likelihood to summarise. "
            "Fit the model with --model logistic, probit or ordinal, and for p-values --set C=inf."
        )
    for step in predictor.transformers:
        if not scales_each_column(step):
            raise ValueError(
                f"The model's {type(step).__name__} may mix the table's columns, so it has no coefficients in their "
                "own units. Use TableEncoder, or call the last step's summary on the transformed rows."
            )


def sample_for(predictor: Predictor, examples: Examples) -> ObservedRows:
    return ObservedRows.of(examples, predictor.parts.estimator.classes_)


def summarise_table(predictor: Predictor, examples: Examples, request: Request) -> Summary:
    return summarise_sample(predictor, sample_for(predictor, examples), request)


def summarise_sample(predictor: Predictor, sample: ObservedRows, request: Request) -> Summary:
    """The sample's groups are the clusters, unless the request is for errors that have none."""
    model = copy.copy(predictor.parts.estimator)
    if predictor.encoder:
        sample = sample._replace(rows=predictor.encoder.read(sample.rows))
    if request.cov in (None, "cluster") and request.intervals != "profile":
        request = request._replace(groups=sample.groups)
    request = request._replace(reference=_reference(predictor, request))
    X = predictor.transform(sample.rows)
    design = design_of(predictor, sample)
    return model._summary(X, sample.y, sample.weights, sample.offsets, request, design, sample.trials)


def _reference(predictor: Predictor, request: Request) -> str | int | float | None:
    """As the model spells it. By default it is the class that is not the positive one."""
    classes = predictor.parts.estimator.classes_
    if request.reference is None:
        is_reversed = len(classes) == 2 and predictor.positive == 0
        return classes.tolist()[1] if is_reversed else None
    (place,) = positions_of_labels(np.array([request.reference]), classes)
    return classes.tolist()[place] if place >= 0 else request.reference
