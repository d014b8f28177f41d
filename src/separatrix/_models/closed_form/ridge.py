"""Least squares on ±1 targets."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target

from separatrix._models.closed_form.base import MOST_VARIANCE, ClosedForm, blas_for
from separatrix._models.linear.base import LinearClassifier
from separatrix._models.linear.weightless import exclude_classes
from separatrix._models.parameters import (
    BOOLEAN,
    CLASS_WEIGHT,
    NON_NEGATIVE,
    NONE,
    RANDOM_STATE,
    RandomState,
    Rule,
    integer,
    one_of,
)
from separatrix._models.placement import on_its_device, row_by_row
from separatrix._rows.input.matrices import MatrixLike, require_finite
from separatrix._rows.input.targets import ClassWeight, Targets, all_targets, check_weights
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.memory import MOST_ENTRIES, RowsInMemory
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.devices import to_host
from separatrix._runtime.warning import warn
from separatrix._solvers.moments.ridge import NormalEquations
from separatrix._solvers.moments.scatter import Scatter
from separatrix._solvers.moments.wide_ridge import WideProblem


class LeastSquares(LinearClassifier):
    """A linear model of ±1 targets: one for two classes, else one for each class or label."""

    class_weight: ClassWeight
    multilabel_: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @row_by_row
    def predict(self, X: MatrixLike, offset: ArrayLike | None = None) -> Array:
        """The class of each row or, after a fit to several labels a row, a 0 or 1 for each label."""
        if getattr(self, "multilabel_", False):
            return (self.decision_function(X, offset) > 0).astype(np.int64)
        return super().predict(X, offset)

    def _encode(self, y: ArrayLike, n_rows: int, sample_weight: ArrayLike | None) -> tuple[Targets, Array]:
        """The rows' classes, and the targets of each class. Each set of labels counts as one class."""
        if not self.multilabel_:
            targets = all_targets(self, y, n_rows, sample_weight, self.class_weight)
            return targets, one_against_rest(len(targets.classes))
        if self.class_weight is not None:
            raise ValueError("class_weight cannot be used with several labels a row. Use sample_weight.")
        if len(y := np.asarray(as_dense(y))) != n_rows:
            raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
        sets, labels = np.unique(y > 0, axis=0, return_inverse=True)
        weights = check_weights(sample_weight, n_rows)
        return Targets(sets, labels.ravel(), weights, weights, np.ones(len(sets))), 2.0 * sets - 1

    def _classes(self, targets: Targets) -> Array:
        return np.arange(targets.classes.shape[1]) if self.multilabel_ else targets.classes


