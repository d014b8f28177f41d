"""The columns that matter to a model."""

from matplotlib.axes import Axes

from separatrix._report.plots import style
from separatrix._workflow.importance import Importance
from separatrix._workflow.measures import MEASURES

_MOST_BARS = 15


def columns_that_matter(found: Importance, name: str, ax: Axes) -> Axes:
    if not found.columns:
        raise ValueError("No fold holds out rows of both classes.")
    names, falls, spreads = zip(*found.columns[:_MOST_BARS], strict=True)
    whiskers = {"ecolor": style.INK, "elinewidth": 0.9}
    ax.barh(range(len(names)), falls, 0.68, xerr=spreads, color=style.COLOURS[0], alpha=0.85, error_kw=whiskers)
    ax.set_yticks(range(len(names)), style.short_names(names, 26))
    ax.set_ylim(max(len(names), 6) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=5)
    ax.axvline(0, **style.ZERO)
    measure = "AUC" if found.measure == "auc" else MEASURES[found.measure].lower()
    remark = "Among the columns that say most alone." if found.is_screened else "Alike columns cover for each other."
    return style.finish(ax, f"Columns that matter to {name}", remark, f"Fall in {measure} when shuffled")
