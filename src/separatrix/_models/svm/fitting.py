"""How a kernel SVM poses its problem and publishes the answer."""

import math
import sys
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from separatrix._math.kernels import KERNELS
from separatrix._models import parameters as rules
from separatrix._models.placement import on_its_device
from separatrix._models.svm.prediction import KernelClassifier, is_numeric_matrix
from separatrix._models.validation import ClassWeight, Targets, check_rows, check_targets, require_finite
from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.given import CallableRows, PrecomputedRows, count_examples, take_examples
from separatrix._rows.kernel.prepare import entry_variance
from separatrix._rows.open import open_rows
from separatrix._rows.order import by_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import is_dask, refuse_dask
from separatrix._runtime.devices import is_on_device, to_host
from separatrix._solvers.dual.one_vs_one import Machines, TrainingSet, fit_one_vs_one
from separatrix._solvers.dual.problem import Settings

MOST_CLASSES = 2000  # Each pair of classes is a problem of its own.

_TOO_LARGE = "X holds values so large that the kernel overflows. Scale the columns."


class KernelMachine(KernelClassifier):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "kernel": rules.one_of(*KERNELS, "precomputed") | rules.Rule("a function", callable),
        "degree": rules.integer(0, 100),
        "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
        "coef0": rules.number("(-inf, inf)"),
        "shrinking": rules.BOOLEAN,
        "probability": rules.BOOLEAN,
        "tol": rules.POSITIVE,
        "cache_size": rules.POSITIVE,
        "class_weight": rules.CLASS_WEIGHT,
        "verbose": rules.VERBOSE,
        "max_iter": rules.integer(-1),
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }

    gamma: float | str
    tol: float
    cache_size: float
    class_weight: ClassWeight
    max_iter: int
    random_state: Any
    shape_fit_: tuple[int, ...]

    @on_its_device
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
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
        if is_dask(X):
            return self._fit_partitions(X, y, sample_weight)
        X = self._examples_to_fit(X)
        targets = check_targets(self, y, count_examples(X), sample_weight, self.class_weight)
        _check_classes(targets.classes)
        settings = self._settings(targets)
        seed = int(check_random_state(self.random_state or 0).randint(2**31)) if self.probability else None
        self.gamma_ = self._numeric_gamma(X, targets)
        rows = self._kernel_rows(X)
        machines = fit_one_vs_one(rows, TrainingSet.of(rows, targets.labels, targets.weights), settings, seed)
        self._publish(X, machines, targets)
        return self._conclude(targets.classes, settings)

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any) -> Self:
        from separatrix._models.dask.svm import DaskExamples

        if not hasattr(self, "C") or self.probability or self.kernel not in tuple(KERNELS):
            what = "probability=True" if self.probability else "a kernel that is not built in"
            refuse_dask(X, f"SVC with {what}" if hasattr(self, "C") else type(self).__name__)
        examples = DaskExamples(self, X, y, sample_weight)
        _check_classes(examples.classes)
        self.gamma_ = self._gamma_for(examples.shape[1], lambda: examples.variance)
        settings = self._settings(None)
        numbers, vectors, machines, targets = examples.fit(self._built_in_kernel(), settings)
        self._publish(vectors, machines, targets)
        self.support_ = numbers[self.support_].astype(np.int32 if examples.shape[0] < 2**31 else np.int64)
        self.shape_fit_ = examples.shape
        return self._conclude(examples.classes, settings)

    def _conclude(self, classes: Array, settings: Settings) -> Self:
        self.classes_ = classes
        self._warn_unless_converged(self.certificate_, hit_max_iter=self.n_iter_.max() >= settings.most_steps)
        return self

    def _strength(self, targets: Targets) -> tuple[float, float | None]:
        """C and ν."""
        raise NotImplementedError

    def _settings(self, targets: Any) -> Settings:
        most_steps = sys.maxsize if self.max_iter == -1 else int(self.max_iter)
        return Settings(*self._strength(targets), float(self.tol), most_steps, self.cache_size * 2**20)

    def _examples_to_fit(self, X: Any) -> Any:
        refuse_dask(X, type(self).__name__)
        is_given = callable(self.kernel) or self.kernel == "precomputed"
        if is_given and self.device == "cuda":
            raise ValueError("device='cuda' needs a built-in kernel, not a precomputed one or a function.")
        if callable(self.kernel) and not is_numeric_matrix(X):
            return X
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        X = check_rows(self, X, reset=True, finite=is_given)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {X.shape[0]} x {X.shape[1]}.")
        return X if is_given or not isinstance(X, np.ndarray) else by_rows(X)

    def _numeric_gamma(self, X: Matrix, targets: Targets) -> float:
        def variance() -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                found = entry_variance(X, targets.sample_weights)
            if not math.isfinite(found):
                require_finite(self, X)
            return found

        return self._gamma_for(X.shape[1] if is_numeric_matrix(X) or is_on_device(X) else 1, variance)

    def _gamma_for(self, width: int, find_variance: Callable[[], float]) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if callable(self.kernel) or self.kernel in ("precomputed", "linear"):
            return 0.0
        if self.gamma == "auto":
            return 1 / width
        if not math.isfinite(variance := find_variance()):
            raise ValueError(_TOO_LARGE)
        return 1 / (width * variance) if variance > 1e-300 else 1.0

    def _kernel_rows(self, X: Any) -> KernelRows:
        if callable(self.kernel):
            return CallableRows(self.kernel, X)
        if self.kernel == "precomputed":
            return PrecomputedRows(X)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = open_rows(X, self.device).kernel(self._built_in_kernel())
            if not (np.isfinite(rows.sizes).all() and np.isfinite(rows.diagonal).all()):
                require_finite(self, X)
                raise ValueError(_TOO_LARGE)
        return rows

    def _publish(self, X: Any, machines: Machines, targets: Targets) -> None:
        two_classes = len(targets.classes) == 2
        self.support_ = machines.support.astype(np.int32 if len(targets.labels) < 2**31 else np.int64)
        self.n_support_ = machines.n_support.astype(np.int32)
        vectors = np.empty((0, 0)) if self.kernel == "precomputed" else to_host(take_examples(X, machines.support))
        self.support_vectors_ = vectors.astype(np.float64, copy=False) if is_numeric_matrix(vectors) else vectors
        self.intercept_ = -machines.intercepts if two_classes else machines.intercepts
        dual_coef = -machines.dual_coef if two_classes else machines.dual_coef
        self.dual_coef_ = type(X)(dual_coef) if sp.issparse(X) else dual_coef
        self.__dict__.pop("coef_", None)
        if machines.coef is not None:
            self.coef_ = -machines.coef if two_classes else machines.coef
        with np.errstate(divide="ignore"):
            self.margin_ = float(1 / machines.norms[0]) if two_classes else 1 / machines.norms
        self.probA_, self.probB_ = machines.sigmoids if self.probability else np.empty((2, 0))
        self.certificate_ = machines.certificate
        self.class_weight_ = targets.class_weights
        self.n_iter_ = machines.steps
        self.fit_status_ = int(not machines.certificate.converged)
        self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)


def _check_classes(classes: Array) -> None:
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes)} classes, but a kernel SVM takes at most {MOST_CLASSES}.")
