"""Pictures of how models did on held-out rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import ConfusionMatrixDisplay, PrecisionRecallDisplay, RocCurveDisplay

from separatrix._report.plots import style
from separatrix._runtime.arrays import Array
from separatrix._workflow.folds import Standing
from separatrix._workflow.importance import Importance
from separatrix._workflow.measures import MEASURES

MOST_MODELS = 3
_MOST_CLASS_CURVES, _MOST_IN_MATRIX, _MOST_WRITTEN, _MOST_BARS = 10, 30, 12, 15


class _Curve(NamedTuple):
    name: str
    is_positive: Array
    scores: Array
    weights: Array


def confusion(standing: Standing, classes: Array, ax: Axes) -> Axes:
    counts, remark = standing.confusion, "The colour is the share of the true class."
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_IN_MATRIX])
    if len(shown) < len(classes):
        remark += f" These are the {len(shown)} most confused classes."
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300))[np.ix_(shown, shown)]
    names = [style.plain(label, 16) for label in classes[shown]]
    tilt = 90 if len(shown) * max(map(len, names)) > 48 else 0
    scale = PowerNorm(0.5, 0, 1)  # On this, a mistake in one row of a hundred still shows.
    ConfusionMatrixDisplay(shares, display_labels=names).plot(
        ax=ax, cmap="Blues", colorbar=False, include_values=False, xticks_rotation=tilt, im_kw={"norm": scale}
    )
    for (row, column), count in np.ndenumerate(counts[np.ix_(shown, shown)]):
        if len(shown) <= _MOST_WRITTEN and (count or len(shown) <= 4):
            look: dict[str, Any] = {"color": "white" if shares[row, column] > 0.35 else style.INK}
            words = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
            words += f"\n{shares[row, column]:.1%}" * (len(shown) <= 4)
            ax.text(column, row, words, ha="center", va="center", fontsize=11 if len(shown) <= 4 else 8, **look)
    ax.set_aspect("auto")
    return style.finish(ax, f"Confusion matrix of {standing.name}", remark, "Predicted class", "True class")


def roc(standings: Sequence[Standing], classes: Array, ax: Axes) -> Axes:
    ax.plot([0, 1], [0, 1], linestyle=":", color=style.GREY, linewidth=1)
    lines = []
    for (name, *answers, weights), look in _curves(standings, classes):
        shown = RocCurveDisplay.from_predictions(*answers, sample_weight=weights, ax=ax, curve_kwargs=look)
        lines.append(_named(shown.line_, f"{name} (AUC {shown.roc_auc:.3f})"))
    _frame(ax, lines, "lower right")
    return style.finish(ax, "ROC curve", _about(standings, classes), "False positive rate", "True positive rate")


def precision_recall(standings: Sequence[Standing], classes: Array, ax: Axes) -> Axes:
    lines = []
    for (name, *answers, weights), look in _curves(standings, classes):
        shown = PrecisionRecallDisplay.from_predictions(
            *answers, sample_weight=weights, drop_intermediate=True, ax=ax, curve_kwargs=look
        )
        lines.append(_named(shown.line_, f"{name} (average precision {shown.average_precision:.3f})"))
    if len(classes) == 2:
        ax.axhline(np.average(answers[0], weights=weights), linestyle=":", color=style.GREY, linewidth=1)
    _frame(ax, lines, "lower left")
    return style.finish(ax, "Precision and recall", _about(standings, classes), "Recall", "Precision")


def calibration(standings: Sequence[Standing], classes: Array, ax: Axes) -> Axes:
    """The standings must have probabilities."""
    ax.plot([0, 1], [0, 1], linestyle=":", color=style.GREY, linewidth=1)
    lines = []
    for standing, colour in zip(standings[:MOST_MODELS], style.COLOURS, strict=False):
        truth, weights, predicted, outputs = standing.held_out
        k = _positive(standing) if len(classes) == 2 else predicted
        chances = outputs[np.arange(len(truth)), k]
        shown = CalibrationDisplay(*_reliability(truth == k, chances, weights), chances)
        shown.plot(ax=ax, name=standing.name, ref_line=False, color=colour, marker="o", markersize=4, linewidth=1.4)
        lines.append(shown.line_)
    _frame(ax, lines, "upper left")
    what = style.plain(classes[_positive(standings[0])]) if len(classes) == 2 else "the predicted class"
    remark = "The best models that give probabilities. The diagonal is ideal."
    return style.finish(ax, "Calibration", remark, f"Probability given to {what}", "Share of rows that were")


def _reliability(hits: Array, chances: Array, weights: Array) -> tuple[Array, Array]:
    """As scikit-learn's `calibration_curve`, but with weights, and with thin bins joined to their neighbours."""
    counts, edges = np.histogram(chances, 10, (0, 1))
    least, joined, held = min(30, len(hits) / 10), np.zeros(10, int), 0
    for place, count in enumerate(counts[:-1]):
        held += count
        is_full = held >= least and counts[place + 1 :].sum() >= least
        joined[place + 1], held = joined[place] + is_full, 0 if is_full else held
    bins = joined[edges[1:-1].searchsorted(chances, side="right")]
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * hits) / totals, np.bincount(bins, weights * chances) / totals


