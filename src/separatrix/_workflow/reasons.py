"""Which of a table's columns pushed each row towards a linear model's prediction."""

from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator

from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.sparsity import as_dense
from separatrix._rows.terms import NO_COLUMN, largest_terms, row_sums, score_terms, sum_by_group
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._tables import text
from separatrix._tables.columns import Column, NumberColumn, Output, TextColumn, WordColumn
from separatrix._workflow.parts import Parts
from separatrix._workflow.prediction import Predictor


def reasons(model: BaseEstimator, X: MatrixLike, n: int = 3) -> Any:
    """The columns that pushed each row most towards its prediction, with their contributions to its score.

    Parameters
    ----------
    model : fitted linear classifier, or Pipeline that ends in one
    X : data frame, array or sparse matrix
    n : int, default=3
        How many columns to name for each row, if the model has so many.

    Returns
    -------
    data frame
        Of pandas if X is, and otherwise of Polars. Its columns are `prediction`; `reason_1`, `contribution_1` and so
        on; `contribution_rest`, of all other columns; `baseline`; and `score`, which is the sum of those numbers.
        With two classes the score is that of the positive class, and with more it is that of the predicted one.

    Raises
    ------
    ValueError
        If the model is not linear in the table's columns.
    """
    refuse_dask(X, "reasons")
    predictor = Predictor(model)
    explain = Explainer(predictor, n)
    frame = pl.concat(predictor.frame(rows, explain=explain) for rows in predictor.pieces(predictor.rows_of(X)))
    if not is_pandas_dataframe(X):
        return frame
    return type(X)({column.name: _for_pandas(column) for column in frame}, index=X.index, copy=False)


def _for_pandas(column: pl.Series) -> Any:
    """Names become a categorical, which spares a Python string for each row."""
    import pandas as pd

    if not isinstance(column.dtype, pl.Enum):
        return column.to_numpy(writable=True)
    return pd.Categorical.from_codes(text.codes_or(column.to_physical(), -1), column.dtype.categories.to_list())


class Explainer:
    """Splits a score into a baseline, which is the score of training's average row, and a part for each column."""

    names: pl.Series  # Of the table's columns, and last that of any offset.
    n: int
    source_of: Array  # For each of the estimator's columns, a position among the names.
    is_grouped: bool  # If not, the estimator's columns are the table's, of which there may be millions.
    positive: int | None  # Only of two classes.
    sign: float  # Turns the estimator's score into that of the positive class.
    coef: Array  # A line for each score, as have the next two.
    mean_parts: Array
    baselines: Array

    def __init__(self, predictor: Predictor, n: int) -> None:
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"The number of reasons must be a whole number of at least 1, not {n!r}.")
        parts = predictor.parts
        _require_linear(parts)
        outputs = parts.outputs()
        sources = [" × ".join(output.sources) for output in outputs]
        names = list(dict.fromkeys([*sources, *filter(None, [predictor.roles.offset])]))
        place = {name: number for number, name in enumerate(names)}
        self.names = pl.Series(names, dtype=pl.Enum(names))
        self.n = min(int(n), len(names))
        self.source_of = np.array([place[name] for name in sources], np.int32)
        self.is_grouped = parts.encoder is not None or len(names) != len(outputs)

        self.positive = predictor.positive if len(predictor.classes) == 2 else None
        self.sign = -1.0 if self.positive == 0 else 1.0
        self.coef = self.sign * np.atleast_2d(as_dense(parts.estimator.coef_)).astype(float, order="C")
        mean_row = _mean_row(parts, outputs)
        self.mean_parts = np.array([np.bincount(self.source_of, line * mean_row, len(names)) for line in self.coef])
        intercepts = self.sign * np.asarray(getattr(parts.estimator, "intercept_", 0.0))
        self.baselines = intercepts + self.mean_parts.sum(axis=1)

    def __call__(self, X: Matrix, best: Array, offsets: Array | None) -> list[pl.Series]:
        """From the rows as the estimator takes them, and the position of each one's predicted class."""
        lines = best if len(self.coef) > 1 else 0
        parts = score_terms(X, self.coef, lines)
        if self.is_grouped:
            parts = sum_by_group(parts, self.source_of, len(self.names))
            parts -= self.mean_parts[lines]
        if offsets is not None:
            parts[:, -1] = self.sign * offsets
        total = row_sums(parts)
        ranked = largest_terms(parts, self._direction(best, total), self.n)
        columns = []
        rest = total.copy()
        for rank, (sources, contributions) in enumerate(ranked, 1):
            positions = pl.Series(sources).replace(NO_COLUMN, None) if (sources < 0).any() else sources
            columns += [self.names.gather(positions).alias(f"reason_{rank}")]
            columns += [pl.Series(f"contribution_{rank}", contributions)]
            rest -= contributions
        baselines = np.full(len(best), self.baselines[lines])
        rest = rest if self.n < len(self.names) else np.zeros(len(rest))
        totals = {"contribution_rest": rest, "baseline": baselines, "score": baselines + total}
        return [*columns, *map(pl.Series, totals, totals.values())]

    def _direction(self, best: Array, total: Array) -> Array:
        """+1 where a higher score favours the row's prediction, and -1 where a lower one does."""
        if self.positive is not None:
            return np.where(best == self.positive, 1.0, -1.0)
        is_ordered = len(self.coef) == 1
        return np.where(total < 0, -1.0, 1.0) if is_ordered else np.ones(len(best))


def _require_linear(parts: Parts) -> None:
    estimator = parts.estimator
    votes_by_pairs = hasattr(estimator, "kernel") and len(estimator.classes_) > 2
    if votes_by_pairs or not hasattr(estimator, "coef_"):
        raise ValueError(
            f"{type(estimator).__name__} has no score that is a sum over the columns, so it gives no reasons. "
            "Use a linear model, such as --model logistic."
        )
    if mixing := parts.mixing_steps():
        raise ValueError(f"{type(mixing[0]).__name__} mixes the table's columns, so the model gives no reasons.")


def _mean_row(parts: Parts, outputs: list[Output]) -> Array:
    """Training's average row, as the estimator takes it. It is zero where the model does not know it."""
    if parts.encoder is None:
        return np.zeros(len(outputs))
    columns = {column.name: column for column in parts.encoder.columns_}
    shares = {name: _shares(column) for name, column in columns.items()}
    row = np.zeros(len(outputs))  # Words have no share on record.
    for place, output in enumerate(outputs):
        column = columns[output.source]
        if isinstance(column, NumberColumn) and output.name == column.name:
            row[place] = (column.fill - output.centre) / output.scale
        elif not output.other_sources:
            row[place] = shares[column.name].get((output.role, output.level), 0.0)
    if parts.encoder.terms_:  # Their outputs come first.
        of_terms = np.concatenate([term.mean_outputs() for term in parts.encoder.terms_])
        row[: len(of_terms)] = of_terms
    return np.ravel(parts.transform(row[None]))


def _shares(column: Column) -> dict[tuple[str, str | None], float]:
    """The share of training's rows with a 1 in each of the column's 0/1 outputs, by the output's role and level."""
    if isinstance(column, WordColumn) or column.histogram is None:
        return {}
    *of_bins, of_others, of_missing = column.histogram.shares
    levels = zip(column.levels, of_bins, strict=True) if isinstance(column, TextColumn) else ()
    return {("other", None): of_others, ("missing", None): of_missing} | {
        ("level", one): share for one, share in levels
    }
