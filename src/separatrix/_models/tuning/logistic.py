"""Logistic regression with its penalty chosen by cross-validation."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._math.losses import Loss, logistic_loss
from separatrix._math.penalty import Penalty
from separatrix._models import parameters as rules
from separatrix._models.inference.method import Summarised
from separatrix._models.linear.base import LogisticProbabilities
from separatrix._models.linear.fitting import Posed
from separatrix._models.linear.logistic import LogisticRegression
from separatrix._models.linear.named_penalty import UNNAMED, named_l1_ratio, warn_of_override
from separatrix._models.linear.penalty_weights import penalty_weights_of
from separatrix._models.linear.weightless import NEVER, widened_coefficients
from separatrix._models.parameters import CrossValidation, RandomState, Scoring
from separatrix._models.placement import on_its_device
from separatrix._models.tuning import legacy
from separatrix._models.tuning.linear import LinearSearch, Paths
from separatrix._models.tuning.search import CS, FoldedSet, grid_of, grid_values, rules_except
from separatrix._models.weightless import allows_one_weighted_class
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight, Targets
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.path import Settings

_C_RANGE = 1e-4, 1e4  # What a count of values spans.


class LogisticRegressionCV(LinearSearch, LogisticProbabilities, Summarised):
    """`LogisticRegression` with `C` and `l1_ratio` chosen by cross-validation, along a warm-started path.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The candidates. A count stands for so many from 1e-4 to 1e4, at equal ratios.
    l1_ratios : list of float, optional
        By default only 0, the ridge penalty.
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The penalty by name. It overrides `l1_ratios`, unless it is "elasticnet". None is `Cs=[inf]`.
    cv : int, splitter or iterable of splits, optional
        By default, five stratified folds.
    scoring : str or callable, optional
        By default, minus the log loss. Accuracy would choose penalties that ignore a rare class.
    refit : bool, default=True
        Whether to fit the best candidate to all the rows. If not, the model is the mean of each fold's best.
    fit_intercept, tol, max_iter, class_weight, penalty_weights
        As in `LogisticRegression`.
    use_legacy_attributes : bool, default=False
        Whether `C_`, `l1_ratio_`, `scores_`, `coefs_paths_` and `n_iter_` have the layout of scikit-learn up to 1.9,
        with an entry for each class.
    dual, solver, n_jobs, verbose, intercept_scaling, random_state
        Accepted as in scikit-learn. They do not change the answer.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, 1 or n_classes, n_features + fit_intercept)
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_
        As in `GridSearchCV`.
    classes_, coef_, intercept_, certificate_
        Those of the chosen model. Without `refit` there is no certificate.
    """

    _plain = LogisticRegression
    _default_scoring = "neg_log_loss"
    _path_attributes = "C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_"
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **rules_except(LogisticRegression, "C", "l1_ratio", "warm_start", "firth"),
        "Cs": CS,
        "l1_ratios": grid_of(rules.number("[0, 1]")) | rules.NONE,
        "refit": rules.BOOLEAN,
        "use_legacy_attributes": rules.BOOLEAN,
    }

    Cs: Any
    l1_ratios: Any
    penalty: str | None
    refit: bool

    C_: Any = legacy.LegacyAttribute(legacy.repeated_by_class)
    l1_ratio_: Any = legacy.LegacyAttribute(legacy.repeated_by_class)
    scores_: Any = legacy.LegacyAttribute(legacy.scores_by_class)
    coefs_paths_: Any = legacy.LegacyAttribute(legacy.paths_by_class)
    n_iter_: Any = legacy.LegacyAttribute(legacy.iterations)

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        l1_ratios: ArrayLike | None = None,
        fit_intercept: bool = True,
        cv: CrossValidation = None,
        dual: bool = False,
        penalty: str | None = UNNAMED,
        scoring: Scoring = None,
        solver: str = "lbfgs",
        tol: float = 1e-6,
        max_iter: int = -1,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: RandomState = None,
        use_legacy_attributes: bool = False,
        penalty_weights: ArrayLike | Mapping[str, float] | None = None,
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
        """Choose the penalty, and fit the model to all the rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `LogisticRegression.fit`. The weights count in the scores too.
        groups : array-like of shape (n_samples,), optional
            For the splitter. If `cv` is a number or None, each group stays within one fold.
        **params
            Under scikit-learn's metadata routing, whatever else the splitter or the scorer requests.
        """
        folded = self._begin_search(X, y, sample_weight, groups, params)
        self.Cs_ = np.array([np.inf] if self.penalty is None else grid_values(self.Cs, *_C_RANGE))
        self.l1_ratios_ = np.array(self._l1_ratios(), float)
        variants = [{"l1_ratio": ratio} for ratio in self.l1_ratios_.tolist()]
        # As in scikit-learn's class of this name, "balanced" is learnt once, from all the rows.
        paths = self._follow_paths(folded, variants, self.Cs_, class_weight=None)
        candidates = [{"C": C, **variant} for C in self.Cs_.tolist() for variant in variants]
        paths_by_C = Paths(*(part.swapaxes(1, 2).reshape(len(part), -1, *part.shape[3:]) for part in paths))
        self._choose(candidates, paths_by_C.scores, int((~paths.converged).sum()))
        self.__dict__.pop("certificate_", None)
        model = (
            self._refit(folded, paths_by_C, y, sample_weight)
            if self.refit
            else self._average(folded, paths_by_C, candidates)
        )
        self.C_ = model.C
        self.l1_ratio_ = model.l1_ratio
        self.scores_ = paths.scores
        self.coefs_paths_ = paths.coefs[..., : self.n_features_in_ + self.fit_intercept]
        model.n_iter_ = paths.n_iter
        self._adopt(model)
        self._restore_classes(folded.targets.given)
        return self

    @property
    def best_estimator_(self) -> Any:
        """The chosen model as a `LogisticRegression`."""
        model = super().best_estimator_
        model.C, model.l1_ratio = self._C_and_l1_ratio()
        model.n_iter_ = model.n_iter_.max(keepdims=True).ravel()
        return model

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.penalty == "elasticnet" and self.l1_ratios is None:
            raise ValueError("l1_ratios must be specified when penalty is 'elasticnet'.")

    def _l1_ratios(self) -> list[float]:
        given = [0.0] if self.l1_ratios is None else list(self.l1_ratios)
        named = named_l1_ratio(self.penalty)
        if named is None:
            return given
        if self.l1_ratios is not None and given != [named]:
            warn_of_override(self.penalty, "l1_ratios", self.l1_ratios)
        return [named]

    def _loss(self, n_classes: int) -> Loss:
        return logistic_loss(n_classes)

    def _penalty(self) -> Penalty:
        return Penalty.of(*self._C_and_l1_ratio(), penalty_weights_of(self))

    def _C_and_l1_ratio(self) -> tuple[float, float]:
        """As they are stored, whatever `use_legacy_attributes` is."""
        return vars(self)["C_"], vars(self)["l1_ratio_"]

    def _set_one_class(self) -> None:
        super()._set_one_class()
        self.l1_ratio_ = 0.0

    def _widen(self, has_weight: Array) -> None:
        super()._widen(has_weight)
        if has_weight.sum() > 1:
            paths = vars(self)["coefs_paths_"]
            padded = np.pad(paths, [(0, 0)] * 4 + [(0, 1 - self.fit_intercept)])
            widened = widened_coefficients(padded, has_weight, are_rivals=True)
            self.coefs_paths_ = widened[..., : paths.shape[-1]]

    def _problems(self, model: BaseEstimator, targets: Targets) -> Iterable[Posed]:
        settings = Settings(model.l1_ratio, self.tol, self._iteration_limit(), penalty_weights_of(self))
        return [Posed(targets.labels, targets.weights, self._loss(len(targets.classes)), settings)]

    def _refit(self, folded: FoldedSet, paths: Paths, y: ArrayLike, sample_weight: ArrayLike | None) -> Any:
        start = paths.coefs[:, self.best_index_].mean(axis=0)
        model = self._model_with(start, self.best_params_, folded.targets.classes)
        model.penalty_weights = penalty_weights_of(self)  # The checked rows have lost their names.
        model.warm_start = bool((paths.coefs[:, self.best_index_] > NEVER).all())
        return model.fit(folded.X, y, sample_weight)

    def _average(self, folded: FoldedSet, paths: Paths, candidates: list[dict[str, Any]]) -> Any:
        folds = np.flatnonzero(~np.isnan(paths.scores).all(axis=1))
        best = np.nanargmax(paths.scores[folds], axis=1)
        mean = {name: float(np.mean([candidates[k][name] for k in best])) for name in candidates[0]}
        return self._model_with(paths.coefs[folds, best].mean(axis=0), mean, folded.targets.classes)
