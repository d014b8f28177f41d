"""`separatrix compare`."""

import json
import os
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from separatrix._cli.command import Command
from separatrix._cli.options import column_options, reading_options
from separatrix._cli.role_options import training_options
from separatrix._cli.screen import note, showing_progress
from separatrix._tables.roles import Roles
from separatrix._workflow.measures import CONTENDERS, MEASURES

if TYPE_CHECKING:
    from separatrix._tables.encoder import TableEncoder
    from separatrix._tables.labels import Examples
    from separatrix._tables.options import ReadOptions


@click.command(cls=Command)
@click.argument("table")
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
    help="[default: auc for two classes, else accuracy]",
)
@click.option("--folds", metavar="N", type=click.IntRange(2, 100), default=5, show_default=True)
@click.option("--thorough", is_flag=True, help="Tune and fit on all the rows of a large table, not on samples.")
@training_options
@column_options
@reading_options
def compare(
    table: str,
    report: str | None,
    out: str | None,
    as_json: bool,
    names: tuple[str, ...],
    rank_by: str | None,
    folds: int,
    thorough: bool,
    roles: Roles,
    cutoff: float | None,
    no_groups: bool,
    complete_cases: bool,
    reading: "ReadOptions",
    **choices: Any,
) -> None:
    """Tune and cross-validate every model that suits TABLE, and rank them."""
    from separatrix._cli.roles import read_training_examples
    from separatrix._report.comparison import Comparison
    from separatrix._workflow.comparison import compare_examples, rehearsal_of
    from separatrix._workflow.identifiers import with_groups_found
    from separatrix._workflow.warmup.ahead import compiling_ahead

    _check_outputs(table, report, out)
    examples = read_training_examples(table, reading, roles, choices, only_complete=complete_cases)
    if not no_groups:
        examples = with_groups_found(examples, choices, must_settle=True)
    with compiling_ahead(rehearsal_of(examples, choices, names)):
        ranked = compare_examples(
            examples,
            choices,
            models=names,
            cv=folds,
            rank_by=rank_by and rank_by.replace("-", "_"),
            thorough=thorough,
            cutoff=cutoff,
            during=lambda name: showing_progress(f"Cross-validating {name}"),
            on_start=partial(_note_table, examples, cutoff, as_json),
        )
    comparison = Comparison(**vars(ranked))
    note("")
    click.echo(json.dumps(comparison.to_dict()) if as_json else comparison)
    if out:
        _save_winner(comparison, out)
    if report:
        with showing_progress("Drawing the report"):
            comparison.write_report(report)
        note(f"Saved {report}.")


def _note_table(examples: "Examples", cutoff: float | None, as_json: bool, encoder: "TableEncoder | None") -> None:
    from separatrix._cli.roles import note_training
    from separatrix._workflow.decisions import settle_decision
    from separatrix._workflow.splits import describe_splits

    census = examples.census()
    note_training(census, encoder, *settle_decision(examples.roles, census.classes, census.totals, cutoff))
    for remark in describe_splits(examples) if as_json else ():  # The printed ranking has them.
        note(remark)


def _check_outputs(table: str, report: str | None, out: str | None) -> None:
    from separatrix._cli.outputs import check_report
    from separatrix._tables.atomic import check_destination

    if out:
        check_destination(out, [table])
    if report:
        check_report(report, [table])
    if report and out and os.path.realpath(report) == os.path.realpath(out):
        raise ValueError(f"{out} cannot be both the report and the model.")


def _save_winner(comparison: Any, out: str) -> None:
    from separatrix._cli.notes import describe_certificate
    from separatrix._cli.roles import note_saved
    from separatrix._store.model_file import save
    from separatrix._workflow.parts import Parts

    with showing_progress(f"Fitting {comparison.best_name}"):
        winner = comparison.refitted
    save(winner.model, out)
    fitted = f"Fitted {comparison.best_name}{f' with {winner.setting_words}' if winner.settings else ''}."
    note(" ".join([fitted, *winner.notes, describe_certificate(Parts.of(winner.model).estimator)]).strip())
    note_saved(winner.model, out)
