"""Starting and ending the process, alike for every program of the package."""

import gc
import io
import sys
from typing import Any

import click

# Python's three thresholds. The last puts off for good the searches through every imported module.
_COLLECTION_THRESHOLDS = 2_000, 20, 1_000_000


class Program(click.Command):
    """A command that the shell starts."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _redirect_as_utf8()
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        try:
            # On Windows, Click would expand even a quoted pattern, which here names one table in many files.
            return super().__call__(*args, windows_expand_args=False, **kwargs)
        finally:
            gc.freeze()  # Spares the collection at exit.


def _redirect_as_utf8() -> None:
    """Windows gives a pipe or a file the local code page, which cannot spell most of the world's labels."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
