"""Notes, tables and progress on a terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from separatrix._runtime.progress import Progress, listening


def note(message: str) -> None:
    click.echo(message, err=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, stderr: bool = False) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    # Cells are the user's text, so they are not markup. A log or a pipe is not as narrow as a terminal.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 1000
    Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width).print(table)


@contextmanager
def showing_progress(activity: str) -> Iterator[None]:
    """On a terminal, keep one line up to date with what the fit reports."""
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as line:
        task = line.add_task(activity, total=None)
        with listening(lambda state: line.update(task, description=f"{activity}: {_in_words(state)}")):
            yield


def _in_words(state: Progress) -> str:
    parts = [state.stage]
    if state.total and state.done is not None:
        parts.append(f"{state.done:,} of {state.total:,}")
    if state.gap is not None:
        parts.append(f"gap {state.gap:.1e}")
    return ", ".join(parts)
