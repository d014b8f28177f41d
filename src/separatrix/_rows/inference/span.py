"""Whether one matrix's columns are combinations of another's."""

import numpy as np
import scipy.sparse as sp

from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.linalg import blas_threads

_SPARE_LINES = 50  # Beyond the number of columns, so that a combination cannot fit by chance.
_CONSTANT = 1e-10  # A column whose spread is a smaller share of its size has only rounding errors.
_TOLERANCE = 1e-4  # Of a column's spread. It allows for single precision, and for values that were rounded.


def lies_outside_span(inner: Matrix, outer: Matrix) -> bool:
    """Whether some column of `inner` is no combination of those of `outer` and a constant.

    The rows are first added up in random groups, which keeps every linear relation. Rows that are not in main
    memory are not looked at.
    """
    if not (_is_local(inner) and _is_local(outer)) or np.shape(inner)[0] != np.shape(outer)[0]:
        return False
    n_rows, width = np.shape(outer)
    n_lines = min(n_rows, 2 * width + _SPARE_LINES)
    random = np.random.default_rng(0)
    sketch = sp.csr_array((random.normal(size=n_rows), (np.arange(n_rows) % n_lines, np.arange(n_rows))))
    ones = sketch @ np.ones(n_rows)
    targets = _standardised(sketch, ones, inner)
    columns = np.column_stack([_standardised(sketch, ones, outer), ones / np.linalg.norm(ones)])
    with blas_threads(n_lines * width**2):
        residuals = targets - columns @ np.linalg.lstsq(columns, targets)[0]
    return bool((np.linalg.norm(residuals, axis=0) > _TOLERANCE).any())


def _is_local(X: Matrix) -> bool:
    return sp.issparse(X) or isinstance(X, np.ndarray | list) or hasattr(X, "to_numpy")


def _standardised(sketch: sp.csr_array, ones: Array, X: Matrix) -> Array:
    """The sketched columns, less their part along the constant, at unit length. A constant one is zero."""
    lines = as_dense(sketch @ (X if sp.issparse(X) else np.asarray(X, np.float64)))
    centred = lines - np.outer(ones, ones @ lines / (ones @ ones))
    lengths = np.linalg.norm(centred, axis=0)
    is_constant = lengths <= _CONSTANT * np.linalg.norm(lines, axis=0)
    return centred / np.where(is_constant, np.inf, lengths)
