"""How a failure or a warning reaches the user."""

import errno
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click


class Mistake(click.ClickException):
    """Something the user can put right, said in one line."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


@contextmanager
def one_line_mistakes() -> Iterator[None]:
    previous = warnings.showwarning
    warnings.showwarning = _show_warning
    try:
        yield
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
