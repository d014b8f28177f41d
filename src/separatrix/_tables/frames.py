"""Data frames and arrays, as the tables that the encoder reads."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
import scipy.sparse as sp

from separatrix._tables.limits import check_width
from separatrix._tables.table import Conventions, Table


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    cells = X if isinstance(X, pl.DataFrame) else pl.DataFrame(_columns(X))
    check_width(cells.width)
    return Table(cells, np.arange(1, cells.height + 1), Conventions.of(cells))


def _columns(X: Any) -> dict[str, pl.Series]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return {str(column.name): _from_series(column) for column in frame.iter_columns()}
    if sp.issparse(X):
        raise TypeError("Sparse input needs no TableEncoder: pass it straight to the model.")
    array = X if isinstance(X, np.ndarray) else np.array(X, object)
    if array.ndim != 2:
        raise ValueError(f"X must be a data frame or a 2D array, not a {array.ndim}D {type(X).__name__}.")
    convert = pl.Series if array.dtype.kind in "biuf" else _from_objects
    return {f"x{place}": convert(column) for place, column in enumerate(array.T)}


def _from_series(column: Any) -> pl.Series:
    """Convert by way of NumPy, because Polars' own conversion from pandas needs PyArrow."""
    if column.dtype.is_numeric():
        return pl.Series(column.cast(nw.Float64).to_numpy(), nan_to_null=True)
    if isinstance(column.dtype, nw.Datetime):
        return (
            pl.Series(column.dt.timestamp("us").cast(nw.Float64).to_numpy(), nan_to_null=True)
            .cast(pl.Int64)
            .cast(pl.Datetime("us"))
        )
    if isinstance(column.dtype, nw.Duration):
        return pl.Series(column.to_numpy().astype("timedelta64[us]"))
    values = _from_objects(column.to_list())
    return values.cast(pl.Categorical) if column.dtype in (nw.Categorical, nw.Enum) else values


def _from_objects(values: Any) -> pl.Series:
    """As text, in which NaN, NaT and NA are among the spellings of a missing value."""
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
