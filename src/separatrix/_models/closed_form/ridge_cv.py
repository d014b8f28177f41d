"""Least squares with the penalty chosen by cross-validation."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from separatrix._models.closed_form.base import blas_for
from separatrix._models.closed_form.ridge import LeastSquares, RidgeClassifier, is_multilabel
from separatrix._models.parameters import ARRAY, BOOLEAN, CLASS_WEIGHT, NON_NEGATIVE, CrossValidation, Rule, Scoring
from separatrix._models.placement import on_its_device
from separatrix._models.tuning.folds import scored_folds, split
from separatrix._models.tuning.routing import CrossValidated, Routed
from separatrix._models.tuning.scoring import SCORING, Metadata, apply_scorer, metadata_of
from separatrix._rows.input.matrices import MatrixLike, check_rows
from separatrix._rows.input.targets import ClassWeight, Targets
from separatrix._rows.open import open_rows
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host
from separatrix._runtime.progress import report
from separatrix._solvers.fit_counter import STAGE
from separatrix._solvers.moments.leave_one_out import Blocks, tall_residuals, wide_residuals


class RidgeClassifierCV(LeastSquares, CrossValidated):
    """`RidgeClassifier` with `alpha` chosen by cross-validation: by default, exact leave-one-out.

    Parameters
    ----------
    alphas : array-like, default=(0.1, 1.0, 10.0)
        The candidates. For leave-one-out they must be above 0.
    fit_intercept : bool, default=True
    scoring : str or callable, optional
        By default, minus the mean squared error for leave-one-out, and otherwise accuracy.
    cv : int, splitter or iterable of splits, optional
        By default, leave-one-out, from one factorisation.
    class_weight : dict or "balanced", optional
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Only for leave-one-out.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    alpha_, best_score_ : float
    classes_, coef_, intercept_, multilabel_
        Those of `RidgeClassifier(alpha_)` on all the rows.
    cv_results_ : ndarray of shape (n_samples, n_targets, n_alphas)
        The weighted squared errors of leave-one-out or, with `scoring`, its predictions.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "alphas": NON_NEGATIVE | ARRAY,
        "fit_intercept": BOOLEAN,
        "scoring": SCORING,
        "class_weight": CLASS_WEIGHT,
        "store_cv_results": BOOLEAN,
    }

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Scoring = None,
        cv: CrossValidation = None,
        class_weight: ClassWeight = None,
        store_cv_results: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @on_its_device
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose `alpha`, and fit the model to all the rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `RidgeClassifier.fit`. The weights count in the scores too.
        groups : array-like of shape (n_samples,), optional
            For the splitter `cv`. If that is a number, each group stays within one fold.
        **params
            Under scikit-learn's metadata routing, whatever else the splitter or the scorer requests.

        Returns
        -------
        self
        """
        self._begin_fit()
        self.__dict__.pop("cv_results_", None)
        alphas = self._check_alphas(groups)
        X = check_rows(self, X, reset=True)
        self.multilabel_ = is_multilabel(y := to_host(y))
        targets, table = self._encode(y, X.shape[0], sample_weight)
        y = np.asarray(as_dense(y)) if self.multilabel_ else np.asarray(y).ravel()
        weights = None if sample_weight is None else targets.sample_weights
        routed = self._route(weights, groups, params)
        model = RidgeClassifier(
            alphas.min(), fit_intercept=self.fit_intercept, class_weight=self.class_weight, device=self.device
        )
        with blas_for(X.shape):
            if self.cv is None:
                residuals = self._residuals(model, X, y, weights, targets, table, alphas)
                by_fold = self._score_residuals(residuals, y, routed.score, targets, table, len(alphas))[None]
            else:
                by_fold = np.array(list(self._fold_scores(model, X, y, weights, routed, alphas)))
        scores = scored_folds(by_fold).mean(axis=0)
        best = np.nanargmax(scores)
        _refit(model, alphas[best], X, y, weights, same_rows=self.cv is None)
        self.alpha_ = float(alphas[best])
        self.best_score_ = float(scores[best])
        self.coef_ = model.coef_
        self.intercept_ = model.intercept_
        self.classes_ = model.classes_
        return self

    def _check_alphas(self, groups: ArrayLike | None) -> Array:
        bounds = "neither" if self.cv is None else "left"  # Leave-one-out needs a penalty.
        for place, alpha in enumerate(np.ravel(np.asarray(self.alphas, object))):
            check_scalar(alpha, f"alphas[{place}]", Real, min_val=0.0, max_val=np.inf, include_boundaries=bounds)
        alphas = np.atleast_1d(np.asarray(self.alphas, np.float64))
        if alphas.ndim != 1 or not alphas.size or np.isnan(alphas).any():
            raise ValueError(f"alphas must be a list of numbers, not {self.alphas!r}.")
        if self.cv is None and groups is not None:
            raise ValueError("Leave-one-out ignores groups. Pass a splitter, such as cv=GroupKFold().")
        if self.cv is not None and self.store_cv_results:
            raise ValueError("cv!=None and store_cv_results=True are incompatible.")
        return alphas

    def _residuals(
        self,
        model: RidgeClassifier,
        X: Matrix,
        y: Array,
        weights: Array | None,
        targets: Targets,
        table: Array,
        alphas: Array,
    ) -> Blocks:
        rows = open_rows(X, self.device).moments(targets.labels, targets.weights, len(table))
        # A weight of 3 stands for three rows, of which only one is left out at a time.
        removed = targets.weights / np.maximum(targets.sample_weights, 1)
        n, d = X.shape
        held = rows.in_memory()
        if held and held.is_wide and d > n:
            model._check_size(n * n, f"leave-one-out of {n} rows, which cv=5 would avoid")
            return wide_residuals(model._wide_problem(held, table), alphas, removed)
        model.fit(X, y, weights)
        scatter = model._summary() if hasattr(model, "scatter_") else model._summarise(rows)
        return tall_residuals(rows, table, model._equations(scatter, table), alphas, removed, self.fit_intercept)

    def _score_residuals(
        self, blocks: Blocks, y: Array, metadata: Metadata, targets: Targets, table: Array, n_alphas: int
    ) -> Array:
        is_kept = self.store_cv_results or self.scoring is not None
        errors = np.zeros(table.shape[1] * n_alphas)
        results = np.zeros((len(y) * is_kept, table.shape[1], n_alphas))
        for part, residuals in blocks:
            if self.scoring is not None:
                results[part] = table[targets.labels[part], :, None] - residuals
                continue
            errors += targets.weights[part] @ np.square(residuals, out=residuals).reshape(len(residuals), -1)
            if is_kept:
                results[part] = targets.weights[part, None, None] * residuals
        if self.store_cv_results:
            self.cv_results_ = results
        if self.scoring is None:
            return -errors.reshape(-1, n_alphas).mean(axis=0) / targets.sample_weights.sum()
        identity = _Identity(self._classes(targets), self.multilabel_, table.shape[1])
        return np.array([self._score(identity, results[:, :, k], y, metadata) for k in range(n_alphas)])

    def _fold_scores(
        self, model: RidgeClassifier, X: Matrix, y: Array, weights: Array | None, routed: Routed, alphas: Array
    ) -> Iterator[Array]:
        row_weights = np.ones(len(y)) if weights is None else weights
        folds = [fold for fold in split(self.cv, X, y, row_weights, **routed.split) if len(fold.test)]
        for done, fold in enumerate(folds):
            report(STAGE, done=done, total=len(folds))
            in_training = fold.training_weights(row_weights)
            held_out = to_host(X[fold.test]), y[fold.test], metadata_of(routed.score, fold.test)
            scores = np.empty(len(alphas))
            # The least penalty goes first, since it needs the most accurate moments.
            for rank, k in enumerate(np.argsort(alphas)):
                scores[k] = self._score(_refit(model, alphas[k], X, y, in_training, same_rows=rank > 0), *held_out)
            yield scores

    def _score(self, model: BaseEstimator, X: Matrix, y: Array, metadata: Metadata) -> float:
        if "sample_weight" in metadata and not (has_weight := metadata["sample_weight"] > 0).all():
            return self._score(model, X[has_weight], y[has_weight], metadata_of(metadata, has_weight))
        return apply_scorer(self.scoring, model, X, y, **metadata)


class _Identity(LeastSquares):
    """Presents a table of scores to a scorer, as the model that makes them from themselves."""

    def __init__(self, classes: Array, multilabel: bool, n_targets: int) -> None:
        self.classes_ = classes
        self.multilabel_ = multilabel
        self.n_features_in_ = n_targets
        self.coef_ = np.eye(n_targets)
        self.intercept_ = 0.0

    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        return self


def _refit(
    model: RidgeClassifier, alpha: float, X: Matrix, y: Array, weights: Array | None, *, same_rows: bool
) -> RidgeClassifier:
    """With `same_rows` as in its last fit, the model reuses any moments that it has."""
    model.alpha = alpha
    if not (same_rows and hasattr(model, "scatter_")):
        return model.fit(X, y, weights)
    model._publish(model._summary())
    return model
