"""What every fitted kernel machine computes from its public attributes."""

import math
from collections.abc import Callable

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix._math import pairwise
from separatrix._math.kernels import KERNELS, Kernel
from separatrix._models.base import Estimator
from separatrix._models.derived import while_identical
from separatrix._rows.kernel.base import MOST_LANES, single_sum
from separatrix._rows.kernel.expansion import (
    CallableExpansion,
    EmptyExpansion,
    Expansion,
    LinearExpansion,
    PrecomputedExpansion,
)
from separatrix._rows.kernel.given import Examples, KernelFunction, count_examples, take_examples
from separatrix._rows.kernel.tiles import Terms
from separatrix._rows.open import open_rows
from separatrix._rows.sparsity import as_dense, is_numeric_matrix, refuse_sparse
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.parallel import pieces

_BATCH_VALUES = 2**21  # Bounds the memory that prediction takes, whatever the number of rows.
_WIDEST_COPIED = 1024  # Wider rows are read in place, or are sparse.
_SCRATCH_VALUES = 16  # For each row, beside its copy and the values of the pairs.


class KernelPredictor(Estimator):
    """A classifier has a machine for each pair of classes. Other models have one."""

    kernel: str | KernelFunction
    degree: int
    coef0: float

    gamma_: float
    support_: Array
    support_vectors_: Examples
    n_support_: Array
    dual_coef_: Matrix
    coef_: Matrix
    intercept_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        if self._has_built_in_kernel:
            tags.input_tags.positive_only = KERNELS[str(self.kernel)](1.0, 0.0, 1).needs_non_negative
        return tags

    @property
    def _has_built_in_kernel(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel in KERNELS

    def _built_in_kernel(self) -> Kernel:
        return KERNELS[str(self.kernel)](self.gamma_, float(self.coef0), int(self.degree))

    @property
    def _sign(self) -> int:
        return pair_sign(self.n_support_)

    def _machine_values(self, X: Examples) -> Array:
        """A line for each machine. A pair's is positive where it favours the first class."""
        values = self._expansion(X).sums(X)
        if math.isnan(values.max(initial=0)):
            raise overflow()
        return self._add_intercepts(values)

    def _add_intercepts(self, sums: Array) -> Array:
        sums += self._sign * self.intercept_.item() if len(sums) == 1 else self.intercept_[:, None]
        return sums

    def _in_batches(self, X: Examples, compute: Callable[[Examples], Array]) -> Array:
        if self.kernel == "precomputed":
            refuse_sparse(X, "precomputed kernels")
        if callable(self.kernel) and not is_numeric_matrix(X):
            check_is_fitted(self)
            copied_values = 0
        else:
            X = self._rows_to_predict(X)
            copied_values = min(self.n_features_in_, _WIDEST_COPIED) // 4
        count = count_examples(X)
        size = _BATCH_VALUES // (len(self.n_support_) ** 2 + copied_values + _SCRATCH_VALUES)
        size = MOST_LANES * max(2, size // MOST_LANES)  # Whole panels, and enough for two threads.
        with open_rows(X, self.device).working():
            if count <= size:
                return compute(X)
            return np.concatenate([compute(take_examples(X, slice(*piece))) for piece in pieces(0, count, size)])

    def _expansion(self, X: Examples) -> Expansion:
        if self.kernel == "linear" and isinstance(self.coef_, np.ndarray):  # Never kept: users may change it in place.
            return LinearExpansion(self._sign * self.coef_)
        if self.kernel == "linear":
            return while_identical(self, [self.coef_], lambda: LinearExpansion(self._sign * self.coef_))
        device = open_rows(X, self.device).device
        sources = self.dual_coef_, self.support_vectors_, self.kernel, self.gamma_, self.coef0, self.degree, device
        return while_identical(self, sources, lambda: self._build_expansion(device))

    def _build_expansion(self, device: str) -> Expansion:
        if not self.dual_coef_.shape[1]:
            return EmptyExpansion(len(self.intercept_))
        terms = self._terms()
        if callable(self.kernel):
            return CallableExpansion(terms, self.support_vectors_, self.kernel)
        if self.kernel == "precomputed":
            return PrecomputedExpansion(terms, self.support_)
        return open_rows(self.support_vectors_, device).expansion(self._built_in_kernel(), terms)

    def _terms(self) -> Terms:
        weights = np.ascontiguousarray(self._sign * as_dense(self.dual_coef_), np.float64)
        if len(self.n_support_) == 1:
            return single_sum(weights[0])
        bounds = np.concatenate([[0], self.n_support_]).cumsum(dtype=np.intp)
        return Terms(weights, bounds, pairwise.pairs_of_class(len(self.n_support_))[0])


def pair_sign(n_support: Array) -> int:
    """scikit-learn turns round the sign of a single pair of classes, so that positive means `classes_[1]`."""
    return -1 if len(n_support) == 2 else 1


def overflow() -> ValueError:
    return ValueError("X holds values so large that the kernel overflows.")
