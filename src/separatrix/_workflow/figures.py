"""The figures of an evaluation, as plain values."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import separatrix
from separatrix._math import metrics
from separatrix._runtime.arrays import Array
from separatrix._tables.drift import Drift
from separatrix._workflow.held_out import HeldOut
from separatrix._workflow.intervals import Interval, SamplingDesign, auc_influences, auc_interval

_MOST_CONFUSIONS = 20
_RARE_BIN = 0.01  # Of training's rows. Rarer categories are pooled, or chance alone would give a large index.
_EMPTY_BIN = 1e-4
_CALIBRATION_TOL = 1e-10


def figures_of_probabilities(held_out: HeldOut, positive: int) -> dict[str, float | None]:
    brier = metrics.brier_score(held_out.truth, held_out.outputs, held_out.weights)
    has_event = held_out.outputs.shape[1] == 2 and np.ptp(held_out.truth)
    return {
        "log_loss": held_out.measure("log_loss"),
        "brier": brier,
        **(_calibration(held_out, positive) if has_event else {}),
    }


def figures_of_ranks(held_out: HeldOut, positive: int, design: SamplingDesign) -> tuple[dict[str, Any], Interval]:
    """Those of the positive class, or the means over more than two, and the interval of AUC."""
    is_binary = held_out.outputs.shape[1] == 2
    positions = [positive] if is_binary else np.unique(held_out.truth).tolist()
    areas = []
    precisions = []
    influences = np.zeros(len(held_out.truth))
    for position in positions:
        ranking = held_out.ranking(position)
        areas.append(ranking.auc())
        precisions.append(ranking.average_precision())
        influences += auc_influences(ranking, held_out.truth == position) / len(positions)
    figures: dict[str, Any] = {"auc": float(np.mean(areas)), "average_precision": float(np.mean(precisions))}
    if is_binary:
        figures |= {"ks": ranking.kolmogorov_smirnov(), "lift": _lift(ranking)}
    return figures, auc_interval(figures["auc"], influences, held_out.truth, design)


def _lift(ranking: metrics.Ranking) -> list[dict[str, float]]:
    """For each tenth of the rows, from the highest scores down."""
    captured = ranking.captured(np.linspace(0, 1, 11))
    lifts = (10 * np.diff(captured)).tolist()
    base_rate = float(ranking.precisions()[-1])
    return [
        {"decile": decile, "rate": lift * base_rate, "lift": lift, "captured": float(captured[decile])}
        for decile, lift in enumerate(lifts, 1)
    ]


def _calibration(held_out: HeldOut, positive: int) -> dict[str, float | None]:
    """Cox's (1958) regression of the outcome on the predicted log-odds. The intercept is that at a slope of one."""
    logs = np.log(np.maximum(held_out.outputs, np.finfo(float).eps))
    log_odds = logs[:, positive] - logs[:, 1 - positive]

    def coefficient(column: Array, offset: Array | None) -> float | None:
        model = separatrix.LogisticRegression(C=np.inf, fit_intercept=offset is None, tol=_CALIBRATION_TOL)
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


def figures_by_class(classes: list[Any], confusion: Array) -> list[dict[str, Any]]:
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


def commonest_confusions(classes: list[Any], confusion: Array) -> list[dict[str, Any]]:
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


def figures_of_drift(drifts: list[Drift]) -> list[dict[str, Any]]:
    """How far each column has moved since training, farthest first."""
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
