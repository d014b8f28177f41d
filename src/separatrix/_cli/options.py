"""The options that several commands share."""

import ast
import functools
from collections.abc import Callable
from typing import Any

import click

Callback = Callable[..., Any]

_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
_READING = {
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
        "help": "What separates the cells, such as ';' or tab. [default: detected]",
    },
    "encoding": {"metavar": "NAME", "help": "The encoding of the text, such as cp1251. [default: detected]"},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
}


def reading_options(command: Callback) -> Callback:
    """Add the options on how to read a table. The command receives them as one `ReadOptions`, `reading`."""

    @functools.wraps(command)
    def with_reading(**arguments: Any) -> Any:
        from separatrix._tables.sources import ReadOptions

        chosen = {name: arguments.pop(name) for name in _READING}
        if chosen["separator"] in ("tab", r"\t"):
            chosen["separator"] = "\t"
        return command(reading=ReadOptions(**chosen), **arguments)

    for name, details in reversed(_READING.items()):
        click.option(f"--{name}", **details)(with_reading)  # type: ignore[arg-type]
    return with_reading


def column_options(command: Callback) -> Callback:
    """Add the encoder's `drop`, `categorical` and `numeric`."""
    for name, purpose in [
        ("numeric", "Use this column as numbers, though it looks like an identifier."),
        ("categorical", "Use this column as categories, whatever it holds."),
        ("drop", "Leave this column out."),
    ]:
        click.option(f"--{name}", metavar="COLUMN", multiple=True, help=purpose)(command)
    return command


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
