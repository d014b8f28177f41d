"""The rows and labels that LIBSVM's programs read."""

import io
from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables.atomic import FilePath
from separatrix._tables.svmlight import parse_svmlight


class Data(NamedTuple):
    X: Matrix  # CSR. Its columns are the file's indices, so there is one for the index 0.
    y: Array

    def take(self, rows: Array) -> "Data":
        return Data(self.X[rows], self.y[rows])


def read_data(path: FilePath) -> Data:
    with open(path, "rb") as file:
        try:
            X, y = parse_svmlight(file if file.seekable() else io.BytesIO(file.read()))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    if not len(y):
        raise ValueError(f"{path} has no rows.")
    return Data(X, y)


def classes_in_order(y: Array) -> tuple[Array, Array]:
    """LIBSVM's labels, and each row's place among them. They come as the rows have them, but +1 before -1."""
    labels, first_rows, places = np.unique(y, return_index=True, return_inverse=True)
    order = np.array([1, 0]) if labels.tolist() == [-1, 1] else np.argsort(first_rows)
    return labels[order], np.argsort(order)[places]
