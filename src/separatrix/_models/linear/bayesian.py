"""Bayesian logistic and softmax regression."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from separatrix._math.losses import Loss, logistic_loss
from separatrix._math.penalty import Penalty
from separatrix._models import parameters as rules
from separatrix._models.inference.design import DesignInfo
from separatrix._models.inference.method import Summarised
from separatrix._models.inference.reporting import ClassReporting
from separatrix._models.linear.base import logistic_probabilities
from separatrix._models.placement import on_its_device, row_by_row
from separatrix._models.trials import taking_trials
from separatrix._models.weightless import allows_one_weighted_class
from separatrix._rows.inference.prediction import moderate
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight
from separatrix._runtime.arrays import Array
from separatrix._solvers.inference.laplace import most_evident_posterior, posterior_at
from separatrix._solvers.inference.likelihood import Likelihood


class BayesianLogisticRegression(Summarised):
    """Logistic or softmax regression with a Gaussian posterior, by the Laplace approximation.

    Its probabilities allow for the uncertainty of the coefficients, so they are less extreme far from the
    training rows. With two classes `decision_function` gives their log-odds, and with more their logarithms.

    Parameters
    ----------
    C : float or "auto", default="auto"
        The variance of each coefficient's prior, which has the mean 0. "auto" maximises the evidence. The
        intercept has a flat prior.
    tol : float, default=1e-6
        The largest relative duality gap at the mode.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
    max_iter : int, default=-1
        The most iterations for each value of C, or -1 for no limit.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The posterior mode, which is the fit of `LogisticRegression(C=C_)`.
    C_ : float
    log_evidence_ : float
    covariance_ : ndarray of shape ((n_classes - 1) * (n_features + 1),) * 2
        The posterior covariance of the intercept, if any, and then the coefficients. With more than two
        classes, of those of each class less those of the first.
    centre_ : ndarray of shape (n_features,)
    centred_covariance_ : ndarray
        The covariance for the columns less `centre_`, with each intercept last. It stays accurate for
        columns that lie far from zero.
    certificate_ : Certificate
    n_iter_ : ndarray of shape (1,)
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **Summarised._rules,
        "C": rules.POSITIVE | rules.one_of("auto"),
        "tol": rules.NON_NEGATIVE,
    }

    C: Any

    def __init__(
        self,
        *,
        C: float | str = "auto",
        tol: float = 1e-6,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @taking_trials
    @on_its_device
    @allows_one_weighted_class
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
    ) -> Self:
        """Find the posterior. The parameters are those of `LogisticRegression.fit`."""
        training = self._training_set(X, y, sample_weight, offset)
        with self._explaining_failure(training):
            likelihood = Likelihood(training.rows(), self._loss(len(training.classes)))
            if self.C == "auto":
                posterior = most_evident_posterior(likelihood, self.tol, self._iteration_limit())
            else:
                posterior = posterior_at(likelihood, float(self.C), self.tol, self._iteration_limit())
        self.C_ = posterior.C
        self.log_evidence_ = posterior.log_evidence
        self.centre_ = likelihood.rows.centre
        self.centred_covariance_ = posterior.covariance
        self._conclude(posterior.solution, training.classes, has_offset=offset is not None)
        self._restore_classes(training.given)
        self._warn_unless_converged(self.certificate_, self.n_iter_[0])
        return self

    @property
    def covariance_(self) -> Array:
        design = DesignInfo.of_estimator(self, self.n_features_in_)
        reporting = ClassReporting(design, self.centre_, self.fit_intercept, self.classes_.tolist(), reference=0)
        return reporting(reporting(self.centred_covariance_).T)

    def _set_one_class(self) -> None:
        super()._set_one_class()
        self.C_ = 1.0 if self.C == "auto" else float(self.C)
        self.log_evidence_ = 0.0
        self.centre_ = np.zeros(self.n_features_in_)
        self.centred_covariance_ = np.empty((0, 0))

    def _widen(self, has_weight: Array) -> None:
        """A class without weight varies as the first that has some, so the others' differences keep their variance."""
        super()._widen(has_weight)
        leads = np.eye(len(has_weight))[:, has_weight][:, 1:]
        to_all = sp.kron(leads[1:] - leads[0], sp.eye_array(self.n_features_in_ + 1), format="csr")
        self.centred_covariance_ = np.ascontiguousarray(to_all @ (to_all @ self.centred_covariance_).T)

    def _loss(self, n_classes: int) -> Loss:
        return logistic_loss(n_classes)

    def _penalty(self) -> Penalty:
        return Penalty.of(self.C_, 0.0)

    def _decisions(self, X: MatrixLike, offset: ArrayLike | None) -> Array:
        scores = self._scores(X, offset)
        if not hasattr(self, "centred_covariance_"):  # Coefficients that were set by hand have no uncertainty.
            return scores
        return moderate(self._rows_to_predict(X, finite=False), scores, self.centre_, self.centred_covariance_)

    @row_by_row
    def predict_proba(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The probability of each class, averaged over the posterior."""
        return logistic_probabilities(self._decisions(X, offset), log=False).T

    @row_by_row
    def predict_log_proba(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The logarithm of `predict_proba`, accurate where that rounds to 0 or 1."""
        return logistic_probabilities(self._decisions(X, offset), log=True).T
