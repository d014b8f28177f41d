"""A user's table as `NaiveBayes` reads it: numbers or text in each column, and values that may be missing."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from separatrix._rows.input.frames import is_missing, number_kinds
from separatrix._rows.input.matrices import check_rows
from separatrix._rows.input.targets import Targets
from separatrix._rows.moments.whole import Unpartitioned
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import is_on_device, to_device, to_host


class MixedColumns:
    """A numeric matrix, or else a list of columns. Each of those holds numbers or Python objects."""

    def __init__(self, estimator: Any, X: Any, *, reset: bool) -> None:
        self.matrix: Matrix = None
        self.columns: list[Array] = []
        if (type(X) is np.ndarray and X.dtype.kind == "f") or (number_kinds(X) == {"f"} and len(X)):
            self.matrix = check_rows(estimator, X, reset=reset, finite=False)
            self.kinds = ["gaussian"] * self.matrix.shape[1]
        elif nw.dependencies.is_into_dataframe(X):
            validate_data(estimator, X, reset=reset, skip_check_array=True)
            frame = nw.from_native(X, eager_only=True)
            if 0 in frame.shape:
                raise ValueError(f"X has shape {frame.shape}, but needs at least one row and one column.")
            self.columns, self.kinds = map(list, zip(*map(_read_series, frame.iter_columns()), strict=True))
        elif sp.issparse(X) or is_on_device(X) or np.asarray(X).dtype.kind not in "OUST":
            self.matrix = check_rows(estimator, X, reset=reset, finite=False)
            is_boolean = getattr(to_device(X) if _is_dense_on_device(X) else X, "dtype", None) == np.bool_
            self.kinds = ["bernoulli" if is_boolean else "gaussian"] * self.matrix.shape[1]
        else:
            cells = check_array(np.array(X, object), dtype=None, ensure_all_finite=False)
            validate_data(estimator, cells, reset=reset, skip_check_array=True)
            self.columns, self.kinds = map(list, zip(*map(_read_objects, cells.T), strict=True))
        self.shape = (len(self.columns[0]) if self.columns else self.matrix.shape[0], len(self.kinds))

    def column(self, j: int) -> Array:
        return self.columns[j] if self.columns else as_dense(to_host(self.matrix[:, [j]]))[:, 0]

    def numbers(self, j: int) -> Array:
        """Raises ValueError if the column holds text."""
        column = self.columns[j]
        if column.dtype != object:
            return column
        return np.array([np.nan if is_missing(value) else value for value in column], np.float64)

    def distinct(self, j: int, rows: Array) -> list[Any]:
        """The values of a column in the chosen rows, in order."""
        column = self.column(j)[rows]
        values = set(column.tolist()) if column.dtype == object else np.unique(column).tolist()
        present = (value.item() if isinstance(value, np.generic) else value for value in values)
        return in_order(value for value in present if not is_missing(value))

    def codes(self, j: int, categories: Sequence[Any]) -> Array:
        """Each value's position among the categories, or NaN."""
        column = self.column(j)
        positions = {category: k for k, category in enumerate(categories)}

        def look_up(values: Array) -> Array:
            return np.fromiter(map(positions.get, values.tolist(), repeat(np.nan)), np.float64, len(values))

        if column.dtype == object:
            return look_up(column)
        distinct = np.unique(column)
        return look_up(distinct)[np.searchsorted(distinct, column)]


class TableRows(Unpartitioned):
    def __init__(self, table: MixedColumns, targets: Targets) -> None:
        self.shape = table.shape
        self.X = table
        self.targets = targets
        self.n_classes = len(targets.classes)

    def distinct(self, columns: Array) -> list[list[Any]]:
        """The values of each of these columns, in the rows that carry weight."""
        return [self.X.distinct(j, self.targets.weights > 0) for j in columns]


def in_order(values: Iterable[Any]) -> list[Any]:
    return sorted(values, key=_numbers_first)


def _is_dense_on_device(X: Any) -> bool:
    """Such an array may be of a library that has its own names for types."""
    return is_on_device(X) and not hasattr(X, "toarray")


def _read_series(series: Any) -> tuple[Array, str]:
    """A column, and the family that its type suggests."""
    dtype = series.dtype
    if dtype.is_integer() and not series.null_count():
        return series.to_numpy(), "gaussian"  # As floats, long identifiers would run together.
    if dtype.is_numeric() or dtype == nw.Boolean:
        return series.cast(nw.Float64).to_numpy(), "bernoulli" if dtype == nw.Boolean else "gaussian"
    if dtype == nw.Date or dtype == nw.Datetime:
        return series.dt.timestamp("ms").cast(nw.Float64).to_numpy() / 1000, "gaussian"
    values = np.fromiter(series.to_list(), object, len(series))
    return _read_objects(values) if dtype == nw.Object else (values, "categorical")


def _read_objects(column: Array) -> tuple[Array, str]:
    try:
        kinds = {type(value) for value in set(column.tolist()) if not is_missing(value)}
    except TypeError as error:
        raise TypeError(f"Each value of the argument must be a string or a number: {error}.") from None
    is_boolean = bool(kinds) and all(issubclass(kind, bool | np.bool_) for kind in kinds)
    is_numeric = all(issubclass(kind, Real) for kind in kinds)
    return column, "bernoulli" if is_boolean else "gaussian" if is_numeric else "categorical"


def _numbers_first(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, Real) else (True, str(value))
