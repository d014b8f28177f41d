"""The error for separated classes, in the words of the table."""

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._models.separation import NO_MAXIMUM, SeparationError, listed
from separatrix._rows.sparsity import as_matrix
from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables.columns import Output, TextColumn
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.text import counted, listing, quote


def in_the_tables_words(
    error: SeparationError, encoder: TableEncoder, estimator: BaseEstimator, X: Matrix, y: Array, weights: Array | None
) -> ValueError:
    """X holds the encoded rows. A level is to blame if its rows lack a class, or with ordered classes have but one."""
    X = as_matrix(X)
    y = np.asarray(y)
    is_counted = np.ones(len(y), bool) if weights is None else weights > 0
    outputs = encoder.outputs_
    blamed = [outputs[j] for j in error.columns]
    is_ordinal = "order" in estimator.get_params()
    causes = []
    for column in encoder.columns_:
        if isinstance(column, TextColumn) and any(one.sources == (column.name,) for one in blamed):
            found = _levels_that_lack_a_class(column, outputs, X[is_counted], y[is_counted], is_ordinal=is_ordinal)
            causes += found
            blamed = [one for one in blamed if not (found and one.sources == (column.name,))]
    remedies = ["pool rare levels with --min-frequency"] * bool(causes) + ["use a finite C"]
    remedies += ["add --set firth=true"] * ("firth" in estimator.get_params())
    terms = [one for one in blamed if one.name != one.source]
    causes += [f"column {quote(one.name)}" for one in blamed if one.name == one.source]
    causes += [f"term {quote(one.name)}" for one in terms]
    return ValueError(
        f"The classes are separated by {listed(causes)}, {NO_MAXIMUM}. "
        f"You can {', '.join(remedies)}, or leave those columns out."
    )


def _levels_that_lack_a_class(
    column: TextColumn, outputs: list[Output], X: Matrix, y: Array, *, is_ordinal: bool
) -> list[str]:
    """The reference level has no output, and is found by the rows that have none of the others."""
    places = [j for j, output in enumerate(outputs) if output.sources == (column.name,)]
    slots = np.rint(X[:, places] @ np.arange(1.0, len(places) + 1))
    omitted = set(column.levels) - {outputs[j].level for j in places}
    names = [f"level {listing(sorted(omitted))}", *(_level_name(outputs[j]) for j in places)]
    classes = np.unique(y)
    found = []
    for slot, name in enumerate(names):
        own = y[slots == slot]
        present = np.unique(own)
        if len(present) == 1:
            found.append(f"{name} of column {quote(column.name)} ({counted(len(own), 'row')}, all {quote(present[0])})")
        elif 0 < len(present) < len(classes) and not is_ordinal:
            absent = listing(np.setdiff1d(classes, present).tolist(), most=3)
            found.append(f"{name} of column {quote(column.name)} ({counted(len(own), 'row')}, none {absent})")
    return found


def _level_name(output: Output) -> str:
    return {"other": "the pooled rare levels", "missing": "the missing values"}.get(
        output.role, f"level {quote(output.level)}"
    )
