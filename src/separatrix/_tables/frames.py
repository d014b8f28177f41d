"""Data frames and arrays, as the tables that the encoder reads."""

import json
from datetime import datetime
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
import scipy.sparse as sp

from separatrix._rows.input.frames import is_missing
from separatrix._runtime.arrays import Matrix
from separatrix._tables.cells import Origin
from separatrix._tables.description import Layout
from separatrix._tables.limits import check_width
from separatrix._tables.options import ReadOptions
from separatrix._tables.table import Table

# A Period is stored as a count of these since 1970.
_PERIODS = {"Y": "y", "A": "y", "Q": "q", "M": "mo", "W": "w", "D": "d", "h": "h", "min": "m", "s": "s"}
_EPOCH = datetime(1970, 1, 1)
_WEEK_ZERO = datetime(1969, 12, 22)  # A Monday.


def as_rows(X: Any) -> Table | Matrix:
    """Sparse input can be no table."""
    return sp.csr_array(X) if sp.issparse(X) else as_table(X)


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    cells = with_plain_types(X) if isinstance(X, pl.DataFrame) else pl.DataFrame(_columns(X))
    check_width(cells.width)
    return Table(cells, np.arange(1, cells.height + 1), Origin.of(cells, "typed", ReadOptions(), Layout()))


def with_plain_types(cells: pl.DataFrame) -> pl.DataFrame:
    """Arrow's extension types, such as JSON and pandas' Period, as the values that they stand for."""
    if not any(isinstance(dtype, pl.BaseExtension) for dtype in cells.dtypes):
        return cells
    return pl.DataFrame([_unwrapped(column) for column in cells])


def _unwrapped(column: pl.Series) -> pl.Series:
    if not isinstance(column.dtype, pl.BaseExtension):
        return column
    stored = column.ext.storage()
    if column.dtype.ext_name() != "pandas.period":
        return stored
    frequency = json.loads(column.dtype.ext_metadata() or "{}").get("freq", "")
    unit = _PERIODS.get(frequency.partition("-")[0].lstrip("0123456789"))
    if unit is None:
        return stored
    start = pl.lit(_WEEK_ZERO if unit == "w" else _EPOCH)
    return pl.select(start.dt.offset_by(pl.lit(stored.cast(pl.String) + unit)).alias(column.name)).to_series()


def _columns(X: Any) -> dict[str, pl.Series]:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return {str(column.name): _from_series(column) for column in frame.iter_columns()}
    if sp.issparse(X):
        raise TypeError("X is sparse, so it has no named columns. Fit a model to it without a TableEncoder.")
    array = X if isinstance(X, np.ndarray) else np.array(X, object)
    if array.ndim != 2:
        raise ValueError(f"X must be a data frame or a 2D array, not a {array.ndim}D {type(X).__name__}.")
    convert = pl.Series if array.dtype.kind in "biuf" else _from_objects
    return {f"x{place}": convert(column) for place, column in enumerate(array.T)}


def _from_series(column: Any) -> pl.Series:
    """Convert by way of NumPy, because Polars' own conversion from pandas needs PyArrow."""
    pandas_type = column.to_native().dtype if column.implementation.is_pandas() else None
    if getattr(pandas_type, "name", "").startswith("period["):
        column = nw.from_native(column.to_native().dt.to_timestamp(), series_only=True)
    if column.dtype.is_integer():
        return _with_nulls(column, column.fill_null(0).to_numpy() if column.null_count() else column.to_numpy())
    if column.dtype == nw.Boolean and not column.null_count():
        return pl.Series(column.to_numpy(), dtype=pl.Boolean)
    if column.dtype.is_float():
        return pl.Series(column.cast(nw.Float64).to_numpy(), nan_to_null=True)
    if isinstance(column.dtype, nw.Datetime):
        return (
            pl.Series(column.dt.timestamp("us").cast(nw.Float64).to_numpy(), nan_to_null=True)
            .cast(pl.Int64)
            .cast(pl.Datetime("us"))
        )
    if isinstance(column.dtype, nw.Duration):
        return pl.Series(column.to_numpy().astype("timedelta64[us]"))
    if column.dtype == nw.String and getattr(pandas_type, "storage", "") == "pyarrow":
        return pl.Series(column.to_arrow(), dtype=pl.String)
    if column.dtype in (nw.String, nw.Categorical, nw.Enum) and pandas_type is not None:
        codes, distinct = column.to_native().factorize()  # Far quicker than a Python object for each cell.
        values = _from_objects([*distinct, None]).gather(codes)
    else:
        values = _from_objects(column.to_list())
    return values.cast(pl.Categorical) if column.dtype in (nw.Categorical, nw.Enum) else values


def _with_nulls(column: Any, values: Any) -> pl.Series:
    return pl.Series(values).set(pl.Series(column.is_null().to_numpy()), None)


def _from_objects(values: Any) -> pl.Series:
    """As text, with null for None, NaN, NaT and pandas' NA."""
    texts = [value if type(value) is str else None if is_missing(value) else str(value) for value in values]
    return pl.Series(texts, dtype=pl.String)
