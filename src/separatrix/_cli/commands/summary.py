"""`separatrix summary`."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from separatrix._cli.command import Command
from separatrix._cli.options import allow_shift_option, reading_options
from separatrix._cli.role_options import weights_are_option
from separatrix._cli.screen import note, showing_progress

if TYPE_CHECKING:
    from separatrix._models.inference.request import Request
    from separatrix._models.inference.results import Summary
    from separatrix._tables.labels import Examples
    from separatrix._tables.options import ReadOptions


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of labels. [default: the one used by fit]")
@click.option("--weight", metavar="COLUMN", help="The column of weights. [default: the one used by fit]")
@weights_are_option
@click.option(
    "--cov",
    type=click.Choice(["classical", "HC0", "HC1", "HC3", "cluster"], case_sensitive=False),
    help="The kind of standard errors. [default: cluster with groups, HC0 with sampling weights, else classical]",
)
@click.option("--groups", metavar="COLUMN", help="The column of each row's cluster. [default: the one used by fit]")
@click.option("--level", type=float, default=0.95, show_default=True, help="The coverage of the intervals.")
@click.option("--profile", is_flag=True, help="Take intervals and p-values from the profile likelihood.")
@click.option(
    "--reference", metavar="CLASS", help="The class to compare with. [default: the first that is not positive]"
)
@click.option(
    "--contrast", "contrasts", metavar="SUM", multiple=True, help="Estimate a sum such as 'smokes + 50 * age:smokes'."
)
@click.option("--against", metavar="MODEL", help="Test against this smaller model, by the likelihood ratio.")
@click.option("--out", metavar="FILE", help="Also write the table as .csv, .xlsx, .md or .html.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@allow_shift_option
@reading_options
def summary(
    model_file: str,
    table: str,
    target: str | None,
    weight: str | None,
    weights_are: str | None,
    cov: str | None,
    groups: str | None,
    level: float,
    profile: bool,
    reference: str | None,
    contrasts: tuple[str, ...],
    against: str | None,
    out: str | None,
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Show a model's coefficients and their uncertainty, given the TABLE that it was fitted to."""
    from separatrix._cli.roles import note_skipped
    from separatrix._models.inference.nested import likelihood_ratio, likelihood_ratio_page
    from separatrix._models.inference.request import Request
    from separatrix._tables.atomic import check_destination
    from separatrix._workflow.summary.publishing import check_ending, figures_of, finite_or_none, records, write_summary

    if out:
        check_ending(out)
        check_destination(out, filter(None, [model_file, table, against]))
    if groups and (profile or cov not in (None, "cluster")):
        raise ValueError("--groups is for clustered errors, so it cannot go with --profile or another --cov.")
    if against and table == "-":
        raise ValueError("--against reads the table twice, so it must be a file.")
    roles = {"target": target, "weight": weight, "weights_are": weights_are, "groups": groups}
    request = Request(cov, None, level, "profile" if profile else "wald", reference)
    result, examples = _summarise_file(model_file, table, reading, roles, request)
    note_skipped(examples)

    pages = [result.page()]
    figures: dict[str, object] = {}
    if contrasts:
        estimated = result.contrast(*contrasts)
        pages.append(estimated.page())
        figures["contrasts"] = records(estimated.long_columns())
        figures["contrasts_test"] = finite_or_none(estimated.joint_test._asdict())
    if against:
        smaller = _summarise_file(against, table, reading, roles, request._replace(intervals="wald", reference=None))[0]
        test = likelihood_ratio(smaller, result)
        pages.append(likelihood_ratio_page(test, against))
        figures["likelihood_ratio"] = test._asdict()
    with showing_progress("Finding the marginal effects"):
        pages.append(result.marginal_effects.page())
    if out:
        write_summary(result, pages, out)
        note(f"Saved {out}.")
    if as_json:
        click.echo(json.dumps(_counts(examples) | figures_of(result) | figures))
    else:
        click.echo("\n\n".join(page.text() for page in pages))


def _summarise_file(
    model_file: str, table: str, reading: ReadOptions, roles: dict[str, str | None], request: Request
) -> tuple[Summary, Examples]:
    from separatrix._cli.notes import note_surprises
    from separatrix._cli.roles import read_examples_for
    from separatrix._store.model_file import load
    from separatrix._tables.text import quote
    from separatrix._workflow.prediction import Predictor
    from separatrix._workflow.summary.table import require_summary, sample_for, summarise_sample

    model = load(model_file)
    predictor = Predictor(model)
    require_summary(predictor)
    examples = read_examples_for(model, table, reading, optional=("groups",), **roles)
    sample = sample_for(predictor, examples)
    if request.cov == "cluster" and sample.groups is None:
        raise ValueError("--cov cluster needs --groups.")
    if examples.roles.weights_are is None and sample.may_be_a_survey(predictor.column_names()):
        raise ValueError(
            f"The weights in column {quote(examples.roles.weight)} are whole, but so large that they may be a "
            "survey's. Pass --weights-are sampling if each row is one observation, or --weights-are counts if it "
            "stands for that many."
        )
    with showing_progress("Summarising"):
        result = summarise_sample(predictor, sample, request._replace(weights=examples.roles.weights_are))
    note_surprises(predictor)
    return result, examples


def _counts(examples: Examples) -> dict[str, object]:
    from separatrix._workflow.examples import count_rows

    return {
        "rows": count_rows(examples),
        "rows_without_label": examples.unlabelled,
        "incomplete_rows": examples.incomplete,
    }
