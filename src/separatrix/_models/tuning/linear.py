"""The search along a path of C, for the linear models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._models.linear.base import logistic_probabilities
from separatrix._models.linear.fitting import CertifiedLinearClassifier, Posed
from separatrix._models.linear.weightless import NEVER, widened_coefficients
from separatrix._models.tuning.search import FoldedSet, Search
from separatrix._rows.input.matrices import MatrixLike, check_rows
from separatrix._rows.input.targets import ClassWeight, Targets
from separatrix._rows.linear.design import Design
from separatrix._rows.linear.scores import winners
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host
from separatrix._runtime.parallel import parallel_map
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.fit_counter import FitCounter
from separatrix._solvers.newton.path import Path, follow_path

_FOLDS_AT_ONCE = 8
_WEIGHTS_AT_ONCE = 2**22  # Folds times rows.


class Paths(NamedTuple):
    """The first axes are the fold, the variant of the model, and C."""

    coefs: Array  # Then a line for each score, with the intercept last.
    n_iter: Array
    converged: Array
    scores: Array


class LinearSearch(Search, CertifiedLinearClassifier):
    def _problems(self, model: BaseEstimator, targets: Targets) -> Iterable[Posed]:
        raise NotImplementedError

    def _begin_search(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        params: Mapping[str, Any],
    ) -> FoldedSet:
        self._begin_fit()
        X = check_rows(self, X, reset=True)
        folded = self._folded_set(X, X.shape[0], y, sample_weight, groups, params)
        if folded.scorer.method and not hasattr(self, folded.scorer.method):
            raise ValueError(f"scoring={self.scoring!r} needs probabilities, which {type(self).__name__} lacks.")
        return folded

    def _follow_paths(
        self, folded: FoldedSet, variants: Sequence[dict[str, Any]], Cs: Array, class_weight: ClassWeight
    ) -> Paths:
        design = open_rows(folded.X, self.device).linear()
        n_classes = len(folded.targets.classes)
        order = np.argsort(Cs)
        shape = len(folded.folds), len(variants), len(Cs)
        coefs = np.zeros((*shape, 1 if n_classes == 2 else n_classes, folded.X.shape[1] + 1))
        paths = Paths(coefs, np.zeros(shape, np.int32), np.ones(shape, bool), np.full(shape, np.nan))
        counter = FitCounter(paths.scores.size)
        size = min(_FOLDS_AT_ONCE, 1 + _WEIGHTS_AT_ONCE // folded.X.shape[0])
        with self._explaining_failure(), counter.reporting():
            for place, variant in enumerate(variants):
                fitter = _PathFitter(self, self._new_model(variant), design, Cs[order], counter)
                for batch in folded.batches(class_weight, size):
                    for number, path in zip(batch, fitter.follow(list(batch.values())), strict=True):
                        paths.coefs[number, place, order] = path.coefs
                        paths.n_iter[number, place, order] = path.n_iter
                        paths.converged[number, place, order] = [each.converged for each in path.certificates]
                        test = folded.folds[number].test
                        in_order = coefs[number, place]
                        paths.scores[number, place] = list(self._score(folded, design, test, variant, Cs, in_order))
        return paths

    def _score(
        self,
        folded: FoldedSet,
        design: Design,
        test: Array,
        variant: dict[str, Any],
        Cs: Array,
        coefs: Array,
    ) -> Iterator[float]:
        scorer = folded.scorer
        if scorer.method:
            held_out = design.take(test)
            for coef in coefs:
                yield scorer.of_answers(_answers(scorer.method, held_out.scores(coef)), test)
        else:
            X = to_host(folded.X[test])
            for C, coef in zip(Cs, coefs, strict=True):
                yield scorer.of_model(self._model_with(coef, {"C": C, **variant}, scorer.classes), X, test)

    def _model_with(self, coef: Array, candidate: dict[str, Any], classes: Array) -> Any:
        model = self._new_model(candidate)
        model.coef_ = coef[:, :-1].copy()
        model.intercept_ = coef[:, -1].copy()
        model.n_features_in_ = self.n_features_in_
        model.classes_ = classes
        return model


class _PathFitter:
    """Finds the paths of one variant. The first fold that has every class guides the others."""

    def __init__(
        self, search: LinearSearch, model: BaseEstimator, design: Design, Cs: Array, counter: FitCounter
    ) -> None:
        self.pose = partial(search._problems, model)
        self.design = design
        self.Cs = Cs
        self.counter = counter
        self.has_intercept = bool(model.fit_intercept)
        self.guide: Array | None = None

    def follow(self, folds: list[Targets]) -> list[Path]:
        paths: list[Path] = []
        while self.guide is None and len(paths) < len(folds):
            paths.append(self._follow(folds[len(paths)], None))
            self.guide = paths[-1].coefs if (paths[-1].coefs > NEVER).all() else None
        each = parallel_map if self.design.suits_threads(len(folds[0].classes) - 1) else map
        return paths + list(each(partial(self._follow, guide=self.guide), folds[len(paths) :]))

    def _follow(self, fold: Targets, guide: Array | None) -> Path:
        present = fold.has_weight()
        if not present.all():
            labels = np.maximum(present.cumsum() - 1, 0)[fold.labels]
            fold = fold._replace(classes=fold.classes[present], labels=labels)
            guide = None
        n_lines = 1 if len(fold.classes) == 2 else len(fold.classes)
        paths = []
        for k, (labels, weights, loss, settings) in enumerate(self.pose(fold)):
            rows = self.design.rows(labels, weights, has_intercept=self.has_intercept)
            tick = partial(self.counter.add, rows.n_scores / n_lines)
            own_guide = None if guide is None else guide[:, k : k + rows.n_scores]
            paths.append(follow_path(rows, loss, self.Cs, settings, guide=own_guide, tick=tick))
        coefs, n_iter, certificates = zip(*paths, strict=True)
        return Path(
            widened_coefficients(np.hstack(coefs), present, are_rivals=True),
            np.max(n_iter, axis=0),
            list(map(Certificate.of_all, zip(*certificates, strict=True))),
        )


def _answers(method: str, scores: Array) -> Array:
    if method == "predict":
        return winners(scores)
    if method == "decision_function":
        return scores[0] if len(scores) == 1 else scores.T
    return logistic_probabilities(scores, log=method == "predict_log_proba").T
