"""The `separatrix` command, and how a failure reaches the user."""

import errno
import os
import pkgutil
import warnings
from importlib import import_module
from typing import Any

import click

from separatrix._cli import commands
from separatrix._cli.startup import without_full_collections


class Mistake(click.ClickException):
    """Something the user can put right, said in one line."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


class _Commands(click.Group):
    """Each module in `commands` is one command, which it defines under the module's own name."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with without_full_collections():
            return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        previous, warnings.showwarning = warnings.showwarning, _show_warning
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise Mistake(error.format_message()) from None
        except OSError as error:
            if error.errno == errno.EPIPE:  # The reader has had enough. Click ends quietly.
                raise
            raise Mistake(f"{error.filename}: {error.strerror}." if error.filename else str(error)) from None
        except (ValueError, ModuleNotFoundError, MemoryError) as error:
            if os.environ.get("SEPARATRIX_TRACEBACK"):
                raise
            raise Mistake(str(error) or "There is not enough memory.") from None
        finally:
            warnings.showwarning = previous


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="separatrix")
def main() -> None:
    """Fit the classic classifiers to a table, exactly, and predict with them.

    A TABLE is a CSV, TSV, xlsx, Parquet or svmlight file, - for standard input, or one of sample:iris,
    sample:wine, sample:breast-cancer and sample:digits.
    """
