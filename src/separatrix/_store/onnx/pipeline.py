"""A whole model, step by step."""

import copy
import json
from typing import Any

import numpy as np
import onnx
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from separatrix._models.closed_form.generative import Posterior
from separatrix._models.closed_form.lda import LinearDiscriminantAnalysis
from separatrix._models.linear.base import LinearClassifier, LinearModel
from separatrix._models.ordinal.regression import OrdinalRegression
from separatrix._models.svm.base import KernelPredictor
from separatrix._models.svm.prediction import KernelClassifier
from separatrix._runtime.arrays import Array
from separatrix._store.cutoff import Cutoff, without_cutoff
from separatrix._store.offset import OffsetPipeline, offset_sign
from separatrix._store.onnx import columns
from separatrix._store.onnx.answer import Answer
from separatrix._store.onnx.generative import posterior
from separatrix._store.onnx.graph import ROWS, Graph, concatenate, refusal
from separatrix._store.onnx.kernel import kernel_machine, machine_values
from separatrix._store.onnx.linear import linear, linear_values
from separatrix._store.onnx.ordinal import ordinal
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.roles import Roles

_TRANSLATIONS = {
    KernelClassifier: kernel_machine,
    LinearClassifier: linear,
    Posterior: posterior,
    OrdinalRegression: ordinal,
}
_VALUES = {
    LinearModel: linear_values,
    KernelPredictor: machine_values,
}  # For models without classes. Each gives one column.


def translate(model: BaseEstimator) -> onnx.ModelProto:
    model, cutoff = without_cutoff(model)
    steps = [step for _, step in model.steps] if type(model) in (Pipeline, OffsetPipeline) else [model]
    steps = [_checked(step) for step in steps if step not in (None, "passthrough")]
    if not steps or not hasattr(steps[-1], "predict"):
        raise refusal(model, "it does not end in a classifier or another model that predicts")
    *transformers, classifier = steps
    graph = Graph()
    if isinstance(steps[0], TableEncoder):
        X = columns.encoded(graph, transformers.pop(0))
    elif columns.text_columns(steps[0]):
        X, classifier = columns.with_text_numbered(graph, classifier)
    else:
        X = graph.input("X", float, [ROWS, _width(steps[0])], "float64 numbers, a row for each example.")
    for step in transformers:
        X = _transformed(step, X)
    if isinstance(model, OffsetPipeline):
        X, classifier = _with_offset_column(graph, X, classifier, Roles.of(model))
    metadata = {}
    if is_classifier(classifier):
        classes = _classes(classifier)
        answer = _answer(classifier, X)
        _add_outputs(graph, classifier, classes, _at_cutoff(cutoff, classifier, answer) if cutoff else answer)
        metadata["classes"] = json.dumps(classes.tolist())
    else:
        _add_single_output(graph, classifier, X)
    if not isinstance(steps[0], TableEncoder) and hasattr(steps[0], "feature_names_in_"):
        metadata["columns"] = json.dumps(list(steps[0].feature_names_in_))
    return graph.finish(type(classifier).__name__, metadata)


def _checked(step: BaseEstimator) -> Any:
    kind = type(step)
    if kind is not StandardScaler and not kind.__module__.startswith("separatrix."):
        raise ValueError(
            f"{kind.__module__}.{kind.__name__} cannot be exported to ONNX: only separatrix's own estimators, "
            "TableEncoder and StandardScaler can."
        )
    check_is_fitted(step)
    return step


def _width(step: BaseEstimator) -> int:
    """A model whose coefficients were set by hand has nothing else to tell it by."""
    return int(step.n_features_in_ if hasattr(step, "n_features_in_") else np.shape(step.coef_)[-1])


def _transformed(step: BaseEstimator, X: Any) -> Any:
    if isinstance(step, StandardScaler):
        zeros = np.zeros(step.n_features_in_)
        return columns.standardised(
            X, step.mean_ if step.with_mean else zeros, step.scale_ if step.with_std else zeros + 1
        )
    if isinstance(step, LinearDiscriminantAnalysis):
        return (X - step.xbar_) @ step.scalings_[:, : len(step.explained_variance_ratio_)]
    raise refusal(
        step, "it can only be the first step" if isinstance(step, TableEncoder) else "it is not the last step"
    )


def _with_offset_column(graph: Graph, X: Any, classifier: BaseEstimator, roles: Roles) -> tuple[Any, Any]:
    """The table's offset as one more column, with a coefficient of 1 for the positive class."""
    offsets = graph.input(str(roles.offset), float, [ROWS, 1], "float64 offsets.")
    widened = copy.copy(classifier)
    widened.has_offset_ = False
    sign = offset_sign(roles, classifier.classes_.tolist())
    widened.coef_ = np.insert(classifier.coef_, classifier.n_features_in_, sign, axis=-1)
    return concatenate([X, offsets]), widened


def _answer(classifier: BaseEstimator, X: Any) -> Answer:
    for kind, translation in _TRANSLATIONS.items():
        if isinstance(classifier, kind):
            return translation(classifier, X)
    raise refusal(classifier, "it has no translation")


def _at_cutoff(cutoff: Cutoff, classifier: BaseEstimator, answer: Answer) -> Answer:
    """As `Cutoff.decide`."""
    if cutoff.on_probability:
        values = answer.values.take(cutoff.positive)
    elif answer.decision is not None:
        values = answer.decision.take(0) * (2.0 * cutoff.positive - 1)
    elif not hasattr(classifier, "predict_proba"):
        values = answer.values.take(0) * (2.0 * cutoff.positive - 1)
    else:
        raise refusal(classifier, "its cut-off is on decision_function, and the graph gives probabilities")
    is_below = (values < cutoff.threshold).astype(np.int64)
    return answer._replace(best=is_below.look_up(np.array([cutoff.positive, 1 - cutoff.positive], np.int64)))


def _classes(classifier: BaseEstimator) -> Array:
    labels = classifier.classes_.tolist()
    classes = np.array(labels)
    if classes.dtype.kind not in "bifU" or classifier.classes_.dtype.kind in "mM":
        raise refusal(classifier, f"its classes are {classifier.classes_.dtype}, not text, numbers or Booleans")
    return np.array(labels, object) if classes.dtype.kind == "U" else classes


def _add_single_output(graph: Graph, model: BaseEstimator, X: Any) -> None:
    """Of a regressor, or of a model that finds outliers."""
    translate_values = next(function for kind, function in _VALUES.items() if isinstance(model, kind))
    values = translate_values(model, X).take(0)
    if is_regressor(model):
        graph.output("prediction", values, float, [ROWS])
    else:
        graph.output("label", (values > 0).astype(np.int64).look_up(np.array([-1, 1])), np.int64, [ROWS])
        graph.output("scores", values, float, [ROWS])


def _add_outputs(graph: Graph, classifier: BaseEstimator, classes: Array, answer: Answer) -> None:
    if getattr(classifier, "multilabel_", False):
        graph.output("label", answer.best, np.int64, [ROWS, answer.width])
    else:
        graph.output("label", answer.best.look_up(classes), classes.dtype, [ROWS])
    if answer.width == 1:
        graph.output("scores", answer.values.take(0), float, [ROWS])
    else:
        name = "probabilities" if hasattr(classifier, "predict_proba") else "scores"
        graph.output(name, answer.values, float, [ROWS, answer.width])
