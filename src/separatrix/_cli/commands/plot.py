"""`separatrix plot`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from separatrix._cli.command import Command
from separatrix._cli.options import allow_shift_option, reading_options
from separatrix._cli.screen import note, showing_progress

if TYPE_CHECKING:
    from separatrix._tables.options import ReadOptions
_FORMATS = ("png", "svg", "pdf")


@click.command(cls=Command)
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--out", metavar="FILE.png", required=True, help="A .png, .svg or .pdf file.")
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(["regions", "fisher", "coefficients", "tuning"], case_sensitive=False),
    multiple=True,
    help="What to draw. [default: all that suit the model]",
)
@click.option("--columns", metavar="COLUMN", multiple=True, help="Two columns, as the axes of the decision regions.")
@click.option("--target", metavar="COLUMN", help="The column of labels. [default: the one used by fit]")
@allow_shift_option
@reading_options
def plot(
    model_file: str,
    table: str,
    out: str,
    kinds: tuple[str, ...],
    columns: tuple[str, ...],
    target: str | None,
    reading: "ReadOptions",
) -> None:
    """Draw a model with the rows of TABLE."""
    from separatrix._cli.roles import note_skipped, read_examples_for
    from separatrix._report.plots.sheet import draw_sheet
    from separatrix._store.model_file import load
    from separatrix._tables.atomic import check_destination, replacing

    check_destination(out, [model_file, table])
    if (ending := Path(out).suffix.lower().removeprefix(".")) not in _FORMATS:
        raise ValueError(f"{out} must end in one of {', '.join('.' + name for name in _FORMATS)}.")
    model = load(model_file)
    examples = read_examples_for(model, table, reading, optional=("weight", "groups"), target=target)
    note_skipped(examples)
    with showing_progress("Drawing"), replacing(out) as file:
        draw_sheet(model, examples, kinds, columns or None).savefig(file, format=ending, dpi=150)
    note(f"Saved {out}.")
