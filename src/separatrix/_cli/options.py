"""The options that several commands share."""

import ast
import functools
from collections.abc import Callable
from typing import Any

import click

from separatrix._cli.screen import hold_note, holding_notes

Callback = Callable[..., Any]

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
_SEPARATOR_WORDS = {"tab": "\t", r"\t": "\t", "space": " "}
_READING: dict[str, dict[str, Any]] = {
    "decimal": {
        "type": click.Choice(["point", "comma"]),
        "help": "The decimal mark, where a column is ambiguous.",
    },
    "dates": {
        "type": click.Choice(["day-first", "month-first"]),
        "help": "The order, where a column is ambiguous.",
    },
    "separator": {
        "metavar": "CHARACTER",
        "help": "What separates the cells, such as ';', tab or space. [default: detected]",
    },
    "encoding": {"metavar": "NAME", "help": "The encoding of the text, such as cp1251. [default: detected]"},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "header/--no-header": {
        "default": None,
        "help": "Whether there is a header. Without one, the columns are 1, 2 and so on. [default: detected]",
    },
    "case": {"type": click.Choice(["keep", "fold"]), "help": "Whether letter case tells categories apart."},
    "missing": {
        "metavar": "VALUE",
        "multiple": True,
        "help": "A spelling of a missing value, in place of NA and the like. '' leaves only empty cells.",
    },
}

allow_shift_option = click.option(
    "--allow-shift", is_flag=True, help="Go on though a column's units seem to have changed since training."
)


def reading_options(command: Callback) -> Callback:
    """Add the options on how to read a table. The command receives them, and `allow_shift`, as one `reading`."""

    @functools.wraps(command)
    def with_reading(**arguments: Any) -> Any:
        from separatrix._tables.options import ReadOptions

        chosen = {name: arguments.pop(name) for name in (flag.partition("/")[0] for flag in _READING)}
        chosen["separator"] = _SEPARATOR_WORDS.get(chosen["separator"], chosen["separator"])
        chosen["missing"] = chosen["missing"] or None
        allow_shift = arguments.pop("allow_shift", False)
        with holding_notes():
            return command(reading=ReadOptions(**chosen, allow_shift=allow_shift, on_note=hold_note), **arguments)

    for name, details in reversed(_READING.items()):
        click.option(f"--{name}", **details)(with_reading)
    return with_reading


def column_options(command: Callback) -> Callback:
    """Add the encoder's `formula`, `drop`, `categorical`, `numeric`, `text` and `min_frequency`."""
    click.option(
        "--min-frequency",
        metavar="N",
        type=click.IntRange(0),
        default=0,
        help="Pool the categories that have fewer rows than this.",
    )(command)
    for name, purpose in [
        ("text", "Use this column as free text, by its words."),
        ("numeric", "Use this column as numbers, though it looks like an identifier or a code."),
        ("categorical", "Use this column as categories, whatever it holds."),
        ("drop", "Leave this column out."),
    ]:
        click.option(f"--{name}", metavar="COLUMN", multiple=True, help=purpose)(command)
    return click.option("--formula", help="The target and the terms, such as 'ill ~ bs(age, df=4) + smokes * town'.")(
        command
    )


def parse_settings(context: click.Context, option: click.Parameter, settings: tuple[str, ...]) -> dict[str, Any]:
    """NAME=VALUE, where a value is a Python literal or else plain text."""
    parsed = {}
    for setting in settings:
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise click.BadParameter(f"{setting!r} is not of the form NAME=VALUE, such as C=10.")
        try:
            parsed[name] = _WORDS[value.lower()] if value.lower() in _WORDS else ast.literal_eval(value)
        except (ValueError, SyntaxError, TypeError):
            parsed[name] = value
    return parsed
