"""The linear SVM with C chosen by cross-validation."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._models import parameters as rules
from separatrix._models.linear.fitting import Posed
from separatrix._models.linear.svc import LinearSVC
from separatrix._models.parameters import CrossValidation, Scoring
from separatrix._models.placement import on_its_device
from separatrix._models.tuning.linear import LinearSearch
from separatrix._models.tuning.search import CS, grid_values, rules_except
from separatrix._models.weightless import allows_one_weighted_class
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight, Targets

_C_RANGE = 1e-4, 100  # What a count of values spans.


class LinearSVCCV(LinearSearch):
    """`LinearSVC` with `C` chosen by cross-validation, along a warm-started path.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The candidates. A count stands for so many from 1e-4 to 100, at equal ratios.
    cv : int, splitter or iterable of splits, optional
        By default, five stratified folds.
    scoring : str or callable, optional
        By default, accuracy.
    penalty, loss, tol, smoothing, multi_class, fit_intercept, class_weight, max_iter
        As in `LinearSVC`.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    C_ : float
    Cs_ : ndarray
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_
        As in `GridSearchCV`.
    classes_, coef_, intercept_, margin_, certificate_, n_iter_
        Those of `LinearSVC(C=C_)` on all the rows.
    """

    _plain = LinearSVC
    _path_attributes = "C_", "Cs_"
    _rules: ClassVar[Mapping[str, rules.Rule]] = {**rules_except(LinearSVC, "C"), "Cs": CS}

    Cs: Any

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        cv: CrossValidation = None,
        scoring: Scoring = None,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        tol: float | None = None,
        smoothing: float = 0.5,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @on_its_device
    @allows_one_weighted_class
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose `C`, and fit the model to all the rows. The parameters are those of `LogisticRegressionCV.fit`."""
        folded = self._begin_search(X, y, sample_weight, groups, params)
        self.Cs_ = np.array(grid_values(self.Cs, *_C_RANGE))
        paths = self._follow_paths(folded, [{}], self.Cs_, self.class_weight)
        self._choose([{"C": C} for C in self.Cs_.tolist()], paths.scores[:, 0], int((~paths.converged).sum()))
        self.C_ = self.best_params_["C"]
        self._adopt(self._new_model(self.best_params_).fit(folded.X, y, sample_weight))
        return self

    def _problems(self, model: BaseEstimator, targets: Targets) -> Iterable[Posed]:
        return (model._pose(targets, k) for k in range(model._count_problems(targets)))
