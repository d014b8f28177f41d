"""What makes the pictures look alike."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Bbox, ScaledTranslation

from separatrix._runtime.arrays import Array
from separatrix._tables import text

INK = "#1f2933"
GREY = "#66717e"
FAINT = "#e4e8ec"
# Okabe and Ito's colours, which stay apart for colour-blind readers, and three more.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31", "#444444", "#a6b727"]
GUIDE: dict[str, Any] = {"linestyle": ":", "color": GREY, "linewidth": 1}
GRID: dict[str, Any] = {"color": FAINT, "linewidth": 0.6}
ZERO: dict[str, Any] = {"color": GREY, "linewidth": 0.8}  # The line at zero.
CURVE_WIDTH = 1.5
TITLE_POINTS = 12
TICK_POINTS = 9
REMARK_POINTS = 8.5
LABEL_POINTS = 8
CLASS_LETTERS = 16  # A longer name of a class is cut short.
MOST_POINTS = 2000
MOST_ROWS = 30_000  # That a projection is fitted to.
_SIZE = (6.0, 4.6)
_LETTER_INCHES = 0.066  # The mean width of a letter of small print.
_GOLDEN_TURN = 0.381966  # Steps of this keep neighbours far apart in a colour map.
_DARKER = 0.85, 0.85, 0.85, 1
_DOTS_AREA = 7000  # Square points, for all the dots together.
_DOT_AREAS = 8, 26  # The least and the most for one.
_BULK = 0.02, 0.98  # The quantiles between which values are always in view.
_REACH = 1.2  # So are those within this many of the bulk's widths from its middle.
_PADDING = 0.06


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # Only now, since it chooses a window system.

    return plt.subplots(figsize=_SIZE, layout="constrained")[1]


def new_figure(n_rows: int, n_columns: int) -> Figure:
    """One that no window shows, to be saved."""
    figure = Figure(figsize=(_SIZE[0] * n_columns, _SIZE[1] * n_rows), layout="constrained")
    for part in figure.subfigures(n_rows, n_columns, squeeze=False).flat:  # So long labels squeeze only their own axes.
        part.subplots()
    return figure


def text_as_text() -> Any:
    """In SVG, so that it can be in any script. The salt keeps the file the same from run to run."""
    return mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "separatrix"})


def finish(ax: Axes, title: str, remark: str = "", x: str = "", y: str = "") -> Axes:
    remark = "\n".join(textwrap.fill(line, _letters_across(ax)) for line in remark.splitlines())
    ax.set_title(
        title,
        loc="left",
        fontsize=TITLE_POINTS,
        fontweight="bold",
        color=INK,
        pad=8 + TITLE_POINTS * len(remark.splitlines()),
    )
    place: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, 6), "textcoords": "offset points"}
    ax.annotate(remark, (0, 1), fontsize=REMARK_POINTS, color=GREY, **place)
    ax.set_xlabel(x, color=INK)
    ax.set_ylabel(y, color=INK)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=TICK_POINTS)
    return ax


def _letters_across(ax: Axes) -> int:
    """About how much of a remark fits above the axes, once the layout has made room for any names beside them."""
    is_named = isinstance(ax.yaxis.get_major_locator(), FixedLocator)
    margin = max(len(label.get_text()) for label in ax.get_yticklabels()) if is_named and len(ax.get_yticks()) else 5
    return max(24, int(1.25 * ax.bbox.width / ax.figure.dpi / _LETTER_INCHES - 1.15 * margin - 6))


def plain(value: object, most: int = 32) -> str:
    """Users' text, shortened, and never read as mathematics."""
    words = text.tidy(text.as_text([value]))[0]
    return (words if len(words) <= most else words[: most - 1] + "…").replace("$", r"\$")


