"""The scores of a search."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from sklearn.base import BaseEstimator

from separatrix._report.plots import style
from separatrix._runtime.arrays import Array
from separatrix._workflow.parts import Parts
from separatrix._workflow.tuning import name_of_score

_MOST_WRITTEN = 64  # Cells whose scores fit inside them.
_LOG_SPAN = 20  # Values that span a larger factor get a logarithmic axis.
_DARK_SHARE = 0.6  # A cell so far up the colours is dark enough for white print.
_MOST_TICKS = 8


def tuning_surface(model: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated score of each candidate: a curve over one parameter, or a map over two.

    Parameters
    ----------
    model : fitted search, or Pipeline that ends in one
        Such as `SVCCV`, `LogisticRegressionCV`, `LinearSVCCV` or scikit-learn's `GridSearchCV`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    search = Parts.of(model).estimator
    if not has_surface(search):
        raise ValueError(
            f"This {type(search).__name__} holds no scores of a search. Fit with --tune, or use a model such as SVCCV."
        )
    results = search.cv_results_
    candidates = list(results["params"])
    scores = np.asarray(results["mean_test_score"], float)
    grids = {name: list(dict.fromkeys(candidate[name] for candidate in candidates)) for name in candidates[0]}
    names = [name for name, values in grids.items() if len(values) > 1] or list(grids)[:1]
    if len(names) > 2:
        raise ValueError(f"A picture holds two parameters, but this search varied {', '.join(names)}.")
    places = np.array([[grids[name].index(candidate[name]) for name in names] for candidate in candidates])
    best = int(np.argmin(results["rank_test_score"]))
    ax = style.axes_or_new(ax)
    scoring = _name_of(search)
    if len(names) == 1:
        _curve(ax, [candidate[names[0]] for candidate in candidates], scores, results["std_test_score"], best)
    else:
        _map(ax, [grids[name] for name in names], places, scores, best, scoring)
    chosen = ", ".join(f"{name} = {_short(candidates[best][name])}" for name in names)
    remark = f"The best is {scores[best]:.4g}, at {chosen}."
    return style.finish(ax, "Tuning", remark, *[*names, scoring][:2])


def has_surface(search: Any) -> bool:
    return isinstance(getattr(search, "cv_results_", None), Mapping)


def _name_of(search: Any) -> str:
    words = name_of_score(search).replace("neg_", "minus ").replace("roc_auc", "AUC").replace("_", " ")
    return f"Cross-validated {words}"


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else style.plain(value, 14)


def _curve(ax: Axes, values: list[Any], scores: Array, spreads: Array, best: int) -> None:
    is_measured = all(isinstance(value, int | float) and np.isfinite(value) for value in values)
    x = np.array(values, float) if is_measured else np.arange(len(values))
    order = x.argsort()
    ax.fill_between(
        x[order], (scores - spreads)[order], (scores + spreads)[order], color=style.COLOURS[0], alpha=0.15, lw=0
    )
    ax.plot(x[order], scores[order], marker="o", markersize=4, color=style.COLOURS[0])
    ax.plot(x[best], scores[best], marker="o", markersize=11, markerfacecolor="none", color=style.COLOURS[1], mew=2)
    if not is_measured:
        ax.set_xticks(x, list(map(_short, values)))
    elif 0 < _LOG_SPAN * x.min() < x.max():
        ax.set_xscale("log")
    band = style.marker("One standard deviation over the folds", marker="s", color=style.COLOURS[0], alpha=0.25)
    style.legend(ax, [band])


def _map(ax: Axes, grids: list[list[Any]], places: Array, scores: Array, best: int, scoring: str) -> None:
    table = np.full((len(grids[1]), len(grids[0])), np.nan)
    table[places[:, 1], places[:, 0]] = scores
    low, high = np.nanquantile(scores, [0.25, 1])  # Hopeless candidates would leave no colours for the close ones.
    image = ax.imshow(table, origin="lower", aspect="auto", cmap="Blues", vmin=low, vmax=high)
    bar = ax.figure.colorbar(image, ax=ax, extend="min", label=scoring)
    bar.ax.tick_params(labelsize=style.TICK_POINTS)
    for (x, y), score in zip(places, scores, strict=True) if len(scores) <= _MOST_WRITTEN else ():
        colour = "white" if score > low + _DARK_SHARE * (high - low) else style.INK
        ax.text(x, y, f"{score:.3f}", ha="center", va="center", fontsize=style.REMARK_POINTS, color=colour)
    ax.add_patch(Rectangle(places[best] - 0.5, 1, 1, fill=False, edgecolor=style.COLOURS[1], lw=2.5, clip_on=False))
    for axis, values in zip((ax.xaxis, ax.yaxis), grids, strict=True):
        step = -(-len(values) // _MOST_TICKS)
        axis.set_ticks(range(0, len(values), step), list(map(_short, values[::step])))
