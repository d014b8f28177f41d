"""Gaussian classes that each have their own covariance."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from separatrix._models.closed_form.gaussian import GaussianClasses, density_scorer, draw_gaussian
from separatrix._models.closed_form.generative import Posterior, class_priors
from separatrix._models.derived import while_equal
from separatrix._models.parameters import Rule, number, one_of
from separatrix._models.placement import row_by_row
from separatrix._models.weightless import CERTAIN_LOG_ODDS
from separatrix._rows.input.matrices import MatrixLike, require_finite
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.distances import Scorer
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.moments.scatter import Scatter
from separatrix._solvers.moments.shrinkage import class_covariances, mean_variance, shrunk
from separatrix._solvers.moments.whitening import Whitening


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
    scatter_factors_ : ndarray or None
        Square roots of the scatter, if nearly dependent columns made them necessary.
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
    def decision_function(self, X: MatrixLike) -> Array:
        """The log posterior of each class, up to a constant. For two classes, the log odds of `classes_[1]`."""
        scores = self._posterior_scores(X)
        if len(scores) == 2:
            return np.nan_to_num(scores[1] - scores[0], posinf=CERTAIN_LOG_ODDS, neginf=-CERTAIN_LOG_ODDS)
        return scores.T + 0.5 * np.log(2 * np.pi) * self.n_features_in_

    def _fit(self, rows: ClassRows) -> None:
        scatter = self._summarise(rows)
        self._publish(scatter, self._covariances_from_rows(rows, scatter.moments) if self._needs_rows() else None)

    def _summarise(self, rows: ClassRows) -> Scatter:
        return self._scatter(rows, "separate")

    def _publish(self, summary: Scatter, covariances: Array | None = None) -> None:
        priors = class_priors(self.priors, summary.moments.counts[:, 0], rescale=True)
        if covariances is None:
            covariances = class_covariances(summary.moments)
            if self.shrinkage:
                shrunk(covariances, self.shrinkage, mean_variance(covariances.diagonal(0, 1, 2)))
        if self.reg_param:
            shrunk(covariances, self.reg_param, np.ones(1))
        whitening = Whitening(summary)
        whitenings = np.empty_like(covariances)
        for k, covariance in enumerate(covariances):
            report("covariances", done=k, total=len(covariances))
            if self._is_estimated:
                whitenings[k] = whitening.of_estimate(covariance)
            else:
                whitenings[k] = whitening.of_scatter(k, covariance, self.reg_param)
        self._keep_scatter(summary)
        self.priors_ = priors
        self.covariance_ = covariances
        self.whitenings_ = whitenings

    def _summary(self) -> Scatter:
        return self._kept_scatter("separate")

    def _log_joint(self, X: MatrixLike, *, complete: bool) -> Array:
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
