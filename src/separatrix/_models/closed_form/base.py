"""Fitting from a summary of the rows, at once or batch by batch."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.moments import Form, Moments
from separatrix._models.base import Classifier
from separatrix._models.online.batches import check_batch, check_classes
from separatrix._models.placement import on_its_device
from separatrix._rows.input.matrices import MatrixLike, check_rows, require_finite
from separatrix._rows.input.targets import Targets
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.memory import MOST_ENTRIES
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.linalg import blas_threads
from separatrix._solvers.moments.scatter import Scatter

# Beyond these, a variance or its inverse would overflow in the products that follow.
_LEAST_VARIANCE = 1e-270
MOST_VARIANCE = 1e290
_ENTRIES_PER_GIB = 2**27


def blas_for(shape: tuple[int, int]) -> AbstractContextManager[None]:
    """The largest call factors a matrix of columns by columns, or forms one of rows by rows."""
    return blas_threads(float(min(shape)) ** 2 * shape[1])


class ClosedForm(Classifier):
    """A model that is a function of a mergeable summary. Subclasses define the last three methods."""

    @on_its_device
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, in one pass over the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight is the same as repeating the row that often.

        Returns
        -------
        self
        """
        self._begin_fit()
        rows, classes = self._training_rows(X, y, sample_weight)
        with blas_for(rows.shape):
            self._fit(rows)
        self.classes_ = classes
        return self

    @on_its_device
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a batch of rows. The model is that of `fit` on all the rows so far.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. A batch need not hold every class.
        classes : array-like
            Every class of every batch. Only the first call needs it.

        Returns
        -------
        self
        """
        self._check_parameters()
        refuse_dask(X, f"{type(self).__name__}.partial_fit")
        is_first = not self.__sklearn_is_fitted__()
        classes = check_classes(self, classes)
        X = self._check_rows(X, reset=is_first)
        targets = check_batch(self, y, X.shape[0], classes, sample_weight, getattr(self, "class_weight", None))
        with blas_for(X.shape):
            self._add_batch(self._rows(X, targets), is_first)
        self.classes_ = classes
        return self

    def _training_rows(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> tuple[ClassRows, Array]:
        """The labelled rows, and the classes. The methods are unbound, so that no earlier fit travels to a worker."""
        return open_rows(X).class_rows(self, y, sample_weight, type(self)._check_rows, type(self)._rows)

    def _check_rows(self, X: MatrixLike, *, reset: bool) -> Matrix:
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biu" and X.size:
            check_rows(self, X[:1].astype(np.float64), reset=reset)
            return X  # The passes convert whole numbers a block at a time.
        return check_rows(self, X, reset=reset, finite=False)

    def _rows(self, X: Matrix, targets: Targets) -> Any:
        return open_rows(X, self.device).moments(targets.labels, targets.weights, len(targets.classes))

    def _fit(self, rows: ClassRows) -> None:
        self._publish(self._summarise(rows))

    def _add_batch(self, rows: ClassRows, is_first: bool) -> None:
        self._publish(self._summarise(rows) if is_first else self._summary().merge(self._summarise(rows)))

    def _scatter(self, rows: ClassRows, form: Form) -> Scatter:
        return Scatter.of_rows(rows, self._moments(rows, form))

    def _keep_scatter(self, scatter: Scatter) -> None:
        """The attributes from which `partial_fit` carries on."""
        self.class_count_ = scatter.moments.counts[:, 0]
        self.means_ = scatter.moments.means
        self.scatter_ = scatter.moments.scatter
        self.scatter_factors_ = scatter.factors

    def _forget_scatter(self) -> None:
        for name in ("class_count_", "means_", "scatter_", "scatter_factors_"):
            self.__dict__.pop(name, None)

    def _kept_scatter(self, form: Form) -> Scatter:
        moments = Moments(form, self.class_count_[:, None], self.means_, self.scatter_)
        return Scatter.restored(moments, vars(self).get("scatter_factors_"))

    def _moments(self, rows: ClassRows, form: Form) -> Moments:
        d = rows.shape[1]
        if form != "diagonal":
            self._check_size(d * d * (rows.n_classes if form == "separate" else 1), f"covariances of {d} columns")
        moments = rows.moments(form)
        if moments.is_moderate():
            return moments
        if not moments.is_finite():
            rows.inspect(partial(require_finite, self))
        self._check_range(moments)
        return moments

    def _check_range(self, moments: Moments, columns: Array | None = None) -> None:
        """Refuse a column whose variance is beyond the range of floating point."""
        with np.errstate(over="ignore", invalid="ignore"):
            variance = moments.variance()
        if variance.min() > _LEAST_VARIANCE and variance.max() < MOST_VARIANCE:
            return
        varies = ((moments.means != moments.mean()) & (moments.counts > 0)).any(axis=0)
        for j in np.flatnonzero(~(variance < MOST_VARIANCE) | ((variance <= _LEAST_VARIANCE) & varies))[:1]:
            column = self._column(j if columns is None else columns[j])
            raise ValueError(
                f"The values of {column} are too {'close' if variance[j] < 1 else 'large'} for "
                "their variance to be represented. Rescale it to a spread between 1e-135 and 1e145."
            )

    def _check_size(self, entries: float, what: str) -> None:
        if entries > MOST_ENTRIES:
            raise ValueError(
                f"{type(self).__name__} would need {entries / _ENTRIES_PER_GIB:,.1f} GiB of memory for the {what}, and "
                f"its limit is {MOST_ENTRIES // _ENTRIES_PER_GIB} GiB. Use fewer of them."
            )

    def _column(self, j: int | np.integer) -> str:
        return f"column {self.feature_names_in_[j]!r}" if hasattr(self, "feature_names_in_") else f"column {j}"

    def _summarise(self, rows: ClassRows) -> Any:
        """The summary of some rows, which it also checks."""
        raise NotImplementedError

    def _publish(self, summary: Any) -> None:
        """Set the fitted attributes, and none of them if it raises."""
        raise NotImplementedError

    def _summary(self) -> Any:
        """The summary of the rows so far, from the fitted attributes."""
        raise NotImplementedError
