"""The Newton models' training set, on a Dask collection."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._rows.dask.training import PartitionedSet
from separatrix._rows.inference.dask import DaskInferenceRows
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.linear.dask.rows import DaskRows
from separatrix._rows.linear.dask.survey import Survey
from separatrix._rows.training import Columns


class DaskSet(PartitionedSet):
    """The methods are described in `TrainingSet`."""

    suits_threads = False  # A partition remembers the scores of one problem.

    def __init__(
        self, estimator: BaseEstimator, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, **more: Any
    ) -> None:
        super().__init__(estimator, X, y, sample_weight, **more)
        self.columns = Columns(self.shape[1])
        self._has_intercept = estimator.fit_intercept
        self.parts = self.parts.kept_if_they_fit()
        self._survey = self.parts.reduce(partial(Survey.of, len(self.classes)), Survey.merge)

    def rows(self) -> DaskInferenceRows:
        return DaskInferenceRows(self.parts, self._survey, has_intercept=self._has_intercept)

    def against_the_rest(self, k: int) -> DaskRows:
        own = np.arange(len(self.classes)) == k
        labels = own.astype(np.intp)
        factors = np.where(own, 1.0, 1 / self.class_weights)
        return DaskRows(self.parts, self._survey, has_intercept=self._has_intercept, labels=labels, factors=factors)
