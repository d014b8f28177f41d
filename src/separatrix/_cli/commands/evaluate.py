"""`separatrix evaluate`."""

import json
from typing import Any

import click

from separatrix._cli.command import Command
from separatrix._cli.options import reading_options
from separatrix._cli.screen import note, print_table
from separatrix._workflow.measures import MEASURES

_MOST_CLASSES_SHOWN = 12


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of labels. [default: the one used by fit]")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@reading_options
def evaluate(model_file: str, table: str, target: str | None, as_json: bool, reading: Any) -> None:
    """Score a model's predictions against the labels in TABLE."""
    from separatrix._cli.inputs import note_unlabelled, read_examples, reading_for
    from separatrix._cli.notes import note_surprises
    from separatrix._store.model_file import load
    from separatrix._tables.text import listing
    from separatrix._workflow import evaluation
    from separatrix._workflow.prediction import Predictor

    model = load(model_file)
    predictor = Predictor(model)
    target = target or getattr(model, "target_name_", None)
    examples = read_examples(table, target, reading_for(model, reading), columns=predictor.column_names())
    figures = evaluation.evaluate(predictor, examples)
    note_unlabelled(examples)
    note_surprises(predictor)
    if unknown := figures["unknown_classes"]:
        note(f"The model has no class {listing(unknown)}, so those rows count as mistakes.")
    if as_json:
        click.echo(json.dumps(figures))
    else:
        _print_figures(figures)


def _print_figures(figures: dict[str, Any]) -> None:
    scores = [(label, f"{figures[key]:.4f}") for key, label in MEASURES.items() if figures[key] is not None]
    print_table(["", ""], [("Rows", f"{figures['rows']:,}"), *scores])
    classes = figures["classes"]
    if len(classes) <= _MOST_CLASSES_SHOWN:
        click.echo()
        rows = ([label, *counts] for label, counts in zip(classes, figures["confusion"], strict=True))
        print_table(["True \\ predicted", *map(str, classes)], rows)
