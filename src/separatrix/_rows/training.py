"""What is passed to a Newton model's `fit` or `summary`, checked and ready for the engine's passes."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._rows.inference.protocol import InferenceRows
from separatrix._rows.input.groups import number_groups
from separatrix._rows.input.matrices import MatrixLike, check_rows, require_finite
from separatrix._rows.input.targets import (
    GivenClasses,
    Targets,
    check_training_offset,
    of_weighted_classes,
    weighted_labels,
)
from separatrix._rows.linear.design import Design
from separatrix._rows.linear.protocol import LinearRows
from separatrix._rows.used_columns import used_columns
from separatrix._runtime.arrays import Array, Matrix


class Columns(NamedTuple):
    """Which columns of X the engine sees. The others are empty, and so have coefficients of zero."""

    width: int
    used: Array | None = None  # None stands for all.

    @classmethod
    def without_empty(cls, X: Matrix) -> tuple[Matrix, "Columns"]:
        found = used_columns(X)
        return (X, cls(X.shape[1])) if found is None else (found.X, cls(X.shape[1], found.columns))

    def narrow(self, coef: Array) -> Array:
        return coef if self.used is None else coef[:, np.append(self.used, -1)]

    def widen(self, coef: Array) -> Array:
        if self.used is None:
            return coef
        whole = np.zeros((len(coef), self.width + 1))
        whole[:, np.append(self.used, -1)] = coef
        return whole


class TrainingSet(Protocol):
    columns: Columns
    classes: Array
    class_weights: Array  # The factor of each class's sample weights.
    given: GivenClasses | None

    @property
    def suits_threads(self) -> bool:
        """Whether to solve several problems on these rows side by side."""

    def rows(self) -> InferenceRows: ...

    def against_the_rest(self, k: int) -> LinearRows:
        """Class k with its class weight, as the positive one of two. The others keep only their sample weights."""

    def require_finite(self) -> None:
        """The engine notices NaN and infinity in the rows that it reads. This says where they are."""


def against_the_rest(targets: Targets, k: int) -> tuple[Array, Array]:
    """The labels and weights of `TrainingSet.against_the_rest`."""
    own = targets.labels == k
    return own.astype(np.intp), np.where(own, targets.weights, targets.sample_weights * (targets.weights > 0))


class MatrixSet:
    """The methods are described in `TrainingSet`."""

    def __init__(
        self,
        estimator: BaseEstimator,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        groups: ArrayLike | None,
        reset: bool,
        skips_empty: bool,
        design_of: Callable[[Matrix], Design],
    ) -> None:
        X = check_rows(estimator, X, reset=reset, finite=False)
        n_rows = X.shape[0]
        self._estimator = estimator
        self._X = X
        targets = weighted_labels(estimator, y, n_rows, sample_weight, estimator.class_weight)
        if not targets.weights.all():  # The engine does not read rows without weight.
            self.require_finite()
        self._targets = of_weighted_classes(estimator, targets)
        self.classes = self._targets.classes
        self.class_weights = self._targets.class_weights
        self.given = self._targets.given
        self._offsets = None if offset is None else check_training_offset(offset, n_rows, len(self.classes), self.given)
        self._clusters = None if groups is None else number_groups(groups, n_rows)
        X, self.columns = Columns.without_empty(X) if skips_empty else (X, Columns(X.shape[1]))
        self._design = design_of(X)

    @property
    def suits_threads(self) -> bool:
        return self._design.suits_threads(1)

    def rows(self) -> InferenceRows:
        return self._design.rows(
            self._targets.labels,
            self._targets.weights,
            has_intercept=self._estimator.fit_intercept,
            offsets=self._offsets,
            clusters=self._clusters,
        )

    def against_the_rest(self, k: int) -> LinearRows:
        return self._design.rows(*against_the_rest(self._targets, k), has_intercept=self._estimator.fit_intercept)

    def require_finite(self) -> None:
        require_finite(self._estimator, self._X)