def columns_that_matter(found: Importance, name: str, ax: Axes) -> Axes:
    names, falls, spreads = zip(*found.columns[:_MOST_BARS], strict=True)
    whiskers = {"ecolor": style.INK, "elinewidth": 0.9}
    ax.barh(range(len(names)), falls, 0.68, xerr=spreads, color=style.COLOURS[0], alpha=0.85, error_kw=whiskers)
    ax.set_yticks(range(len(names)), [style.plain(column, 26) for column in names])
    ax.set_ylim(max(len(names), 6) - 0.4, -0.6)
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    measure = "AUC" if found.measure == "auc" else MEASURES[found.measure].lower()
    remark = "Among the columns that say most alone." if found.is_screened else "Alike columns cover for each other."
    return style.finish(ax, f"Columns that matter to {name}", remark, f"Fall in {measure} when the column is shuffled")


def _positive(standing: Standing) -> int:
    """Of two classes, the rarer is the one that people look for."""
    totals = standing.confusion.sum(axis=1)
    return int(totals[1] <= totals[0] * (1 + 1e-9))


def _curves(standings: Sequence[Standing], classes: Array) -> Iterator[tuple[_Curve, dict[str, Any]]]:
    """One for each of a few classes. With two classes or very many, one for each of the best models."""
    if 2 < len(classes) <= _MOST_CLASS_CURVES:
        truth, weights, _, outputs = standings[0].held_out
        curves = {k: _Curve(style.plain(classes[k], 16), truth == k, outputs[:, k], weights) for k in np.unique(truth)}
    else:
        curves = dict(enumerate(_whole_curve(standing) for standing in standings[:MOST_MODELS]))
    for k, curve in curves.items():
        yield curve, {"color": style.COLOURS[k], "linewidth": 1.5, "zorder": 3 - k / 100}


def _whole_curve(standing: Standing) -> _Curve:
    truth, weights, _, outputs = standing.held_out
    if outputs.shape[1] == 2:
        return _Curve(standing.name, truth == _positive(standing), outputs[:, _positive(standing)], weights)
    some = slice(None, None, 1 + outputs.size // 500_000)
    is_own = truth[some, None] == np.arange(outputs.shape[1])
    return _Curve(standing.name, is_own.ravel(), outputs[some].ravel(), weights[some].repeat(outputs.shape[1]))


def _about(standings: Sequence[Standing], classes: Array) -> str:
    if len(classes) == 2:
        return f"The positive class is {style.plain(classes[_positive(standings[0])])}. The dotted line is chance."
    if len(classes) <= _MOST_CLASS_CURVES:
        return f"Each class against the rest, for {standings[0].name}."
    return "Each class against the rest, all pooled."


def _named(line: Any, name: str) -> Any:
    line.set_label(name)
    return line


def _frame(ax: Axes, lines: list[Any], corner: str) -> None:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="auto")
    ax.grid(color=style.FAINT, linewidth=0.6)
    style.legend(ax, lines, corner)
