"""`separatrix summary`."""

import json
import math
from typing import Any

import click

from separatrix._cli.command import Command
from separatrix._cli.options import allow_shift_option, reading_options
from separatrix._cli.screen import showing_progress


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of labels. [default: the one used by fit]")
@click.option("--weight", metavar="COLUMN", help="The column of weights. [default: the one used by fit]")
@click.option(
    "--cov",
    type=click.Choice(["classical", "HC0", "HC1", "HC3", "cluster"], case_sensitive=False),
    help="The kind of standard errors. [default: classical, or cluster with --groups]",
)
@click.option("--groups", metavar="COLUMN", help="The column that names each row's cluster.")
@click.option("--level", type=float, default=0.95, show_default=True, help="The coverage of the intervals.")
@click.option("--profile", is_flag=True, help="Take intervals and p-values from the profile likelihood.")
@click.option("--reference", metavar="CLASS", help="The class to compare the others with. [default: the first]")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@allow_shift_option
@reading_options
def summary(
    model_file: str,
    table: str,
    target: str | None,
    weight: str | None,
    cov: str | None,
    groups: str | None,
    level: float,
    profile: bool,
    reference: str | None,
    as_json: bool,
    reading: Any,
) -> None:
    """Show a model's coefficients and their uncertainty, given the TABLE that it was fitted to."""
    from separatrix._cli.inputs import note_unlabelled
    from separatrix._cli.notes import note_surprises
    from separatrix._cli.roles import read_examples_for
    from separatrix._models.inference.request import Request
    from separatrix._store.model_file import load
    from separatrix._workflow.prediction import Predictor
    from separatrix._workflow.summary import read_groups, require_summary, summarise_table

    model = load(model_file)
    predictor = Predictor(model)
    require_summary(predictor)
    examples = read_examples_for(model, table, reading, target=target, weight=weight)
    clusters = read_groups(examples, groups) if groups else None
    request = Request(
        cov or ("cluster" if groups else "classical"), clusters, level, "profile" if profile else "wald", reference
    )
    with showing_progress("Summarising"):
        result = summarise_table(predictor, examples, request)
        effects = result.marginal_effects
    note_unlabelled(examples)
    note_surprises(predictor)
    if as_json:
        rows = {"rows": len(examples.labels), "rows_without_label": examples.unlabelled}
        click.echo(json.dumps(rows | _figures(result)))
    else:
        click.echo(f"{result}\n\n{effects}")


def _figures(result: Any) -> dict[str, Any]:
    settings = {name: getattr(result, name) for name in ("penalised", "cov", "intervals", "level", "reference")}
    return {
        "model": result.title,
        **settings,
        "classes": result.classes,
        **{name: _finite_or_none(value) for name, value in result.statistics().items()},
        "coefficients": _records(result.long_columns()),
        "marginal_effects": _records(result.marginal_effects.long_columns()),
        "notes": result.notes,
    }


def _records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, map(_finite_or_none, row), strict=True)) for row in zip(*columns.values(), strict=True)]


def _finite_or_none(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