def short_names(values: Sequence[object], most: int) -> list[str]:
    """As `plain`, but cut in the middle if their beginnings alone would not tell them apart."""
    names = [plain(value, most) for value in values]
    if len(set(names)) == len(names):
        return names
    head = most // 3
    wholes = text.tidy(text.as_text(values))
    return [plain(one if len(one) <= most else f"{one[:head]}…{one[head + 1 - most :]}", most) for one in wholes]


def class_colours(count: int) -> Sequence[Any]:
    if count <= len(COLOURS):
        return COLOURS[:count]
    return list(mpl.colormaps["turbo"](np.arange(count) * _GOLDEN_TURN % 1) * _DARKER)


def scatter_classes(ax: Axes, points: Array, labels: Array, classes: Array) -> list[Any]:
    """Draw the points, once the limits are set, and return the legend's entries. Many classes are named in place."""
    colours = class_colours(len(classes))
    size = dot_size(len(points))
    fills = mpl.colors.to_rgba_array(colours)[labels]
    ax.scatter(points[:, 0], points[:, 1], s=size, c=fills, alpha=0.8, edgecolors="white", linewidths=0.3, zorder=2)
    if len(classes) <= len(COLOURS):
        return [
            marker(name, color=colour)
            for name, colour in zip(short_names(list(classes), 32 if len(classes) <= 6 else 18), colours, strict=True)
        ]
    present = np.unique(labels)
    names = short_names(list(classes), 12)
    centres = np.array([np.median(points[labels == k], axis=0) for k in present])
    placed = _without_overlap(ax, centres, [names[k] for k in present])
    for k, (x, y) in zip(present[placed], centres[placed], strict=True):
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": colours[k], "alpha": 0.9}
        ax.text(x, y, names[k], ha="center", va="center", fontsize=LABEL_POINTS, color=INK, bbox=box, zorder=5)
    unnamed = f"{len(placed)} of {len(classes):,} classes are named. The others' names would overlap."
    return [marker(unnamed, marker="")] if len(placed) < len(present) else []


def _without_overlap(ax: Axes, centres: Array, names: list[str]) -> list[int]:
    """Which of the names fit at their centres. The outermost come first, since those classes stand apart."""
    inches = ax.transData.transform(centres) / ax.figure.dpi
    frame = ax.bbox.transformed(ax.figure.dpi_scale_trans.inverted())
    boxes: dict[int, Bbox] = {}
    for k in np.argsort(-np.hypot(*(inches - inches.mean(axis=0)).T), kind="stable").tolist():
        half = np.array([0.6 * _LETTER_INCHES * len(names[k]) + 0.05, 0.12])
        box = Bbox([inches[k] - half, inches[k] + half])
        if frame.contains(*inches[k]) and not any(map(box.overlaps, boxes.values())):
            boxes[k] = box
    return list(boxes)


def dot_size(n_points: int) -> float:
    return float(np.clip(_DOTS_AREA / n_points, *_DOT_AREAS))


def marker(label: str, **look: Any) -> Any:
    look = {"marker": "o", "linestyle": "", "markersize": 6, **look}
    return mpl.lines.Line2D([], [], label=label, **look)


def legend(ax: Axes, entries: Sequence[Any]) -> None:
    """Below the picture, where it can cover nothing."""
    if not entries:
        return
    labels = [entry.get_label() for entry in entries]
    ax.legend(
        entries,
        labels,
        fontsize=REMARK_POINTS,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans),
        frameon=False,
        ncols=max(1, int(80 / (6 + max(map(len, labels))))),
        columnspacing=1.2,
        handletextpad=0.4,
    )


def view_of(values: Array) -> tuple[float, float]:
    """Limits that hold the values, less any so far out that they would squeeze the rest into a corner."""
    low, high = np.quantile(values, _BULK)
    near = values[abs(values - (low + high) / 2) <= _REACH * (high - low)] if high > low else values
    pad = _PADDING * float(np.ptp(near)) or 1.0
    return float(near.min() - pad), float(near.max() + pad)
