"""The column of labels, and the column of weights."""

from typing import NamedTuple

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array, Matrix
from separatrix._tables import categories, text
from separatrix._tables.description import Reading
from separatrix._tables.footers import possible_footer
from separatrix._tables.limits import MOST_CLASSES
from separatrix._tables.roles import Roles
from separatrix._tables.spellings import Leeway
from separatrix._tables.svmlight import SparseTable
from separatrix._tables.table import Table


class Census(NamedTuple):
    classes: Array
    sizes: Array  # The rows of each, or its trials.
    unlabelled: int
    totals: Array  # The weight of each.
    incomplete: int = 0

    def require_two_classes(self, source: str) -> None:
        if not len(self.classes):
            raise ValueError(f"{source}: There are no rows with a label.")
        if len(self.classes) == 1:
            raise ValueError(f"{source}: There is only one class, {text.quote(self.classes[0])}. It takes two.")


class Examples(NamedTuple):
    """The rows of a table that have a label."""

    X: Table | Matrix
    classes: Array
    labels: Array  # Positions in `classes`.
    weights: Array | None
    unlabelled: int
    roles: Roles = Roles()
    first_index: int | None = None
    groups: Array | None = None  # A number for each row's group.
    times: Array | None = None
    offsets: Array | None = None  # Added to the score of the second class.
    # The successes and trials of a table in which row i became examples 2i, its failures, and 2i + 1, its successes.
    trials: tuple[Array, Array] | None = None
    incomplete: int = 0  # Rows left out for a missing value.
    order: list[str] | None = None  # That of the labels, if their column is an ordered categorical.

    def census(self) -> Census:
        sizes = np.bincount(self.labels, minlength=len(self.classes))
        if self.trials is not None:
            successes, trials = (int(counts.sum()) for counts in self.trials)
            sizes = np.array([trials - successes, successes])
        totals = np.bincount(self.labels, self.weights, len(self.classes))
        return Census(self.classes, sizes, self.unlabelled, totals, self.incomplete)


def examples_of(table: Table | SparseTable, target: str | None, weight: str | None = None) -> Examples:
    """Set the labels and weights apart from the other columns."""
    if isinstance(table, SparseTable):
        classes, labels = np.unique(table.y, return_inverse=True)
        check_classes(classes, "The first column")
        return Examples(table.X, classes, labels, None, 0, first_index=table.first_index)
    if target is None:
        raise table.error(
            f"Name the column of labels with --target. The columns are {text.listing(table.cells.columns, most=100)}."
        )
    target, *weight_names = table.find([target, weight] if weight else [target])
    # The first cell of a footer, or a total of 0/1 labels, could be taken for a label.
    n_footers = len(possible_footer(table))
    column = read_labels(table.slice(0, len(table) - n_footers), target)
    labelled = np.append(column.is_not_null().to_numpy(), np.zeros(n_footers, bool))
    column = column.drop_nulls()
    spellings, codes = text.factorize(column)
    classes, order = np.unique(whole_numbers_or_text(spellings).to_numpy(), return_inverse=True)
    check_classes(classes, f"{table.source}: Column {text.quote(target)}")
    table = table.filter(labelled)
    weight = weight_names[0] if weight else None
    weights = read_weights(table, weight) if weight else None
    features = table.without([target, *weight_names])
    return Examples(features, classes, order[codes.to_numpy()], weights, int((~labelled).sum()), Roles(target, weight))


def read_labels(table: Table, name: str) -> pl.Series:
    """An Enum, null where there is no label. In a table read for a model, labels are matched to its classes."""
    options = table.origin.options
    if options.classes:
        missing = options.trained.missing if options.missing is None else options.missing
        return categories.read(table.column(name), Reading("text", missing=missing), options.classes, Leeway.BOOLEANS)
    return categories.describe(table.column(name), table.choices()._replace(is_label=True))[1]


def whole_numbers_or_text(spellings: pl.Series) -> pl.Series:
    keys = text.keys(spellings)
    whole = keys.cast(pl.Int64, strict=False)
    # A label such as 007 is a code, and is given back as it was written.
    if whole.null_count() == keys.null_count() and not keys.str.contains(r"^0\d").any():
        return whole
    return spellings


def check_classes(classes: Array, where: str) -> None:
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"{where} has {len(classes):,} different labels, and the limit is {MOST_CLASSES:,}. "
            "A classifier predicts a class, not a quantity or an identifier."
        )


def read_weights(table: Table, name: str) -> Array:
    weights = table.numbers(name)
    table.refuse(name, (weights < 0).fill_null(True), "a weight of zero or more")
    return weights.to_numpy()
