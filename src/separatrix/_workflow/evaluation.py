"""How well a fitted model predicts the labels of a table."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import separatrix
from separatrix._math import metrics
from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.drift import Drift
from separatrix._tables.labels import Examples
from separatrix._tables.roles import Label
from separatrix._tables.table import Table
from separatrix._workflow.decisions import checked_costs, position_of_positive
from separatrix._workflow.examples import count_rows, take
from separatrix._workflow.held_out import HeldOut
from separatrix._workflow.intervals import Design, accuracy_interval, auc_interval
from separatrix._workflow.measures import FIGURES
from separatrix._workflow.parts import positions_of_labels
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.printing import evaluation_in_words

_MOST_CONFUSIONS = 20
_RARE_BIN = 0.01  # Of training's rows. Rarer categories are pooled, or chance alone would give a large index.
_EMPTY_BIN = 1e-4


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
    design = Design(held_out.weights, weights_are != "sampling", examples.groups)
    confusion = held_out.confusion()
    confusion = confusion.astype(int) if (confusion == np.rint(confusion)).all() else confusion
    is_binary = len(known) == 2
    figures: dict[str, Any] = {
        "rows": n_rows,
        "weights": weights_are,
        "groups": None if examples.groups is None else int(design.n_units()),
        **dict.fromkeys(FIGURES),
        "accuracy": held_out.measure("accuracy"),
        "balanced_accuracy": held_out.measure("balanced_accuracy"),
        "intervals": {
            "accuracy": accuracy_interval(held_out, design),
            "auc": auc_interval(held_out, design) if has_outputs else None,
        },
        "positive": classes[position] if is_binary else None,
        "cutoff": _cutoff_for(predictor, position),
        "costs": costs,
        "lift": None,
        "per_class": _per_class(classes, confusion),
        "classes": classes,
        "unknown_classes": classes[len(known) :],
        "confusion": confusion.tolist(),
        "confusions": _commonest_confusions(classes, confusion),
        "drift": _drifts(predictor, examples),
    }
    if has_outputs:
        figures |= _figures_of_outputs(held_out, position)
    if costs and len(classes) == 2:
        misses, false_alarms = confusion[position, 1 - position], confusion[1 - position, position]
        figures["expected_cost"] = float(
            (costs["miss"] * misses + costs["false_alarm"] * false_alarms) / confusion.sum()
        )
    title = type(predictor.estimator).__name__ + (f" for {examples.roles.target}" if examples.roles.target else "")
    return Scores(figures, held_out, position, title, examples.X.source if isinstance(examples.X, Table) else "X")


def _costs_of(predictor: Predictor, position: int, given: Mapping[str, Any] | None) -> dict[str, float] | None:
    if given and len(predictor.classes) != 2:
        raise ValueError(f"Costs take two classes, and there are {len(predictor.classes):,}.")
    if given:
        return checked_costs(given)
    stored = predictor.roles.costs
    if stored and position != predictor.positive:  # A miss of one class is a false alarm of the other.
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
    for rows in predictor.pieces(examples.X):
        found = predictor.predict(rows, probabilities=are_probabilities, scores=not are_probabilities)
        predicted.append(found.best)
        if has_outputs:
            outputs.append(found.probabilities if found.scores is None else metrics.by_class(found.scores))
    weights = np.ones(len(truth)) if examples.weights is None else examples.weights
    table = np.concatenate(outputs) if has_outputs else np.broadcast_to(0.0, (len(truth), n_classes))
    return HeldOut(truth, weights, np.concatenate(predicted), table, are_probabilities and has_outputs), has_outputs


def _figures_of_outputs(held_out: HeldOut, positive: int) -> dict[str, Any]:
    figures: dict[str, Any] = {"log_loss": held_out.measure("log_loss")}
    if held_out.are_probabilities:
        figures["brier"] = metrics.brier_score(held_out.truth, held_out.outputs, held_out.weights)
    present = np.unique(held_out.truth)
    if len(present) < 2:
        return figures
    figures["auc"] = held_out.measure("auc")
    if held_out.outputs.shape[1] > 2:
        return figures | {
            "average_precision": float(np.mean([held_out.ranking(k).average_precision() for k in present]))
        }
    ranking = held_out.ranking(positive)
    figures |= {
        "average_precision": ranking.average_precision(),
        "ks": ranking.kolmogorov_smirnov(),
        "lift": _lift(ranking),
    }
    return figures | (_calibration(held_out, positive) if held_out.are_probabilities else {})


def _lift(ranking: metrics.Ranking) -> list[dict[str, float]]:
    """For each tenth of the rows, from the highest scores down."""
    captured = ranking.captured(np.linspace(0, 1, 11))
    base_rate = float(ranking.precisions()[-1])
    return [
        {"decile": decile, "rate": lift * base_rate, "lift": lift, "captured": share}
        for decile, (lift, share) in enumerate(
            zip((10 * np.diff(captured)).tolist(), captured[1:].tolist(), strict=True), 1
        )
    ]


def _calibration(held_out: HeldOut, positive: int) -> dict[str, float | None]:
    """Cox's (1958) regression of the outcome on the predicted log-odds. The intercept is that at a slope of one."""
    logs = np.log(np.maximum(held_out.outputs, np.finfo(float).eps))
    log_odds = logs[:, positive] - logs[:, 1 - positive]

    def coefficient(column: Array, offset: Array | None) -> float | None:
        model = separatrix.LogisticRegression(C=np.inf, fit_intercept=offset is None, tol=1e-10)
        try:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(column[:, None], held_out.truth == positive, held_out.weights, offset=offset)
        except ValueError:  # The log-odds separate the classes.
            return None
        return float(model.coef_[0, 0])

    return {
        "calibration_slope": coefficient(log_odds, None) if np.ptp(log_odds) > 0 else None,
        "calibration_intercept": coefficient(np.ones(len(log_odds)), log_odds),
    }


