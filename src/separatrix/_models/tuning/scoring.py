"""From `scoring` to a number for each model and fold."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from separatrix._math import metrics
from separatrix._models.parameters import NONE, Rule, instance
from separatrix._runtime.arrays import Array

SCORING = instance(str, "a name") | Rule("a function", callable) | NONE


def apply_scorer(scoring: Any, model: Any, X: Any, y: Any, weights: Any) -> float:
    """A scorer need not take weights unless there are some."""
    scorer = get_scorer(scoring or "accuracy")
    return scorer(model, X, y) if weights is None else scorer(model, X, y, sample_weight=weights)


_QUICK: dict[str, tuple[str, Callable[[Array, Array, Array | None], float]]] = {
    "accuracy": ("predict", metrics.accuracy),
    "balanced_accuracy": ("predict", metrics.balanced_accuracy),
    "neg_log_loss": ("predict_proba", lambda *held_out: -metrics.log_loss(*held_out)),
    "neg_brier_score": ("predict_proba", lambda *held_out: -metrics.brier_score(*held_out)),
}


class Judge:
    """Scores held-out rows of one training set.

    `method` names the only thing that the score reads of a model. It is None for the user's own function,
    which may read anything.
    """

    def __init__(self, scoring: Any, classes: Array, labels: Array, weights: Array | None) -> None:
        self.scoring, self.classes, self.labels, self.weights = scoring or "accuracy", classes, labels, weights
        self.method: str | None
        self._quick: Any
        self.method, self._quick = _QUICK.get(self.scoring if isinstance(self.scoring, str) else "", (None, None))
        if self._quick is None and isinstance(get_scorer(self.scoring), type(get_scorer("accuracy"))):
            echo = _Echo(classes)
            try:
                apply_scorer(self.scoring, echo, None, classes, None)
            except _NoAnswersError as error:
                (self.method,) = error.args

    def of_model(self, model: Any, X: Any, rows: Array) -> float:
        """X holds just these rows."""
        weights = None if self.weights is None else self.weights[rows]
        return apply_scorer(self.scoring, model, X, self.classes[self.labels[rows]], weights)

    def of_answers(self, answers: Array, rows: Array) -> float:
        """`answers` are what `method` returns for these rows, but with classes given by their numbers."""
        if self._quick is None:
            return self.of_model(_Echo(self.classes), answers, rows)
        return self._quick(self.labels[rows], answers, None if self.weights is None else self.weights[rows])


class _NoAnswersError(Exception):
    """Names the method that a scorer called."""


class _Echo(ClassifierMixin, BaseEstimator):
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


def _given(answers: Array | None, method: str) -> Array:
    if answers is None:
        raise _NoAnswersError(method)
    return answers
