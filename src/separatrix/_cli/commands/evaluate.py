"""`separatrix evaluate`."""

import json
from typing import TYPE_CHECKING, Any

import click

from separatrix._cli.command import Command
from separatrix._cli.options import allow_shift_option, reading_options
from separatrix._cli.role_options import costs_option, weights_are_option
from separatrix._cli.screen import note, showing_progress

if TYPE_CHECKING:
    from separatrix._tables.options import ReadOptions


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--report", metavar="FILE.html", help="Write a page with the figures, curves and each column's drift.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@click.option("--target", metavar="COLUMN", help="The column of labels. [default: the one used by fit]")
@click.option("--weight", metavar="COLUMN", help="The column of weights. [default: the one used by fit]")
@weights_are_option
@click.option("--groups", metavar="COLUMN", help="Each row's group, for the intervals. [default: as in fit]")
@click.option("--positive", metavar="CLASS", help="Which of two classes is the event. [default: as in fit]")
@costs_option
@allow_shift_option
@reading_options
def evaluate(
    model_file: str,
    table: str,
    report: str | None,
    as_json: bool,
    positive: str | None,
    costs: dict[str, Any],
    reading: "ReadOptions",
    **roles: Any,
) -> None:
    """Score a model's predictions against the labels in TABLE."""
    from separatrix._cli.notes import note_surprises
    from separatrix._cli.outputs import check_report
    from separatrix._cli.roles import note_skipped, read_examples_for
    from separatrix._report.evaluation import Evaluation
    from separatrix._store.model_file import load
    from separatrix._tables.shift import refuse_shift
    from separatrix._tables.table import Table
    from separatrix._tables.text import quote
    from separatrix._workflow.evaluation import evaluate_examples
    from separatrix._workflow.examples import with_weights_settled
    from separatrix._workflow.prediction import Predictor
    from separatrix._workflow.printing import remarks

    if report:
        check_report(report, [model_file, table])
    model = load(model_file)
    predictor = Predictor(model)
    examples = read_examples_for(model, table, reading, optional=("weight", "groups"), **roles)
    if predictor.encoder and isinstance(examples.X, Table):
        refuse_shift(predictor.encoder, examples.X)
    evaluation = Evaluation(**vars(evaluate_examples(predictor, with_weights_settled(examples), positive, costs)))
    note_skipped(examples)
    note_surprises(predictor)
    if predictor.roles.weight and not examples.roles.weight:
        note(f"The table has no column {quote(predictor.roles.weight)}, so its rows count equally.")
    for remark in remarks(evaluation) if as_json else ():  # The printed figures have them.
        note(remark)
    click.echo(json.dumps(evaluation.to_dict()) if as_json else repr(evaluation))
    if report:
        with showing_progress("Drawing the report"):
            evaluation.write_report(report)
        note(f"Saved {report}.")
