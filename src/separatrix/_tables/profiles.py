"""What the encoder learns about a column. Profiles of separate partitions merge into that of the whole."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from separatrix._math.moments import merged_spread
from separatrix._runtime.arrays import Array, are_whole
from separatrix._tables import text
from separatrix._tables.dates import days_since_1970
from separatrix._tables.description import Reading
from separatrix._tables.drift import Extent, Histogram, Sample
from separatrix._tables.identifiers import FEW_VALUES, is_named_as_identifier
from separatrix._tables.table import Table
from separatrix._tables.words import words_in

MOST_COUNTED = 100_000  # A profile forgets the rarest of more categories than this.
_FEWEST_NUMBERED = 50  # Fewer whole numbers could fill their range by chance.
_WIDEST_SPAN = 1.25  # Of the numbers of rows, over their count: some rows may have been deleted.
_MOST_REPEATED = 0.1  # Of an identifier's rows.
_FEWEST_ROWS_OF_WORD = 3
# Years, times written like 202401 and 20240131, and seconds and milliseconds since 1970.
_TIMES = [(1800, 2200), (180001, 220012), (18000101, 22001231), (5e8, 4e9), (5e11, 4e12)]
_COUNTER_NAME = re.compile(r"(?i)(?:^|[\W_])(?:year|yr|quarter|month|week|day|period|wave|step|epoch|timestamp)$")
_NO_VALUES = Sample(np.empty(0), np.empty(0))


@dataclass(frozen=True)
class NumberProfile:
    """The weighted mean and spread of a column of numbers, or of dates as days since 1970."""

    kind: str
    filled: int = 0
    missing: int = 0
    weight: float = 0.0
    mean: float = 0.0
    variance: float = 0.0
    least: float = np.inf
    greatest: float = -np.inf
    whole: bool = True
    serial: bool = True  # Whole numbers, none of them repeated within a partition.
    counts_up: bool = True  # Whole numbers in order, with hardly any skipped.
    sample: Sample = _NO_VALUES

    @classmethod
    def of(cls, kind: str, column: pl.Series, weights: Array | None) -> Self:
        values = (days_since_1970(column) if kind == "date" else column).to_numpy()
        if column.has_nulls():
            filled = ~np.isnan(values)
            values = values[filled]
            weights = None if weights is None else weights[filled]
        if not values.size:
            return cls(kind, missing=len(column))
        least = float(values.min())
        greatest = float(values.max())
        weight = float(values.size if weights is None else weights.sum())
        mean, variance = mean_and_variance(values, weights)
        whole = least.is_integer() and are_whole(values)
        may_be_serial = whole and greatest - least + 1 >= values.size
        return cls(
            kind,
            filled=values.size,
            missing=column.null_count(),
            weight=weight,
            mean=mean,
            variance=variance,
            least=least,
            greatest=greatest,
            whole=whole,
            serial=may_be_serial and column.n_unique() - column.has_nulls() == values.size,
            counts_up=whole and values[0] == least and values[-1] == greatest and _counts_up(values),
            sample=Sample.of(values, weights),
        )

    def merge(self, other: Self) -> Self:
        weight, mean, variance = merged_spread(self, other)
        return replace(
            self,
            filled=self.filled + other.filled,
            missing=self.missing + other.missing,
            weight=weight,
            mean=mean,
            variance=variance,
            least=min(self.least, other.least),
            greatest=max(self.greatest, other.greatest),
            whole=self.whole and other.whole,
            serial=self.serial and other.serial,
            counts_up=self.counts_up and other.counts_up,
            sample=self.sample.merge(other.sample),
        )

    def is_constant(self) -> bool:
        return self.least == self.greatest

    def is_identifier(self, name: str) -> bool:
        """Whole numbers that never repeat, and nearly fill their range, as the numbers of rows do."""
        span = self.greatest - self.least + 1
        fills_span = _FEWEST_NUMBERED <= self.filled <= span <= _WIDEST_SPAN * self.filled
        return self.kind == "number" and self.serial and fills_span

    def histogram(self) -> Histogram:
        return self.sample.histogram(self.missing / (self.missing + self.filled))

    def extent(self, name: str) -> Extent:
        is_counter = self.counts_up or self.is_identifier(name) or bool(_COUNTER_NAME.search(name))
        is_time = self.least >= _TIMES[0][0] and any(
            low <= self.least and self.greatest <= high for low, high in _TIMES
        )
        moves = self.kind == "date" or (self.whole and is_counter) or (is_time and (self.whole or is_counter))
        return Extent(self.least, self.greatest, moves)


@dataclass(frozen=True)
class TextProfile:
    """The rows and weight of each category, heaviest first."""

    filled: int
    missing: int
    counts: pl.DataFrame

    @classmethod
    def of(cls, column: pl.Series, weights: Array | None) -> Self:
        levels, codes = text.factorize(column)
        rows = text.tally(codes, len(levels))
        weight = (rows if weights is None else text.tally(codes, len(levels), weights)).astype(float)
        counts = pl.DataFrame({"level": levels, "rows": rows, "weight": weight})
        return cls(int(rows.sum()), column.null_count(), _heaviest(counts))

    def merge(self, other: Self) -> Self:
        counts = _summed(pl.concat([self.counts, other.counts]))
        return type(self)(self.filled + other.filled, self.missing + other.missing, counts)

    def renamed(self, levels: pl.Series) -> Self:
        """With each category under the name given, or among the missing values if that is null."""
        lost = int(self.counts["rows"].filter(levels.is_null()).sum())
        counts = _summed(self.counts.with_columns(level=levels).drop_nulls())
        return type(self)(self.filled - lost, self.missing + lost, counts)

    def histogram(self, levels: Sequence[str]) -> Histogram:
        """`levels` are the heaviest, in any order."""
        weight_of = dict(self.counts.head(len(levels)).select("level", "weight").rows())
        weights = np.array([*map(weight_of.get, levels), self.counts["weight"][len(levels) :].sum()])
        return Histogram.of(np.empty(0), weights, self.missing / (self.missing + self.filled))

    def is_constant(self) -> bool:
        return self.counts.height == 1

    def is_identifier(self, name: str) -> bool:
        """Many values under an identifier's name, or hardly any row that shares its value with another."""
        rows = self.counts["rows"]
        is_named = is_named_as_identifier(name, self.counts["level"])
        if is_named and len(rows) > FEW_VALUES:
            return True
        is_varied = rows.filter(rows > 1).sum() <= _MOST_REPEATED * self.filled
        return is_varied and self.filled >= (2 if is_named else FEW_VALUES)


