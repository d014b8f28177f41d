"""Cross-validating one model."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold, check_cv

from separatrix._math import metrics
from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables.labels import Examples
from separatrix._workflow.measures import BASELINE, MEASURES
from separatrix._workflow.parts import Parts, take
from separatrix._workflow.training import Trained, train

Splits = Sequence[tuple[Array, Array]]

_MOST_KEPT = 20_000  # Held-out rows. More would not change a curve.


class HeldOut(NamedTuple):
    """A model's answers for rows that it has not seen. The outputs have a column for each class."""

    truth: Array
    weights: Array
    predicted: Array
    outputs: Array


@dataclass
class Standing:
    """How one model did. `by_fold` holds each measure that it has."""

    name: str
    by_fold: dict[str, list[float]]
    confusion: Array
    held_out: HeldOut
    seconds: float
    notes: list[str]
    fold_models: list[Any] = field(repr=False)

    @property
    def has_probabilities(self) -> bool:
        return "log_loss" in self.by_fold

    def mean(self, measure: str) -> float | None:
        return float(np.mean(self.by_fold[measure])) if measure in self.by_fold else None

    def spread(self, measure: str) -> float | None:
        return float(np.std(self.by_fold[measure])) if measure in self.by_fold else None

    def merit(self, measure: str) -> float:
        """Greater is better. Rounding error breaks no tie."""
        mean = self.mean(measure)
        return -np.inf if mean is None else round(-mean if measure == "log_loss" else mean, 12)

    def figures(self) -> dict[str, Any]:
        pairs = [((key, self.mean(key)), (f"{key}_std", self.spread(key))) for key in MEASURES]
        scores = dict(item for pair in pairs for item in pair)
        return {"model": self.name, **scores, "seconds": self.seconds, "notes": self.notes}


def split(cv: Any, labels: Array) -> Splits:
    """A number of folds is stratified and shuffled, since tables are often sorted."""
    sizes = np.sort(np.bincount(labels, minlength=2))
    if sizes[-2] < 2:
        raise ValueError("A comparison takes two classes of at least two rows each.")
    if isinstance(cv, Integral):
        cv = StratifiedKFold(min(int(cv), int(sizes[-1])), shuffle=True, random_state=0)
    rows = np.arange(len(labels))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = [(rows[train], rows[test]) for train, test in check_cv(cv).split(rows, labels)]
    if not splits:
        raise ValueError("cv gave no folds.")
    return splits


def cross_validate(
    name: str, examples: Examples, splits: Splits, choices: Mapping[str, Any], thorough: bool
) -> Standing:
    n_classes, start = len(examples.classes), time.perf_counter()
    numbered = examples._replace(classes=np.arange(n_classes))
    confusion, kept, fits = np.zeros((n_classes, n_classes)), [], []
    by_fold: dict[str, list[float]] = {}
    for training, test in ((take(numbered, a), take(numbered, b)) for a, b in splits):
        fits.append(_majority(training) if name == BASELINE else train(name, training, choices, thorough=thorough))
        parts = Parts.of(fits[-1].model)
        held_out = answer(parts.estimator, test.labels if name == BASELINE else parts.encode(test.X), test)
        confusion += metrics.confusion_matrix(held_out.truth, held_out.predicted, n_classes, held_out.weights)
        are_probabilities = hasattr(parts.estimator, "predict_proba")
        for key, value in score(held_out, are_probabilities):
            by_fold.setdefault(key, []).append(value)
        kept.append(_to_pool(held_out, _MOST_KEPT // len(splits) + 1, are_probabilities))
    notes = list(dict.fromkeys(note for fit in fits for note in fit.notes))
    pooled = HeldOut(*map(np.concatenate, zip(*kept, strict=True)))
    return Standing(name, by_fold, confusion, pooled, time.perf_counter() - start, notes, [fit.model for fit in fits])


def _to_pool(held_out: HeldOut, size: int, are_probabilities: bool) -> HeldOut:
    """Some of the rows. Scores become quantiles, since each fold's model has a scale of its own."""
    some = np.random.default_rng(0).permutation(len(held_out.truth))[:size]
    truth, weights, predicted, outputs = (array[some] for array in held_out)
    if not are_probabilities:
        outputs = np.sort(outputs, axis=None).searchsorted(outputs) / outputs.size
    return HeldOut(truth, weights, predicted, outputs)


def answer(estimator: Any, X: Matrix, test: Examples) -> HeldOut:
    """The estimator's classes are numbers, and may lack a rare one."""
    if hasattr(estimator, "predict_proba"):
        known, never = estimator.predict_proba(X), 0.0
        predicted = estimator.classes_[known.argmax(axis=1)]
    else:
        known, predicted = estimator.decision_function(X), estimator.predict(X)
        known, never = np.column_stack([-known, known]) if known.ndim == 1 else known, known.min() - 1
    outputs = np.full((len(known), len(test.classes)), never)
    outputs[:, estimator.classes_] = known
    return HeldOut(test.labels, np.ones(len(known)) if test.weights is None else test.weights, predicted, outputs)


def score(held_out: HeldOut, are_probabilities: bool) -> Iterator[tuple[str, float]]:
    truth, weights, predicted, outputs = held_out
    yield from metrics.accuracies(truth, predicted, weights).items()
    if (area := metrics.auc(truth, outputs, weights)) is not None:
        yield "auc", area
    if are_probabilities:
        yield "log_loss", metrics.log_loss(truth, outputs, weights)


def _majority(training: Examples) -> Trained:
    return Trained(DummyClassifier().fit(training.labels, training.labels, training.weights), {}, None, [])
