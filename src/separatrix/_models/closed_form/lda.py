"""Gaussian classes that share a covariance, and Fisher's projection."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from separatrix._math.moments import Moments, share
from separatrix._models.closed_form.gaussian import GaussianClasses, density_scorer, draw_gaussian
from separatrix._models.closed_form.generative import class_priors, log_of
from separatrix._models.linear.base import LogisticProbabilities
from separatrix._models.linear.weightless import exclude_classes
from separatrix._models.parameters import NONE, Rule, integer, one_of
from separatrix._models.placement import row_by_row
from separatrix._rows.input.matrices import MatrixLike, require_finite
from separatrix._rows.linear.scores import linear_scores
from separatrix._rows.moments import ClassRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.moments.discriminant import Whitener, discriminant, wide_whitener
from separatrix._solvers.moments.scatter import Scatter
from separatrix._solvers.moments.shrinkage import mean_variance, shrunk
from separatrix._solvers.moments.whitening import Whitening


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, GaussianClasses, LogisticProbabilities
):
    """Gaussian classes that share one covariance. `transform` is Fisher's projection.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        Has no effect.
    shrinkage : float in [0, 1] or "auto", optional
        How far the covariance moves towards its mean variance times the identity. "auto" is Ledoit and
        Wolf's estimate, on each class's standardised columns.
    priors : array-like of shape (n_classes,), optional
        By default, the class frequencies. They move the intercepts and nothing else.
    n_components : int, optional
        The number of columns that `transform` gives. By default, min(n_classes - 1, n_features).
    store_covariance : bool, default=False
        Whether to form `covariance_` even with more columns than rows. Otherwise it is always kept.
    tol : float, default=1e-4
        Has no effect: no direction is dropped.
    covariance_estimator : estimator, optional
        Fitted to each class, for its `covariance_`.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, priors_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    means_ : ndarray of shape (n_classes, n_features)
    xbar_ : ndarray of shape (n_features,)
        The mean of all rows, which `transform` sends to zero.
    scalings_ : ndarray of shape (n_features, min(n_classes - 1, n_features))
        Fisher's directions.
    explained_variance_ratio_ : ndarray of shape (n_components,)
    scatter_, covariance_ : ndarray of shape (n_features, n_features)
        The scatter within the classes, and the covariance after any shrinkage.
    scatter_factors_ : ndarray or None
        Square roots of the scatter, if nearly dependent columns made them necessary.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **GaussianClasses._rules,
        "solver": one_of("svd", "lsqr", "eigen"),
        "n_components": integer(1) | NONE,
    }

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @row_by_row
    def transform(self, X: MatrixLike) -> Array:
        """Project rows on the directions that best part the classes, with unit variance within them."""
        X = self._rows_to_predict(X, finite=False)
        directions = self.scalings_[:, : self._n_features_out].T
        projected, finite = linear_scores(X, directions, -directions @ self.xbar_)
        if not finite:
            require_finite(self, X)
        return (projected if finite else np.nan_to_num(projected)).T

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def _fit(self, rows: ClassRows) -> None:
        held = rows.in_memory()
        if (
            held
            and held.is_wide
            and held.suits_gram
            and not self.store_covariance
            and self.covariance_estimator is None
        ):
            moments = self._moments(rows, "diagonal")
            self._forget_scatter()
            self.__dict__.pop("covariance_", None)
            self._publish_discriminant(moments, wide_whitener(held, moments, self.shrinkage))
        elif self._needs_rows():
            moments = self._moments(rows, "separate")
            shares = moments.counts[:, 0] / moments.counts.sum()
            covariance = np.einsum("k,kij->ij", shares, self._covariances_from_rows(rows, moments))
            pooled = moments._replace(form="pooled", scatter=moments.scatter.sum(axis=0))
            self._publish(Scatter.of_rows(rows, pooled), covariance)
        else:
            super()._fit(rows)

    def _summarise(self, rows: ClassRows) -> Scatter:
        return self._scatter(rows, "pooled")

    def _publish(self, summary: Scatter, covariance: Array | None = None) -> None:
        if covariance is None:
            covariance = summary.moments.scatter / summary.moments.counts.sum()
            if self.shrinkage:
                shrunk(covariance, self.shrinkage, mean_variance(covariance.diagonal()))
        whitening = self._whitening(summary, covariance)
        self._publish_discriminant(summary.moments, Whitener.of(whitening))
        self._keep_scatter(summary)
        self.covariance_ = covariance

    def _publish_discriminant(self, moments: Moments, whitener: Whitener) -> None:
        found = discriminant(moments, whitener)
        if (self.n_components or 0) > len(found.directions):
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {len(found.directions)}."
            )
        self.priors_ = class_priors(self.priors, moments.counts[:, 0], rescale=True)
        coef = found.coef
        intercepts = found.offsets + log_of(self.priors_)
        if len(coef) == 2:
            coef = np.diff(coef, axis=0)
            intercepts = np.diff(intercepts)
        exclude_classes(coef, intercepts, self.priors_ > 0)
        self.coef_ = np.ascontiguousarray(coef)
        self.intercept_ = intercepts
        self.class_count_ = moments.counts[:, 0]
        self.means_ = moments.means
        self.xbar_ = found.centre
        self.scalings_ = found.directions.T
        self.explained_variance_ratio_ = share(found.separations, found.separations.sum())[: self.n_components]

    def _summary(self) -> Scatter:
        if not hasattr(self, "scatter_"):
            raise ValueError(
                "This model was fitted to more columns than rows, without forming its covariance. "
                "For partial_fit, sample or score_samples, fit it with store_covariance=True."
            )
        return self._kept_scatter("pooled")

    def _whitening(self, scatter: Scatter, covariance: Array) -> Array:
        whitening = Whitening(scatter)
        return whitening.of_estimate(covariance) if self._is_estimated else whitening.of_scatter(0, covariance)

    def _log_joint(self, X: MatrixLike, *, complete: bool) -> Array:
        X = self._rows_to_predict(X)
        whitenings = self._whitening(self._summary(), self.covariance_)[None]
        used = np.ones(self.n_features_in_)
        densities = [density_scorer(mean[None], whitenings, used)(X)[0] for mean in self.means_]
        return np.vstack(densities) + self._log_priors()[:, None]

    def _draw(self, rng: np.random.Generator, labels: Array) -> Array:
        return self.means_[labels] + draw_gaussian(rng, len(labels), self._whitening(self._summary(), self.covariance_))
