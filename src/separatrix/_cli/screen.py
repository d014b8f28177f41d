"""Notes, tables and progress on a terminal."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from separatrix._runtime.progress import Progress, listening

_PIPED_WIDTH = 120

_held: dict[str, bool] = {}  # Notes on reading, each with whether it has been printed.


def note(message: str) -> None:
    _print_held()
    click.echo(message, err=True)


def hold_note(message: str) -> None:
    """Say this once, however many batches or folds give rise to it, before the next note."""
    _held.setdefault(message, False)


@contextmanager
def holding_notes() -> Iterator[None]:
    """A mistake gets one line, which then ends with the held notes, since they may be its cause."""
    _held.clear()
    try:
        yield
    except ValueError as error:
        if unsaid := [message for message, is_said in _held.items() if not is_said]:
            raise ValueError(" ".join([str(error), *unsaid])) from error
        raise
    _print_held()


def _print_held() -> None:
    for message in [message for message, is_said in list(_held.items()) if not is_said]:
        _held[message] = True
        click.echo(message, err=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, stderr: bool = False) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)  # Cells are not markup.
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), err=stderr)


@contextmanager
def showing_progress(activity: str, *, with_bar: bool = False) -> Iterator[None]:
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
        *([progress.BarColumn()] if with_bar else []),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as line:
        task = line.add_task(activity, total=None)

        def show(state: Progress) -> None:
            line.update(task, description=f"{activity}: {_in_words(state)}")
            if with_bar:
                line.update(task, completed=state.done, total=state.total)

        with listening(show):
            yield


def _in_words(state: Progress) -> str:
    parts = [state.stage]
    if state.total and state.done is not None:
        parts.append(f"{state.done:,} of {state.total:,}")
    if state.gap is not None:
        parts.append(f"gap {state.gap:.1e}")
    return ", ".join(parts)
