"""`separatrix warmup`."""

import time
import warnings
from typing import Any

import click

from separatrix._cli.command import Command
from separatrix._cli.screen import note, showing_progress
from separatrix._tables.model_names import MODELS


@click.command(cls=Command)
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(list(MODELS), case_sensitive=False))
def warmup(names: tuple[str, ...]) -> None:
    """Compile the models now, so that no later run pauses.

    Name some models, as for fit, to compile only those.
    """
    from separatrix._tables.recipes import new_estimator

    for name in names or MODELS:
        start = time.perf_counter()
        with showing_progress(f"Compiling {name}"), warnings.catch_warnings(action="ignore"):
            for is_sparse in (False, True):
                _exercise(new_estimator(name, {}, sparse=is_sparse), is_sparse)
        note(f"{name} is ready ({time.perf_counter() - start:.1f} s).")


def _exercise(estimator: Any, is_sparse: bool) -> None:
    """Fit and predict on small problems of each kind that has compiled loops of its own."""
    import numpy as np
    import scipy.sparse as sp

    tags = estimator.__sklearn_tags__()
    if is_sparse and not tags.input_tags.sparse:
        return
    rng = np.random.default_rng(0)
    for n_rows, n_columns in [(60, 4), (1500, 100)]:
        X = sp.random_array((n_rows, n_columns), density=4 / n_columns, format="csr", random_state=rng)
        X = X if is_sparse else X.toarray()
        for n_classes in (2, 3) if tags.classifier_tags.multi_class else (2,):
            estimator.fit(X, np.arange(n_rows) % n_classes).predict(X)
            if hasattr(estimator, "predict_proba"):
                estimator.predict_proba(X)
