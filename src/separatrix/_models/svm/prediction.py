"""What a fitted kernel SVM computes from its public attributes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from separatrix._math import pairwise
from separatrix._math.kernels import KERNELS, Kernel
from separatrix._models.base import Classifier
from separatrix._models.derived import while_identical
from separatrix._models.placement import row_by_row
from separatrix._rows.kernel.base import pieces
from separatrix._rows.kernel.expansion import (
    CallableExpansion,
    Expansion,
    LinearExpansion,
    PrecomputedExpansion,
)
from separatrix._rows.kernel.given import count_examples, take_examples
from separatrix._rows.kernel.tiles import Terms
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import is_on_device, working_on

_BATCH_VALUES = 2**21  # Bounds the memory that prediction takes, whatever the number of rows.


def _has_probabilities(model: "KernelClassifier") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class KernelClassifier(Classifier):
    kernel: Any
    degree: int
    coef0: float
    probability: bool
    decision_function_shape: str
    break_ties: bool

    gamma_: float
    support_: Array
    support_vectors_: Any
    n_support_: Array
    dual_coef_: Matrix
    coef_: Matrix
    intercept_: Array
    margin_: Any
    probA_: Array
    probB_: Array
    tie_order_: Array | None = None  # Only of a model from LIBSVM, where a tie goes to the class that came first.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    @row_by_row
    def predict(self, X: Any) -> Array:
        """The class of each row: the likeliest with `probability=True`, else the one that wins most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self._in_batches(X, lambda batch: self.classes_.take(self._predict_batch(batch)))

    @row_by_row
    def decision_function(self, X: Any) -> Array:
        """For two classes, a value that is positive for `classes_[1]`; else see `decision_function_shape`.

        With `probability=True` the values are log-odds, or for "ovr" log-probabilities.
        """
        return self._in_batches(X, self._decide_batch)

    @row_by_row
    def distance(self, X: Any) -> Array:
        """The signed distance to the boundary in feature space.

        With more than two classes, it is the distance to the winning class's nearest boundary.
        """
        return self._in_batches(X, self._measure_batch)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class."""
        return self._in_batches(X, lambda batch: np.exp(self._log_probabilities(self._pair_values(batch))).T)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability."""
        return self._in_batches(X, lambda batch: self._log_probabilities(self._pair_values(batch)).T)

    def _predict_batch(self, X: Any) -> Array:
        if self._is_calibrated:
            return np.asarray(np.exp(self._log_probabilities(self._pair_values(X))).argmax(axis=0))
        sums, errors = self._expansion(X).rough_sums(X)
        winners = self._winners(self._add_intercepts(sums))
        if errors is not None:  # A class that beats every other by more than the error is certain.
            lead = pairwise.against_others(sums, winners, len(self.classes_)).min(axis=0)
            if len(doubtful := np.flatnonzero(~(lead > errors))):
                winners[doubtful] = self._winners(self._pair_values(X[doubtful]))
        elif math.isnan(sums.max()):
            raise _overflow()
        return winners

    def _decide_batch(self, X: Any) -> Array:
        values, count = self._pair_values(X), len(self.classes_)
        if count > 2 and self.decision_function_shape == "ovr":
            return (self._log_probabilities(values) if self._is_calibrated else pairwise.one_vs_rest(values, count)).T
        values = self._log_odds(values) if self._is_calibrated else values
        return values.T if count > 2 else -values[0]

    def _measure_batch(self, X: Any) -> Array:
        values, count = self._pair_values(X), len(self.classes_)
        distances = np.multiply(values, np.reshape(self.margin_, (-1, 1)), out=np.zeros_like(values), where=values != 0)
        if count == 2:
            return -distances[0]
        winners = self._log_probabilities(values).argmax(axis=0) if self._is_calibrated else self._winners(values)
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

    def _pair_values(self, X: Any) -> Array:
        """A row for each pair of classes, positive where it favours the first."""
        values = self._expansion(X).sums(X)
        if math.isnan(values.max(initial=0)):
            raise _overflow()
        return self._add_intercepts(values)

    def _add_intercepts(self, sums: Array) -> Array:
        sums += -self.intercept_.item() if len(sums) == 1 else self.intercept_[:, None]
        return sums

    def _log_odds(self, values: Array) -> Array:
        if not len(self.probA_):
            raise NotFittedError("This model was fitted with probability=False. Fit it again to get probabilities.")
        return np.asarray(-(self.probA_[:, None] * values + self.probB_[:, None]))

    def _log_probabilities(self, values: Array) -> Array:
        odds = self._log_odds(values)
        if len(odds) == 1:
            return np.asarray(log_expit(np.concatenate([odds, -odds])))
        return np.asarray(np.log(pairwise.couple(odds, len(self.classes_))))

    @property
    def _is_calibrated(self) -> bool:
        return bool(self.probability and len(self.probA_))

    @property
    def _sign(self) -> int:
        """scikit-learn turns the sign of a single pair round, so that positive means `classes_[1]`."""
        return -1 if len(self.intercept_) == 1 else 1

    def _in_batches(self, X: Any, compute: Callable[[Any], Array]) -> Array:
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        if callable(self.kernel) and not is_numeric_matrix(X):
            check_is_fitted(self)
            width = 0
        else:
            X, width = self._rows_to_predict(X), min(self.n_features_in_, 1024) // 4
        count, size = count_examples(X), max(256, _BATCH_VALUES // (len(self.classes_) ** 2 + width + 16))
        if count <= size and self.device == "cpu":
            return compute(X)
        with working_on(self.device, X):
            return np.concatenate([compute(take_examples(X, slice(*piece))) for piece in pieces(0, count, size)])

    def _built_in_kernel(self) -> Kernel:
        return KERNELS[self.kernel](self.gamma_, float(self.coef0), int(self.degree))

    def _expansion(self, X: Any) -> Expansion:
        if self.kernel == "linear" and not sp.issparse(self.coef_):  # Never kept, so that a change to coef_ counts.
            return LinearExpansion(self._sign * self.coef_)
        if self.kernel == "linear":
            return while_identical(self, [self.coef_], lambda: LinearExpansion(self._sign * self.coef_))
        device = "cuda" if is_on_device(X) else self.device
        sources = self.dual_coef_, self.support_vectors_, self.kernel, self.gamma_, self.coef0, self.degree, device
        return while_identical(self, sources, lambda: self._build_expansion(device))

    def _build_expansion(self, device: str) -> Expansion:
        weights = self.dual_coef_.toarray() if sp.issparse(self.dual_coef_) else self.dual_coef_
        terms = Terms(
            np.ascontiguousarray(self._sign * weights, np.float64),
            np.concatenate([[0], self.n_support_]).cumsum(dtype=np.intp),
            pairwise.pairs_of_class(len(self.n_support_))[0],
        )
        if callable(self.kernel):
            return CallableExpansion(terms, self.support_vectors_, self.kernel)
        if self.kernel == "precomputed":
            return PrecomputedExpansion(terms, self.support_)
        return open_rows(self.support_vectors_, device).expansion(self._built_in_kernel(), terms)


def is_numeric_matrix(X: Any) -> bool:
    return bool(sp.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"))


def _overflow() -> ValueError:
    return ValueError("X holds values so large that the kernel overflows.")