class RidgeClassifier(ClosedForm, LeastSquares):
    """Least squares on targets of ±1, with a penalty on the squared coefficients.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. With 0 and dependent columns, the solution is that of least norm.
    fit_intercept : bool, default=True
    max_iter : int, optional
        A limit on the iterations that sparse data with many columns take.
    class_weight : dict or "balanced", optional
    positive : bool, default=False
        Whether the coefficients must be at least 0.
    copy_X, tol, solver, random_state
        Have no effect. X is never changed, and the solution is always exact.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (n_features,) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,), or 0.0 without `fit_intercept`
    n_iter_ : int
        1 for a direct solution.
    multilabel_ : bool
        Whether y had a column for each label.
    class_count_, means_, scatter_ : ndarray
        The class moments, from which `partial_fit` carries on. A fit to wide data has none.
    scatter_factors_ : ndarray or None
        Square roots of the scatter, if nearly dependent columns made them necessary.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "alpha": NON_NEGATIVE,
        "fit_intercept": BOOLEAN,
        "copy_X": BOOLEAN,
        "max_iter": integer(1) | NONE,
        "tol": NON_NEGATIVE,
        "class_weight": CLASS_WEIGHT,
        "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "positive": BOOLEAN,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: ClassWeight = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: RandomState = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @on_its_device
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or of 0 and 1 with shape (n_samples, n_labels)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        self._begin_fit()
        self.multilabel_ = is_multilabel(y := to_host(y))
        if self.multilabel_:
            X = self._check_rows(X, reset=True)
            targets, table = self._encode(y, X.shape[0], sample_weight)
            rows = self._rows(X, targets)
            classes = self._classes(targets)
        else:
            rows, classes = self._training_rows(X, y, sample_weight)
            table = one_against_rest(len(classes))
        self._forget_scatter()
        held = rows.in_memory()
        with blas_for(rows.shape):
            if held and held.is_wide and not self.positive:
                self._fit_wide(held, table)
            elif self.multilabel_:
                self._solve(self._summarise(rows), table)
            else:
                self._fit(rows)
        self.classes_ = classes
        return self

    def _fit_wide(self, rows: RowsInMemory, table: Array) -> None:
        solution = self._wide_problem(rows, table).solve(self.alpha, self.max_iter)
        if not solution.converged:
            message = f"RidgeClassifier stopped short of the solution after {solution.n_iter} iterations."
            warn(f"{message} Raise max_iter or alpha.", ConvergenceWarning)
        self._set_coefficients(solution.coef, solution.intercepts, solution.n_iter, rows.counts())

    def _wide_problem(self, rows: RowsInMemory, table: Array) -> WideProblem:
        require_finite(self, rows.X)
        with np.errstate(over="ignore"):
            problem = WideProblem(rows, table, self.fit_intercept, self.alpha)
        if not (problem.X.norms.max() < MOST_VARIANCE and np.abs(problem.large).max(initial=0) < MOST_VARIANCE**0.5):
            raise ValueError("The values of X are too large for their squares to be represented. Rescale it.")
        return problem

    def _summarise(self, rows: ClassRows) -> Scatter:
        return self._scatter(rows, "pooled")

    def _add_batch(self, rows: ClassRows, is_first: bool) -> None:
        if rows.shape[1] ** 2 > MOST_ENTRIES or not (is_first or hasattr(self, "scatter_")):
            raise ValueError(
                "partial_fit cannot do wide ridge, with more columns than rows, nor several labels a row: "
                "those are not fitted from class moments. Use fit."
            )
        self.multilabel_ = False
        super()._add_batch(rows, is_first)

    def _publish(self, summary: Scatter) -> None:
        self._solve(summary, one_against_rest(len(summary.moments.counts)))
        self._keep_scatter(summary)

    def _summary(self) -> Scatter:
        return self._kept_scatter("pooled")

    def _equations(self, scatter: Scatter, table: Array) -> NormalEquations:
        return NormalEquations(scatter, table, self.alpha, fit_intercept=self.fit_intercept, positive=self.positive)

    def _solve(self, scatter: Scatter, table: Array) -> None:
        self._set_coefficients(*self._equations(scatter, table).solve(), 1, scatter.moments.counts)

    def _set_coefficients(self, coef: Array, intercepts: Array, n_iter: int, counts: Array) -> None:
        # With an intercept, a class without weight has the output -1, which never wins.
        is_excluded = not (self.fit_intercept or self.multilabel_ or counts.all())
        if is_excluded:
            exclude_classes(coef, intercepts, counts[:, 0] > 0, certain=1.0)
        self.coef_ = coef[0] if len(coef) == 1 else coef
        self.intercept_ = intercepts if self.fit_intercept or is_excluded else 0.0
        self.n_iter_ = n_iter


def is_multilabel(y: ArrayLike) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if len(shape) != 2 or shape[1] < 2:
        return False
    refuse_dask(y, "A fit to several labels a row")
    return bool(type_of_target(y) == "multilabel-indicator")


def one_against_rest(n_classes: int) -> Array:
    """The targets, with a line for each class."""
    return np.array([[-1.0], [1.0]]) if n_classes == 2 else 2 * np.eye(n_classes) - 1
