"""From `scoring` to a number for each model and fold."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from separatrix._math import metrics
from separatrix._models.parameters import NONE, Rule, Scoring, instance
from separatrix._rows.input.matrices import MatrixLike
from separatrix._runtime.arrays import Array

SCORING = instance(str, "a name") | Rule("a function", callable) | NONE

_LOWEST_SCORE = -1e300  # Scorers refuse an infinite one.

Metadata = Mapping[str, Array]  # A scorer's keywords, such as sample_weight, each with a value for every row.


def _auc(truth: Array, outputs: Array, weights: Array | None) -> float:
    area = metrics.auc(truth, outputs, weights)
    return math.nan if area is None else area


_OWN_SCORES: dict[str, tuple[str, Callable[[Array, Array, Array | None], float]]] = {
    "accuracy": ("predict", metrics.accuracy),
    "balanced_accuracy": ("predict", metrics.balanced_accuracy),
    "roc_auc": ("decision_function", _auc),
    "roc_auc_ovr": ("predict_proba", _auc),
    "neg_log_loss": ("predict_proba", lambda *held_out: -metrics.log_loss(*held_out)),
    "neg_brier_score": ("predict_proba", lambda *held_out: -metrics.brier_score(*held_out)),
}


def metadata_of(metadata: Metadata, rows: Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in metadata.items()}


def apply_scorer(
    scoring: Scoring,
    model: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    **metadata: Any,
) -> float:
    """The score of a fitted model on these rows."""
    metadata |= {} if sample_weight is None else {"sample_weight": np.asarray(sample_weight, float)}
    scoring = scoring or "accuracy"
    labels = np.asarray(y)
    if labels.ndim != 1 or getattr(model, "multilabel_", False):
        return get_scorer(scoring)(model, X, y, **metadata)
    classes = np.union1d(model.classes_, labels)
    return FoldScorer(scoring, classes, classes.searchsorted(labels), metadata).of_model(
        model, X, np.arange(len(labels))
    )


class FoldScorer:
    """Scores held-out rows of one training set. A score that is undefined on them is NaN.

    `method` names the only thing that the score reads of a model. It is None for the user's own function,
    which may read anything.
    """

    def __init__(self, scoring: Scoring, classes: Array, labels: Array, metadata: Metadata) -> None:
        self.scoring = scoring or "accuracy"
        self.classes = classes
        self.labels = labels
        self.metadata = metadata
        self.method: str | None = None
        self._own_score = None
        self._names = classes  # What the scorer knows the classes as.
        if isinstance(self.scoring, str) and self.scoring in _OWN_SCORES:
            self.method, self._own_score = _OWN_SCORES[self.scoring]
        elif isinstance(get_scorer(self.scoring), type(get_scorer("accuracy"))):
            if _lacks_its_positive_class(self.scoring, classes):
                self._names = np.arange(2)
            try:
                get_scorer(self.scoring)(_GivenAnswers(self._names), None, self._names)
            except _NoAnswersError as error:
                (self.method,) = error.args

    def of_model(self, model: BaseEstimator, X: MatrixLike, rows: Array) -> float:
        """X holds just these rows."""
        if self.method is None or not hasattr(model, self.method):
            return get_scorer(self.scoring)(
                model, X, self.classes[self.labels[rows]], **metadata_of(self.metadata, rows)
            )
        answers = getattr(model, self.method)(X)
        if self.method == "predict":
            answers = self.classes.searchsorted(answers)
        elif len(model.classes_) < len(self.classes):  # It never predicts a class that it did not train on.
            known = metrics.by_class(answers)
            answers = np.full((len(known), len(self.classes)), 0.0 if self.method == "predict_proba" else _LOWEST_SCORE)
            answers[:, self.classes.searchsorted(model.classes_)] = known
        return self.of_answers(answers, rows)

    def of_answers(self, answers: Array, rows: Array) -> float:
        """`answers` are what `method` returns for these rows, but with classes given by their numbers."""
        labels = self.labels[rows]
        metadata = metadata_of(self.metadata, rows)
        if self._own_score:
            return self._own_score(labels, answers, metadata.get("sample_weight"))
        present = np.unique(labels)
        if self.method == "predict" or len(present) == len(self.classes):
            return self._score(self._names, answers, labels, metadata)
        # A scorer matches the answers' columns to the labels that it is shown, and these lack a class.
        for complete in (self._with_weightless_rows, self._among_present_classes):
            with warnings.catch_warnings(action="ignore"):
                try:
                    score = self._score(*complete(answers, labels, metadata))
                except (ValueError, TypeError):
                    continue
            if math.isfinite(score):
                return score
        return math.nan

    def _score(self, names: Array, answers: Array, labels: Array, metadata: Metadata) -> float:
        return float(get_scorer(self.scoring)(_GivenAnswers(names), answers, names[labels], **metadata))

    def _with_weightless_rows(self, answers: Array, labels: Array, metadata: Metadata) -> tuple[Any, ...]:
        """A row of each class is added, with no weight. That leaves a mean over rows as it is."""
        rows = np.append(np.arange(len(labels)), np.zeros(len(self.classes), int))
        weights = np.append(metadata.get("sample_weight", np.ones(len(labels))), np.zeros(len(self.classes)))
        padded = metadata_of(metadata, rows) | {"sample_weight": weights}
        return self._names, answers[rows], np.append(labels, np.arange(len(self.classes))), padded

    def _among_present_classes(self, answers: Array, labels: Array, metadata: Metadata) -> tuple[Any, ...]:
        """For a mean over classes, which one without rows would make undefined."""
        present, labels = np.unique(labels, return_inverse=True)
        if len(present) < 2:
            raise ValueError("One class cannot be ranked.")
        answers = answers[:, present]
        if self.method == "predict_proba":
            answers = answers + np.finfo(float).tiny
            answers /= answers.sum(axis=1, keepdims=True)
        elif self.method == "decision_function" and len(present) == 2:
            answers = answers[:, 1] - answers[:, 0]
        return self._names[present], answers, labels, metadata


def _lacks_its_positive_class(scoring: Scoring, classes: Array) -> bool:
    """Scores such as F1 take the label 1 for the positive class. Failing that, it is to be the second of two."""
    if len(classes) != 2 or 1 in classes.tolist():
        return False
    try:
        get_scorer(scoring)(_CertainAnswers(classes), np.arange(2), classes)
    except ValueError as error:
        return "pos_label=1 " in str(error)
    except TypeError:  # It wants metadata, so it is the user's own.
        pass
    return False


class _NoAnswersError(Exception):
    """Names the method that a scorer called."""


class _GivenAnswers(ClassifierMixin, BaseEstimator):
    """Presents answers to a scorer, as the model that makes them from themselves."""

    def __init__(self, classes: Array) -> None:
        self.classes = self.classes_ = classes

    def predict(self, answers: Array | None) -> Array:
        return self.classes_.take(_given(answers, "predict"))

    def decision_function(self, answers: Array | None) -> Array:
        return _given(answers, "decision_function")

    def predict_proba(self, answers: Array | None) -> Array:
        return _given(answers, "predict_proba")

    def predict_log_proba(self, answers: Array | None) -> Array:
        return _given(answers, "predict_log_proba")


class _CertainAnswers(_GivenAnswers):
    """A model of two classes that is given the number of each row's class."""

    def predict_proba(self, answers: Array | None) -> Array:
        return np.eye(2)[_given(answers, "predict_proba")]


def _given(answers: Array | None, method: str) -> Array:
    if answers is None:
        raise _NoAnswersError(method)
    return answers
