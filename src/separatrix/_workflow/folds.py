"""Cross-validating one model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import clock_without_compilation
from separatrix._tables.labels import Examples
from separatrix._workflow.examples import take
from separatrix._workflow.held_out import HeldOut
from separatrix._workflow.measures import BASELINE, MEASURES
from separatrix._workflow.parts import Parts
from separatrix._workflow.splits import Split
from separatrix._workflow.training import Procedure, Trained, train

_MOST_KEPT = 20_000  # Held-out rows. More would not change a curve.
_MERIT_DECIMALS = 12


@dataclass
class Standing:
    """How one model did. `by_fold` holds each measure that it has, for the folds that define it."""

    name: str
    by_fold: dict[str, list[float]]
    confusion: Array
    held_out: HeldOut
    seconds: float
    notes: list[str]
    fold_models: list[Any] = field(repr=False)

    def mean(self, measure: str) -> float | None:
        return float(np.mean(self.by_fold[measure])) if measure in self.by_fold else None

    def spread(self, measure: str) -> float | None:
        return float(np.std(self.by_fold[measure])) if measure in self.by_fold else None

    def standard_error(self, measure: str) -> float:
        n_folds = len(self.by_fold.get(measure, ()))
        return float(np.std(self.by_fold[measure], ddof=1) / np.sqrt(n_folds)) if n_folds > 1 else 0.0

    def merit(self, measure: str) -> float:
        """Greater is better. Rounding error breaks no tie."""
        mean = self.mean(measure)
        return -np.inf if mean is None else round(-mean if measure == "log_loss" else mean, _MERIT_DECIMALS)

    def figures(self) -> dict[str, Any]:
        scores: dict[str, float | None] = {}
        for measure in MEASURES:
            scores |= {measure: self.mean(measure), f"{measure}_std": self.spread(measure)}
        return {"model": self.name, **scores, "seconds": self.seconds, "notes": self.notes}


def cross_validate(name: str, examples: Examples, splits: Sequence[Split], procedure: Procedure) -> Standing:
    start = clock_without_compilation()
    numbered = examples._replace(classes=np.arange(len(examples.classes)), roles=examples.roles._replace(positive=None))
    confusion = np.zeros((len(examples.classes), len(examples.classes)))
    by_fold: dict[str, list[float]] = {}
    fits = []
    kept = []
    for training_rows, test_rows in splits:
        training = take(numbered, training_rows)
        test = take(numbered, test_rows)
        fits.append(_majority(training) if name == BASELINE else train(name, training, procedure))
        parts = Parts.of(fits[-1].model)
        held_out = HeldOut.of(parts.estimator, test.labels if name == BASELINE else parts.encode(test.X), test)
        confusion += held_out.confusion()
        for measure in MEASURES:
            if (value := held_out.measure(measure)) is not None:
                by_fold.setdefault(measure, []).append(value)
        kept.append(_to_pool(held_out, _MOST_KEPT // len(splits) + 1))
    notes = list(dict.fromkeys(note for fit in fits for note in fit.notes))
    seconds = clock_without_compilation() - start
    return Standing(name, by_fold, confusion, HeldOut.joined(kept), seconds, notes, [fit.model for fit in fits])


def _to_pool(held_out: HeldOut, size: int) -> HeldOut:
    """Some of the rows. Scores become quantiles, since each fold's model has a scale of its own."""
    some = held_out.take(np.random.default_rng(0).permutation(len(held_out.truth))[:size])
    if some.are_probabilities:
        return some
    return some._replace(outputs=np.sort(some.outputs, axis=None).searchsorted(some.outputs) / some.outputs.size)


def _majority(training: Examples) -> Trained:
    return Trained(DummyClassifier().fit(training.labels, training.labels, training.weights), {}, None, [])
