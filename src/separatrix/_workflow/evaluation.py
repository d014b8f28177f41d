"""How well a fitted model predicts the labels of a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix._math import metrics
from separatrix._math.label import Label
from separatrix._runtime.arrays import Array, are_whole
from separatrix._tables import text
from separatrix._tables.labels import Examples
from separatrix._tables.table import Table
from separatrix._workflow.decisions import checked_costs, position_of_positive
from separatrix._workflow.examples import count_rows, take
from separatrix._workflow.figures import (
    commonest_confusions,
    figures_by_class,
    figures_of_drift,
    figures_of_probabilities,
    figures_of_ranks,
)
from separatrix._workflow.held_out import HeldOut
from separatrix._workflow.intervals import SamplingDesign, accuracy_interval
from separatrix._workflow.measures import FIGURES
from separatrix._workflow.parts import count_of, positions_of_labels
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.printing import evaluation_in_words


@dataclass(repr=False, eq=False)
class Scores(Mapping[str, Any]):
    """What `evaluate` found. `Evaluation` adds the report to this, and documents it."""

    figures: dict[str, Any]
    held_out: HeldOut
    positive_position: int
    title: str
    source: str

    def __getitem__(self, key: str) -> Any:
        return self.figures[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures)

    def __len__(self) -> int:
        return len(self.figures)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("figures", ()):
            raise AttributeError(f"{type(self).__name__} has no figure or attribute {name!r}.")
        return self.figures[name]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `separatrix evaluate --json` prints them."""
        return dict(self.figures)

    def __repr__(self) -> str:
        return evaluation_in_words(self.figures)


def evaluate_examples(
    predictor: Predictor, examples: Examples, positive: Label | None = None, costs: Mapping[str, Any] | None = None
) -> Scores:
    """A label that the model lacks counts as a mistake. `positive` and `costs` overrule the model's in the figures."""
    known = np.array(predictor.classes.to_list())
    position = predictor.positive if positive is None else position_of_positive(positive, known)
    costs = _costs_of(predictor, position, costs)
    n_rows = count_rows(examples)
    if examples.weights is not None and not examples.weights.all():
        examples = take(examples, np.flatnonzero(examples.weights))
    classes, truth = _classes_and_truth(predictor, examples)
    held_out, has_outputs = _answers(predictor, examples, truth, len(classes))
    weights_are = None if examples.weights is None else examples.roles.weights_are or "counts"
    design = SamplingDesign(held_out.weights, weights_are != "sampling", examples.groups)
    confusion = held_out.confusion()
    confusion = confusion.astype(int) if are_whole(confusion) else confusion
    drifts = predictor.encoder.drift(examples.X, examples.weights) if predictor.encoder else []
    is_binary = len(known) == 2
    figures: dict[str, Any] = {
        "rows": n_rows,
        "weights": weights_are,
        "groups": None if examples.groups is None else int(design.n_units()),
        **dict.fromkeys(FIGURES),
        "accuracy": held_out.measure("accuracy"),
        "balanced_accuracy": held_out.measure("balanced_accuracy"),
        "intervals": {"accuracy": accuracy_interval(held_out, design), "auc": None},
        "positive": classes[position] if is_binary else None,
        "cutoff": _cutoff_for(predictor, position),
        "costs": costs,
        "lift": None,
        "per_class": figures_by_class(classes, confusion),
        "classes": classes,
        "unknown_classes": classes[len(known) :],
        "confusion": confusion.tolist(),
        "confusions": commonest_confusions(classes, confusion),
        "drift": figures_of_drift(drifts),
    }
    if held_out.are_probabilities:
        figures |= figures_of_probabilities(held_out, position)
    if has_outputs and np.ptp(truth):
        ranked, figures["intervals"]["auc"] = figures_of_ranks(held_out, position, design)
        figures |= ranked
    if costs and len(classes) == 2:
        misses = confusion[position, 1 - position]
        false_alarms = confusion[1 - position, position]
        total_cost = costs["miss"] * misses + costs["false_alarm"] * false_alarms
        figures["expected_cost"] = float(total_cost / confusion.sum())
    title = type(predictor.estimator).__name__ + (f" for {examples.roles.target}" if examples.roles.target else "")
    return Scores(figures, held_out, position, title, examples.X.source if isinstance(examples.X, Table) else "X")


def _costs_of(predictor: Predictor, position: int, given: Mapping[str, Any] | None) -> dict[str, float] | None:
    if given and len(predictor.classes) != 2:
        raise ValueError(f"Costs take two classes, and there are {len(predictor.classes):,}.")
    if given:
        return checked_costs(given)
    stored = predictor.roles.costs
    costed = position_of_positive(predictor.roles.positive, np.array(predictor.classes.to_list()))
    if stored and position != costed:  # A miss of one class is a false alarm of the other.
        return {"miss": stored["false_alarm"], "false_alarm": stored["miss"]}
    return stored


def _cutoff_for(predictor: Predictor, position: int) -> float | None:
    """The model's cut-off, as a probability of the class at this position."""
    cutoff = predictor.cutoff
    if cutoff is None or not cutoff.on_probability:
        return None
    return cutoff.threshold if position == cutoff.positive else 1 - cutoff.threshold


def _classes_and_truth(predictor: Predictor, examples: Examples) -> tuple[list[Any], Array]:
    """The model's classes and then any others of the table, and each row's position among them."""
    places = positions_of_labels(examples.classes, np.array(predictor.classes.to_list()))
    is_present = np.bincount(examples.labels, minlength=len(places)) > 0
    is_unknown = (places < 0) & is_present
    unknown = examples.classes[is_unknown].tolist()
    if len(unknown) == is_present.sum():
        raise ValueError(
            f"The table's labels are {text.listing(unknown)}, "
            f"but the model's are {text.listing(predictor.classes.to_list())}."
        )
    places[is_unknown] = len(predictor.classes) + np.arange(len(unknown))
    return [*predictor.classes, *unknown], places[examples.labels]


def _answers(predictor: Predictor, examples: Examples, truth: Array, n_classes: int) -> tuple[HeldOut, bool]:
    """The answers, and whether they have a probability or a score for every class."""
    are_probabilities = predictor.has_probabilities()
    is_pairwise = getattr(predictor.estimator, "decision_function_shape", "") == "ovo" and len(predictor.classes) > 2
    has_outputs = n_classes == len(predictor.classes) and (are_probabilities or not is_pairwise)
    predicted: list[Array] = []
    outputs: list[Any] = []
    first = 0
    for rows in predictor.pieces(examples.X):
        offsets = None if examples.offsets is None else examples.offsets[first : first + count_of(rows)]
        first += count_of(rows)
        found = predictor.predict(rows, probabilities=are_probabilities, scores=not are_probabilities, offsets=offsets)
        predicted.append(found.best)
        if has_outputs:
            outputs.append(found.probabilities if found.scores is None else metrics.by_class(found.scores))
    weights = np.ones(len(truth)) if examples.weights is None else examples.weights
    table = np.concatenate(outputs) if has_outputs else np.broadcast_to(0.0, (len(truth), n_classes))
    return HeldOut(truth, weights, np.concatenate(predicted), table, are_probabilities and has_outputs), has_outputs
