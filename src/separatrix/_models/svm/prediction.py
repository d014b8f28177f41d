"""From the machines of a kernel classifier to labels, scores and probabilities."""

import math

import numpy as np
from scipy.special import log_expit
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from separatrix._math import pairwise
from separatrix._models.base import Classifier
from separatrix._models.placement import row_by_row
from separatrix._models.svm.base import KernelPredictor, overflow
from separatrix._rows.kernel.given import Examples
from separatrix._runtime.arrays import Array


def _has_probabilities(model: "KernelClassifier") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(Classifier, KernelPredictor):
    probability: bool
    decision_function_shape: str
    break_ties: bool

    class_weight_: Array  # Zero for a class without weight.
    margin_: float | Array
    probA_: Array
    probB_: Array
    tie_order_: Array | None = None  # Only of a model from LIBSVM, where a tie goes to the class that came first.
    decides_by_probability_ = False  # True only of a calibrated model from a file of format 1.

    @row_by_row
    def predict(self, X: Examples) -> Array:
        """The class that wins most pairs. Near a boundary, `predict_proba` may favour another."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._in_batches(X, lambda batch: self.classes_.take(self._predict_batch(batch)))

    @row_by_row
    def decision_function(self, X: Examples) -> Array:
        """For two classes, a value that is positive for `classes_[1]`; else see `decision_function_shape`."""
        return self._in_batches(X, self._decide_batch)

    @row_by_row
    def distance(self, X: Examples) -> Array:
        """The signed distance to the boundary in feature space.

        With more than two classes, it is the distance to the winning class's nearest boundary.
        """
        return self._in_batches(X, self._measure_batch)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_proba(self, X: Examples) -> Array:
        """The probability of each class."""
        return self._in_batches(X, lambda batch: np.exp(self._log_probabilities(self._machine_values(batch))).T)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_log_proba(self, X: Examples) -> Array:
        """The logarithm of each class's probability."""
        return self._in_batches(X, lambda batch: self._log_probabilities(self._machine_values(batch)).T)

    def _predict_batch(self, X: Examples) -> Array:
        if self.decides_by_probability_:
            return np.asarray(np.exp(self._log_probabilities(self._machine_values(X))).argmax(axis=0))
        sums, errors = self._expansion(X).rough_sums(X)
        winners = self._winners(self._add_intercepts(sums))
        if errors is not None:  # A class that beats every other by more than the error is certain.
            leads = pairwise.against_others(sums, winners, len(self.classes_))
            masses = errors.masses[pairwise.pairs_of_class(len(self.classes_))[0][winners].T]
            with np.errstate(over="ignore", invalid="ignore"):
                is_certain = (leads > masses * errors.roundings).all(axis=0)
            if len(doubtful := np.flatnonzero(~is_certain)):
                winners[doubtful] = self._winners(self._machine_values(X[doubtful]))
        elif math.isnan(sums.max()):
            raise overflow()
        return winners

    def _decide_batch(self, X: Examples) -> Array:
        values = self._machine_values(X)
        count = len(self.classes_)
        if count > 2 and self.decision_function_shape == "ovr":
            return (
                self._log_probabilities(values) if self.decides_by_probability_ else pairwise.one_vs_rest(values, count)
            ).T
        values = self._log_odds(values) if self.decides_by_probability_ else values
        return values.T if count > 2 else -values[0]

    def _measure_batch(self, X: Examples) -> Array:
        values = self._machine_values(X)
        count = len(self.classes_)
        distances = np.multiply(values, np.reshape(self.margin_, (-1, 1)), out=np.zeros_like(values), where=values != 0)
        if count == 2:
            return -distances[0]
        winners = (
            self._log_probabilities(values).argmax(axis=0) if self.decides_by_probability_ else self._winners(values)
        )
        return np.asarray(pairwise.against_others(distances, winners, count).min(axis=0))

    def _winners(self, values: Array) -> Array:
        if len(values) == 1:
            return (values[0] < 0).astype(np.intp)
        rank = pairwise.one_vs_rest if self.break_ties else pairwise.votes
        ranks = rank(values, len(self.classes_))
        if self.tie_order_ is None:
            return np.asarray(ranks.argmax(axis=0))
        return np.asarray(self.tie_order_[ranks[self.tie_order_].argmax(axis=0)])

    def _begin_fit(self) -> None:
        super()._begin_fit()
        self.__dict__.pop("tie_order_", None)
        self.__dict__.pop("decides_by_probability_", None)

    def _log_odds(self, values: Array) -> Array:
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False. Fit it again.")
        return np.asarray(-(self.probA_[:, None] * values + self.probB_[:, None]))

    def _log_probabilities(self, values: Array) -> Array:
        odds = self._log_odds(values)
        if len(odds) == 1:
            return np.asarray(log_expit(np.concatenate([odds, -odds])))
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(pairwise.couple(odds, self.class_weight_ > 0)))
