"""How well a fitted model predicts the labels of a table."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.labels import Examples
from separatrix._tables.prediction import Predictor


def evaluate(predictor: Predictor, examples: Examples) -> dict[str, Any]:
    """The figures, as plain values. A label that the model lacks counts as a mistake."""
    with_probabilities = predictor.has_probabilities()
    with_scores = len(predictor.classes) == 2 and not with_probabilities
    parts = [
        predictor.predict(rows, probabilities=with_probabilities, scores=with_scores)
        for rows in predictor.pieces(examples.X)
    ]
    best = np.concatenate([part.best for part in parts])

    places = text.positions(text.as_text(examples.classes), text.as_text(predictor.classes))
    unknown = examples.classes[places < 0].tolist()
    if len(unknown) == len(places):
        raise ValueError(
            f"The table's labels are {text.listing(unknown)}, "
            f"but the model's are {text.listing(predictor.classes.to_list())}."
        )
    n_known, classes = len(predictor.classes), [*predictor.classes, *unknown]
    places[places < 0] = np.arange(n_known, len(classes))
    truth = places[examples.labels].astype(np.intp)
    confusion = np.bincount(truth * len(classes) + best, minlength=len(classes) ** 2).reshape(len(classes), -1)
    totals = confusion.sum(axis=1)
    figures = {
        "rows": len(truth),
        "accuracy": float(confusion.trace() / len(truth)),
        "balanced_accuracy": float(np.mean(confusion.diagonal()[totals > 0] / totals[totals > 0])),
        "auc": None,
        "log_loss": None,
    }
    if not unknown and (with_probabilities or with_scores):
        outputs = np.concatenate([part.probabilities if with_probabilities else part.scores for part in parts])
        figures["auc"] = _auc(truth, outputs) if totals.all() else None
        figures["log_loss"] = _log_loss(truth, outputs) if with_probabilities else None
    return figures | {"classes": classes, "unknown_classes": unknown, "confusion": confusion.tolist()}


def _auc(truth: Array, outputs: Array) -> float:
    """With more than two classes, the mean over each class against the rest."""
    if outputs.ndim == 1:
        return float(roc_auc_score(truth, outputs))
    classes = [1] if outputs.shape[1] == 2 else range(outputs.shape[1])
    return float(np.mean([roc_auc_score(truth == k, outputs[:, k]) for k in classes]))


def _log_loss(truth: Array, probabilities: Array) -> float:
    chosen = probabilities[np.arange(len(truth)), truth]
    return float(-np.log(np.maximum(chosen, np.finfo(float).eps)).mean())
