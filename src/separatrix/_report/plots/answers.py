"""Pictures of how models did on held-out rows."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from separatrix._math.metrics import Ranking
from separatrix._report.plots import style
from separatrix._runtime.arrays import Array
from separatrix._workflow.held_out import HeldOut

Answers = Mapping[str, HeldOut]  # By model, the chief one first. A lone model may go without a name.

_MOST_CLASS_CURVES = 10
_MOST_IN_MATRIX = 20
_MOST_WRITTEN = 12  # Classes whose counts fit inside the cells.
_MOST_POOLED = 500_000  # Outputs, over rows and classes.
_MOST_VERTICES = 1000
_CALIBRATION_BINS = 10
_LEAST_IN_BIN = 30
_LETTERS_ACROSS = 44  # Names that take more stand upright.
_DARK_SHARE = 0.35  # A cell of more is dark enough for white print.


class Classes(NamedTuple):
    labels: list[Any]
    positive: int  # Of two.

    @property
    def event(self) -> str:
        return style.plain(self.labels[self.positive], 24)


def confusion(counts: Array, classes: Classes, model: str, ax: Axes) -> Axes:
    remark = "The colour is the share of the true class."
    shown = _most_confused(counts)
    if len(shown) < len(counts):
        remark += f" These are the {len(shown)} most confused of {len(counts):,} classes."
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300))[np.ix_(shown, shown)]
    ax.imshow(
        shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), aspect="auto"
    )  # A mistake in one row of 100 still shows.
    names = style.short_names([classes.labels[k] for k in shown], style.CLASS_LETTERS)
    ax.set_xticks(range(len(shown)), names, rotation=90 if len(shown) * max(map(len, names)) > _LETTERS_ACROSS else 0)
    ax.set_yticks(range(len(shown)), names)
    for (row, column), count in np.ndenumerate(counts[np.ix_(shown, shown)]):
        if len(shown) <= _MOST_WRITTEN and (count or len(shown) <= 4):
            colour = "white" if shares[row, column] > _DARK_SHARE else style.INK
            words = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
            words += f"\n{shares[row, column]:.1%}" * (len(shown) <= 4)
            ax.text(column, row, words, ha="center", va="center", fontsize=11 if len(shown) <= 4 else 8, color=colour)
    style.finish(ax, "Confusion matrix" + f" of {model}" * bool(model), remark, "Predicted class", "True class")
    ax.tick_params(labelsize=style.TICK_POINTS if len(shown) <= _MOST_WRITTEN else 7.5)
    return ax


def _most_confused(counts: Array) -> Array:
    """The classes of the commonest mistakes, taken in pairs so that each mistake is in the picture."""
    if len(counts) <= _MOST_IN_MATRIX:
        return np.arange(len(counts))
    mistakes = counts - np.diag(counts.diagonal())
    pairs = np.unravel_index(np.argsort(-mistakes, axis=None, kind="stable")[: _MOST_IN_MATRIX**2], counts.shape)
    return np.sort(list(dict.fromkeys(np.column_stack(pairs).ravel().tolist()))[:_MOST_IN_MATRIX])


def roc(answers: Answers, classes: Classes, ax: Axes) -> Axes:
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    lines = []
    for name, ranking, look in _rankings(answers, classes):
        lines += ax.plot(*thinned(*ranking.rates()), label=_with_figure(name, f"AUC {ranking.auc():.3f}"), **look)
    _frame(ax, lines)
    return style.finish(ax, "ROC curve", _about(answers, classes), "False positive rate", "True positive rate")


def precision_recall(answers: Answers, classes: Classes, ax: Axes) -> Axes:
    lines = []
    for name, ranking, look in _rankings(answers, classes):
        precisions = ranking.precisions()
        label = _with_figure(name, f"{'AP' if name else 'Average precision'} {ranking.average_precision():.3f}")
        curve = thinned(ranking.rates()[1], np.append(precisions[0], precisions))
        lines += ax.plot(*curve, drawstyle="steps-pre", label=label, **look)
    if len(classes.labels) == 2:
        ax.axhline(precisions[-1], **style.GUIDE)
    _frame(ax, lines)
    return style.finish(ax, "Precision and recall", _about(answers, classes), "Recall", "Precision")


def calibration(answers: Answers, classes: Classes, ax: Axes) -> Axes:
    """The answers must be probabilities."""
    is_binary = len(classes.labels) == 2
    ax.plot([0, 1], [0, 1], **style.GUIDE)
    lines = []
    largest = 0.0
    for (name, held_out), colour in zip(answers.items(), style.COLOURS, strict=False):
        k = classes.positive if is_binary else held_out.predicted
        chances, shares = _reliability(
            held_out.truth == k, held_out.outputs[np.arange(len(held_out.truth)), k], held_out.weights
        )
        lines += ax.plot(chances, shares, label=name, color=colour, marker="o", markersize=4, linewidth=1.4)
        largest = max(largest, chances.max(), shares.max())
    _frame(ax, lines if all(answers) else [], min(1, 1.15 * largest) or 1)
    what = classes.event if is_binary else "the predicted class"
    remark = "Each point holds about as many rows. The diagonal is ideal."
    return style.finish(ax, "Calibration", remark, f"Probability given to {what}", "Share of rows that were")


def _reliability(hits: Array, chances: Array, weights: Array) -> tuple[Array, Array]:
    """The mean probability and the share of hits, in bins of equal weight: a rare event's are all near zero."""
    n_bins = int(np.clip(len(hits) // _LEAST_IN_BIN, 3, _CALIBRATION_BINS))
    ranking = Ranking.of(hits, chances, weights)
    totals = ranking.positives + ranking.negatives
    bins = np.unique(((totals.cumsum() - totals / 2) / totals.sum() * n_bins).astype(int), return_inverse=True)[1]
    sizes = np.bincount(bins, totals)
    return np.bincount(bins, totals * ranking.scores) / sizes, np.bincount(bins, ranking.positives) / sizes


def thinned(x: Array, y: Array) -> tuple[Array, Array]:
    """Points at equal distances along a curve, so that a million rows make no larger a picture than a thousand."""
    if len(x) <= _MOST_VERTICES:
        return x, y
    length = np.append(0, (abs(np.diff(x)) / (np.ptp(x) or 1) + abs(np.diff(y)) / (np.ptp(y) or 1)).cumsum())
    after = length.searchsorted(np.linspace(0, length[-1], _MOST_VERTICES // 2))
    kept = np.unique(np.clip([after - 1, after], 0, len(x) - 1))
    return x[kept], y[kept]


def _rankings(answers: Answers, classes: Classes) -> Iterator[tuple[str, Ranking, dict[str, Any]]]:
    """One for each of a few classes. With two classes or very many, one for each model."""
    if 2 < len(classes.labels) <= _MOST_CLASS_CURVES:
        chief = next(iter(answers.values()))
        names = style.short_names(classes.labels, style.CLASS_LETTERS)
        curves = [(k, names[k], chief.ranking(k)) for k in np.unique(chief.truth)]
    else:
        curves = [(k, name, _whole_ranking(one, classes)) for k, (name, one) in enumerate(answers.items())]
    for k, name, ranking in curves:
        if not (ranking.positives.any() and ranking.negatives.any()):
            raise ValueError("The held-out rows are all of one class.")
        yield name, ranking, {"color": style.COLOURS[k], "linewidth": style.CURVE_WIDTH, "zorder": 3 - k / 100}


def _whole_ranking(held_out: HeldOut, classes: Classes) -> Ranking:
    if len(classes.labels) == 2:
        return held_out.ranking(classes.positive)
    some = held_out.take(np.arange(0, len(held_out.truth), 1 + held_out.outputs.size // _MOST_POOLED))
    is_own = some.truth[:, None] == np.arange(len(classes.labels))
    return Ranking.of(is_own.ravel(), some.outputs.ravel(), some.weights.repeat(len(classes.labels)))


def _about(answers: Answers, classes: Classes) -> str:
    if len(classes.labels) == 2:
        return f"The positive class is {classes.event}. The dotted line is chance."
    if len(classes.labels) <= _MOST_CLASS_CURVES:
        chief = next(iter(answers))
        return "Each class against the rest" + f", for {chief}" * bool(chief) + "."
    return "Each class against the rest, all pooled."


def _with_figure(name: str, figure: str) -> str:
    return f"{name} ({figure})" if name else figure


def _frame(ax: Axes, lines: list[Any], end: float = 1.0) -> None:
    ax.set(xlim=(-0.02 * end, 1.02 * end), ylim=(-0.02 * end, 1.02 * end))
    ax.grid(**style.GRID)
    style.legend(ax, lines)
