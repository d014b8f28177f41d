"""The one-class SVM, which finds outliers."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from separatrix._math.kernels import Kernel
from separatrix._models import parameters as rules
from separatrix._models.placement import on_its_device, row_by_row
from separatrix._models.svm.base import overflow
from separatrix._models.svm.fitting import KernelFitter
from separatrix._rows.input.targets import check_weights
from separatrix._rows.kernel.given import Examples, KernelFunction, count_examples
from separatrix._runtime.arrays import Array
from separatrix._solvers import dual


class OneClassSVM(OutlierMixin, KernelFitter):
    """The widest margin between the origin of feature space and all but a share `nu` of the rows.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight is outliers, and at least this share is support vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, device
        As in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        True of the returned coefficients. Its objectives are negative.
    gamma_ : float
        The value that `gamma` stood for.
    offset_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_, shape_fit_
        As in scikit-learn.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = KernelFitter._rules | {"nu": rules.number("(0, 1]")}
    _fitted_mark = "fit_status_"  # A model from LIBSVM has no certificate.

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 1024,
        verbose: bool = False,
        max_iter: int = -1,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @on_its_device
    def fit(self, X: Examples, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For `kernel="precomputed"`, the Gram matrix. For a callable kernel, any sequence.
        y
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight equals repeating the row, and zero equals dropping it.
        """
        self._begin_fit()
        X = self._examples_to_fit(X)
        weights = check_weights(sample_weight, count_examples(X))
        machines = dual.fit_one_class(self._open_kernel(X, weights), weights, self._settings())
        self.offset_ = -machines.intercepts
        self._publish(X, machines)
        self._report(machines)
        return self

    @row_by_row
    def predict(self, X: Examples) -> Array:
        """1 for each row whose decision value is positive, and -1 for an outlier."""
        return self._in_batches(X, self._predict_batch)

    @row_by_row
    def decision_function(self, X: Examples) -> Array:
        """A value for each row that is negative for an outlier."""
        return self._in_batches(X, lambda batch: self._machine_values(batch)[0])

    @row_by_row
    def score_samples(self, X: Examples) -> Array:
        """The decision value plus `offset_`."""
        return self._in_batches(X, lambda batch: self._machine_values(batch)[0] + self.offset_)

    def _predict_batch(self, X: Examples) -> Array:
        sums, errors = self._expansion(X).rough_sums(X)
        values = self._add_intercepts(sums)[0]
        if errors is not None and len(doubtful := np.flatnonzero(~(np.abs(values) > errors.largest()))):
            values[doubtful] = self._machine_values(X[doubtful])[0]
        if np.isnan(values).any():
            raise overflow()
        return np.where(values > 0, 1, -1)

    def _built_in_kernel(self) -> Kernel:
        """The margin is measured from the origin, so the linear kernel's must stay where it is."""
        kernel = super()._built_in_kernel()
        return kernel._replace(is_shift_invariant=False) if kernel.is_linear else kernel
