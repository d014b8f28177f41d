"""Applying a fitted model to a table, a batch at a time."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier

from separatrix._models.base import Classifier
from separatrix._rows.sparsity import as_matrix, is_numeric_matrix, stored_values
from separatrix._runtime.arrays import Array, Matrix
from separatrix._store.offset import read_offsets
from separatrix._tables import text
from separatrix._tables.columns import Surprises
from separatrix._tables.footers import without_footers
from separatrix._tables.frames import as_table
from separatrix._tables.limits import MOST_SPARSE_COLUMNS, batch_factor, check_width
from separatrix._tables.svmlight import SparseTable
from separatrix._tables.table import Table
from separatrix._workflow.decisions import positive_of, roles_of
from separatrix._workflow.parts import Parts, count_of, probabilities_decide

BATCH_CELLS = 4_000_000

Explain = Callable[[Matrix, Array, Array | None], list[pl.Series]]  # From X, best and offsets to more columns.


class Predictions(NamedTuple):
    best: Array  # Positions among the classes.
    probabilities: Array | None
    scores: Array | None
    X: Matrix  # The rows as the estimator took them.
    offsets: Array | None


class Predictor:
    """A model's view of tables. It counts the cells that training never met in `surprises`."""

    def __init__(self, model: BaseEstimator) -> None:
        self.parts = Parts.of(model)
        self.encoder, self.transformers, estimator, self.cutoff = self.parts
        if not is_classifier(estimator) or getattr(estimator, "multilabel_", False):
            raise ValueError(f"The model's {type(estimator).__name__} does not predict one class for each row.")
        self.first_step = self.parts.first_step
        self.first_index = getattr(model, "first_index_", 0)
        self.roles = roles_of(model)
        self.positive = positive_of(model)
        self.classes = pl.Series("prediction", estimator.classes_.tolist())
        self.estimator = copy.copy(estimator)
        if isinstance(estimator, Classifier):  # Positions are cheaper to handle than text.
            self.estimator.classes_ = np.arange(len(self.classes))
        self.surprises: Surprises = Counter()
        self.ignored_values = self.empty_rows = self.footer_rows = 0
        self._last_rows: dict[str, int] = {}

    def column_names(self) -> list[str]:
        """The columns that a table must have. There are none if the model knows its columns by position."""
        if self.encoder:
            return [column.name for column in self.encoder.columns_]
        return list(getattr(self.first_step, "feature_names_in_", ()))

    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def rows_of(self, X: Any) -> Table | Matrix:
        """Rows from Python, whose columns must be the model's own."""
        if self.column_names() or not is_numeric_matrix(X):
            return as_table(X)
        if X.shape[1] != (width := self.first_step.n_features_in_):
            raise ValueError(f"X has {X.shape[1]:,} columns, but the model was fitted to {width:,}.")
        self.first_index = 0
        return as_matrix(X)

    def offsets(self, rows: Table | Matrix) -> Array | None:
        return read_offsets(rows, self.roles, self.classes.to_list())

    def predict(
        self, rows: Table | Matrix, *, probabilities: bool = False, scores: bool = False, offsets: Array | None = None
    ) -> Predictions:
        """By default any offsets are read from the model's column of them."""
        offsets = self.offsets(rows) if offsets is None else offsets
        if not count_of(rows):
            self._matrix(rows)  # A missing column is an error even here.
            chances = np.empty((0, len(self.classes))) if probabilities else None
            return Predictions(np.empty(0, int), chances, None, np.empty((0, self.estimator.n_features_in_)), offsets)
        X = self.transform(rows)

        @cache
        def answer(method: str) -> Array:
            return getattr(self.estimator, method)(X, **({} if offsets is None else {"offset": offsets}))

        if self.cutoff:
            best = self.cutoff.decide(answer(self.cutoff.method))
        elif probabilities and probabilities_decide(self.estimator):
            best = answer("predict_proba").argmax(axis=1)
        elif isinstance(self.estimator, Classifier):
            best = answer("predict")
        else:
            best = self.estimator.classes_.searchsorted(answer("predict"))
        chances = answer("predict_proba") if probabilities else None
        return Predictions(best, chances, answer("decision_function") if scores else None, X, offsets)

    def transform(self, rows: Table | Matrix) -> Any:
        """The rows as the estimator takes them."""
        X = self._matrix(rows)
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def pieces(self, rows: Table | Matrix) -> Iterator[Table | Matrix]:
        """The rows in pieces whose encoding and probabilities take bounded memory."""
        if not isinstance(rows, Table):
            width = stored_values(rows).size // max(rows.shape[0], 1)
            size = max(1, BATCH_CELLS // (width + len(self.classes)))
            return (rows[first : first + size] for first in range(0, max(rows.shape[0], 1), size))
        is_sparse = self.encoder and self.encoder.sparse_output_
        width = 2 * len(self.column_names()) if is_sparse else self.estimator.n_features_in_
        size = max(1, BATCH_CELLS * batch_factor(len(self.column_names())) // (width + len(self.classes)))
        return (rows.slice(first, size) for first in range(0, max(len(rows), 1), size))

    def frames(
        self,
        batches: Iterable[Table | SparseTable],
        keep: Iterable[str],
        probabilities: bool,
        explain: Explain | None = None,
    ) -> Iterator[pl.DataFrame]:
        for batch in without_footers(batches):
            self.footer_rows += batch.footer_rows if isinstance(batch, Table) else 0
            for rows in self.pieces(batch.X if isinstance(batch, SparseTable) else batch):
                self._count_empty_rows(rows)
                yield self.frame(rows, keep, probabilities, explain)

    def frame(
        self,
        rows: Table | Matrix,
        keep: Iterable[str] = (),
        probabilities: bool = False,
        explain: Explain | None = None,
    ) -> pl.DataFrame:
        """For each row: the kept cells as they were, the prediction, and perhaps its probabilities and reasons."""
        labels = self.classes.cast(pl.Enum(self.classes)) if self.classes.dtype == pl.String else self.classes
        found = self.predict(rows, probabilities=probabilities)
        columns = [labels.gather(found.best)]
        if found.probabilities is not None:
            columns += map(pl.Series, [f"probability_{label}" for label in self.classes], found.probabilities.T)
        if explain:
            columns += explain(found.X, found.best, found.offsets)
        return pl.DataFrame([*_kept_columns(rows, list(keep), {column.name for column in columns}), *columns])

    def _count_empty_rows(self, rows: Table | Matrix) -> None:
        if isinstance(rows, Table) and len(rows):
            before = self._last_rows.get(rows.source, rows.rows[0] - 1)
            self.empty_rows += int(rows.rows[-1] - before) - len(rows)
            self._last_rows[rows.source] = rows.rows[-1]

    def _matrix(self, rows: Table | Matrix) -> Any:
        if not isinstance(rows, Table):
            return self._fitted_width(rows)
        if self.encoder:
            X, surprises = self.encoder.encode(rows)
            self.surprises += surprises
            return X
        wanted = self.column_names()
        columns = [rows.numbers(name) for name in (rows.find(wanted) if wanted else rows.cells.columns)]
        if len(columns) != self.first_step.n_features_in_:
            raise rows.error(
                f"The model was fitted without column names, so the table must have exactly its "
                f"{self.first_step.n_features_in_:,} columns, not {len(columns):,}."
            )
        if not self.first_step.__sklearn_tags__().input_tags.allow_nan:
            for column in columns:
                rows.refuse(column.name, column.is_null(), "a number")
        return pl.DataFrame(dict(zip(wanted, columns, strict=True))) if wanted else pl.DataFrame(columns).to_numpy()

    def _fitted_width(self, X: Matrix) -> Matrix:
        """An svmlight file ends at its last used column, which may lie before or after the model's."""
        if self.column_names():
            raise ValueError("The model was fitted on named columns, and svmlight text has none.")
        if not self.first_index and X.shape[1] == self.first_step.n_features_in_:
            return X
        n_values = X.nnz
        check_width(self.first_step.n_features_in_, MOST_SPARSE_COLUMNS)
        X = X[:, self.first_index :]
        X.resize(X.shape[0], self.first_step.n_features_in_)
        self.ignored_values += n_values - X.nnz
        return X


def _kept_columns(rows: Table | Matrix, keep: list[str], taken: set[str]) -> list[pl.Series]:
    if not keep:
        return []
    if not isinstance(rows, Table):
        raise ValueError("svmlight text has no named columns for --keep.")
    kept = [rows.cells[name] for name in dict.fromkeys(rows.find(keep))]
    if clashes := [column.name for column in kept if column.name in taken]:
        raise rows.error(f"Column {text.listing(clashes)} cannot be kept, because the output has one of that name.")
    return kept
