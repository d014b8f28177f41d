"""A model's answers for rows that it has not seen, and the figures by which `compare` and `evaluate` both judge."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._math import metrics
from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables.labels import Examples
from separatrix._workflow.parts import probabilities_decide


class HeldOut(NamedTuple):
    """Classes are given by their positions. The outputs have a column for each, of probabilities or else of scores."""

    truth: Array
    weights: Array
    predicted: Array
    outputs: Array
    are_probabilities: bool

    @classmethod
    def of(cls, estimator: BaseEstimator, X: Matrix, test: Examples) -> Self:
        """The estimator's classes are positions among those of the examples, and may lack a rare one."""
        are_probabilities = hasattr(estimator, "predict_proba")
        known = estimator.predict_proba(X) if are_probabilities else metrics.by_class(estimator.decision_function(X))
        outputs = np.full((len(known), len(test.classes)), 0.0 if are_probabilities else known.min() - 1)
        outputs[:, estimator.classes_] = known
        weights = np.ones(len(known)) if test.weights is None else test.weights
        predicted = outputs.argmax(axis=1) if probabilities_decide(estimator) else estimator.predict(X)
        return cls(test.labels, weights, predicted, outputs, are_probabilities)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        truth, weights, predicted, outputs = (np.concatenate(arrays) for arrays in list(zip(*parts, strict=True))[:4])
        return cls(truth, weights, predicted, outputs, parts[0].are_probabilities)

    def take(self, rows: Array) -> Self:
        return self._replace(
            truth=self.truth[rows],
            weights=self.weights[rows],
            predicted=self.predicted[rows],
            outputs=self.outputs[rows],
        )

    def confusion(self) -> Array:
        return metrics.confusion_matrix(self.truth, self.predicted, self.outputs.shape[1], self.weights)

    def ranking(self, position: int) -> metrics.Ranking:
        """Of one class against the rest."""
        return metrics.Ranking.of(self.truth == position, self.outputs[:, position], self.weights)

    def measure(self, name: str) -> float | None:
        """One of `MEASURES`, or None if these answers have none."""
        if name == "auc":
            return metrics.auc(self.truth, self.outputs, self.weights)
        if name == "log_loss":
            return metrics.log_loss(self.truth, self.outputs, self.weights) if self.are_probabilities else None
        return float(getattr(metrics, name)(self.truth, self.predicted, self.weights))
