"""The coefficients along a path of C."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from separatrix._report.plots import style

if TYPE_CHECKING:
    from separatrix._models.linear.path import LogisticPath

_MOST_NAMED = 8
_FAINT = "#bbbbbb"


def coefficient_path(path: "LogisticPath", *, ax: Axes | None = None) -> Axes:
    """Draw each coefficient against C. The first to leave zero are named.

    Parameters
    ----------
    path : LogisticPath
        From `logistic_path`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    order = np.argsort(path.Cs)
    order = order[np.isfinite(path.Cs[order])]
    if not len(order):
        raise ValueError("The path has no finite C to draw.")
    scores, columns = np.nonzero(path.coefs[order].any(axis=0))
    lines = path.coefs[order][:, scores, columns]
    ranking = np.lexsort([-np.abs(lines).sum(axis=0), (lines != 0).argmax(axis=0)])
    ax = style.axes_or_new(ax)
    ax.set_xscale("log")
    ax.plot(path.Cs[order], lines[:, ranking[_MOST_NAMED:]], color=_FAINT, linewidth=0.6)
    named = []
    for colour, line in zip(style.COLOURS, ranking[:_MOST_NAMED], strict=False):
        name = f"x{columns[line]}" if path.feature_names is None else path.feature_names[columns[line]]
        label = style.plain(name) + (f" ({style.plain(path.classes[scores[line]])})" if len(path.classes) > 2 else "")
        named += ax.plot(path.Cs[order], lines[:, line], color=colour, label=label)
    if named:
        style.legend(ax, named)
    remark = f"{len(set(columns)):,} of {path.coefs.shape[2]:,} columns are used."
    return style.finish(ax, "Path of the coefficients", remark, "C", "coefficient")
