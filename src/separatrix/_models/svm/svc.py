"""The two parametrisations of the kernel SVM."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from separatrix._models import parameters as rules
from separatrix._models.placement import on_its_device
from separatrix._models.svm import weightless
from separatrix._models.svm.fitting import KernelFitter
from separatrix._models.svm.prediction import KernelClassifier
from separatrix._models.weightless import allows_one_weighted_class
from separatrix._rows.input.targets import ClassWeight, Targets, check_targets
from separatrix._rows.kernel.given import Examples, KernelFunction, count_examples
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._solvers import dual

if TYPE_CHECKING:
    from separatrix._solvers.dual.dask.examples import DaskExamples

MOST_CLASSES = 2000  # Each pair of classes is a problem of its own.


class _OneVsOne(KernelClassifier, KernelFitter):
    _rules: ClassVar[dict[str, rules.Rule]] = KernelFitter._rules | {
        "probability": rules.BOOLEAN,
        "class_weight": rules.CLASS_WEIGHT,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }

    class_weight: ClassWeight
    random_state: int | np.random.RandomState | None

    _set_one_class = weightless.set_one_class
    _widen = weightless.widen

    @on_its_device
    @allows_one_weighted_class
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
        fit = open_rows(X, self.device).choose(whole=self._fit_whole, partitioned=self._fit_partitions)
        return fit(X, y, sample_weight)

    def _fit_whole(self, X: Examples, y: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        X = self._examples_to_fit(X, finite=sample_weight is not None or self.class_weight is not None)
        targets = check_targets(self, y, count_examples(X), sample_weight, self.class_weight)
        _check_class_count(targets.classes)
        self._check_feasible(targets)
        rows = self._open_kernel(X, targets.sample_weights)
        calibration = None
        if self.probability:
            seed = int(check_random_state(self.random_state or 0).randint(2**31))
            calibration = dual.Calibration(targets.sample_weights, seed)
        machines = dual.fit_one_vs_one(rows, targets.labels, targets.weights, self._settings(), calibration)
        self._publish(X, machines)
        return self._conclude(machines, targets)

    def _fit_partitions(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        from separatrix._solvers.dual.dask.examples import DaskExamples

        if isinstance(self, NuSVC):
            refuse_dask(X, type(self).__name__)
        if self.probability:
            refuse_dask(X, "SVC with probability=True")
        if not self._has_built_in_kernel:
            refuse_dask(X, "SVC with a kernel that is not built in")
        examples = DaskExamples(self, X, y, sample_weight)
        _check_class_count(examples.classes)
        self.gamma_ = self._numeric_gamma(lambda: examples.shape[1], lambda: examples.variance)
        numbers, vectors, machines = examples.fit(self._built_in_kernel(), self._settings())
        self._publish(vectors, machines, part_of=(examples.shape, numbers))
        return self._conclude(machines, examples)

    def _check_feasible(self, targets: Targets) -> None:
        pass

    def _conclude(self, machines: dual.Machines, targets: Targets | DaskExamples) -> Self:
        with np.errstate(divide="ignore"):
            self.margin_ = float(1 / machines.norms[0]) if len(targets.classes) == 2 else 1 / machines.norms
        self.probA_, self.probB_ = np.empty((2, 0)) if machines.sigmoids is None else machines.sigmoids
        self.class_weight_ = targets.class_weights
        self.classes_ = targets.classes
        self._restore_classes(targets.given)
        self._report(machines)
        return self


def _check_class_count(classes: Array) -> None:
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes)} classes, but a kernel SVM takes at most {MOST_CLASSES}.")


class SVC(_OneVsOne):
    """The support vector machine, with one machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of hinge loss. `inf` asks for the hard margin.
    kernel : {"rbf", "poly", "linear", "laplacian", "chi2", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two collections of examples and returns their kernel matrix.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        "scale" is `1 / (n_features * X.var())` and "auto" is `1 / n_features`.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Accepted for compatibility. It changes nothing.
    probability : bool, default=False
        Also fit Platt's sigmoid to five-fold decision values. That changes neither `predict` nor
        `decision_function`.
    tol : float, default=1e-3
        Bounds both the relative duality gap and the largest violation of the optimality conditions.
    cache_size : float, default=1024
        The most megabytes of kernel values to store.
    class_weight : dict or "balanced", default=None
    verbose : bool, default=False
        Print which methods the solver used, and the duality gap.
    max_iter : int, default=-1
        The most steps for each pair of classes, or -1 for no limit.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One column for each class, or for each pair.
    break_ties : bool, default=False
        Break tied votes by the decision values rather than by the order of the classes.
    random_state : int or RandomState, default=None
        Seeds the folds of `probability=True`. None is the same as 0.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit and predict.

    Attributes
    ----------
    certificate_ : Certificate
        True of the returned coefficients in double precision.
    margin_ : float, or ndarray with one entry for each pair of classes
        `1 / ‖w‖` in feature space.
    gamma_ : float
        The value that `gamma` stood for.
    classes_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, probA_, probB_, n_iter_
        As in scikit-learn.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = _OneVsOne._rules | {"C": rules.number("(0, inf]")}

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())


class NuSVC(_OneVsOne):
    """The support vector machine, with the share of margin errors in place of their cost.

    The solution is that of an `SVC` whose C is the largest `dual_coef_` of a row of unit weight,
    and `certificate_` is about that problem. All other parameters and attributes are as for `SVC`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight is margin errors, and at least this share is support vectors.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = _OneVsOne._rules | {"nu": rules.number("(0, 1]")}

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1024,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _check_feasible(self, targets: Targets) -> None:
        check_feasible_nu(self.nu, targets.classes, np.bincount(targets.labels, targets.weights))


def check_feasible_nu(nu: float, classes: Array, totals: Array) -> None:
    """Each class of a pair must supply half of Σα, which is ν times the weight of both."""
    largest = 2 * totals.min() / (totals.min() + totals.max())
    if nu > largest * (1 + 1e-12):
        rare, common = classes[[totals.argmin(), totals.argmax()]].tolist()
        raise ValueError(
            f"nu={nu} is infeasible: class {rare!r} has too little weight beside class {common!r}. "
            f"The largest feasible nu is {math.floor(largest * 1e8 + 1e-6) / 1e8:.8g}."
        )
