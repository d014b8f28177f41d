"""The `separatrix` command."""

import pkgutil
from importlib import import_module
from typing import Any

import click

from separatrix._cli import commands
from separatrix._cli.mistakes import one_line_mistakes
from separatrix._cli.startup import Program


class _Commands(Program, click.Group):
    """Each module in `commands` is one command, which it defines under the module's own name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        with one_line_mistakes():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="separatrix")
def main() -> None:
    """Fit the classic classifiers to a table, exactly, and predict with them.

    A TABLE is a CSV, TSV, xlsx, Parquet or svmlight file, - for standard input, or one of sample:iris,
    sample:wine, sample:breast-cancer and sample:digits.
    """
