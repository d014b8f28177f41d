"""How one column of a table becomes columns of numbers."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
import scipy.sparse as sp

from separatrix._runtime.arrays import Array
from separatrix._tables import categories, quantities, text, words
from separatrix._tables.dates import days_since_1970
from separatrix._tables.description import Reading
from separatrix._tables.drift import Extent, Histogram
from separatrix._tables.spellings import Leeway
from separatrix._tables.table import Table

_MOST_DAYS = 2**32

Surprises = Counter[tuple[str, str]]  # Rows, by column and by "unseen" or "missing".


class Output(NamedTuple):
    """One column of an encoded table, whose values are (the source's value - centre) / scale.

    `role` is "number", "date" (days since 1970) or "code" (a position among the source's levels), "word"
    (tf-idf), or one of the 0/1 columns: "level", "other" (any rare level) and "missing".

    The outputs of one `term` are tested together. Without a formula, that is the source. The term of a
    formula may use several columns: `sources` has them all. It is `stepped` if it jumps as a number moves.
    """

    name: str
    source: str
    role: str
    level: str | None = None
    centre: float = 0.0
    scale: float = 1.0
    formula_term: str | None = None
    other_sources: tuple[str, ...] = ()
    stepped: bool = False

    @property
    def term(self) -> str:
        return self.formula_term or self.source

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source, *self.other_sources)


class Entries(NamedTuple):
    """One value for each row, and which of the source's outputs it belongs in."""

    places: Array | int
    values: Array


Part: TypeAlias = Entries | sp.csr_array  # The latter holds all of the source's outputs.


@dataclass(frozen=True)
class NumberColumn:
    """Numbers or dates. A missing value becomes `fill`, and is marked in a second output if `flagged`."""

    name: str
    reading: Reading
    centre: float
    scale: float
    fill: float
    flagged: bool
    extent: Extent | None = None
    histogram: Histogram | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("number", "date") or not (math.isfinite(self.centre) and 0 < self.scale < math.inf):
            raise ValueError(f"Column {text.quote(self.name)} cannot be scaled: its values are too large or too small.")
        edges = self.histogram.edges if self.histogram else ()
        _check_bins(self.histogram, len(edges) + 2)
        if self.kind == "date" and not all(abs(edge) < _MOST_DAYS for edge in edges):
            raise ValueError(f"Column {text.quote(self.name)} holds dates that are out of range.")

    @property
    def kind(self) -> str:
        return self.reading.kind

    @property
    def width(self) -> int:
        return 1 + self.flagged

    def outputs(self) -> list[Output]:
        value = Output(self.name, self.name, self.kind, None, self.centre, self.scale)
        return [value, Output(f"{self.name} is missing", self.name, "missing")] if self.flagged else [value]

    def read(self, table: Table, name: str) -> pl.Series:
        if table.readings.get(name) == self.reading:
            return table.cells[name]
        return quantities.read(table.column(name), self.reading, self.extent.largest if self.extent else None)

    def values(self, table: Table, name: str) -> Array:
        """NaN where missing. Dates are days since 1970."""
        column = self.read(table, name)
        return (days_since_1970(column) if self.kind == "date" else column).to_numpy()

    def filled(self, table: Table, name: str, surprises: Surprises) -> tuple[Array, Array]:
        """The values with `fill` for those that are missing, and which those are."""
        values = self.values(table, name)
        missing = np.isnan(values)
        if not missing.any():
            return values, missing
        surprises[self.name, "missing"] += 0 if self.flagged else int(np.count_nonzero(missing))
        return np.where(missing, self.fill, values), missing

    def encode(self, table: Table, name: str, surprises: Surprises) -> list[Part]:
        values, missing = self.filled(table, name, surprises)
        values = values - self.centre
        values /= self.scale
        return [Entries(0, values), Entries(1, missing)] if self.flagged else [Entries(0, values)]

    def bins(self, table: Table, name: str) -> tuple[list[str], Array]:
        """The names of the histogram's bins, and the bin of each row."""
        edges = np.array(self.histogram.edges if self.histogram else ())
        values = self.values(table, name)
        ends = [str(np.datetime64(int(edge), "D")) if self.kind == "date" else f"{edge:.6g}" for edge in edges]
        names = [*(f"up to {end}" for end in ends), *(f"over {end}" for end in ends[-1:]), "missing"]
        return names, np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values))


