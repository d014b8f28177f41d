"""The table with one column changed in every row, for the marginal effects of a formula's columns."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import polars as pl

from separatrix._models.inference.design import Counterfactual, Scenario, ScenarioRows, readable_unit
from separatrix._runtime.arrays import Array
from separatrix._tables.columns import NumberColumn, TextColumn
from separatrix._tables.dates import MICROSECONDS_A_DAY
from separatrix._tables.table import Table
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.summary.sample import ObservedRows

# A derivative is a central difference. Its step is this share of the column's spread, or of a smaller value, whose
# logarithm a formula may take.
_STEP = 1e-5
_LEAST_SIZE = 1e-4  # Of the spread. Any smaller step would leave mostly rounding error.


class Scenarios:
    """`table` has been read by the predictor's encoder."""

    def __init__(self, predictor: Predictor, table: Table, sample: ObservedRows) -> None:
        self._predictor = predictor
        self._table = table
        self._sample = sample

    @cached_property
    def _shares(self) -> Array:
        return self._sample.shares()

    def commonest_level(self, column: TextColumn, name: str) -> str:
        totals = np.bincount(column.slots(self._table, name, Counter()), self._shares, len(column.levels))
        return column.levels[totals[: len(column.levels)].argmax()]

    def of_levels(self, column: TextColumn, name: str, places: list[int], reference: str) -> list[Counterfactual]:
        """The change from the reference to each other level."""

        def everywhere(level: str) -> Scenario:
            cells = pl.repeat(level, len(self._table), dtype=pl.Enum(column.levels), eager=True).alias(name)
            return partial(self._rows, column, cells, self._shares)

        before = everywhere(reference)
        return [
            Counterfactual(f"{column.name}={level}", np.array(places), everywhere(level), before, discrete=True)
            for level in column.levels
            if level != reference
        ]

    def of_number(
        self, column: NumberColumn, name: str, places: list[int], *, is_binary: bool, is_stepped: bool
    ) -> Counterfactual:
        """The average is over the rows that have a value. No value leaves the column's range."""
        values = column.values(self._table, name)
        shares = np.where(np.isnan(values), 0.0, self._shares)
        shares /= shares.sum()
        known = values[shares > 0]
        values = np.where(shares > 0, values, known[0])
        spread = float(known.std())
        unit = 1.0 if is_binary else float(readable_unit(spread))
        if is_binary:
            before = np.zeros(len(values))
            after = np.ones(len(values))
        elif is_stepped:  # It has no derivative, so it is raised by one unit.
            before = values
            after = np.minimum(values + unit, known.max())
            shares = shares / unit
        else:
            steps = _STEP * np.where(values == 0, spread, np.clip(np.abs(values), _LEAST_SIZE * spread, spread))
            before = np.maximum(values - steps, known.min())
            after = np.minimum(values + steps, known.max())
            shares = shares / np.where(after > before, after - before, 1.0)
        return Counterfactual(
            column.name,
            np.array(places),
            after=partial(self._rows, column, _as_cells(column, name, after), shares),
            before=partial(self._rows, column, _as_cells(column, name, before), shares),
            discrete=is_binary or is_stepped,
            unit=unit,
        )

    def _rows(self, column: NumberColumn | TextColumn, cells: pl.Series, factors: Array) -> Iterator[ScenarioRows]:
        parts = self._predictor.parts
        offsets = self._sample.offsets
        first = 0
        for piece in self._predictor.pieces(self._table.with_values([(column.reading, cells)])):
            some = slice(first, first + len(piece))
            yield ScenarioRows(
                parts.transform(parts.encode(piece)), factors[some], None if offsets is None else offsets[some]
            )
            first = some.stop


def _as_cells(column: NumberColumn, name: str, values: Array) -> pl.Series:
    if column.kind == "date":
        return pl.Series(name, np.rint(values * MICROSECONDS_A_DAY).astype(np.int64)).cast(pl.Datetime("us"))
    return pl.Series(name, values)
