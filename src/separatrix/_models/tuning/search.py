"""What the estimators that search a grid share."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from separatrix._models import parameters as rules
from separatrix._models.base import Classifier
from separatrix._models.tuning.folds import Fold, results_table, split
from separatrix._models.tuning.routing import CrossValidated
from separatrix._models.tuning.scoring import SCORING, FoldScorer, apply_scorer
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight, Targets, check_targets, weigh_classes
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.devices import to_host
from separatrix._runtime.warning import warn

MOST_VALUES = 10_000  # Of one parameter.
_RESULTS = "best_params_", "best_score_", "best_index_", "n_splits_", "cv_results_"


def grid_of(rule: rules.Rule) -> rules.Rule:
    def allows(values: Any) -> bool:
        return (
            isinstance(values, Collection)
            and not isinstance(values, str)
            and 0 < len(values) <= MOST_VALUES
            and all(map(rule.allows, values))
        )

    return rules.Rule(f"a list of up to {MOST_VALUES:,} values, each {rule.description}", allows)


COUNT = rules.integer(1, MOST_VALUES)
CS = COUNT | grid_of(rules.number("(0, inf]"))


def rules_except(plain: type[Classifier], *searched: str) -> dict[str, rules.Rule]:
    """The rules of a search that passes all other parameters on to a plain estimator."""
    return {name: rule for name, rule in plain._rules.items() if name not in searched} | {"scoring": SCORING}


def grid_values(values: Any, least: float, most: float) -> list[Any]:
    """The values of a grid. A count stands for so many from `least` to `most`, at equal ratios."""
    if isinstance(values, Integral):
        values = [float(f"{value:.14g}") for value in np.geomspace(least, most, int(values))]
    return [str(value) if isinstance(value, str) else float(value) for value in values]


class FoldedSet(NamedTuple):
    """A checked training set and its folds."""

    X: Any
    targets: Targets
    folds: list[Fold]
    scorer: FoldScorer

    def batches(self, class_weight: ClassWeight, size: int) -> Iterator[dict[int, Targets]]:
        """The targets of each fold that can be scored, by its number, so many at a time."""
        numbered = enumerate(self._training_targets(fold, class_weight) for fold in self.folds)
        usable = ((number, targets) for number, targets in numbered if targets is not None)
        while batch := dict(itertools.islice(usable, size)):
            yield batch

    def _training_targets(self, fold: Fold, class_weight: ClassWeight) -> Targets | None:
        """With zero weight outside the fold, so a class may have none. None if there is nothing to learn or test."""
        classes, labels, weights, sample_weights, class_weights, _ = self.targets
        sample_weights = fold.training_weights(sample_weights * (weights > 0))
        totals = np.bincount(labels, sample_weights, len(classes))
        if np.count_nonzero(totals) < 2 or not len(fold.test):
            return None
        if class_weight == "balanced":
            class_weights = weigh_classes(class_weight, classes, totals)
        return Targets(classes, labels, sample_weights * class_weights[labels], sample_weights, class_weights)


class Search(Classifier, CrossValidated):
    """Once fitted, it has the attributes of the `_plain` estimator that won, and predicts as that does."""

    _plain: ClassVar[type[Classifier]]
    _path_attributes: ClassVar[tuple[str, ...]] = ()
    _default_scoring: ClassVar[str] = "accuracy"

    class_weight: ClassWeight

    best_params_: dict[str, Any]
    best_score_: float
    best_index_: int
    n_splits_: int
    cv_results_: dict[str, Any]

    @property
    def best_estimator_(self) -> Any:
        """The chosen model as an ordinary estimator, which shares this one's arrays."""
        check_is_fitted(self)
        model = self._new_model(self.best_params_)
        own = {*_RESULTS, *self._path_attributes}
        vars(model).update({name: value for name, value in _fitted(self).items() if name not in own})
        return model

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The value of `scoring` on these rows, or if that is None their accuracy."""
        if self.scoring in (None, "accuracy"):
            return super().score(X, y, sample_weight)
        refuse_dask(X, f"{type(self).__name__}.score with scoring={self.scoring!r}")
        return apply_scorer(self.scoring, self.best_estimator_, *map(to_host, (X, y, sample_weight)))

    def _new_model(self, candidate: Mapping[str, Any]) -> Any:
        model = self._plain()
        model.__dict__.update({name: vars(self)[name] for name in vars(model).keys() & vars(self).keys()}, **candidate)
        return model

    def _folded_set(
        self,
        X: MatrixLike,
        n_rows: int,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        params: Mapping[str, Any],
    ) -> FoldedSet:
        targets = check_targets(self, y, n_rows, sample_weight, self.class_weight)
        routed = self._route(None if sample_weight is None else targets.sample_weights, groups, params)
        folds = split(self.cv, X, np.asarray(to_host(y)).ravel(), targets.weights, **routed.split)
        scorer = FoldScorer(self.scoring or self._default_scoring, targets.classes, targets.labels, routed.score)
        return FoldedSet(X, targets, folds, scorer)

    def _choose(self, candidates: list[dict[str, Any]], scores: Array, unconverged: int) -> None:
        """`scores` has a line for each fold. The first of equally good candidates wins."""
        if unconverged:
            message = f"{unconverged} of {type(self).__name__}'s fits to folds stopped short of the optimum."
            warn(f"{message} Raise max_iter or tol, or lower Cs.", ConvergenceWarning)
        self.cv_results_ = results_table(candidates, scores)
        self.n_splits_ = len(scores)
        self.best_index_ = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])

    def _set_one_class(self) -> None:
        """There is nothing to search for, so the plain estimator's defaults win."""
        for name in (*_RESULTS, *self._path_attributes):
            self.__dict__.pop(name, None)
        self.best_params_ = {}
        model = self._new_model({})
        vars(model).update({name: value for name, value in vars(self).items() if name.endswith("_in_")})
        model._set_one_class()
        self._adopt(model)
        self.C_ = model.C

    def _widen(self, has_weight: Array) -> None:
        if len(vars(self).get("classes_", ())) < len(has_weight):  # Else the final fit has done it.
            model = self._new_model(self.best_params_)
            vars(model).update(_fitted(self))
            model._widen(has_weight)
            self._adopt(model)

    def _adopt(self, model: BaseEstimator) -> None:
        self.__dict__.pop("coef_", None)
        self.__dict__.update(_fitted(model))


def _fitted(model: BaseEstimator) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if name.endswith("_")}
