"""The options that several commands share."""

import ast
import functools
import itertools
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]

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


def reading_options(command: Command) -> Command:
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


def column_options(command: Command) -> Command:
    """Add `weight`, and the encoder's `drop`, `categorical` and `numeric`."""
    for name, purpose in [
        ("numeric", "Use this column as numbers, though it looks like an identifier."),
        ("categorical", "Use this column as categories, whatever it holds."),
        ("drop", "Leave this column out."),
    ]:
        click.option(f"--{name}", metavar="COLUMN", multiple=True, help=purpose)(command)
    return click.option("--weight", metavar="COLUMN", help="The column that holds each row's weight.")(command)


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


class ListCommand(click.Command):
    """A command in which `--keep a b`, after the arguments, is short for `--keep a --keep b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {flag: option for option in self.params if isinstance(option, click.Option) for flag in option.opts}
        arguments_due = sum(isinstance(parameter, click.Argument) for parameter in self.params)
        spelt_out: list[str] = []
        repeatable, words = None, iter(args)
        for word in words:
            if option := options.get(word):
                repeatable = word if option.multiple else None
                spelt_out += [word, *([] if option.is_flag else itertools.islice(words, 1))]
            elif word.startswith("-") and word != "-":
                repeatable = None
                spelt_out.append(word)
            else:
                spelt_out += [repeatable, word] if repeatable and arguments_due <= 0 else [word]
                arguments_due -= 1
        return super().parse_args(ctx, spelt_out)
