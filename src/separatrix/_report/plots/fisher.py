"""Fisher's projection."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from separatrix._report.plots import style
from separatrix._report.plots.planes import fisher_plane
from separatrix._rows.input.matrices import MatrixLike
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask import refuse_dask
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.frames import as_rows
from separatrix._tables.table import Table
from separatrix._workflow.examples import sample
from separatrix._workflow.parts import classes_of

_BIN_COUNTS = 12, 60  # The least and the most.
_MOST_NAMED = 12


def fisher_projection(X: MatrixLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the rows along the directions that best part their classes.

    Two classes have one such direction, so they get a histogram each.

    Parameters
    ----------
    X : data frame, array or sparse matrix
        A table is encoded as by `TableEncoder`.
    y : array-like of shape (n_samples,)
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    refuse_dask(X, "fisher_projection")
    rows = as_rows(X)
    classes, labels = classes_of(y, rows)
    matrix = TableEncoder(encoding="reference").fit_transform(rows) if isinstance(rows, Table) else rows
    used = sample(labels, style.MOST_ROWS)
    labels = labels[used]
    points, names = fisher_plane(matrix[used], labels)
    ax = style.axes_or_new(ax)
    ax.set_xlim(style.view_of(points[:, 0]))
    if len(names) == 1:
        style.legend(ax, _histograms(ax, points[:, 0], labels, classes))
    else:
        drawn = np.random.default_rng(0).permutation(sample(labels, style.MOST_POINTS))
        ax.set_ylim(style.view_of(points[:, 1]))
        style.legend(ax, style.scatter_classes(ax, points[drawn], labels[drawn], classes))
    remark = "One unit is the standard deviation within a class."
    return style.finish(ax, "Fisher's projection", remark, *[*names, "Share of the class"][:2])


def _histograms(ax: Axes, values: Array, labels: Array, classes: Array) -> list[Patch]:
    left, right = ax.get_xlim()
    edges = np.linspace(left, right, int(np.clip(2 * len(values) ** 0.5, *_BIN_COUNTS)))
    entries = []
    names = style.short_names(list(classes), 32)
    for k, colour in enumerate(style.class_colours(len(classes))):
        own = values[labels == k]
        shares = np.histogram(own, edges)[0] / len(own)
        ax.stairs(shares, edges, color=colour, linewidth=1.2)
        entries.append(ax.stairs(shares, edges, fill=True, color=colour, alpha=0.35, label=names[k]))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return list(entries[:_MOST_NAMED])
