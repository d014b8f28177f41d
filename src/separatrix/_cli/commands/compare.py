"""`separatrix compare`."""

import json
import os
from typing import Any

import click

from separatrix._cli.command import Command
from separatrix._cli.options import column_options, reading_options
from separatrix._cli.screen import note, showing_progress
from separatrix._workflow.measures import CONTENDERS, MEASURES


@click.command(cls=Command)
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of labels. Samples and svmlight files need none.")
@click.option("--report", metavar="FILE.html", help="Write a page that explains the winner.")
@click.option("--out", metavar="MODEL", help="Save the winner, fitted again to all the rows.")
@click.option("--json", "as_json", is_flag=True, help="Print the ranking as JSON.")
@click.option(
    "--model",
    "names",
    type=click.Choice(CONTENDERS, case_sensitive=False),
    multiple=True,
    help="Compare only the models named.",
)
@click.option(
    "--rank-by",
    type=click.Choice([key.replace("_", "-") for key in MEASURES], case_sensitive=False),
    default="accuracy",
    show_default=True,
)
@click.option("--folds", metavar="N", type=click.IntRange(2, 100), default=5, show_default=True)
@click.option("--thorough", is_flag=True, help="Tune and fit on all the rows of a large table, not on samples.")
@column_options
@reading_options
def compare(
    table: str,
    target: str | None,
    report: str | None,
    out: str | None,
    as_json: bool,
    names: tuple[str, ...],
    rank_by: str,
    folds: int,
    thorough: bool,
    weight: str | None,
    reading: Any,
    **choices: Any,
) -> None:
    """Tune and cross-validate every model that suits TABLE, and rank them."""
    from separatrix._cli.inputs import note_unlabelled, read_examples
    from separatrix._cli.notes import note_classes, note_columns
    from separatrix._report.compare import compare_examples

    _check_outputs(table, report, out)
    examples = read_examples(table, target, reading, weight)
    note_unlabelled(examples)
    note_classes(examples.census())
    comparison = compare_examples(
        examples,
        choices,
        names,
        folds,
        rank_by.replace("-", "_"),
        thorough,
        during=lambda name: showing_progress(f"Cross-validating {name}"),
        on_reading=note_columns,
    )
    note("")
    click.echo(json.dumps(comparison.to_dict()) if as_json else comparison)
    if out:
        _save_winner(comparison, out)
    if report:
        with showing_progress("Drawing the report"):
            comparison.write_report(report)
        note(f"Saved {report}.")


def _check_outputs(table: str, report: str | None, out: str | None) -> None:
    """Find what would go wrong at the end before the work, not after it."""
    from separatrix._runtime.extras import import_extra
    from separatrix._tables.atomic import check_destination

    for path in filter(None, [report, out]):
        check_destination(path, [table])
    if report and out and os.path.realpath(report) == os.path.realpath(out):
        raise ValueError(f"{out} cannot be both the report and the model.")
    if report:
        import_extra("matplotlib", "plot")
        import_extra("jinja2", "plot")


def _save_winner(comparison: Any, out: str) -> None:
    from separatrix._cli.notes import describe_certificate
    from separatrix._store.model_file import save
    from separatrix._workflow.parts import Parts

    with showing_progress(f"Fitting {comparison.best_name}"):
        winner = comparison.refitted
    save(winner.model, out)
    fitted = f"Fitted {comparison.best_name}{f' with {winner.setting_words}' if winner.settings else ''}."
    note(" ".join([fitted, *winner.notes, describe_certificate(Parts.of(winner.model).estimator)]).strip())
    note(f"Saved {out}.")
