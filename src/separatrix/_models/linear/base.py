"""Prediction from `coef_`, `intercept_` and `classes_`, for every linear model."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from separatrix._math.losses import Logistic
from separatrix._models.base import Classifier, Estimator
from separatrix._models.placement import row_by_row
from separatrix._rows.input.matrices import MatrixLike, require_finite
from separatrix._rows.input.targets import check_offset
from separatrix._rows.linear.scores import linear_scores, softmax, two_class_probabilities, winners
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix

_LARGEST_SCORE = 1e300


class LinearModel(Estimator):
    """A model with the scores `X @ coef_.T + intercept_`."""

    coef_: Array
    intercept_: Any

    def _coefficients(self) -> tuple[Array, Array]:
        """`coef_` and `intercept_` with a line and an entry for each score, in whatever form a user has set them."""
        coef = self.coef_
        intercepts = self.intercept_
        if type(coef) is not np.ndarray or coef.dtype != np.float64:
            coef = np.asarray(as_dense(coef), np.float64)
        coef = coef if coef.ndim == 2 else coef.reshape(1, -1)
        if type(intercepts) is not np.ndarray or intercepts.shape != coef.shape[:1]:
            if np.size(intercepts) not in (1, len(coef)):
                raise ValueError(f"intercept_ has shape {np.shape(intercepts)}, but coef_ has shape {coef.shape}.")
            intercepts = np.broadcast_to(np.ravel(intercepts), len(coef))
        return coef, intercepts

    def _linear_scores(self, X: MatrixLike) -> Array:
        """A fresh array of shape (n_scores, n_samples)."""
        X = self._rows_to_predict(X, finite=False, csc=True)
        coef, intercepts = self._coefficients()
        if coef.shape[1] != X.shape[1]:
            raise ValueError(f"coef_ has {coef.shape[1]} columns, but X has {X.shape[1]}.")
        return finite_scores(self, X, coef, intercepts)


class LinearClassifier(Classifier, LinearModel):
    """It has one score for two classes, and else one for each."""

    @row_by_row
    def decision_function(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The score of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        offset : array-like of the result's shape, optional
            A known term to add to the scores. A model that was fitted with one needs one.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a positive score stands for `classes_[1]`.
        """
        scores = self._decisions(X, offset)
        return scores[0] if len(scores) == 1 else scores.T

    @row_by_row
    def predict(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The class of each row. The parameters are those of `decision_function`."""
        if offset is None:
            return self._classes_by_score(X, lambda rows: self._decisions(rows, None))
        return self._best_classes(self._decisions(X, offset))

    @row_by_row
    def distance(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The Euclidean distance of each row from the decision boundary.

        With two classes it is signed like `decision_function`. With more, it is the distance to the
        nearest boundary of the predicted class. It is infinite where there is no boundary.
        """
        scores = self._scores(X, offset)
        coef = self._coefficients()[0]
        if len(scores) == 1:
            return _per_length(scores[0] - self._threshold(), row_lengths(coef))
        best = winners(scores)
        distances = np.empty(len(best))
        for k in np.unique(best):
            rows = best == k
            rivals = np.arange(len(coef)) != k
            leads = scores[k, rows] - scores[rivals][:, rows]
            distances[rows] = _per_length(leads, row_lengths(coef[k] - coef[rivals])[:, None]).min(axis=0)
        return distances

    def sparsify(self) -> Self:
        """Hold `coef_` as a CSR matrix, which makes a lasso's pickle smaller. Predictions get no faster."""
        check_is_fitted(self)
        self.coef_ = sp.csr_matrix(self._coefficients()[0])
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = as_dense(self.coef_)
        return self

    def _threshold(self) -> float:
        """The score at which two classes meet."""
        return 0.0

    def _decisions(self, X: MatrixLike, offset: ArrayLike | None) -> Array:
        return self._scores(X, offset)

    def _scores(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """A fresh array of shape (n_scores, n_samples)."""
        scores = self._linear_scores(X)
        if len(self.classes_) != max(len(scores), 2):
            raise ValueError(
                f"coef_ has shape {np.shape(self.coef_)}, which does not suit {len(self.classes_)} classes."
            )
        add_offset(self, scores, offset)
        return scores


class LogisticProbabilities(LinearClassifier):
    """A linear classifier whose probabilities are the logistic function, or the softmax, of its scores."""

    @row_by_row
    def predict_proba(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return self._probabilities(self._scores(X, offset), log=False).T

    @row_by_row
    def predict_log_proba(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The logarithm of `predict_proba`, accurate where that rounds to 0 or 1."""
        return self._probabilities(self._scores(X, offset), log=True).T

    def _probabilities(self, scores: Array, *, log: bool) -> Array:
        return logistic_probabilities(scores, log=log)


def logistic_probabilities(scores: Array, *, log: bool) -> Array:
    """Shape (n_classes, n_samples), from C-ordered scores of shape (n_scores, n_samples), which it spoils."""
    if len(scores) == 1:
        return two_class_probabilities(Logistic(), scores[0], log=log)
    return softmax(scores, log=log)


def add_offset(model: Classifier, scores: Array, offset: ArrayLike | None) -> None:
    if offset is not None:
        scores += check_offset(offset, scores.shape)
    elif model.__dict__.get("has_offset_"):
        raise ValueError(
            f"{type(model).__name__} was fitted with an offset, so it needs one to predict. "
            "Pass offset=, with zeros if the rows have none."
        )


def finite_scores(model: Classifier, X: Matrix, coef: Array, intercepts: Array) -> Array:
    """`linear_scores`, with an error for input that is not finite, and without overflow."""
    scores, finite = linear_scores(X, coef, intercepts)
    if finite:
        return scores
    require_finite(model, X)
    if not np.isfinite(coef).all() or np.isnan(intercepts).any():
        raise ValueError("coef_ or intercept_ holds values that are not finite.")
    return _saturated_scores(X, coef, intercepts, scores)


def _saturated_scores(X: Matrix, coef: Array, intercepts: Array, scores: Array) -> Array:
    """Mend the rows whose scores overflowed, keeping the order of the classes."""
    rows = np.flatnonzero(~np.isfinite(scores).all(axis=0))
    shrink = 2.0**-600
    small = linear_scores(X[rows].astype(np.float64) * shrink, coef, intercepts * shrink)[0]
    scores[:, rows] = small / np.maximum(shrink, np.abs(small).max(axis=0) / _LARGEST_SCORE)
    return scores


def row_lengths(vectors: Array) -> Array:
    """Row norms whose squares may underflow."""
    unit = np.maximum(np.abs(vectors).max(axis=1), np.finfo(float).tiny)
    return unit * np.linalg.norm(vectors / unit[:, None], axis=1)


def _per_length(leads: Array, lengths: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(leads == 0, 0.0, leads / lengths)