def _per_class(classes: list[Any], confusion: Array) -> list[dict[str, Any]]:
    """A figure is None where it would divide by zero."""

    def share(part: float, whole: float) -> float | None:
        return part / whole if whole else None

    counts = zip(
        confusion.diagonal().tolist(), confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist(), strict=True
    )
    return [
        {
            "class": label,
            "support": true,
            "precision": share(hits, predicted),
            "recall": share(hits, true),
            "f1": share(2 * hits, true + predicted),
        }
        for label, (hits, true, predicted) in zip(classes, counts, strict=True)
    ]


def _commonest_confusions(classes: list[Any], confusion: Array) -> list[dict[str, Any]]:
    mistakes = confusion - np.diag(confusion.diagonal())
    order = np.argsort(-mistakes, axis=None, kind="stable")[: min(_MOST_CONFUSIONS, np.count_nonzero(mistakes))]
    return [
        {
            "true": classes[true],
            "predicted": classes[predicted],
            "rows": mistakes[true, predicted].item(),
            "share": float(mistakes[true, predicted] / confusion[true].sum()),
        }
        for true, predicted in zip(*np.unravel_index(order, mistakes.shape), strict=True)
    ]


def _drifts(predictor: Predictor, examples: Examples) -> list[dict[str, Any]]:
    """How far each column has moved since training, farthest first."""
    drifts = predictor.encoder.drift(examples.X, examples.weights) if predictor.encoder else []
    return sorted(map(_drift_figures, drifts), key=lambda figures: -figures["psi"])


def _drift_figures(drift: Drift) -> dict[str, Any]:
    is_rare = drift.training < _RARE_BIN
    training, new = (np.append(shares[~is_rare], shares[is_rare].sum()) for shares in (drift.training, drift.new))
    most_moved = int(abs(drift.new - drift.training).argmax())
    return {
        "column": drift.column,
        "psi": metrics.population_stability(training, new, _EMPTY_BIN),
        "bin": drift.bins[most_moved],
        "training_share": float(drift.training[most_moved]),
        "share": float(drift.new[most_moved]),
    }
