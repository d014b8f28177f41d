"""How well a fitted model predicts the labels of a table."""

from typing import Any

import numpy as np

from separatrix._math import metrics
from separatrix._tables import text
from separatrix._tables.labels import Examples
from separatrix._workflow.prediction import Predictor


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
    truth = places[examples.labels]
    confusion = metrics.confusion_matrix(truth, best, len(classes))
    figures: dict[str, Any] = {"rows": len(truth), **metrics.accuracies(truth, best), "auc": None, "log_loss": None}
    if not unknown and (with_probabilities or with_scores):
        outputs = np.concatenate([part.probabilities if with_probabilities else part.scores for part in parts])
        figures["auc"] = metrics.auc(truth, outputs) if confusion.any(axis=1).all() else None
        figures["log_loss"] = metrics.log_loss(truth, outputs) if with_probabilities else None
    return figures | {"classes": classes, "unknown_classes": unknown, "confusion": confusion.tolist()}
