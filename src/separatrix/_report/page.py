"""The report on a comparison: one HTML page that runs no script and loads nothing."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from separatrix._report.plots import evaluation, style
from separatrix._report.plots.fisher import fisher_projection
from separatrix._report.plots.tuning import has_surface, tuning_surface
from separatrix._runtime.extras import import_extra
from separatrix._tables.readings import readings_of
from separatrix._tables.table import Table
from separatrix._workflow.folds import Standing
from separatrix._workflow.importance import importance
from separatrix._workflow.measures import BASELINE, MEASURES
from separatrix._workflow.parts import Parts

if TYPE_CHECKING:
    from separatrix._report.comparison import Comparison


class Picture(NamedTuple):
    name: str
    source: str | None
    failure: str = ""


def render(comparison: "Comparison") -> str:
    jinja2 = import_extra("jinja2", "plot")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    examples, winner = comparison.examples, comparison.refitted
    estimator = Parts.of(winner.model).estimator
    certificate = getattr(estimator, "certificate_", None)
    return str(
        template.render(
            comparison=comparison,
            source=Path(examples.X.source).name if isinstance(examples.X, Table) and examples.X.source != "X" else "",
            examples=examples,
            measures=MEASURES,
            baseline=BASELINE,
            ranges=_ranges(comparison.standings, comparison.rank_by),
            evaluation=list(_evaluation(comparison)),
            explanation=list(_explanation(comparison)),
            winner=winner,
            estimator=type(estimator).__name__,
            certificate=certificate,
            has_gap=certificate is not None and not math.isnan(certificate.gap),
            readings=readings_of(comparison.encoder) if comparison.encoder else {},
            version=version("separatrix"),
        )
    )


def _ranges(standings: list[Standing], measure: str) -> dict[str, tuple[float, float]]:
    """Where each model's mean ± spread starts, and how wide it is, in percent of a scale that grows with merit."""
    merits = {one.name: (one.merit(measure), one.spread(measure) or 0.0) for one in standings if measure in one.by_fold}
    low = min((merit - spread for merit, spread in merits.values()), default=0)
    unit = (max((merit + spread for merit, spread in merits.values()), default=0) - low) / 100 or 1
    return {name: ((merit - spread - low) / unit, 2 * spread / unit) for name, (merit, spread) in merits.items()}


def _evaluation(comparison: "Comparison") -> Iterator[Picture]:
    standings, classes = comparison.contenders, comparison.examples.classes
    yield _picture("Confusion matrix", partial(evaluation.confusion, standings[0], classes))
    yield _picture("ROC curve", partial(evaluation.roc, standings, classes))
    yield _picture("Precision-recall curve", partial(evaluation.precision_recall, standings, classes))
    if calibrated := [standing for standing in standings if standing.has_probabilities]:
        yield _picture("Calibration curve", partial(evaluation.calibration, calibrated, classes))
    else:
        yield Picture("Calibration curve", None, "None of these models gives probabilities.")


def _explanation(comparison: "Comparison") -> Iterator[Picture]:
    best, examples, search = comparison.contenders[0], comparison.examples, comparison.refitted.search
    found = importance(best.fold_models, examples, comparison.splits)
    yield _picture("Columns that matter", partial(evaluation.columns_that_matter, found, best.name))
    rows = examples.X.without(comparison.encoder.left_out_) if comparison.encoder else examples.X
    yield _picture("Fisher projection", partial(fisher_projection, rows, examples.classes[examples.labels]))
    if has_surface(search):
        yield _picture("Tuning surface", partial(tuning_surface, search))


def _picture(name: str, draw: Callable[..., Any]) -> Picture:
    figure, file = style.new_figure(1, 1), io.BytesIO()
    try:
        draw(ax=figure.axes[0])
    except ValueError as error:  # One picture that the table does not suit must not cost the whole comparison.
        return Picture(name, None, str(error))
    with style.text_as_text(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts will draw it.
        figure.savefig(file, format="svg", dpi=160, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Picture(name, "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode())
