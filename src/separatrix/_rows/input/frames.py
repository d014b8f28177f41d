"""What data frames hold. Those of plain numbers need none of scikit-learn's slow inspection."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from separatrix._runtime.arrays import Array

_POLARS_KINDS = {"Float64": "f", "Float32": "f", "Int64": "i", "Int32": "i"}


def number_kinds(X: Any) -> set[str]:
    """NumPy's letters for the types of a frame's columns. It is empty for anything but a frame of plain numbers."""
    kinds: set[str]
    if is_pandas_dataframe(X):
        kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in set(X.dtypes.values)}
    elif is_polars_dataframe(X):
        kinds = {_POLARS_KINDS.get(str(dtype), "O") for dtype in set(X.dtypes)}
    else:
        return set()
    return kinds if kinds <= {"f", "i", "u"} else set()


def named_numbers(estimator: Any, X: Any, *, reset: bool) -> Array | None:
    """The values of such a frame, if its names are distinct text and, unless `reset`, those of the fit."""
    if not number_kinds(X) or not len(X):
        return None
    names = X.columns if isinstance(X.columns, list) else X.columns.tolist()
    if reset and all(type(name) is str for name in names) and len(set(names)) == len(names):
        estimator.feature_names_in_ = np.array(names, object)
        estimator.n_features_in_ = len(names)
    elif reset or not hasattr(estimator, "feature_names_in_") or names != estimator.feature_names_in_.tolist():
        return None
    values: Array = X.to_numpy()
    return values if values.dtype in (np.float64, np.float32) else values.astype(np.float64)


def is_missing(value: Any) -> bool:
    """None, and what is not plainly equal to itself: NaN, NaT and pandas' NA."""
    is_itself = value == value
    return value is None or not (is_itself is True or is_itself is np.True_)
