"""The rows of a table as a summary takes them."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array, Matrix, are_whole
from separatrix._tables import text
from separatrix._tables.labels import Examples
from separatrix._tables.table import Table
from separatrix._workflow.examples import take
from separatrix._workflow.parts import positions_of_labels

# Whole weights with a smaller mean, or on fewer rows, are taken for counts without asking.
_LEAST_SURVEY_WEIGHT = 10
_LEAST_SURVEY_ROWS = 30
_MOST_PATTERNS = 0.75  # For each row of a frequency table. With two classes and no empty cell it is a half.


class ObservedRows(NamedTuple):
    rows: Table | Matrix
    y: Array  # The model's own labels, or the successes.
    weights: Array | None
    groups: Array | None
    offsets: Array | None
    trials: Array | None = None

    @classmethod
    def of(cls, examples: Examples, classes: Array) -> Self:
        """Every example is used. A label that is not among the model's classes is an error."""
        if examples.trials is not None:
            return cls._of_trials(examples, *examples.trials)
        places = positions_of_labels(examples.classes, classes)
        has_weight = np.bincount(examples.labels, examples.weights, len(places)) > 0
        unknown = examples.classes[(places < 0) & has_weight].tolist()
        if unknown:
            raise ValueError(f"The model has no class {text.listing(unknown)}, so it was not fitted to this table.")
        return cls(examples.X, classes[places[examples.labels]], examples.weights, examples.groups, examples.offsets)

    @classmethod
    def _of_trials(cls, examples: Examples, successes: Array, trials: Array) -> Self:
        """The table's own rows, from the two examples of each."""
        once = take(examples, np.arange(0, len(examples.labels), 2))
        weights = None
        if examples.roles.weight and examples.weights is not None:
            weights = examples.weights.reshape(-1, 2).sum(axis=1) / np.maximum(trials, 1)
        return cls(once.X, successes, weights, once.groups, once.offsets, trials)

    def shares(self) -> Array:
        """Each row's part in an average over the observations."""
        shares = np.ones(len(self.y)) if self.weights is None else self.weights
        shares = shares if self.trials is None else shares * self.trials
        return shares / shares.sum()

    def may_be_a_survey(self, predictors: list[str]) -> bool:
        """Whether the weights are whole and large, in a table that does not look like one of frequencies.

        That has each combination of predictors once for each class.
        """
        if self.weights is None or not isinstance(self.rows, Table) or not are_whole(self.weights):
            return False
        is_counted = self.weights > 0
        if is_counted.sum() < _LEAST_SURVEY_ROWS or self.weights[is_counted].mean() < _LEAST_SURVEY_WEIGHT:
            return False
        cells = self.rows.cells.select(self.rows.find(predictors)) if predictors else self.rows.cells
        patterns = cells.hash_rows()
        n_cells = pl.DataFrame({"pattern": patterns, "class": np.unique(self.y, return_inverse=True)[1]}).n_unique()
        return n_cells < len(cells) or patterns.n_unique() > _MOST_PATTERNS * len(cells)
