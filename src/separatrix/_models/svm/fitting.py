"""How every kernel machine reads its examples and publishes its answer."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from separatrix._math.kernels import KERNELS
from separatrix._models import parameters as rules
from separatrix._models.svm.base import KernelPredictor, overflow, pair_sign
from separatrix._rows.input.matrices import check_rows, require_finite
from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.given import CallableRows, Examples, PrecomputedRows, take_in_double
from separatrix._rows.kernel.spread import entry_variance
from separatrix._rows.open import open_rows
from separatrix._rows.order import by_rows
from separatrix._rows.sparsity import in_format_of, is_numeric_matrix, refuse_sparse
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._solvers import dual


class KernelFitter(KernelPredictor):
    _rules: ClassVar[dict[str, rules.Rule]] = {
        "kernel": rules.one_of(*KERNELS, "precomputed") | rules.Rule("a function", callable),
        "degree": rules.integer(0, 100),
        "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
        "coef0": rules.number("(-inf, inf)"),
        "shrinking": rules.BOOLEAN,
        "tol": rules.POSITIVE,
        "cache_size": rules.POSITIVE,
        "verbose": rules.VERBOSE,
        "max_iter": rules.integer(-1),
    }

    gamma: float | str
    tol: float
    cache_size: float
    verbose: bool
    max_iter: int
    shape_fit_: tuple[int, ...]

    def _settings(self) -> dual.DualSettings:
        """C is 1 for `NuSVC` and `OneClassSVM`, which have no such parameter."""
        nu = float(self.nu) if hasattr(self, "nu") else None
        max_iter = sys.maxsize if self.max_iter == -1 else int(self.max_iter)
        return dual.DualSettings(float(getattr(self, "C", 1.0)), nu, float(self.tol), max_iter, self.cache_size * 2**20)

    def _examples_to_fit(self, X: Examples, *, finite: bool = False) -> Examples:
        """Unless `finite`, the first pass of a built-in kernel is left to notice NaN and infinity."""
        refuse_dask(X, type(self).__name__)
        is_given = not self._has_built_in_kernel
        if is_given and self.device == "cuda":
            raise ValueError("device='cuda' needs a built-in kernel, not a precomputed one or a function.")
        if callable(self.kernel) and not is_numeric_matrix(X):
            return X
        if self.kernel == "precomputed":
            refuse_sparse(X, "precomputed kernels")
        X = check_rows(self, X, reset=True, finite=finite or is_given)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {X.shape[0]} x {X.shape[1]}.")
        return X if is_given or not isinstance(X, np.ndarray) else by_rows(X)

    def _open_kernel(self, X: Examples, sample_weights: Array) -> KernelRows:
        """The examples with their kernel. This sets `gamma_`."""
        self.gamma_ = self._numeric_gamma(lambda: X.shape[1], lambda: self._variance(X, sample_weights))
        if callable(self.kernel):
            return CallableRows(self.kernel, X)
        if self.kernel == "precomputed":
            return PrecomputedRows(X)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = open_rows(X, self.device).kernel(self._built_in_kernel())
            if not (np.isfinite(rows.sizes).all() and np.isfinite(rows.diagonal).all()):
                require_finite(self, X)
                raise overflow()
        return rows

    def _variance(self, X: Matrix, sample_weights: Array) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            variance = entry_variance(X, sample_weights)
        if not math.isfinite(variance):
            require_finite(self, X)
        return variance

    def _numeric_gamma(self, width: Callable[[], int], variance: Callable[[], float]) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if not self._has_built_in_kernel or self.kernel == "linear":
            return 0.0
        if self.gamma == "auto":
            return 1 / width()
        if not math.isfinite(found := variance()):
            raise overflow()
        return 1 / (width() * found) if found > 1e-300 else 1.0

    def _publish(
        self, X: Examples, machines: dual.Machines, part_of: tuple[tuple[int, ...], Array] | None = None
    ) -> None:
        """If X is only `part_of` the training rows, that has their shape and the number of each row of X."""
        self.shape_fit_ = part_of[0] if part_of else X.shape if hasattr(X, "shape") else (len(X),)
        support = part_of[1][machines.support] if part_of else machines.support
        self.support_ = support.astype(np.int32 if self.shape_fit_[0] < 2**31 else np.int64)
        self.n_support_ = machines.n_support.astype(np.int32)
        self.support_vectors_ = (
            np.empty((0, 0)) if self.kernel == "precomputed" else take_in_double(X, machines.support)
        )
        sign = pair_sign(machines.n_support)
        self.intercept_ = sign * machines.intercepts
        dual_coef = machines.dual_coef if sign > 0 else -machines.dual_coef
        self.dual_coef_ = in_format_of(X, dual_coef)
        self.__dict__.pop("coef_", None)
        if machines.coef is not None:
            self.coef_ = sign * machines.coef
        self.n_iter_: Any = machines.n_iter if len(self.n_support_) > 1 else int(machines.n_iter[0])
        self.fit_status_ = int(not machines.certificate.converged)
        self.certificate_ = machines.certificate

    def _report(self, machines: dual.Machines) -> None:
        """Print the routes if `verbose`, and warn if the fit stopped short."""
        if self.verbose:
            name = type(self).__name__
            for routes, count in machines.routes.most_common():
                print(f"{name}: {count} of {len(machines.n_iter)} problems took these routes, in this order:")
                print(*(route.explanation for route in routes), sep="\n")
            steps = machines.n_iter.sum()
            gap = machines.certificate.gap
            print(f"{name}: {steps} steps, {len(machines.support)} support vectors, relative duality gap {gap:.1e}")
        self._warn_unless_converged(machines.certificate, machines.n_iter.max())
