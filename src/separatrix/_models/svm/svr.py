"""Support vector regression."""

from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from separatrix._models import parameters as rules
from separatrix._models.placement import on_its_device, row_by_row
from separatrix._models.svm.fitting import KernelFitter
from separatrix._rows.input.targets import check_real_targets, check_weights
from separatrix._rows.kernel.given import Examples, KernelFunction, count_examples
from separatrix._runtime.arrays import Array
from separatrix._solvers import dual


class KernelRegressor(RegressorMixin, KernelFitter):
    _rules: ClassVar[dict[str, rules.Rule]] = KernelFitter._rules | {"C": rules.POSITIVE}
    _fitted_mark = "fit_status_"  # A model from LIBSVM has no certificate.

    @on_its_device
    def fit(self, X: Examples, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For `kernel="precomputed"`, the Gram matrix. For a callable kernel, any sequence.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight equals repeating the row, and zero equals dropping it.
        """
        self._begin_fit()
        X = self._examples_to_fit(X)
        y = check_real_targets(self, y, count_examples(X))
        weights = check_weights(sample_weight, len(y))
        epsilon = float(getattr(self, "epsilon", 0.0))  # The ν-machine finds its own.
        machines = dual.fit_regression(self._open_kernel(X, weights), y, weights, epsilon, self._settings())
        self._publish(X, machines)
        self._report(machines)
        return self

    @row_by_row
    def predict(self, X: Examples) -> Array:
        """The predicted target of each row."""
        return self._in_batches(X, lambda batch: self._machine_values(batch)[0])


class SVR(KernelRegressor):
    """Support vector regression: minimise ‖w‖² / 2 + C Σ weight × max(0, |y - f(x)| - epsilon).

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error beyond `epsilon`.
    epsilon : float, default=0.1
        Errors up to this cost nothing.
    tol : float, default=1e-3
        Bounds both the relative duality gap and the largest violation of the optimality conditions, in units of y.
    kernel, degree, gamma, coef0, shrinking, cache_size, verbose, max_iter, device
        As in `SVC`.

    Attributes
    ----------
    certificate_ : Certificate
        True of the returned coefficients.
    gamma_ : float
        The value that `gamma` stood for.
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_, shape_fit_
        As in scikit-learn.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = KernelRegressor._rules | {"epsilon": rules.NON_NEGATIVE}

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 1024,
        verbose: bool = False,
        max_iter: int = -1,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())


class NuSVR(KernelRegressor):
    """Support vector regression that finds its own `epsilon`, at a cost of C × nu × Σ weight for each unit.

    All other parameters and attributes are as for `SVR`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube. Unless the tube has no width, at least this
        share is support vectors.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = KernelRegressor._rules | {"nu": rules.number("(0, 1]")}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 1024,
        verbose: bool = False,
        max_iter: int = -1,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())