@dataclass(frozen=True)
class WordProfile:
    """The rows that hold each word, and their weight, heaviest first."""

    filled: int
    missing: int
    weight: float  # Of all rows.
    counts: pl.DataFrame

    @classmethod
    def of(cls, column: pl.Series, weights: Array | None) -> Self:
        found = words_in(column).unique()
        weight = np.ones(len(found)) if weights is None else weights[found["row"].to_numpy()]
        counts = _summed(found.select(level="word", rows=pl.lit(1, pl.Int64), weight=pl.Series(weight)))
        return cls(
            column.count(), column.null_count(), float(len(column) if weights is None else weights.sum()), counts
        )

    def merge(self, other: Self) -> Self:
        counts = _summed(pl.concat([self.counts, other.counts]))
        return type(self)(self.filled + other.filled, self.missing + other.missing, self.weight + other.weight, counts)

    def common(self) -> pl.DataFrame:
        """A word of only a row or two says little about the class, and much about that row."""
        return self.counts.filter(pl.col("rows") >= _FEWEST_ROWS_OF_WORD)

    def is_constant(self) -> bool:
        return False

    def is_identifier(self, name: str) -> bool:
        return False


def mean_and_variance(values: Array, weights: Array | None) -> tuple[float, float]:
    def average(terms: Array) -> float:
        return float(terms.sum() / len(terms) if weights is None else (terms * weights).sum() / weights.sum())

    mean = average(values)
    return mean, average(np.square(values - mean))


def _counts_up(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() and steps.sum() <= 2 * np.count_nonzero(steps))


def _summed(counts: pl.DataFrame) -> pl.DataFrame:
    return _heaviest(counts.group_by("level").sum())


def _heaviest(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.filter(pl.col("rows") > 0).sort("weight", "level", descending=[True, False]).head(MOST_COUNTED)


Profile = NumberProfile | TextProfile | WordProfile


def profile(kind: str, column: pl.Series, weights: Array | None = None) -> Profile:
    """The profile of a column that has been read. Every weight must be positive."""
    if kind == "words":
        return WordProfile.of(column, weights)
    return TextProfile.of(column, weights) if kind == "text" else NumberProfile.of(kind, column, weights)


def with_weight(table: Table, weights: Array | None) -> tuple[Table, Array | None]:
    """Without the rows of zero weight."""
    return (table, None) if weights is None else (table.filter(weights > 0), weights[weights > 0])


def profiles_of(table: Table, readings: Mapping[str, Reading], weights: Array | None) -> dict[str, Profile]:
    return {name: profile(reading.kind, table.cells[name], weights) for name, reading in readings.items()}
