"""How one column of a table becomes columns of numbers."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.dates import days_since_1970
from separatrix._tables.drift import Histogram
from separatrix._tables.table import Table

Surprises = Counter[tuple[str, str]]  # Rows, by column and by "unseen" or "missing".


class Output(NamedTuple):
    """One column of an encoded table, whose values are (the source's value - centre) / scale.

    `role` is "number", "date" (days since 1970) or "code" (a position among the source's levels), or
    one of the 0/1 columns: "level", "other" (any rare level) and "missing".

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


@dataclass(frozen=True)
class NumberColumn:
    """Numbers or dates. A missing value becomes `fill`, and is marked in a second output if `flagged`."""

    name: str
    kind: str
    centre: float
    scale: float
    fill: float
    flagged: bool
    histogram: Histogram | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("number", "date") or not (math.isfinite(self.centre) and 0 < self.scale < math.inf):
            raise ValueError(f"Column {text.quote(self.name)} cannot be scaled: its values are too large or too small.")

    def outputs(self) -> list[Output]:
        value = Output(self.name, self.name, self.kind, None, self.centre, self.scale)
        return [value, Output(f"{self.name} is missing", self.name, "missing")] if self.flagged else [value]

    def encode(self, table: Table, name: str, surprises: Surprises) -> list[Entries]:
        column = table.read(name, self.kind)
        if column.has_nulls() and not self.flagged:
            surprises[self.name, "missing"] += column.null_count()
        values = (days_since_1970(column) if self.kind == "date" else column).to_numpy()
        missing = np.isnan(values)
        values = (np.where(missing, self.fill, values) if column.has_nulls() else values) - self.centre
        values /= self.scale
        return [Entries(0, values), Entries(1, missing)] if self.flagged else [Entries(0, values)]

    def bins(self, table: Table, name: str) -> tuple[list[str], Array]:
        """The names of the histogram's bins, and the bin of each row."""
        edges = np.array(self.histogram.edges if self.histogram else ())
        column = table.read(name, self.kind)
        values = (days_since_1970(column) if self.kind == "date" else column).to_numpy()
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
    levels: tuple[str, ...]
    reference: str | None
    pooled: bool
    flagged: bool
    coded: bool
    histogram: Histogram | None = None

    kind = "text"

    def __post_init__(self) -> None:
        if self.reference not in (None, *self.levels) or len(set(self.levels)) < len(self.levels) or not self.outputs():
            raise ValueError(f"Column {text.quote(self.name)} has missing or repeated levels.")

    def outputs(self) -> list[Output]:
        name = self.name
        if self.coded:
            return [Output(name, name, "code")]
        outputs = [Output(f"{name}={level}", name, "level", level) for level in self.levels if level != self.reference]
        outputs += [Output(f"{name} is rare", name, "other")] * self.pooled
        return outputs + [Output(f"{name} is missing", name, "missing")] * self.flagged

    def encode(self, table: Table, name: str, surprises: Surprises) -> list[Entries]:
        slots, size = self._slots(table, name), len(self.levels)
        if slots.max(initial=0) >= size:
            surprises[self.name, "unseen"] += int(np.count_nonzero(slots == size))
            surprises[self.name, "missing"] += 0 if self.flagged else int(np.count_nonzero(slots > size))
        kept = np.array([*(level != self.reference for level in self.levels), self.pooled, self.flagged])
        if self.coded:
            return [Entries(0, np.where(kept, np.arange(size + 2), np.nan).take(slots))]
        places = np.maximum(np.cumsum(kept, dtype=np.int32) - 1, 0)
        return [Entries(places.take(slots), kept.take(slots))]

    def bins(self, table: Table, name: str) -> tuple[list[str], Array]:
        return [*self.levels, "any other", "missing"], self._slots(table, name)

    def _slots(self, table: Table, name: str) -> Array:
        """Each row's position among the levels. One past them is anything unlisted, and two past is missing."""
        cells, levels, size = table.cells[name], text.as_text(self.levels), len(self.levels)
        if cells.dtype == pl.String:  # Most cells are spelt as in training, and need no closer look.
            known = cells.cast(pl.Enum(levels), strict=False)
            slots = text.codes_or(known.to_physical(), size + 1)
            if known.null_count() == cells.null_count():
                return slots
            doubtful, slots = known.is_null().to_numpy(), slots.copy()
            cells = cells.filter(doubtful)
        else:
            doubtful, slots = np.ones(len(cells), bool), np.empty(len(cells), np.intp)
        found, codes = text.factorize(table.holding([cells]).text(name))
        places = np.append(text.positions(found, levels, otherwise=size), size + 1)
        slots[doubtful] = places.take(text.codes_or(codes, len(found)))
        return slots


Column = NumberColumn | TextColumn
