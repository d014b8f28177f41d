"""Pictures that help to choose a cut-off for one of two classes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from separatrix._report.plots import style
from separatrix._report.plots.answers import Classes, thinned
from separatrix._workflow.held_out import HeldOut


def cost(
    held_out: HeldOut, classes: Classes, costs: Mapping[str, float] | None, cutoff: float | None, ax: Axes
) -> Axes:
    """Without costs, it takes those for which the model's cut-off is the right one."""
    if costs:
        miss = costs["miss"]
        false_alarm = costs["false_alarm"]
        remark = f"A miss of {classes.event} costs {miss:,.10g}, and a false alarm {false_alarm:,.10g}."
    else:
        miss = (1 - cutoff) / cutoff if cutoff and cutoff < 1 else 1.0
        false_alarm = 1.0
        remark = f"No costs were given, so a miss of {classes.event} counts {miss:.3g} and a false alarm 1."
    ranking = held_out.ranking(classes.positive)
    cutoffs = np.append(1.0 if held_out.are_probabilities else ranking.scores[0], ranking.scores)
    per_row = ranking.costs(miss, false_alarm)
    ax.plot(*thinned(cutoffs, per_row), drawstyle="steps-pre", color=style.COLOURS[0], linewidth=style.CURVE_WIDTH)
    own = cutoff or (0.5 if held_out.are_probabilities else 0.0)
    own_cost = per_row[np.count_nonzero(ranking.scores >= own)]
    best = per_row.argmin()
    entries = [
        *ax.plot(own, own_cost, "o", color=style.COLOURS[1], label=f"{own_cost:.4g} at a cut-off of {own:.3g}"),
        *ax.plot(
            cutoffs[best],
            per_row[best],
            "D",
            color=style.INK,
            markerfacecolor="none",
            label=f"Least on these rows: {per_row[best]:.4g} at {cutoffs[best]:.3g}",
        ),
    ]
    # Flagging every row can cost so much that the rest of the curve would be flat.
    ax.set_ylim(0, min(per_row.max(), max(2 * min(per_row[0], per_row[-1]), own_cost)) * 1.08 or 1)
    ax.grid(**style.GRID)
    style.legend(ax, entries)
    scale = "probability" if held_out.are_probabilities else "score"
    return style.finish(
        ax, "Cost against cut-off", remark, f"Cut-off on the {scale} of {classes.event}", "Cost per row"
    )


def lift(deciles: Sequence[Mapping[str, float]], classes: Classes, ax: Axes) -> Axes:
    numbers = [one["decile"] for one in deciles]
    bars = ax.bar(numbers, [one["lift"] for one in deciles], 0.72, color=style.COLOURS[0], alpha=0.85)
    ax.bar_label(
        bars, [f"{one['rate']:.1%}" for one in deciles], fontsize=style.LABEL_POINTS, color=style.INK, padding=2
    )
    ax.axhline(1, zorder=0, **style.GUIDE)
    ax.set_xticks(numbers)
    ax.margins(y=0.08)
    remark = f"Each bar is marked with its share of {classes.event}. The dotted line is chance."
    return style.finish(ax, "Lift by decile", remark, "Tenth of the rows, from the highest score down", "Lift")