@dataclass(frozen=True)
class TextColumn:
    """Categories: one output for each level but the `reference`, or if `coded` one output of positions.

    If `pooled`, the levels that are not listed share an output. If `flagged`, so do missing values.
    Anything else is zero in every output, or NaN if `coded`.
    """

    name: str
    reading: Reading
    levels: tuple[str, ...]
    reference: str | None
    pooled: bool
    flagged: bool
    coded: bool
    histogram: Histogram | None = None

    kind = "text"

    def __post_init__(self) -> None:
        if self.reference not in (None, *self.levels) or len(set(self.levels)) < len(self.levels) or not self.width:
            raise ValueError(f"Column {text.quote(self.name)} has missing or repeated levels.")
        _check_bins(self.histogram, len(self.levels) + 2)

    @property
    def width(self) -> int:
        return 1 if self.coded else int(self.kept_slots().sum())

    @property
    def leeway(self) -> Leeway:
        """Where case matters, a new spelling could be one of the rare levels, which are not listed."""
        return Leeway.SPACES if self.pooled and self.reading.case == "keep" else Leeway.ANSWERS

    def kept_slots(self) -> Array:
        return np.array([*(level != self.reference for level in self.levels), self.pooled, self.flagged])

    def slot_outputs(self) -> list[Output]:
        """The output that each slot would have."""
        name = self.name
        levels = [Output(f"{name}={level}", name, "level", level) for level in self.levels]
        return [*levels, Output(f"{name} is rare", name, "other"), Output(f"{name} is missing", name, "missing")]

    def outputs(self) -> list[Output]:
        if self.coded:
            return [Output(self.name, self.name, "code")]
        return list(compress(self.slot_outputs(), self.kept_slots()))

    def read(self, table: Table, name: str) -> pl.Series:
        known = self._if_all_known(table.cells[name])
        if known is not None:
            return known
        return categories.read(table.column(name), self.reading, self.levels, self.leeway)

    def slots(self, table: Table, name: str, surprises: Surprises) -> Array:
        """Each row's position among the levels. One past them is anything unlisted, and two past is missing."""
        size = len(self.levels)
        found, codes = text.factorize(self.read(table, name))
        place = {level: number for number, level in enumerate(self.levels)}
        places = np.array([*(place.get(level, size) for level in found), size + 1], np.int32)
        slots = places.take(text.codes_or(codes, len(found)))
        if slots.max(initial=0) >= size:
            surprises[self.name, "unseen"] += int(np.count_nonzero(slots == size))
            surprises[self.name, "missing"] += 0 if self.flagged else int(np.count_nonzero(slots > size))
        return slots

    def encode(self, table: Table, name: str, surprises: Surprises) -> list[Part]:
        slots = self.slots(table, name, surprises)
        kept = self.kept_slots()
        if self.coded:
            return [Entries(0, np.where(kept, np.arange(len(kept)), np.nan).take(slots))]
        return [indicators(slots, kept)]

    def bins(self, table: Table, name: str) -> tuple[list[str], Array]:
        return [*self.levels, "any other", "missing"], self.slots(table, name, Counter())

    def _if_all_known(self, cells: pl.Series) -> pl.Series | None:
        """The quick way, for cells that are spelt as in training."""
        if isinstance(cells.dtype, pl.Enum):
            return cells if set(self.levels).issuperset(cells.dtype.categories) else None
        if cells.dtype != pl.String:
            return None
        known = cells.cast(pl.Enum(self.levels), strict=False)
        return known if known.null_count() == cells.null_count() else None


@dataclass(frozen=True)
class WordColumn:
    """Free text, as tf-idf: 1 + log(count) times each word's `idf`, scaled to length 1 in each row."""

    name: str
    reading: Reading
    words: tuple[str, ...]
    idf: tuple[float, ...]

    kind = "words"
    flagged = False
    histogram = None

    def __post_init__(self) -> None:
        is_valid = 0 < len(set(self.words)) == len(self.words) == len(self.idf)
        if not (is_valid and all(0 < one < math.inf for one in self.idf)):
            raise ValueError(f"Column {text.quote(self.name)} has missing or repeated words.")

    @property
    def width(self) -> int:
        return len(self.words)

    def outputs(self) -> list[Output]:
        return [Output(f"{self.name} has {word}", self.name, "word", word) for word in self.words]

    def read(self, table: Table, name: str) -> pl.Series:
        return words.read(table.column(name), self.reading.missing)

    def encode(self, table: Table, name: str, surprises: Surprises) -> list[Part]:
        found = words.words_in(self.read(table, name))
        found = found.with_columns(found["word"].cast(pl.Enum(self.words), strict=False).to_physical()).drop_nulls()
        rows, places = (column.cast(pl.Int32).to_numpy() for column in found)
        matrix = sp.csr_array((np.ones(len(rows)), (rows, places)), (len(table), self.width))
        matrix.data = (1 + np.log(matrix.data)) * np.take(self.idf, matrix.indices)
        row_of = np.repeat(np.arange(len(table)), np.diff(matrix.indptr))
        matrix.data /= np.sqrt(np.bincount(row_of, matrix.data**2))[row_of]
        return [matrix]


Column = NumberColumn | TextColumn | WordColumn


def indicators(slots: Array, kept: Array) -> Entries:
    """A 0/1 output for each slot that is kept."""
    places = np.maximum(np.cumsum(kept, dtype=np.int32) - 1, 0)
    return Entries(places.take(slots), kept.take(slots))


def _check_bins(histogram: Histogram | None, n_bins: int) -> None:
    if histogram and len(histogram.shares) != n_bins:
        raise ValueError("A column's histogram has the wrong number of bins.")
