"""The report on a comparison."""

import math
from collections.abc import Iterator

from separatrix._report.page import Picture, fill, picture
from separatrix._report.plots import answers, style
from separatrix._report.plots.fisher import fisher_projection
from separatrix._report.plots.importance import columns_that_matter
from separatrix._report.plots.tuning import has_surface, tuning_surface
from separatrix._tables.readings import readings_of
from separatrix._tables.table import Table
from separatrix._workflow.examples import as_unweighted
from separatrix._workflow.folds import Standing
from separatrix._workflow.importance import importance
from separatrix._workflow.measures import BASELINE
from separatrix._workflow.parts import Parts
from separatrix._workflow.ranking import RankedModels

_MOST_CURVES = 3


def render(comparison: RankedModels) -> str:
    examples = comparison.examples
    winner = comparison.refitted
    estimator = Parts.of(winner.model).estimator
    certificate = getattr(estimator, "certificate_", None)
    return fill(
        "comparison.html",
        source=examples.X.source if isinstance(examples.X, Table) else "X",
        comparison=comparison,
        examples=examples,
        measures=comparison.measures,
        baseline=BASELINE,
        ranges=_ranges(comparison.standings, comparison.rank_by),
        evaluation=list(_evaluation(comparison)),
        explanation=list(_explanation(comparison)),
        winner=winner,
        estimator=type(estimator).__name__,
        certificate=certificate,
        has_gap=certificate is not None and not math.isnan(certificate.gap),
        readings=readings_of(comparison.encoder) if comparison.encoder else {},
    )


def _ranges(standings: list[Standing], measure: str) -> dict[str, tuple[float, float]]:
    """Where each model's mean ± spread starts, and how wide it is, in percent of a scale that grows with merit."""
    merits = {one.name: (one.merit(measure), one.spread(measure) or 0.0) for one in standings if measure in one.by_fold}
    low = min((merit - spread for merit, spread in merits.values()), default=0)
    unit = (max((merit + spread for merit, spread in merits.values()), default=0) - low) / 100 or 1
    return {name: ((merit - spread - low) / unit, 2 * spread / unit) for name, (merit, spread) in merits.items()}


def _evaluation(comparison: RankedModels) -> Iterator[Picture]:
    winner = comparison.winner
    classes = answers.Classes(comparison.examples.classes.tolist(), comparison.positive)
    held_out = {one.name: one.held_out for one in [winner, *comparison.contenders]}
    best = dict(list(held_out.items())[:_MOST_CURVES])
    yield picture("Confusion matrix", answers.confusion, winner.confusion, classes, winner.name)
    yield picture("ROC curve", answers.roc, best, classes)
    yield picture("Precision-recall curve", answers.precision_recall, best, classes)
    calibrated = [(name, answered) for name, answered in held_out.items() if answered.are_probabilities]
    if calibrated:
        yield picture("Calibration curve", answers.calibration, dict(calibrated[:_MOST_CURVES]), classes)
    else:
        yield Picture("Calibration curve", None, "None of these models gives probabilities.")


def _explanation(comparison: RankedModels) -> Iterator[Picture]:
    winner = comparison.winner
    examples = comparison.examples
    search = comparison.refitted.search
    found = importance(winner.fold_models, examples, comparison.splits)
    yield picture("Columns that matter", columns_that_matter, found, winner.name)
    examples = as_unweighted(examples, style.MOST_ROWS)
    rows = examples.X.without(comparison.encoder.left_out_) if comparison.encoder else examples.X
    yield picture("Fisher projection", fisher_projection, rows, examples.classes[examples.labels])
    if has_surface(search):
        yield picture("Tuning surface", tuning_surface, search)
