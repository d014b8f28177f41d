"""The report on an evaluation."""

from collections.abc import Iterator

import numpy as np

from separatrix._report.page import Picture, fill, picture
from separatrix._report.plots import answers, decisions
from separatrix._workflow import printing
from separatrix._workflow.evaluation import Scores

_MOST_COLUMNS = 200


def render(scores: Scores) -> str:
    classes = answers.Classes(scores["classes"], scores.positive_position)
    return fill(
        "evaluation.html",
        source=scores.source,
        title=scores.title,
        figures=scores.figures,
        remarks=printing.remarks(scores),
        measures=printing.measure_rows(scores),
        per_class=printing.class_rows(scores),
        confusions=printing.confusion_rows(scores) if len(classes.labels) > 2 else [],
        lift=printing.lift_rows(scores),
        drift=printing.drift_rows(scores, _MOST_COLUMNS),
        moved=printing.MOVED,
        curves=list(_curves(scores, classes)),
        decisions=list(_decisions(scores, classes)),
    )


def _curves(scores: Scores, classes: answers.Classes) -> Iterator[Picture]:
    held_out = {"": scores.held_out}
    yield picture("Confusion matrix", answers.confusion, np.array(scores["confusion"]), classes, "")
    if scores["auc"] is not None:
        yield picture("ROC curve", answers.roc, held_out, classes)
        yield picture("Precision-recall curve", answers.precision_recall, held_out, classes)
    if scores.held_out.are_probabilities:
        yield picture("Calibration curve", answers.calibration, held_out, classes)


def _decisions(scores: Scores, classes: answers.Classes) -> Iterator[Picture]:
    if scores["lift"] is not None:
        yield picture(
            "Cost against cut-off", decisions.cost, scores.held_out, classes, scores["costs"], scores["cutoff"]
        )
        yield picture("Lift by decile", decisions.lift, scores["lift"], classes)
