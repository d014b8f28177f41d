"""`TableEncoder`."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix._models.parameters import BOOLEAN, Rule, check_parameters, integer, one_of
from separatrix._models.validation import check_weights
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import is_dask
from separatrix._tables import text
from separatrix._tables.columns import Column, Entries, NumberColumn, Output, Surprises, TextColumn
from separatrix._tables.drift import Drift, Histogram
from separatrix._tables.frames import as_table
from separatrix._tables.profiles import NumberProfile, Profile, TextProfile, profile
from separatrix._tables.table import Table

LARGEST_DENSE = 10_000_000  # Cells. Past this, a table that is mostly zeros is encoded sparse.

_NAMES = Rule(
    "a list of column names",
    lambda value: isinstance(value, list | tuple) and all(isinstance(name, str) for name in value),
)


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, dates and text into the matrix that a model needs.

    Numbers and dates are standardised, and a missing one becomes the mean and is flagged. Text is
    compared without regard to letter case or stray spaces. Identifiers, and columns that are empty
    or constant, are left out. `transform` matches columns by name and ignores the others.

    Parameters
    ----------
    drop : list of str
        Columns to leave out.
    categorical, numeric : list of str
        Columns to read as categories or as numbers, and to keep even if they look like identifiers.
    encoding : {"one-hot", "reference", "codes"}
        "one-hot" gives each category a 0/1 column. "reference" omits that of the commonest, as an
        unpenalised model needs. "codes" gives one column of category numbers, and leaves missing
        values and unseen categories as NaN, as naive Bayes needs.
    scale : bool
        Whether to standardise numbers and dates.
    max_categories : int
        The most categories that a column keeps. The rarer ones count as one.
    sparse_output : bool or "auto"
        Whether to give a CSR matrix. "auto" does if the training table is large and mostly zeros.

    Attributes
    ----------
    columns_ : tuple
        How each column that is used is read and encoded.
    left_out_ : dict
        Why each of the others is left out: "dropped", "identifier", "empty" or "constant".
    outputs_ : list of named tuples
        Each output column's `name`, `source`, `role`, `level`, `centre` and `scale`.
    sparse_output_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of str
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "drop": _NAMES,
        "categorical": _NAMES,
        "numeric": _NAMES,
        "encoding": one_of("one-hot", "reference", "codes"),
        "scale": BOOLEAN,
        "max_categories": integer(1),
        "sparse_output": BOOLEAN | one_of("auto"),
    }

    def __init__(
        self,
        *,
        drop: Collection[str] = (),
        categorical: Collection[str] = (),
        numeric: Collection[str] = (),
        encoding: str = "one-hot",
        scale: bool = True,
        max_categories: int = 255,
        sparse_output: bool | str = "auto",
    ) -> None:
        self.drop = drop
        self.categorical = categorical
        self.numeric = numeric
        self.encoding = encoding
        self.scale = scale
        self.max_categories = max_categories
        self.sparse_output = sparse_output

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn each column's kind, and its mean and spread or its categories."""
        if is_dask(X):
            from separatrix._tables.dask.encoding import fit_collection

            fit_collection(self, X, sample_weight)
        else:
            self._fit(as_table(X), sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Matrix:
        """Fit and transform, reading the cells only once."""
        if is_dask(X):
            return self.fit(X, y, sample_weight).transform(X)
        return self.encode(self._fit(as_table(X), sample_weight))[0]

    def transform(self, X: Any) -> Matrix:
        """The encoded rows, in float64. A Dask frame gives a lazy array."""
        if is_dask(X):
            from separatrix._tables.dask.encoding import transform_collection

            check_is_fitted(self, "columns_")
            return transform_collection(self, X)
        return self.encode(X)[0]

    def encode(self, X: Any) -> tuple[Matrix, Surprises]:
        """The encoded rows, and how many cells were new to fit, by (column, "unseen" or "missing")."""
        check_is_fitted(self, "columns_")
        table = as_table(X)
        surprises: Surprises = Counter()
        entries, width = [], 0
        for column, name in zip(self.columns_, table.find(column.name for column in self.columns_), strict=True):
            encoded = column.encode(table, name, surprises)
            entries += [Entries(places + width, values) for places, values in encoded]
            width += len(column.outputs())
        return (_sparse if self.sparse_output_ else _dense)(entries, (len(table), width)), +surprises

    def read(self, X: Any) -> Table:
        """The table with the columns in use read as in training: Float64, Datetime or Enum, null where missing."""
        table = as_table(X)
        names = table.find(column.name for column in self.columns_)
        return table.with_columns(
            table.read(name, column.kind) for column, name in zip(self.columns_, names, strict=True)
        )

    def drift(self, X: Any, sample_weight: Array | None = None) -> list[Drift]:
        """How each column's values are spread, in training and in X, for the columns that have a histogram."""
        table = as_table(X)
        drifts = []
        for column, name in zip(self.columns_, table.find(column.name for column in self.columns_), strict=True):
            if column.histogram:
                bins, places = column.bins(table, name)
                totals = np.bincount(places, sample_weight, len(bins))
                drifts.append(Drift(column.name, bins, np.array(column.histogram.shares), totals / totals.sum()))
        return drifts

    @property
    def outputs_(self) -> list[Output]:
        return [output for column in self.columns_ for output in column.outputs()]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Names such as "age", "age is missing" and "city=Paris"."""
        check_is_fitted(self, "columns_")
        return np.array([output.name for output in self.outputs_], object)

    def _fit(self, table: Table, sample_weight: ArrayLike | None) -> Table:
        """Fit, and return the table with its columns read."""
        if not len(table):
            raise table.error("There are no rows to learn from.")
        weights = None if sample_weight is None else check_weights(sample_weight, len(table))
        parsed, profiles = self._profiles(table, self._kinds(table), weights)
        self._adopt(profiles, table)
        return parsed

    def _profiles(
        self, table: Table, kinds: Mapping[str, str], weights: Array | None
    ) -> tuple[Table, dict[str, Profile]]:
        """The table with its columns read, and what they show."""
        counted = parsed = table.holding(table.read(name, kind) for name, kind in kinds.items())
        if weights is not None and kinds:
            counted, weights = parsed.filter(weights > 0), weights[weights > 0]
        return parsed, {name: profile(kind, counted.cells[name], weights) for name, kind in kinds.items()}

    def _kinds(self, table: Table) -> dict[str, str]:
        """How to read each column that is not dropped."""
        check_parameters(self, self._rules)
        chosen = dict.fromkeys(table.find(self.numeric), "number") | dict.fromkeys(table.find(self.categorical), "text")
        return {
            name: chosen.get(name) or table.kind(name) for name in table.without(table.find(self.drop)).cells.columns
        }

    def _adopt(self, profiles: Mapping[str, Profile], table: Table) -> None:
        """Finish fitting, from the profiles of all rows. `table` only lends its names."""
        insisted = set(table.find([*self.categorical, *self.numeric]))
        names = table.cells.columns
        reasons = {
            name: _reason_to_leave_out(name, profiles.get(name), name in insisted or len(profiles) == 1)
            for name in names
        }
        columns = tuple(self._column(name, profiles[name]) for name in names if not reasons[name])
        if not columns:
            why = "".join(f" {text.quote(name)} is left out ({reasons[name]})." for name in names[:5])
            raise table.error(f"No column is left to learn from.{why}")
        self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, object)
        self.left_out_ = {name: reason for name, reason in reasons.items() if reason}
        self.columns_ = columns
        n_rows, width = max(one.filled + one.missing for one in profiles.values()), len(self.outputs_)
        suits_sparse = n_rows * width > LARGEST_DENSE and width > 4 * len(columns)
        self.sparse_output_ = suits_sparse if self.sparse_output == "auto" else bool(self.sparse_output)

    def _column(self, name: str, learnt: Profile) -> Column:
        coded = self.encoding == "codes"
        flagged = learnt.missing > 0 and not coded
        missing_share = learnt.missing / (learnt.missing + learnt.filled)
        if isinstance(learnt, NumberProfile):
            spread = 1.0 if learnt.is_constant() else math.sqrt(learnt.variance)
            histogram = learnt.sample.histogram(missing_share)
            centre, scale = (learnt.mean, spread) if self.scale else (0.0, 1.0)
            return NumberColumn(
                name, learnt.kind, centre, scale, math.nan if coded else learnt.mean, flagged, histogram
            )
        kept = learnt.counts.head(self.max_categories)
        reference = kept["level"][0] if self.encoding == "reference" else None
        pooled = kept["rows"].sum() < learnt.filled
        kept = kept.sort("key")
        weights = np.append(kept["weight"], learnt.counts["weight"][len(kept) :].sum())
        histogram = Histogram.of(np.empty(0), weights, missing_share)
        return TextColumn(name, tuple(kept["level"]), reference, pooled, flagged, coded, histogram)


def _reason_to_leave_out(name: str, learnt: NumberProfile | TextProfile | None, insisted: bool) -> str | None:
    if learnt is None:
        return "dropped"
    if not learnt.filled:
        return "empty"
    if learnt.is_constant() and not learnt.missing:
        return "constant"
    return "identifier" if not insisted and learnt.is_identifier(name) else None


def _dense(entries: list[Entries], shape: tuple[int, int]) -> Array:
    matrix, rows = np.zeros(shape), np.arange(shape[0])
    for places, values in entries:
        matrix[slice(None) if isinstance(places, int) else rows, places] = values
    return matrix


def _sparse(entries: list[Entries], shape: tuple[int, int]) -> Matrix:
    size = shape[0] * len(entries)
    index_type = np.int32 if size < 2**31 else np.int64
    data, indices = np.empty((shape[0], len(entries))), np.empty((shape[0], len(entries)), index_type)
    for slot, (places, values) in enumerate(entries):
        indices[:, slot], data[:, slot] = places, values
    starts = np.arange(0, size + 1, len(entries), dtype=index_type)
    matrix = sp.csr_array((data.ravel(), indices.ravel(), starts), shape)
    matrix.eliminate_zeros()
    matrix.has_canonical_format = True
    return matrix
