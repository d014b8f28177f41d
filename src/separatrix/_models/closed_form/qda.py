"""Gaussian classes that each have their own covariance."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.moments import Moments
from separatrix._models.closed_form.gaussian import GaussianClasses, density_scorer, draw_gaussian
from separatrix._models.closed_form.generative import Posterior, class_priors
from separatrix._models.derived import while_equal
from separatrix._models.parameters import Rule, number, one_of
from separatrix._models.placement import row_by_row
from separatrix._models.validation import require_finite
from separatrix._rows.moments.distances import Scorer
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.covariance import class_covariances, mean_variance, shrunk, spreads, whitening


class QuadraticDiscriminantAnalysis(GaussianClasses, Posterior):
    """Gaussian classes that each have their own covariance, so that the boundaries are quadratic.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Has no effect.
    shrinkage : float in [0, 1] or "auto", optional
        How far each covariance moves towards its mean variance times the identity. "auto" is Ledoit and
        Wolf's estimate, on the class's standardised columns.
    priors : array-like of shape (n_classes,), optional
        By default, the class frequencies.
    reg_param : float in [0, 1], default=0.0
        How far each covariance then moves towards the identity.
    store_covariance : bool, default=False
        Has no effect: `covariance_` is always kept.
    tol : float, default=1e-4
        Has no effect: a singular covariance is floored, not refused.
    covariance_estimator : estimator, optional
        Fitted to each class, for its `covariance_`.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    scatter_, covariance_ : ndarray of shape (n_classes, n_features, n_features)
        Each class's scatter, and its covariance after `shrinkage` and `reg_param`.
    whitenings_ : ndarray of shape (n_classes, n_features, n_features)
        Lower triangular. `W.T @ W` is the inverse of the floored covariance.
    scalings_, rotations_ : list of ndarray
        The eigenvalues of each covariance, largest first, and its eigenvectors. Computed on request.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **GaussianClasses._rules,
        "solver": one_of("svd", "eigen"),
        "reg_param": number("[0, 1]"),
    }

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @property
    def scalings_(self) -> list[Array]:
        return list(np.linalg.eigvalsh(self.covariance_)[:, ::-1])

    @property
    def rotations_(self) -> list[Array]:
        return list(np.linalg.eigh(self.covariance_).eigenvectors[:, :, ::-1])

    @row_by_row
    def decision_function(self, X: Any) -> Array:
        """The log posterior of each class, up to a constant. For two classes, the log odds of `classes_[1]`."""
        scores = self._posterior_scores(X)
        if len(scores) == 2:
            return scores[1] - scores[0]
        return scores.T + 0.5 * np.log(2 * np.pi) * self.n_features_in_

    def _fit(self, rows: Any) -> None:
        moments = self._summarise(rows)
        self._publish(moments, self._covariances_from_rows(rows, moments) if self._needs_rows() else None)

    def _summarise(self, rows: Any) -> Moments:
        return self._moments(rows, "separate")

    def _publish(self, summary: Moments, covariances: Array | None = None) -> None:
        priors = class_priors(self.priors, summary.counts[:, 0], rescale=True)
        if covariances is None:
            covariances = class_covariances(summary)
            if self.shrinkage:
                shrunk(covariances, self.shrinkage, mean_variance(covariances.diagonal(0, 1, 2)))
        if self.reg_param:
            shrunk(covariances, self.reg_param, np.ones(1))
        spread, whitenings = spreads(summary), np.empty_like(covariances)
        for k, covariance in enumerate(covariances):
            report("covariances", done=k, total=len(covariances))
            whitenings[k] = whitening(covariance, spread)
        self.priors_, self.class_count_, self.means_ = priors, summary.counts[:, 0], summary.means
        self.scatter_, self.covariance_, self.whitenings_ = summary.scatter, covariances, whitenings

    def _summary(self) -> Moments:
        return Moments("separate", self.class_count_[:, None], self.means_, self.scatter_)

    def _log_joint(self, X: Any, *, complete: bool) -> Array:
        X = self._rows_to_predict(X, finite=False)
        sources = self.whitenings_, self.means_, self.priors_
        scores, finite = while_equal(self, sources, complete, lambda: self._scorer(complete))(X)
        if not finite:
            require_finite(self, X)
        return scores

    def _scorer(self, complete: bool) -> Scorer:
        used = np.ones(self.n_features_in_) if complete else 1.0 - self._common_columns()
        return density_scorer(self.means_, self.whitenings_, used, self._log_priors())

    def _common_columns(self) -> Array:
        """The constant columns whose term is the same in each class. A far value there would swamp the rest."""
        scales = self.whitenings_.diagonal(0, 1, 2)
        is_alike = (self.means_ == self.means_[0]) & (scales == scales[0])
        return (is_alike & (self.scatter_.diagonal(0, 1, 2) == 0)).all(axis=0)

    def _draw(self, rng: np.random.Generator, labels: Array) -> Array:
        X = self.means_[labels]
        for k in np.unique(labels):
            X[labels == k] += draw_gaussian(rng, int(np.sum(labels == k)), self.whitenings_[k])
        return X
