"""`separatrix warmup`."""

import time

import click

from separatrix._cli.command import Command
from separatrix._cli.screen import note, showing_progress
from separatrix._workflow.model_names import MODELS


@click.command(cls=Command)
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(list(MODELS), case_sensitive=False))
@click.option("--all-levels", is_flag=True, help="Compile for the other processors of this architecture too.")
def warmup(names: tuple[str, ...], all_levels: bool) -> None:
    """Compile the models now, rather than on first use.

    Name some models, as for fit, to compile only those.
    """
    from separatrix._workflow.warmup.processes import warm_up
    from separatrix._workflow.warmup.rehearsals import estimator_names

    recipes = [MODELS[name] for name in names]
    wanted = {each for one in recipes for each in (one.estimator, f"{one.estimator}CV", one.sparse_estimator)}
    start = time.perf_counter()
    with showing_progress("Compiling", with_bar=True):
        files = warm_up([each for each in estimator_names() if each in wanted or not names], all_levels=all_levels)
    note(f"{len(files)} compiled loops are ready ({time.perf_counter() - start:.0f} s).")
