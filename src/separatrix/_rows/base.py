"""Rows in main memory, and what an estimator may ask of rows wherever they are.

Passes are imported when they are asked for, so a model loads only its own.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse as sp

from separatrix._math import metrics
from separatrix._rows.input.targets import Targets, all_targets
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from sklearn.base import BaseEstimator

    from separatrix._math.kernels import Kernel
    from separatrix._rows.kernel.expansion import Expansion
    from separatrix._rows.kernel.measured import MeasuredRows
    from separatrix._rows.kernel.tiles import Terms
    from separatrix._rows.linear.design import Design
    from separatrix._rows.moments import ClassRows
    from separatrix._rows.training import TrainingSet

Method = TypeVar("Method")
Check = Callable[..., Matrix]  # From a model, X and `reset` to the checked matrix.
Labeller = Callable[[Any, Matrix, Targets], "ClassRows"]  # From a model, a checked matrix and its targets.


@dataclass
class Rows:
    """Rows in main memory. Each other storage overrides what it does differently."""

    device: ClassVar[str] = "cpu"

    X: Matrix

    # These take X as the user gave it.

    def working(self) -> AbstractContextManager[None]:
        """The context in which to run passes."""
        return nullcontext()

    def choose(self, *, whole: Method, partitioned: Method) -> Method:
        """For a model that has one algorithm for rows in one place, and another for partitions."""
        return whole

    def map_rows(self, method: Callable[..., Array], model: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        """Call a method whose answer for a row depends on no other row. The answers go where X is."""
        return method(model, self.X, *args, **kwargs)

    def accuracy(self, model: BaseEstimator, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        predicted = to_host(model.predict(self.X))
        is_alike = type(y) is np.ndarray and (y.shape, y.dtype) == (predicted.shape, predicted.dtype)
        if is_alike and predicted.dtype.kind in "biuU" and sample_weight is None:  # Such labels need no check.
            return metrics.accuracy(np.asarray(y), predicted)
        from sklearn.metrics import accuracy_score  # Slow to import.

        return float(accuracy_score(to_host(y), predicted, sample_weight=to_host(sample_weight)))

    def training_set(
        self,
        model: BaseEstimator,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        reset: bool = True,
        skips_empty: bool = False,
    ) -> TrainingSet:
        """For the Newton engine. Unless `reset`, the columns must be those that the model was fitted to."""
        from separatrix._rows.training import MatrixSet

        def design_of(X: Matrix) -> Design:
            return replace(self, X=X).linear()

        return MatrixSet(model, self.X, y, sample_weight, offset, groups, reset, skips_empty, design_of)

    def class_rows(
        self, model: BaseEstimator, y: ArrayLike, sample_weight: ArrayLike | None, check: Check, label: Labeller
    ) -> tuple[ClassRows, Array]:
        """For the closed-form models: the labelled rows, and the classes."""
        X = check(model, self.X, reset=True)
        targets = all_targets(model, y, X.shape[0], sample_weight, getattr(model, "class_weight", None))
        return label(model, X, targets), targets.classes

    # These take X as `check_rows` returns it.

    def kernel(self, kernel: Kernel) -> MeasuredRows:
        from separatrix._rows.kernel.builtin import BuiltInRows

        return BuiltInRows(self.X, kernel)

    def expansion(self, kernel: Kernel, terms: Terms) -> Expansion:
        """The rows as the support vectors of a model."""
        from separatrix._rows.kernel.expansion import BuiltInExpansion

        return BuiltInExpansion(terms, self.X, kernel)

    def moments(self, labels: Array, weights: Array, n_classes: int) -> ClassRows:
        from separatrix._rows.moments.dense import DenseRows
        from separatrix._rows.moments.sparse import SparseRows

        if sp.issparse(self.X):
            return SparseRows(self.X, labels, weights, n_classes)
        return DenseRows.of(self.X, labels, weights, n_classes)

    def linear(self) -> Design:
        from separatrix._rows.linear.design import HostDesign
        from separatrix._rows.linear.storage import training_storage

        return HostDesign(training_storage(self.X))
