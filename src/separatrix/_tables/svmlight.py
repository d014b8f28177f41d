"""The sparse text format of LIBSVM and svmlight."""

import re
from typing import IO, NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables.limits import MOST_SPARSE_COLUMNS, check_width

_MARK = b"\xef\xbb\xbf"
_ROW = re.compile(rb"[-+.\deE]+(?:,\d+)*(?:[ \t]+qid:\d+)?[ \t]+\d+:(?:[-+.\deE]+|\?)(?:\s|$)")
_SEVERAL_LABELS = re.compile(r"'\d+(?:,\d+)+'")  # As the parser quotes the label that it could not read.
_NO_VALUES = re.compile(rb"[-+.\deE]*\s*(?:#.*)?")


class SparseTable(NamedTuple):
    """The rows of an svmlight file. Column 0 of `X` is the one that the file numbers `first_index`."""

    X: Matrix
    y: Array
    first_index: int


def is_svmlight(start: bytes) -> bool:
    lines = (line.strip() for line in start.removeprefix(_MARK).splitlines())
    return bool(_ROW.match(next((line for line in lines if not _NO_VALUES.fullmatch(line)), b"")))


def parse_svmlight(stream: IO[bytes]) -> tuple[Matrix, Array]:
    """The rows, whose columns are the file's indices, and their labels as numbers."""
    from sklearn.datasets import load_svmlight_file  # Slow to import, and most tables are not sparse.

    stream.seek(len(_MARK) if stream.read(len(_MARK)) == _MARK else 0)
    try:
        X, y = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        if _SEVERAL_LABELS.search(str(error)):
            raise ValueError(
                "This svmlight text has several labels in a row, and a row has one class. "
                "Write a file for each label, or read it with scikit-learn's load_svmlight_file(multilabel=True)."
            ) from None
        raise ValueError(f"This is not valid svmlight text ({error}).") from None
    check_width(X.shape[1], MOST_SPARSE_COLUMNS)
    wrong_values = np.searchsorted(X.indptr, np.flatnonzero(~np.isfinite(X.data)), "right") - 1
    if (wrong := np.union1d(wrong_values, np.flatnonzero(~np.isfinite(y)))).size:
        raise ValueError(f"Row {wrong[0] + 1} holds NaN or infinity.")
    return type(X)((X.data, X.indices, X.indptr), X.shape), y  # Narrows the indices to 32 bits where they fit.


def read_svmlight(stream: IO[bytes], first_index: int | None) -> SparseTable:
    """Without `first_index`, columns count from 1, as in LIBSVM, unless the file has a column 0."""
    X, y = parse_svmlight(stream)
    if _is_kernel(X):
        raise ValueError(
            "This svmlight text holds a precomputed kernel, since column 0 numbers the rows. "
            "Use separatrix-svm-train -t 4, or SVC(kernel='precomputed')."
        )
    has_zero = X.nnz > 0 and X.indices.min() == 0
    if first_index is None:
        first_index = 0 if has_zero else 1
    elif first_index == 1 and has_zero:
        raise ValueError("There is a column 0, so the columns do not count from 1.")
    whole = (y % 1 == 0).all() and np.abs(y).max() < 2**53
    return SparseTable(X[:, 1:] if first_index else X, y.astype(np.int64 if whole else str), first_index)


def _is_kernel(X: Matrix) -> bool:
    """In LIBSVM's form for a kernel matrix, row i starts with 0:i, and has a column for each row."""
    n_rows, width = X.shape
    return n_rows > 2 and width > n_rows and np.array_equal(X[:, [0]].toarray().ravel(), np.arange(1, n_rows + 1))
