"""The search along a path of C, for the linear models."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from separatrix._math.losses import Loss
from separatrix._models.linear.base import logistic_probabilities
from separatrix._models.linear.fitting import CertifiedLinearClassifier
from separatrix._models.tuning.search import Search, Trial
from separatrix._models.validation import ClassWeight, Targets, check_rows
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.scores import Storage, score_rows, winners
from separatrix._rows.linear.storage import training_storage
from separatrix._runtime.arrays import Array
from separatrix._runtime.threads import parallel_map
from separatrix._solvers.newton.path import follow_path
from separatrix._solvers.tally import Tally

_NEVER = -1e300  # The intercept of a class that a fold did not train on.


class Posed(NamedTuple):
    """One of the problems whose solutions are stacked to make a model."""

    labels: Array
    weights: Array
    loss: Loss
    l1_ratio: float
    tol: float


class Paths(NamedTuple):
    """The first axes are the fold, the variant of the model, and C."""

    scores: Array
    coefs: Array  # Then a line for each score, with the intercept last.
    n_iter: Array
    converged: Array


class LinearSearch(Search, CertifiedLinearClassifier):
    def _pose(self, model: Any, targets: Targets) -> Iterator[Posed]:
        raise NotImplementedError

    def _begin_search(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Trial:
        self._begin_fit()
        X = check_rows(self, X, reset=True)
        trial = self._trial(X, X.shape[0], y, sample_weight, groups)
        if trial.judge.method and not hasattr(self, trial.judge.method):
            raise ValueError(f"scoring={self.scoring!r} needs probabilities, which {type(self).__name__} lacks.")
        return trial

    def _follow_paths(
        self, trial: Trial, variants: Sequence[dict[str, Any]], Cs: Array, class_weight: ClassWeight
    ) -> Paths:
        storage, n_classes = training_storage(trial.X), len(trial.targets.classes)
        shape = len(trial.folds), len(variants), len(Cs)
        coefs = np.zeros((*shape, 1 if n_classes == 2 else n_classes, storage.width + 1))
        paths = Paths(np.full(shape, np.nan), coefs, np.zeros(shape, np.int32), np.ones(shape, bool))
        order, tally = np.argsort(Cs), Tally(paths.scores.size)

        def follow(place: tuple[int, ...]) -> None:
            fold, variant = trial.folds[place[0]], variants[place[1]]
            if (targets := trial.training_targets(fold, class_weight)) is None:
                return
            present, targets = _without_absent_classes(targets)
            problems, lines = list(self._pose(self._new_model(variant), targets)), []
            for labels, weights, loss, l1_ratio, tol in problems:
                rows = LocalRows(storage, labels, weights, has_intercept=self.fit_intercept)
                limit, tick = self._iteration_limit(), lambda: tally.add(1 / len(problems))
                path = follow_path(rows, loss, Cs[order], l1_ratio, tol, limit, tick)
                lines.append([solution.coef for solution in path])
                paths.n_iter[place][order] += [solution.n_iter for solution in path]
                paths.converged[place][order] &= [solution.certificate.converged for solution in path]
            coefs[place][order] = _for_all_classes(np.concatenate(lines, axis=1), present)
            paths.scores[place] = list(self._score_path(trial, storage, fold.test, variant, Cs, coefs[place]))

        places = list(np.ndindex(shape[:2]))
        with self._explaining_failure(trial.X), tally.reporting():
            if coefs[0, 0, 0].size > 2000:  # Each may need the whole workspace.
                list(map(follow, places))
            else:
                parallel_map(follow, places)
        return paths

    def _score_path(
        self, trial: Trial, storage: Storage, test: Array, variant: dict[str, Any], Cs: Array, coefs: Array
    ) -> Iterator[float]:
        judge, held_out = trial.judge, storage.take(test)
        X = None if judge.method else trial.X[test]
        for C, coef in zip(Cs, coefs, strict=True):
            if judge.method:
                yield judge.of_answers(_answers(judge.method, score_rows(held_out, coef, coef[:, -1])[0]), test)
            else:
                yield judge.of_model(self._model_with(coef, {"C": C, **variant}, judge.classes), X, test)

    def _model_with(self, coef: Array, candidate: dict[str, Any], classes: Array) -> Any:
        model = self._new_model(candidate)
        model.coef_, model.intercept_ = coef[:, :-1].copy(), coef[:, -1].copy()
        model.n_features_in_, model.classes_ = self.n_features_in_, classes
        return model


def _without_absent_classes(targets: Targets) -> tuple[Array, Targets]:
    present = np.bincount(targets.labels, targets.weights, len(targets.classes)) > 0
    if present.all():
        return present, targets
    labels = np.maximum(present.cumsum() - 1, 0)[targets.labels]
    return present, targets._replace(classes=targets.classes[present], labels=labels)


def _for_all_classes(coefs: Array, present: Array) -> Array:
    if present.all():
        return coefs
    widened = np.zeros((len(coefs), len(present), coefs.shape[2]))
    widened[:, present] = coefs if coefs.shape[1] > 1 else coefs * [[-0.5], [0.5]]
    widened[:, ~present, -1] = _NEVER
    return widened


def _answers(method: str, scores: Array) -> Array:
    if method == "predict":
        return winners(scores)
    if method == "decision_function":
        return scores[0] if len(scores) == 1 else scores.T
    return logistic_probabilities(scores, log=method == "predict_log_proba").T
