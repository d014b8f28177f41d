"""`separatrix warmup`."""

import time
import warnings

import click

from separatrix._cli.command import Command
from separatrix._cli.screen import note, showing_progress
from separatrix._workflow.model_names import MODELS


@click.command(cls=Command)
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(list(MODELS), case_sensitive=False))
def warmup(names: tuple[str, ...]) -> None:
    """Compile the models now, rather than on first use.

    Name some models, as for fit, to compile only those.
    """
    from separatrix._workflow.rehearsal import rehearse

    for name in names or MODELS:
        start = time.perf_counter()
        with showing_progress(f"Compiling {name}"), warnings.catch_warnings(action="ignore"):
            rehearse(name)
        note(f"{name} is ready ({time.perf_counter() - start:.1f} s).")
