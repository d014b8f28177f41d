"""Confidence intervals for accuracy and AUC, from each row's influence on them."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri, stdtrit

from separatrix._math import metrics
from separatrix._math.metrics import Ranking
from separatrix._runtime.arrays import Array
from separatrix._workflow.held_out import HeldOut

LEVEL = 0.95
_ROUNDING = 1e-12

Interval = list[float] | None


class SamplingDesign(NamedTuple):
    """What is independent: the groups if there are any, else the rows, or the observations that they count."""

    weights: Array
    are_counts: bool
    groups: Array | None

    def variance(self, influences: Array) -> float:
        """Of an estimate whose error is the weighted sum of the influences."""
        if self.groups is not None:
            n_groups = self.n_units()
            return float(
                np.square(np.bincount(self.groups, self.weights * influences)).sum() * n_groups / (n_groups - 1)
            )
        return float((self.weights if self.are_counts else np.square(self.weights)) @ np.square(influences))

    def n_units(self, rows: Array | slice = slice(None)) -> float:
        """Under sampling weights, this is Kish's effective size."""
        weights = self.weights[rows]
        if self.groups is not None:
            return float(np.count_nonzero(np.bincount(self.groups[rows], weights)))
        return float(weights.sum() if self.are_counts else weights.sum() ** 2 / np.square(weights).sum())

    def quantile(self) -> float:
        tail = (1 + LEVEL) / 2
        return float(ndtri(tail) if self.groups is None else stdtrit(self.n_units() - 1, tail))


def accuracy_interval(held_out: HeldOut, design: SamplingDesign) -> Interval:
    """Wilson's interval, for the number of independent rows that would give the same variance."""
    if design.groups is not None and design.n_units() < 2:
        return None
    is_right = held_out.truth == held_out.predicted
    accuracy = metrics.accuracy(held_out.truth, held_out.predicted, design.weights)
    variance = design.variance((is_right - accuracy) / design.weights.sum())
    size = accuracy * (1 - accuracy) / variance if variance > 0 else design.n_units()
    return _wilson(accuracy, size, design.quantile())


def auc_influences(ranking: Ranking, is_positive: Array) -> Array:
    """Those of DeLong et al. (1988)."""
    totals = np.where(is_positive, ranking.positives.sum(), ranking.negatives.sum())
    return (ranking.placements(is_positive) - ranking.auc()) / totals


def auc_interval(area: float, influences: Array, truth: Array, design: SamplingDesign) -> Interval:
    """On the logit scale. Summing the influences within groups is the method of Obuchowski (1997)."""
    if design.groups is not None and design.n_units() < 2:
        return None
    if not _ROUNDING < area < 1 - _ROUNDING:  # The variance is then zero, which a few rows cannot prove.
        size = min(design.n_units(truth == position) for position in np.unique(truth))
        return _wilson(round(area), size, design.quantile())
    half_width = design.quantile() * math.sqrt(design.variance(influences)) / (area * (1 - area))
    return [float(expit(logit(area) + side * half_width)) for side in (-1, 1)]


def _wilson(share: float, size: float, quantile: float) -> list[float]:
    added = quantile**2 / size
    centre = (share + added / 2) / (1 + added)
    half_width = math.sqrt(max(added * share * (1 - share), 0) + added**2 / 4) / (1 + added)
    return [max(min(centre - half_width, share), 0.0), min(max(centre + half_width, share), 1.0)]
