"""What follows from a model of p(x | class) and P(class)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from separatrix._models.closed_form.base import ClosedForm
from separatrix._models.parameters import draw_seed, integer
from separatrix._models.placement import row_by_row
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.linear.scores import softmax
from separatrix._runtime.arrays import Array
from separatrix._runtime.warning import warn


class Posterior(ClosedForm):
    """Prediction by Bayes' rule."""

    @row_by_row
    def predict(self, X: MatrixLike) -> Array:
        """The likeliest class of each row."""
        return self._classes_by_score(X, self._posterior_scores)

    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return softmax(self._posterior_scores(X), log=False).T

    @row_by_row
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`, accurate where that rounds to 0 or 1."""
        return softmax(self._posterior_scores(X), log=True).T

    @row_by_row
    def predict_joint_log_proba(self, X: MatrixLike) -> Array:
        """ln p(x, class), of shape (n_samples, n_classes)."""
        return self._log_joint(X, complete=True).T

    def _posterior_scores(self, X: MatrixLike) -> Array:
        scores = self._log_joint(X, complete=False)
        if scores[0, scores[0].argmin()] == -np.inf:  # A row that is impossible in every class says nothing about them.
            scores[:, (scores == -np.inf).all(axis=0)] = self._log_priors()[:, None]
        return scores

    def _log_priors(self) -> Array:
        raise NotImplementedError

    def _log_joint(self, X: MatrixLike, *, complete: bool) -> Array:
        """A fresh line of ln p(x, class) for each class. Unless `complete`, less any term they share."""
        raise NotImplementedError


class Generative:
    """A density and random rows, for a classifier that has `_log_joint`, `_log_priors` and `_draw`."""

    classes_: Array
    _log_joint: Any
    _log_priors: Any
    _draw: Any

    @row_by_row
    def score_samples(self, X: MatrixLike) -> Array:
        """ln p(x) for each row: the logarithm of its density, summed over the classes."""
        return logsumexp(self._log_joint(X, complete=True), axis=0)

    def sample(self, n_samples: int = 1, y: Any = None, random_state: Any = None) -> tuple[Array, Array]:
        """Draw rows from the fitted model.

        Parameters
        ----------
        n_samples : int, default=1
        y : label or array-like of shape (n_samples,), optional
            The class of all rows, or of each. By default classes are drawn from the priors.
        random_state : int, RandomState or Generator, optional

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        y : ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        if not integer(1).allows(n_samples):
            raise ValueError(f"n_samples must be an integer of at least 1, not {n_samples!r}.")
        rng = random_state
        if not isinstance(rng, np.random.Generator):
            rng = np.random.default_rng(draw_seed(random_state))
        if y is None:
            labels = rng.choice(len(self.classes_), n_samples, p=np.exp(self._log_priors()))
        else:
            labels = _class_numbers(self.classes_, y, n_samples)
        return self._draw(rng, labels), self.classes_[labels]


def _class_numbers(classes: Array, y: ArrayLike, n_samples: int) -> Array:
    if np.shape(y) not in ((), (n_samples,)):
        raise ValueError(f"y must be one label or {n_samples} of them, but has shape {np.shape(y)}.")
    positions = {label: number for number, label in enumerate(classes.tolist())}
    try:
        return np.array([positions[label] for label in np.broadcast_to(y, n_samples).tolist()])
    except KeyError as error:
        raise ValueError(f"y holds {error}, but the classes are {classes.tolist()}.") from None


def class_priors(priors: ArrayLike | None, counts: Array, *, rescale: bool = False) -> Array:
    """The user's priors, or else the class frequencies. A class with no row yet has none."""
    if priors is None:
        return counts / counts.sum()
    given = np.asarray(priors, np.float64)
    if given.shape != counts.shape:
        raise ValueError(f"Number of priors must match number of classes: {given.size} and {len(counts)}.")
    if not (np.isfinite(given) & (given >= 0)).all() or not given.any():
        raise ValueError(f"Priors must be non-negative, finite and not all zero, not {given.tolist()}.")
    if not np.isclose(given.sum(), 1):
        if not rescale:
            raise ValueError(f"The sum of the priors should be 1, not {given.sum():g}.")
        warn("The priors do not sum to 1. Renormalizing.")
    possible = given * (counts > 0)
    return possible / possible.sum() if possible.any() else counts / counts.sum()


def log_of(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
