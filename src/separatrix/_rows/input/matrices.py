"""A user's X as a matrix of floats."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, assert_all_finite
from sklearn.utils.validation import validate_data

from separatrix._rows.input.frames import named_numbers
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.devices import is_on_device, on_device, to_device, to_host

# X as a user gives it. Data frames and Dask collections are array-like.
MatrixLike: TypeAlias = ArrayLike | sp.sparray | sp.spmatrix

_CSC = sp.csc_matrix, sp.csc_array
_COMPRESSED = sp.csr_matrix, sp.csr_array, *_CSC
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_FEW_VALUES = 10_000


def check_rows(estimator: Any, X: Any, *, reset: bool, finite: bool = True, csc: bool = False) -> Matrix:
    """X as a float32 or float64 array or a canonical CSR matrix, copied only if it has to be. `csc` allows CSC too.

    With `finite=False` the caller's own first pass must notice NaN and infinity, and then call
    `require_finite`. That saves reading X twice.
    """
    if type(X) is np.ndarray and X.dtype.kind in "biu":
        X = X.astype(np.float64)
    elif type(X) in _CSC and not (csc and _is_plain(X)):
        X = X.tocsr()
    if _is_plain(X) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", None):
            if finite:
                require_finite(estimator, X)
            return X
    if (values := named_numbers(estimator, X, reset=reset)) is not None:
        if finite:
            require_finite(estimator, values)
        return values
    refuse_dask(X, type(estimator).__name__)
    if is_on_device(X):
        return _check_device_rows(estimator, X, reset=reset, finite=finite)
    X = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr" if not sp.issparse(X) or estimator.__sklearn_tags__().input_tags.sparse else False,
        dtype=[np.float64, np.float32],
        ensure_all_finite=finite,
    )
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _check_device_rows(estimator: BaseEstimator, X: MatrixLike, *, reset: bool, finite: bool) -> Matrix:
    """A dense array stays where it is. Sparse rows are arranged in main memory, so they go there."""
    name = type(estimator).__name__
    if "device" not in vars(estimator):
        raise ValueError(f"X is on a GPU, but {name} runs on the CPU only. Pass a NumPy array.")
    if reset and estimator.device != "cuda":
        raise ValueError(f"X is on a GPU, but {name} has device='cpu'. Set device='cuda', or pass a NumPy array.")
    if hasattr(X, "toarray"):
        return check_rows(estimator, to_host(X), reset=reset, finite=finite)
    with on_device(X):
        X = to_device(X)
        check_rows(estimator, np.broadcast_to(np.zeros((), X.dtype), X.shape)[:1], reset=reset)
        X = X if X.dtype in (np.float64, np.float32) else X.astype(np.float64)
        if finite:
            require_finite(estimator, X)
    return X


def _is_plain(X: Any) -> bool:
    if type(X) is not np.ndarray and not (type(X) in _COMPRESSED and X.has_canonical_format):
        return False
    return X.ndim == 2 and X.size > 0 and X.dtype in _FLOATS


def require_finite(estimator: BaseEstimator, X: Matrix) -> None:
    values = X
    if type(X) is not np.ndarray:
        values = X.data if sp.issparse(X) else np.array([float(X.min()), float(X.max())]) if is_on_device(X) else X
    if values.size > _FEW_VALUES or not np.isfinite(values).all():  # scikit-learn's check is slow to start.
        with np.errstate(invalid="ignore"):
            assert_all_finite(values, estimator_name=type(estimator).__name__, input_name="X")


def take_rows(X: Any, rows: Array) -> Any:
    """Of an X that has not been checked yet, so that a frame keeps its names."""
    return _safe_indexing(X.tocsr() if sp.issparse(X) else X, rows)
