"""Figures of merit, from class numbers. scikit-learn's spend longer on checking their input than on the sums."""

from typing import NamedTuple, Self

import numpy as np

from separatrix._runtime.arrays import Array


def by_class(scores: Array) -> Array:
    """A column for each class, from what `decision_function` returns."""
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def confusion_matrix(truth: Array, predicted: Array, n_classes: int, weights: Array | None = None) -> Array:
    """A row for each true class, and a column for each predicted one."""
    cells = truth.astype(np.intp) * n_classes + predicted
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def accuracy(truth: Array, predicted: Array, weights: Array | None = None) -> float:
    is_right = truth == predicted
    return float(is_right.mean() if weights is None else weights.sum(where=is_right) / weights.sum())


def balanced_accuracy(truth: Array, predicted: Array, weights: Array | None = None) -> float:
    totals = np.bincount(truth, weights)
    hits = np.bincount(truth, (truth == predicted) * (1 if weights is None else weights))
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


def auc(truth: Array, outputs: Array, weights: Array | None = None) -> float | None:
    """With more than two classes, the mean over those present, each against the rest."""
    present = np.flatnonzero(np.bincount(truth, weights))
    if len(present) < 2:
        return None
    if outputs.ndim == 1 or outputs.shape[1] == 2:
        return Ranking.of(truth == 1, outputs if outputs.ndim == 1 else outputs[:, 1], weights).auc()
    return float(np.mean([Ranking.of(truth == k, outputs[:, k], weights).auc() for k in present]))


def log_loss(truth: Array, probabilities: Array, weights: Array | None = None) -> float:
    chosen = probabilities[np.arange(len(truth)), truth]
    return float(-np.average(np.log(np.maximum(chosen, np.finfo(float).eps)), weights=weights))


def brier_score(truth: Array, probabilities: Array, weights: Array | None = None) -> float:
    """For two classes it counts the error of only one."""
    count = probabilities.shape[1]
    errors = np.square(probabilities - (truth[:, None] == np.arange(count))).sum(axis=1)
    return float(np.average(errors, weights=weights)) / (2 if count == 2 else 1)


class Ranking(NamedTuple):
    """The weight of positive and of negative rows at each distinct score, from the highest score down."""

    scores: Array
    positives: Array
    negatives: Array
    ranks: Array  # Each row's position among the scores.

    @classmethod
    def of(cls, is_positive: Array, scores: Array, weights: Array | None = None) -> Self:
        negated, ranks = np.unique(-scores, return_inverse=True)
        weights = np.ones(len(scores)) if weights is None else weights
        return cls(
            -negated, np.bincount(ranks, weights * is_positive), np.bincount(ranks, weights * ~is_positive), ranks
        )

    def rates(self) -> tuple[Array, Array]:
        """The false and the true positive rate, as the cut-off falls from above every score to each in turn."""
        return _shares_so_far(self.negatives), _shares_so_far(self.positives)

    def precisions(self) -> Array:
        return self.positives.cumsum() / (self.positives + self.negatives).cumsum()

    def auc(self) -> float:
        """The chance that a positive row outscores a negative one. A tie counts half."""
        return float(np.average(self._shares_above(self.positives), weights=self.negatives))

    def placements(self, is_positive: Array) -> Array:
        """The share of the other class that each row is rightly ordered against (DeLong et al., 1988)."""
        below = 1 - self._shares_above(self.negatives)
        return np.where(is_positive, below[self.ranks], self._shares_above(self.positives)[self.ranks])

    def average_precision(self) -> float:
        return float(np.average(self.precisions(), weights=self.positives))

    def kolmogorov_smirnov(self) -> float:
        false_rates, true_rates = self.rates()
        return float(abs(true_rates - false_rates).max())

    def captured(self, shares: Array) -> Array:
        """The share of the positives that lies among each top share of the rows. Ties are shared out evenly."""
        return np.interp(shares, _shares_so_far(self.positives + self.negatives), _shares_so_far(self.positives))

    def costs(self, miss: float, false_alarm: float) -> Array:
        """The cost per row at each cut-off of `rates`."""
        false_rates, true_rates = self.rates()
        positives = self.positives.sum()
        negatives = self.negatives.sum()
        return (miss * positives * (1 - true_rates) + false_alarm * negatives * false_rates) / (positives + negatives)

    @staticmethod
    def _shares_above(weights: Array) -> Array:
        return (weights.cumsum() - weights / 2) / weights.sum()


def _shares_so_far(weights: Array) -> Array:
    sums = np.append(0, weights.cumsum())
    return sums / sums[-1]


def population_stability(expected: Array, found: Array, least_share: float) -> float:
    """The population stability index of two sets of shares. An empty bin counts as `least_share`."""
    expected = np.maximum(expected, least_share)
    found = np.maximum(found, least_share)
    return float(((found - expected) * np.log(found / expected)).sum())
