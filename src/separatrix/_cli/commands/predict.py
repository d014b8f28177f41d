"""`separatrix predict`."""

import sys
from typing import TYPE_CHECKING

import click

from separatrix._cli.command import Command
from separatrix._cli.options import allow_shift_option, reading_options

if TYPE_CHECKING:
    from separatrix._tables.options import ReadOptions


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--proba", is_flag=True, help="Add the probability of each class.")
@click.option(
    "--reasons",
    metavar="N",
    type=click.IntRange(1),
    help="Add the N columns that pushed each row most towards its prediction.",
)
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy this column to the output.")
@click.option(
    "--out",
    metavar="FILE",
    default="-",
    help="A .csv, .tsv, .parquet or .xlsx file. [default: standard output]",
)
@allow_shift_option
@reading_options
def predict(
    model_file: str,
    table: str,
    proba: bool,
    reasons: int | None,
    keep: tuple[str, ...],
    out: str,
    reading: "ReadOptions",
) -> None:
    """Predict the class of each row of TABLE, in order."""
    from separatrix._cli.inputs import reading_for, refusing_shift
    from separatrix._cli.notes import note_surprises
    from separatrix._store.model_file import load
    from separatrix._tables.atomic import check_destination
    from separatrix._tables.sources import read_ahead, read_batches
    from separatrix._tables.writers import write_csv, write_table
    from separatrix._workflow.prediction import Predictor
    from separatrix._workflow.reasons import Explainer

    if out != "-":
        check_destination(out, [model_file, table])
    model = load(model_file)
    predictor = Predictor(model)
    if proba and not predictor.has_probabilities():
        can_calibrate = "probability" in predictor.estimator.get_params()
        cure = "Fit it with --set probability=true." if can_calibrate else "Fit another, such as --model logistic."
        raise ValueError(f"{model_file}: This {type(predictor.estimator).__name__} gives no probabilities. {cure}")
    explain = Explainer(predictor, reasons) if reasons else None
    batches = read_batches(table, predictor.column_names(), reading_for(model, reading))
    frames = predictor.frames(refusing_shift(predictor, read_ahead(batches)), keep, proba, explain)
    if out == "-":
        write_csv(frames, sys.stdout.buffer)
        sys.stdout.flush()
    else:
        write_table(frames, out)
    note_surprises(predictor)
