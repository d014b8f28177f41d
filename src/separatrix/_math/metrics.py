"""Figures of merit, from class numbers. scikit-learn's spend longer on checking their input than on the sums."""

import numpy as np

from separatrix._runtime.arrays import Array


def confusion_matrix(truth: Array, predicted: Array, n_classes: int, weights: Array | None = None) -> Array:
    """A row for each true class, and a column for each predicted one."""
    cells = truth.astype(np.intp) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def accuracy(truth: Array, predicted: Array, weights: Array | None = None) -> float:
    is_right = truth == predicted
    return float(is_right.mean() if weights is None else weights.sum(where=is_right) / weights.sum())


def balanced_accuracy(truth: Array, predicted: Array, weights: Array | None = None) -> float:
    totals, hits = (
        np.bincount(truth, weights),
        np.bincount(truth, (truth == predicted) * (1 if weights is None else weights)),
    )
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


def accuracies(truth: Array, predicted: Array, weights: Array | None = None) -> dict[str, float]:
    return {measure.__name__: measure(truth, predicted, weights) for measure in (accuracy, balanced_accuracy)}


def auc(truth: Array, outputs: Array, weights: Array | None = None) -> float | None:
    """With a column of outputs for each of more than two classes, the mean over each against the rest."""
    present = np.unique(truth)
    if len(present) < 2:
        return None
    if outputs.ndim == 1 or outputs.shape[1] == 2:
        return _area(truth == 1, outputs if outputs.ndim == 1 else outputs[:, 1], weights)
    return float(np.mean([_area(truth == k, outputs[:, k], weights) for k in present]))


def _area(is_positive: Array, scores: Array, weights: Array | None) -> float:
    """The chance that a positive row outscores a negative one. A tie counts half."""
    ranks, weights = np.unique(scores, return_inverse=True)[1], np.ones(len(scores)) if weights is None else weights
    positives, negatives = np.bincount(ranks, weights * is_positive), np.bincount(ranks, weights * ~is_positive)
    return float((positives * (negatives.cumsum() - negatives / 2)).sum() / (positives.sum() * negatives.sum()))


def log_loss(truth: Array, probabilities: Array, weights: Array | None = None) -> float:
    chosen = probabilities[np.arange(len(truth)), truth]
    return float(-np.average(np.log(np.maximum(chosen, np.finfo(float).eps)), weights=weights))


def brier_score(truth: Array, probabilities: Array, weights: Array | None = None) -> float:
    """For two classes it counts the error of only one."""
    count = probabilities.shape[1]
    errors = np.square(probabilities - (truth[:, None] == np.arange(count))).sum(axis=1)
    return float(np.average(errors, weights=weights)) / (2 if count == 2 else 1)
