"""Naive Bayes with Gaussian columns."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.families import Gaussian, Parameters, Smoothing
from separatrix._math.moments import Moments
from separatrix._models.closed_form.generative import Generative, Posterior, class_priors, log_of
from separatrix._models.derived import while_equal
from separatrix._models.parameters import ARRAY, NON_NEGATIVE, NONE, Rule
from separatrix._rows.input.matrices import MatrixLike, require_finite
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.likelihoods import scorer
from separatrix._runtime.arrays import Array


class GaussianNB(Generative, Posterior):
    """Naive Bayes in which each column of each class is Gaussian.

    A class that is constant in a column gets a hundredth of the least variance that another class has there.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        By default, the class frequencies.
    var_smoothing : float, default=0.0
        The share of each column's own variance that is added to its variance in every class.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means and the variances, `epsilon_` included.
    epsilon_ : ndarray of shape (n_features,)
        What `var_smoothing` added.
    scatter_ : ndarray of shape (n_classes, n_features)
        The sums of squared deviations, from which `partial_fit` carries on.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {"priors": NONE | ARRAY, "var_smoothing": NON_NEGATIVE}

    _fits_one_class = True

    def __init__(self, *, priors: ArrayLike | None = None, var_smoothing: float = 0.0, device: str = "cpu") -> None:
        self._keep_parameters(locals())

    def _summarise(self, rows: ClassRows) -> Moments:
        return self._moments(rows, "diagonal")

    def _publish(self, summary: Moments) -> None:
        self.class_prior_ = class_priors(self.priors, summary.counts[:, 0])
        fitted = Gaussian().estimate(summary, Smoothing(variance=self.var_smoothing))
        self.class_count_ = summary.counts[:, 0]
        self.scatter_ = summary.scatter
        self.theta_ = fitted["mean"]
        self.var_ = fitted["variance"]
        self.epsilon_ = fitted["floor"][0].copy()

    def _summary(self) -> Moments:
        return Moments("diagonal", self.class_count_[:, None], self.theta_, self.scatter_)

    def _parameters(self) -> Parameters:
        return {"mean": self.theta_, "variance": self.var_}

    def _log_priors(self) -> Array:
        return log_of(self.class_prior_)

    def _log_joint(self, X: MatrixLike, *, complete: bool) -> Array:
        X = self._rows_to_predict(X, finite=False)
        scores, finite = while_equal(
            self,
            (self.theta_, self.var_, np.asarray(self.class_prior_)),
            complete,
            lambda: scorer(Gaussian(), self._parameters(), complete=complete, offsets=self._log_priors()),
        )(X)
        if not finite:
            require_finite(self, X)
        return scores

    def _draw(self, rng: np.random.Generator, labels: Array) -> Array:
        return Gaussian().draw(rng, self.theta_[labels], self.var_[labels])
