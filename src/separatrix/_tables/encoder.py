"""`TableEncoder`."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix._models.parameters import BOOLEAN, NON_NEGATIVE, NONE, Rule, check_parameters, instance, integer, one_of
from separatrix._models.placement import row_by_row
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import check_weights
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables.assembly import Block, assemble
from separatrix._tables.categories import Choices
from separatrix._tables.columns import Column, NumberColumn, Output, Surprises, TextColumn, WordColumn
from separatrix._tables.description import Reading
from separatrix._tables.drift import Drift
from separatrix._tables.formulas.design import Term
from separatrix._tables.formulas.encoding import blocks_of, evaluator_for, outputs_of
from separatrix._tables.formulas.fitting import Specification, fit_terms, with_references
from separatrix._tables.frames import as_table
from separatrix._tables.profiles import (
    NumberProfile,
    Profile,
    TextProfile,
    WordProfile,
    profiles_of,
    with_weight,
)
from separatrix._tables.selection import Selection
from separatrix._tables.spellings import key
from separatrix._tables.table import Table
from separatrix._tables.text import quote

LARGEST_DENSE = 10_000_000  # Cells. Past this, a table that is mostly zeros is encoded sparse.
MOST_DENSE_WORDS = 500
MOST_HISTOGRAMS = 1_000  # In a wider table they would be most of the model file.

_NAMES = Rule(
    "a list of column names",
    lambda value: isinstance(value, list | tuple) and all(isinstance(name, str) for name in value),
)
_MOST_EXPLAINED = 5  # Columns that an error gives a reason for.


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table of numbers, dates and text into the matrix that a model needs.

    Numbers and dates are standardised, and a missing one becomes the mean and is flagged. Text is
    compared without regard to letter case or stray spaces, and free text becomes tf-idf.
    Identifiers, and columns that are empty or constant, are left out. `transform` matches columns by
    name and ignores the others.

    Parameters
    ----------
    formula : str, optional
        The terms to make, such as "bs(age, df=4) + smokes * town". Anything left of a ~ is ignored.
        Categories are then coded against a reference level. docs/formulas.md lists the functions.
    drop : list of str
        Columns to leave out.
    categorical, numeric : list of str
        Columns to read as categories or as numbers, and to keep even if they look like identifiers.
    text : list of str
        Columns to read as free text. Those of sentences are recognised without this.
    case : {"keep", "fold"}, optional
        Whether letter case tells categories apart. By default it does not, and short codes that
        differ by it alone are an error.
    missing : list of str, optional
        The spellings of a missing value, in place of the usual ones. An empty cell is always missing.
    encoding : {"one-hot", "reference", "codes"}
        "one-hot" gives each category a 0/1 column. "reference" omits that of the commonest, as an
        unpenalised model needs. "codes" gives one column of category numbers, and leaves missing
        values and unseen categories as NaN, as naive Bayes needs.
    scale : bool
        Whether to standardise numbers and dates.
    max_categories : int
        The most categories that a column keeps. The rarer ones count as one.
    min_frequency : float
        Categories with fewer rows than this, or less weight, count among the rarer ones too.
    max_words : int
        The most words that a column of free text keeps. Dense output keeps at most 500.
    sparse_output : bool or "auto"
        Whether to give a CSR matrix. "auto" does if there is free text, or if the training table is
        large and mostly zeros.

    Attributes
    ----------
    columns_ : tuple
        How each column that is used is read and encoded.
    left_out_ : dict
        Why each of the others is left out, such as "dropped", "identifier", "empty" or "constant".
    terms_ : tuple
        The fitted terms of the formula, if there is one.
    layout_ : Layout
        Whether the training table had a header, and its encoding and separator.
    outputs_ : list of named tuples
        Each output column's `name`, `source`, `role`, `level`, `centre`, `scale`, `term` and `sources`.
    sparse_output_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of str
    """

    columns_: tuple[Column, ...]
    terms_: tuple[Term, ...]

    _rules: ClassVar[Mapping[str, Rule]] = {
        "formula": instance(str, "a formula such as 'a + b * c'") | NONE,
        "drop": _NAMES,
        "categorical": _NAMES,
        "numeric": _NAMES,
        "text": _NAMES,
        "case": one_of("keep", "fold", None),
        "missing": Rule("a list of spellings", lambda value: isinstance(value, list | tuple)) | NONE,
        "encoding": one_of("one-hot", "reference", "codes"),
        "scale": BOOLEAN,
        "max_categories": integer(1),
        "min_frequency": NON_NEGATIVE,
        "max_words": integer(1),
        "sparse_output": BOOLEAN | one_of("auto"),
    }

    def __init__(
        self,
        *,
        formula: str | None = None,
        drop: Collection[str] = (),
        categorical: Collection[str] = (),
        numeric: Collection[str] = (),
        text: Collection[str] = (),
        case: str | None = None,
        missing: Collection[str | float] | None = None,
        encoding: str = "one-hot",
        scale: bool = True,
        max_categories: int = 255,
        min_frequency: float = 0,
        max_words: int = 50_000,
        sparse_output: bool | str = "auto",
    ) -> None:
        self.formula = formula
        self.drop = drop
        self.categorical = categorical
        self.numeric = numeric
        self.text = text
        self.case = case
        self.missing = missing
        self.encoding = encoding
        self.scale = scale
        self.max_categories = max_categories
        self.min_frequency = min_frequency
        self.max_words = max_words
        self.sparse_output = sparse_output

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: MatrixLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn each column's kind, and its mean and spread or its categories."""
        self._fit(X, sample_weight)
        return self

    def fit_transform(
        self, X: MatrixLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Matrix:
        """Fit and transform, reading the cells only once."""
        return self._fit(X, sample_weight)()

    @row_by_row
    def transform(self, X: MatrixLike) -> Matrix:
        """The encoded rows, in float64. A Dask frame gives a lazy array."""
        return self.encode(X)[0]

    def encode(self, X: MatrixLike) -> tuple[Matrix, Surprises]:
        """The encoded rows, and how many cells were new to fit, by (column, "unseen" or "missing")."""
        check_is_fitted(self, "columns_")
        table = as_table(X)
        surprises: Surprises = Counter()
        return assemble(self._blocks(table, surprises), len(table), sparse=self.sparse_output_), +surprises

    def read(self, X: MatrixLike) -> Table:
        """The table with the columns in use read as in training: Float64, Datetime, Enum or String, with nulls."""
        table = as_table(X)
        return table.with_values((column.reading, column.read(table, name)) for column, name in self.columns_in(table))

    def drift(self, X: MatrixLike, sample_weight: Array | None = None) -> list[Drift]:
        """How each column's values are spread, in training and in X, for the columns that have a histogram."""
        table = as_table(X)
        drifts = []
        for column, name in self.columns_in(table):
            if not isinstance(column, WordColumn) and column.histogram:
                bins, places = column.bins(table, name)
                totals = np.bincount(places, sample_weight, len(bins))
                drifts.append(Drift(column.name, bins, np.array(column.histogram.shares), totals / totals.sum()))
        return drifts

    @property
    def outputs_(self) -> list[Output]:
        if self.terms_:
            return outputs_of(self.terms_, self.columns_)
        return [output for column in self.columns_ for output in column.outputs()]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Names such as "age", "age is missing" and "city=Paris". `input_features` names an array's columns."""
        check_is_fitted(self, "columns_")
        names = self._given_names(input_features)
        if self.terms_:  # A formula has its own names for the columns.
            return np.array([output.name for output in self.outputs_], object)
        return np.array([names[one.source] + one.name.removeprefix(one.source) for one in self.outputs_], object)

    def _given_names(self, input_features: ArrayLike | None) -> dict[str, str]:
        own = self.feature_names_in_.tolist()
        given = own if input_features is None else list(map(str, np.ravel(input_features)))
        if len(given) != len(own):
            raise ValueError(
                f"input_features should have length equal to number of features ({len(own)}), got {len(given)}."
            )
        if given != own and own != [f"x{place}" for place in range(len(own))]:
            raise ValueError("input_features is not equal to feature_names_in_.")
        return dict(zip(own, given, strict=True))

    def columns_in(self, table: Table) -> list[tuple[Column, str]]:
        """Each column in use, with the table's spelling of its name."""
        return list(zip(self.columns_, table.find(column.name for column in self.columns_), strict=True))

    def _blocks(self, table: Table, surprises: Surprises) -> list[Block]:
        columns = self.columns_in(table)
        if self.terms_:
            return blocks_of(self.terms_, *evaluator_for(table, columns, surprises))
        return [(column.width, column.encode(table, name, surprises)) for column, name in columns]

    def _no_answers(self, method: str, no_rows: Matrix) -> Matrix:
        check_is_fitted(self, "columns_")
        self.columns_in(as_table(no_rows))
        return self._without_rows()

    def _without_rows(self) -> Matrix:
        shape = 0, len(self.outputs_)
        return sp.csr_array(shape) if self.sparse_output_ else np.empty(shape)

    def _fit(self, X: Matrix, sample_weight: ArrayLike | None) -> Callable[[], Matrix]:
        """The function returned encodes the same rows, from what fitting has read and computed."""
        fit = open_rows(X).choose(whole=self._fit_whole, partitioned=self._fit_partitions)
        return fit(X, sample_weight)

    def _fit_partitions(self, X: Matrix, sample_weight: ArrayLike | None) -> Callable[[], Matrix]:
        from separatrix._tables.dask.encoding import fit_collection  # It needs Dask.

        fit_collection(self, X, sample_weight)
        return partial(self.transform, X)

    def _fit_whole(self, X: Matrix, sample_weight: ArrayLike | None) -> Callable[[], Matrix]:
        table = as_table(X)
        if not len(table):
            raise table.error("There are no rows to learn from.")
        weights = None if sample_weight is None else check_weights(sample_weight, len(table))
        selection = self._selection(table)
        described = list(selection.describe(table))
        table = table.with_values(described)
        readings = {values.name: reading for reading, values in described}
        counted, weights = with_weight(table, weights)
        self._adopt(table, selection, readings, profiles_of(counted, readings, weights))
        if selection.formula:
            rows, following = evaluator_for(counted, self.columns_in(counted), Counter())
            self.terms_ = fit_terms(selection.formula, rows, weights, scale=self.scale)
            self.columns_ = with_references(self.columns_, self.terms_)
            self.sparse_output_ = self._is_sparse(len(counted))
            if len(counted) == len(table):
                return lambda: assemble(blocks_of(self.terms_, rows, following), len(table), sparse=self.sparse_output_)
        return lambda: self.encode(table)[0]

    def _selection(self, table: Table) -> Selection:
        check_parameters(self, self._rules)
        named = {"number": self.numeric, "text": self.categorical, "words": self.text}
        kinds = {name: kind for kind, names in named.items() for name in table.find(names)}
        unused = {name: "pandas' index" for name in table.origin.index if name not in kinds}
        unused |= dict.fromkeys(table.find(self.drop), "dropped")
        others = table.without(unused).cells.columns
        options = table.origin.options
        missing = options.missing if self.missing is None else tuple(map(str, self.missing))
        insisted = frozenset(others if len(others) == 1 else kinds)
        selection = Selection(unused, kinds, insisted, Choices(self.case or options.case, missing))
        if self.formula is None:
            return selection
        if self.encoding == "codes":
            raise ValueError(
                "A formula makes columns of numbers, so it does not suit naive Bayes, or encoding='codes'."
            )
        return selection.under(Specification.of(self.formula, table, others), others)

    def _adopt(
        self, table: Table, selection: Selection, readings: Mapping[str, Reading], profiles: Mapping[str, Profile]
    ) -> None:
        """Finish fitting, from the profiles of all rows. `table` only lends its names and its origin."""
        names = table.cells.columns
        reasons = {name: selection.reason_to_leave_out(name, profiles.get(name)) for name in names}
        for name in selection.formula.named if selection.formula else ():
            if reasons[name]:
                raise table.error(f"The formula cannot use column {quote(name)}: it is {reasons[name]}.")
        used = [name for name in names if not reasons[name]]
        if not used:
            why = "".join(f" {quote(name)} is left out ({reasons[name]})." for name in names[:_MOST_EXPLAINED])
            raise table.error(f"No column is left to learn from.{why}")
        has_histograms = len(used) <= MOST_HISTOGRAMS
        self.columns_ = tuple(self._column(name, readings[name], profiles[name], has_histograms) for name in used)
        self.n_features_in_ = len(names)
        self.feature_names_in_ = np.array(names, object)
        self.left_out_ = {name: reason for name, reason in reasons.items() if reason}
        self.terms_ = ()
        self.layout_ = table.origin.layout
        self.sparse_output_ = self._is_sparse(profiles[used[0]].filled + profiles[used[0]].missing)

    def _is_sparse(self, n_rows: int) -> bool:
        if self.sparse_output != "auto":
            return bool(self.sparse_output)
        if self.encoding != "codes" and any(column.kind == "words" for column in self.columns_):
            return True
        parts = self.terms_ or self.columns_
        width = sum(part.width for part in parts)
        return n_rows * width > LARGEST_DENSE and width > 4 * len(parts)

    def _column(self, name: str, reading: Reading, learnt: Profile, has_histogram: bool) -> Column:
        if isinstance(learnt, WordProfile):
            return self._word_column(name, reading, learnt)
        if isinstance(learnt, NumberProfile):
            numbers = self._number_column(name, reading, learnt)
            return replace(numbers, histogram=learnt.histogram()) if has_histogram else numbers
        categories = self._text_column(name, reading, learnt)
        return replace(categories, histogram=learnt.histogram(categories.levels)) if has_histogram else categories

    def _number_column(self, name: str, reading: Reading, learnt: NumberProfile) -> NumberColumn:
        spread = 1.0 if learnt.is_constant() else math.sqrt(learnt.variance)
        centre, scale = (learnt.mean, spread) if self.scale else (0.0, 1.0)
        fill = math.nan if self.encoding == "codes" else learnt.mean
        return NumberColumn(name, reading, centre, scale, fill, self._is_flagged(learnt), learnt.extent(name))

    def _text_column(self, name: str, reading: Reading, learnt: TextProfile) -> TextColumn:
        n_frequent = max(int(np.count_nonzero(learnt.counts["weight"].to_numpy() >= self.min_frequency)), 1)
        kept = learnt.counts.head(min(self.max_categories, n_frequent))
        reference = kept["level"][0] if self.encoding == "reference" else None
        pooled = kept["rows"].sum() < learnt.filled
        levels = tuple(sorted(kept["level"], key=lambda level: (key(level), level)))
        return TextColumn(name, reading, levels, reference, pooled, self._is_flagged(learnt), self.encoding == "codes")

    def _word_column(self, name: str, reading: Reading, learnt: WordProfile) -> WordColumn:
        is_dense = not self.sparse_output or (self.sparse_output == "auto" and self.encoding == "codes")
        kept = learnt.common().head(min(self.max_words, MOST_DENSE_WORDS) if is_dense else self.max_words).sort("level")
        idf = 1 + np.log((1 + learnt.weight) / (1 + kept["weight"].to_numpy()))
        return WordColumn(name, reading, tuple(kept["level"]), tuple(idf.tolist()))

    def _is_flagged(self, learnt: Profile) -> bool:
        return learnt.missing > 0 and self.encoding != "codes"
