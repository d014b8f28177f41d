"""The search along a path of C, for the linear models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix._math.losses import Logistic
from separatrix._models.linear.base import logistic_probabilities
from separatrix._models.linear.fitting import CertifiedLinearClassifier, Posed
from separatrix._models.linear.weightless import NEVER, widened_coefficients
from separatrix._models.tuning.search import Search, Trial
from separatrix._models.validation import ClassWeight, Targets, check_rows
from separatrix._rows import device_scores
from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.linear.folded import FoldedRows
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.scores import Storage, score_rows, winners
from separatrix._rows.linear.storage import training_storage
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host
from separatrix._runtime.parallel import parallel_map
from separatrix._solvers.newton.lockstep import MOST_FOLDS, follow_in_step, suits_lockstep
from separatrix._solvers.newton.path import Path, follow_path
from separatrix._solvers.newton.problem import NotFiniteError
from separatrix._solvers.tally import Tally

_WEIGHTS_AT_ONCE = 2**22  # Folds times rows.


class Paths(NamedTuple):
    """The first axes are the fold, the variant of the model, and C."""

    coefs: Array  # Then a line for each score, with the intercept last.
    n_iter: Array
    converged: Array
    scores: Array


class LinearSearch(Search, CertifiedLinearClassifier):
    def _problems(self, model: Any, targets: Targets) -> Iterable[Posed]:
        raise NotImplementedError

    def _begin_search(self, X: Any, y: Any, sample_weight: Any, groups: Any, params: Mapping[str, Any]) -> Trial:
        self._begin_fit()
        X = check_rows(self, X, reset=True)
        trial = self._trial(X, X.shape[0], y, sample_weight, groups, params)
        if trial.judge.method and not hasattr(self, trial.judge.method):
            raise ValueError(f"scoring={self.scoring!r} needs probabilities, which {type(self).__name__} lacks.")
        return trial

    def _follow_paths(
        self, trial: Trial, variants: Sequence[dict[str, Any]], Cs: Array, class_weight: ClassWeight
    ) -> Paths:
        storage = DeviceMatrix(trial.X) if self.device == "cuda" else training_storage(trial.X)
        n_classes, order = len(trial.targets.classes), np.argsort(Cs)
        shape = len(trial.folds), len(variants), len(Cs)
        coefs = np.zeros((*shape, 1 if n_classes == 2 else n_classes, trial.X.shape[1] + 1))
        paths = Paths(coefs, np.zeros(shape, np.int32), np.ones(shape, bool), np.full(shape, np.nan))
        tally, size = Tally(paths.scores.size), min(MOST_FOLDS, 1 + _WEIGHTS_AT_ONCE // trial.X.shape[0])
        with self._explaining_failure(), tally.reporting():
            for place, variant in enumerate(variants):
                follower = _Follower(self, self._new_model(variant), storage, Cs[order], tally)
                for batch in trial.batches(class_weight, size):
                    for number, path in zip(batch, follower.follow(list(batch.values())), strict=True):
                        for table, values in zip(paths, path, strict=False):
                            table[number, place, order] = values
                        test, in_order = trial.folds[number].test, coefs[number, place]
                        paths.scores[number, place] = list(self._score(trial, storage, test, variant, Cs, in_order))
        return paths

    def _score(
        self,
        trial: Trial,
        storage: Storage | DeviceMatrix,
        test: Array,
        variant: dict[str, Any],
        Cs: Array,
        coefs: Array,
    ) -> Iterator[float]:
        judge = trial.judge
        X, held_out = (None, storage.take(test)) if judge.method else (to_host(trial.X[test]), None)
        for C, coef in zip(Cs, coefs, strict=True):
            if judge.method:
                yield judge.of_answers(_answers(judge.method, _scores(held_out, coef)), test)
            else:
                yield judge.of_model(self._model_with(coef, {"C": C, **variant}, judge.classes), X, test)

    def _model_with(self, coef: Array, candidate: dict[str, Any], classes: Array) -> Any:
        model = self._new_model(candidate)
        model.coef_, model.intercept_ = coef[:, :-1].copy(), coef[:, -1].copy()
        model.n_features_in_, model.classes_ = self.n_features_in_, classes
        return model


class _Follower:
    """Finds the paths of one variant. The first fold that has every class guides the others."""

    def __init__(self, search: LinearSearch, model: Any, storage: Any, Cs: Array, tally: Tally) -> None:
        self.pose, self.storage, self.Cs, self.tally = partial(search._problems, model), storage, Cs, tally
        self.has_intercept, self.max_iter = bool(model.fit_intercept), search._iteration_limit()
        self.guide: Array | None = None

    def follow(self, folds: list[Targets]) -> list[Path]:
        _, _, loss, l1_ratio, tol = next(iter(self.pose(folds[0])))
        if isinstance(self.storage, DeviceMatrix):
            return [self._follow(fold, None) for fold in folds]
        if isinstance(loss, Logistic) and not l1_ratio and suits_lockstep(self.storage, self.Cs):
            with suppress(NotFiniteError):
                return self._follow_in_step(folds, tol)
        paths: list[Any] = []
        while self.guide is None and len(paths) < len(folds):
            paths.append(self._follow(folds[len(paths)], None))
            self.guide = paths[-1].coefs if (paths[-1].coefs > NEVER).all() else None
        follow, cost = partial(self._follow, guide=self.guide), self.storage.row_cost(len(folds[0].classes) - 1)
        # Small problems would only fight over the GIL, and each wide one may need the whole workspace.
        side_by_side = len(self.storage.starts) * cost > 1.2e5 and self.storage.width * len(folds[0].classes) < 2000
        return paths + list((parallel_map if side_by_side else map)(follow, folds[len(paths) :]))

    def _follow_in_step(self, folds: list[Targets], tol: float) -> list[Path]:
        weights = np.array([fold.weights for fold in folds])
        rows = FoldedRows(self.storage, folds[0].labels, weights, has_intercept=self.has_intercept)
        paths = follow_in_step(rows, self.Cs, tol, self.max_iter, partial(self.tally.add, len(folds)))
        return [
            path if path.converged.all() else self._follow(fold, path.coefs, worth=0)
            for fold, path in zip(folds, paths, strict=True)
        ]

    def _follow(self, fold: Targets, guide: Array | None, worth: int = 1) -> Path:
        present = np.bincount(fold.labels, fold.weights, len(fold.classes)) > 0
        if not present.all():
            labels = np.maximum(present.cumsum() - 1, 0)[fold.labels]
            fold, guide = fold._replace(classes=fold.classes[present], labels=labels), None
        n_lines, paths = len(fold.classes) - (len(fold.classes) == 2), []
        for k, (labels, weights, loss, l1_ratio, tol) in enumerate(self.pose(fold)):
            rows = _kind_of_rows(self.storage)(self.storage, labels, weights, has_intercept=self.has_intercept)
            options = {"l1_ratio": l1_ratio, "tol": tol, "max_iter": self.max_iter}
            tick = partial(self.tally.add, worth * rows.n_scores / n_lines)
            own_guide = None if guide is None else guide[:, k : k + rows.n_scores]
            paths.append(follow_path(rows, loss, self.Cs, guide=own_guide, tick=tick, **options))
        coefs, n_iter, converged = zip(*paths, strict=True)
        return Path(
            widened_coefficients(np.hstack(coefs), present, are_rivals=True),
            np.max(n_iter, axis=0),
            np.all(converged, axis=0),
        )


def _kind_of_rows(storage: Storage | DeviceMatrix) -> Any:
    if not isinstance(storage, DeviceMatrix):
        return LocalRows
    from separatrix._rows.linear.cuda import CudaLinearRows

    return CudaLinearRows


def _scores(storage: Any, coef: Array) -> Array:
    if isinstance(storage, DeviceMatrix):
        return device_scores.linear(storage.X, coef[:, :-1].copy(), coef[:, -1].copy())[0]
    return score_rows(storage, coef, coef[:, -1])[0]


def _answers(method: str, scores: Array) -> Array:
    if method == "predict":
        return winners(scores)
    if method == "decision_function":
        return scores[0] if len(scores) == 1 else scores.T
    return logistic_probabilities(scores, log=method == "predict_log_proba").T
