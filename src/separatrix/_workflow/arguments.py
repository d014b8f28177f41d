"""From the arguments of `compare` and `evaluate` in Python to examples."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import check_weights
from separatrix._runtime.arrays import Matrix
from separatrix._store.cutoff import without_cutoff
from separatrix._tables.frames import as_table
from separatrix._tables.labels import Examples
from separatrix._tables.roles import Roles
from separatrix._tables.table import Table
from separatrix._workflow.decisions import deciding_at
from separatrix._workflow.examples import examples_for, group_numbers, read_times
from separatrix._workflow.parts import Parts, classes_of, count_of

Column = str | ArrayLike | None  # The name of one of the table's columns, or a value for each row.


def examples_from(
    rows: Table | Matrix,
    roles: Roles,
    y: Column,
    sample_weight: Column,
    groups: Column,
    time: Column = None,
    offset: ArrayLike | None = None,
) -> Examples:
    """Where y is a name, rows without a label are skipped. The column `roles.groups` may have rows that name none."""
    allow_missing = isinstance(groups, str) and groups == roles.groups
    roles = roles._replace(groups=None)
    given = {"target": y, "weight": sample_weight, "groups": groups, "time": time}
    names = {role: value for role, value in given.items() if isinstance(value, str)}
    if names and not isinstance(rows, Table):
        raise ValueError(f"These rows have no column {next(iter(names.values()))!r}. Pass the values themselves.")
    n_rows = count_of(rows)
    if "target" in names:
        examples = examples_for(rows, roles.updated(target=y))
        kept = np.isin(rows.rows, examples.X.rows).nonzero()[0].repeat(1 if examples.trials is None else 2)
    else:
        examples = Examples(rows, *classes_of(y, rows), None, 0, roles._replace(target=None, trials=None))
        kept = np.arange(n_rows)

    def table_of(role: str) -> tuple[Table, str]:
        if role in names:
            return rows, rows.find([names[role]])[0]
        table = as_table(_as_frame(role, given[role]))
        if len(table) != n_rows:
            raise ValueError(f"{role} has {len(table):,} values, but X has {n_rows:,} rows.")
        return table, role

    if sample_weight is not None:
        values = rows.numbers(table_of("weight")[1]).to_numpy() if "weight" in names else sample_weight
        weights = check_weights(values, n_rows)[kept]
        examples = examples._replace(weights=weights if examples.weights is None else weights * examples.weights)
    if groups is not None:
        examples = examples._replace(groups=group_numbers(*table_of("groups"), allow_missing=allow_missing)[kept])
    if time is not None:
        examples = examples._replace(times=read_times(*table_of("time"))[kept])
    if offset is not None:
        if len(offsets := np.asarray(offset, float)) != n_rows:
            raise ValueError(f"offset has {len(offsets):,} values, but X has {n_rows:,} rows.")
        examples = examples._replace(offsets=offsets[kept])
    columns = {role: _own_column(rows, given[role]) for role in ("weight", "groups", "time")}
    if columns["weight"]:
        examples = examples._replace(X=examples.X.without([columns["weight"]]))
    return examples._replace(roles=examples.roles.updated(**columns))


def past_foreign_steps(model: BaseEstimator, X: MatrixLike) -> tuple[Any, Any]:
    """A model without scikit-learn's search round it, or transformers that read X in their own way, and X for that."""
    model, cutoff = without_cutoff(model)
    while type(model).__module__.startswith("sklearn.") and hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    parts = Parts.of(model)
    if parts.encoder is None and parts.mixing_steps():
        X = model[:-1].transform(X)
        model = parts.estimator
    cutoff = cutoff or parts.cutoff
    return deciding_at(cutoff, without_cutoff(model)[0]), X


def _as_frame(name: str, values: Any) -> pl.DataFrame:
    if isinstance(values, pl.Series):
        return values.to_frame(name)
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, not the shape {array.shape}.")
    if array.dtype.kind == "M":
        return pl.DataFrame({name: array.astype("datetime64[us]")})
    return (
        pl.DataFrame({name: array})
        if array.dtype.kind in "biu"
        else as_table(array[:, None]).cells.rename({"x0": name})
    )


def _own_column(rows: Table | Matrix, column: Any) -> str | None:
    """The table's name for it. A series that was taken from the table still bears that name."""
    if not isinstance(rows, Table):
        return None
    if isinstance(column, str):
        return rows.find([column])[0]
    name = getattr(column, "name", None)
    return name if name in rows.cells.columns else None
