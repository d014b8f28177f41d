"""What the encoder learns about a column. Profiles of separate partitions merge into that of the whole."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from separatrix._math.moments import merged_spread
from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.dates import days_since_1970
from separatrix._tables.drift import Sample
from separatrix._tables.identifiers import FEW_VALUES, is_named_as_identifier

MOST_COUNTED = 100_000  # A profile forgets the rarest of more categories than this.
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
    serial: bool = True  # Whole numbers, none of them repeated within a partition.
    sample: Sample = _NO_VALUES

    @classmethod
    def of(cls, kind: str, column: pl.Series, weights: Array | None) -> Self:
        values = (days_since_1970(column) if kind == "date" else column).to_numpy()
        if column.has_nulls():
            filled = ~np.isnan(values)
            values, weights = values[filled], None if weights is None else weights[filled]
        if not values.size:
            return cls(kind, missing=len(column))
        least, greatest = float(values.min()), float(values.max())
        mean = float(np.average(values, weights=weights))
        variance = float(np.average(np.square(values - mean), weights=weights))
        serial = greatest - least + 1 >= values.size and (values == np.rint(values)).all()
        serial = bool(serial and column.n_unique() - column.has_nulls() == values.size)
        weight = float(values.size if weights is None else weights.sum())
        return cls(
            kind,
            values.size,
            column.null_count(),
            weight,
            mean,
            variance,
            least,
            greatest,
            serial,
            Sample.of(values, weights),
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
            serial=self.serial and other.serial,
            sample=self.sample.merge(other.sample),
        )

    def is_constant(self) -> bool:
        return self.least == self.greatest

    def is_identifier(self, name: str) -> bool:
        """Whole numbers that never repeat, and either count the rows or have an identifier's name."""
        span = self.greatest - self.least + 1
        if self.kind == "date" or not self.serial or span < self.filled:
            return False
        return is_named_as_identifier(name) or (self.filled >= 50 and span <= 1.25 * self.filled)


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
        counts = pl.DataFrame({"key": text.keys(levels), "level": levels, "rows": rows, "weight": weight})
        return cls(int(rows.sum()), column.null_count(), _heaviest(counts))

    def merge(self, other: Self) -> Self:
        both = pl.concat([self.counts, other.counts]).sort("rows", "level", descending=[True, False])
        counts = both.group_by("key").agg(pl.col("level").first(), pl.col("rows", "weight").sum())
        return type(self)(self.filled + other.filled, self.missing + other.missing, _heaviest(counts))

    def is_constant(self) -> bool:
        return self.counts.height == 1

    def is_identifier(self, name: str) -> bool:
        """Names, codes or free text: hardly any row shares its value with another."""
        rows = self.counts["rows"]
        if is_named_as_identifier(name) and len(rows) > FEW_VALUES:
            return True
        enough = 2 if is_named_as_identifier(name) else 20
        return self.filled >= enough and rows.filter(rows > 1).sum() <= 0.1 * self.filled


def _heaviest(counts: pl.DataFrame) -> pl.DataFrame:
    return counts.filter(pl.col("rows") > 0).sort("weight", "key", descending=[True, False]).head(MOST_COUNTED)


Profile = NumberProfile | TextProfile


def profile(kind: str, column: pl.Series, weights: Array | None = None) -> Profile:
    """The profile of a column that `Table.read` gave. Every weight must be positive."""
    return TextProfile.of(column, weights) if kind == "text" else NumberProfile.of(kind, column, weights)
