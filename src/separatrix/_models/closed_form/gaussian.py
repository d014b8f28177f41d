"""What the linear and the quadratic discriminant share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
from sklearn.base import clone

from separatrix._math.moments import Moments
from separatrix._models.closed_form.base import ClosedForm
from separatrix._models.closed_form.generative import Generative, log_of
from separatrix._models.parameters import ARRAY, BOOLEAN, NON_NEGATIVE, NONE, Rule, number, one_of
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.distances import Scorer, whitened_scorer
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array
from separatrix._solvers.moments.shrinkage import ledoit_wolf_covariances


class GaussianClasses(Generative, ClosedForm):
    """A classifier whose classes are Gaussian, with full covariances."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "shrinkage": number("[0, 1]") | one_of("auto", None),
        "priors": NONE | ARRAY,
        "store_covariance": BOOLEAN,
        "tol": NON_NEGATIVE,
        "covariance_estimator": NONE | Rule("an estimator", lambda value: hasattr(value, "fit")),
    }

    shrinkage: Any
    covariance_estimator: Any
    class_count_: Array
    means_: Array
    priors_: Array

    @property
    def _is_estimated(self) -> bool:
        """Whether a covariance is other than the scatter over the count."""
        return bool(self.shrinkage) or self.covariance_estimator is not None

    def _needs_rows(self) -> str | None:
        """The setting, if any, whose covariances are not a function of the moments."""
        if self.covariance_estimator is None:
            return "Ledoit-Wolf shrinkage (shrinkage='auto')" if self.shrinkage == "auto" else None
        if self.shrinkage:
            raise ValueError("covariance_estimator and shrinkage cannot both be set.")
        return "a covariance_estimator"

    def _add_batch(self, rows: ClassRows, is_first: bool) -> None:
        if setting := self._needs_rows():
            raise ValueError(f"partial_fit cannot use {setting}, which needs all the rows at once.")
        super()._add_batch(rows, is_first)

    def _covariances_from_rows(self, rows: ClassRows, moments: Moments) -> Array:
        if self.covariance_estimator is None:
            return ledoit_wolf_covariances(rows, moments)
        if (held := rows.in_memory()) is None:
            raise ValueError(f"{type(self).__name__} can use a covariance_estimator only on rows in main memory.")
        if not np.isin(held.weights, (0, 1)).all():
            raise ValueError("A covariance_estimator cannot use sample_weight.")
        members = (np.flatnonzero((held.labels == k) & (held.weights > 0)) for k in range(held.n_classes))
        return np.array([self._estimated_covariance(as_dense(held.X[own])) for own in members], np.float64)

    def _estimated_covariance(self, X: Array) -> Array:
        if not len(X):
            return np.zeros((X.shape[1], X.shape[1]))
        estimator = clone(self.covariance_estimator, safe=False)  # It needs only `fit` and `covariance_`.
        estimator.fit(X)
        return estimator.covariance_

    def _log_priors(self) -> Array:
        return log_of(self.priors_)


def density_scorer(means: Array, whitenings: Array, used: Array, offsets: Array | float = 0.0) -> Scorer:
    """`offsets` plus the log densities of Gaussians in the `used` columns, which must be independent of the others."""
    constants = np.log(whitenings.diagonal(0, 1, 2) / np.sqrt(2 * np.pi)) @ used
    return whitened_scorer(means, whitenings, used, constants + offsets)


def draw_gaussian(rng: np.random.Generator, n_rows: int, whitening: Array) -> Array:
    return scipy.linalg.solve_triangular(whitening, rng.normal(size=(len(whitening), n_rows)), lower=True).T
