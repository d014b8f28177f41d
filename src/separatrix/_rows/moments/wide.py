"""Rows with too many columns for a matrix of columns by columns, each times the root of its weight."""

from typing import Protocol

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas

from separatrix._runtime.arrays import Array, Matrix

_LEAST_DENSE_COLUMNS = 32


class WideRows(Protocol):
    matrix: Matrix  # Centred only if that keeps it as small.
    centre: Array
    norms: Array  # The sum of squares of each column of `matrix`.
    most_dense_columns: int  # That can be held apart in about as much memory as the rows.

    def remove_columns(self, columns: Array) -> Array:
        """Set these columns to zero, and return them as they were, dense and centred."""

    def gram(self) -> Array:
        """Of `matrix`."""


class DenseWideRows:
    def __init__(self, X: Array, roots: Array, shares: Array) -> None:
        """The centre is the sum of the rows times their `shares`."""
        self.centre = np.einsum("i,ij->j", shares, X)
        self.matrix = np.subtract(X, self.centre, order="C")
        self.matrix *= roots
        self.norms = np.einsum("ij,ij->j", self.matrix, self.matrix)
        self.most_dense_columns = len(X)

    def remove_columns(self, columns: Array) -> Array:
        removed = self.matrix[:, columns]
        self.matrix[:, columns] = 0
        self.norms[columns] = 0
        return removed

    def gram(self) -> Array:
        upper = blas.dsyrk(1.0, self.matrix.T, trans=True)
        return upper + np.triu(upper, 1).T


class SparseWideRows:
    def __init__(self, X: Matrix, roots: Array, shares: Array) -> None:
        self._X = X
        self._roots = roots
        self.centre = X.T @ shares
        values = roots[:, 0].repeat(np.diff(X.indptr))
        values *= X.data
        self.matrix = sp.csr_array((values, X.indices, X.indptr), X.shape)
        self.norms = sp.csr_array((values**2, X.indices, X.indptr), X.shape).T @ np.ones(len(roots))
        self.most_dense_columns = max(_LEAST_DENSE_COLUMNS, 4 * X.nnz // X.shape[0])

    def remove_columns(self, columns: Array) -> Array:
        self.matrix.data[np.isin(self.matrix.indices, columns)] = 0
        self.norms[columns] = 0
        return (self._X[:, columns].toarray() - self.centre[columns]) * self._roots

    def gram(self) -> Array:
        return (self.matrix @ self.matrix.T).toarray()
