"""Some rows of a table, and the reading of their columns as numbers, dates, categories or free text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._tables import categories, quantities, words
from separatrix._tables.categories import Choices
from separatrix._tables.cells import Cells, Origin
from separatrix._tables.description import Reading
from separatrix._tables.kinds import kind_of
from separatrix._tables.spellings import key
from separatrix._tables.text import listing, quote


@dataclass(frozen=True)
class Table:
    """`rows` holds the number by which the user knows each row."""

    cells: pl.DataFrame
    rows: Array
    origin: Origin
    source: str = "X"
    footer_rows: int = 0  # Totals and footnotes that were cut from below these rows.
    readings: Mapping[str, Reading] = field(default_factory=dict)  # Of the columns that hold values already.

    def __len__(self) -> int:
        return len(self.rows)

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}: {message}")

    def filter(self, mask: Array) -> Self:
        if mask.all():
            return self
        return replace(self, cells=self.cells.filter(mask) if self.cells.width else self.cells, rows=self.rows[mask])

    def slice(self, first: int, count: int) -> Self:
        return replace(self, cells=self.cells.slice(first, count), rows=self.rows[first : first + count])

    def holding(self, columns: Iterable[pl.Series]) -> Self:
        return replace(self, cells=pl.DataFrame(list(columns)))

    def with_columns(self, columns: Iterable[pl.Series]) -> Self:
        """With these columns in place of those of the same names."""
        new = {column.name: column for column in columns}
        readings = {name: reading for name, reading in self.readings.items() if name not in new}
        table = self.holding(({column.name: column for column in self.cells} | new).values())
        return replace(table, readings=readings)

    def with_values(self, described: Iterable[tuple[Reading, pl.Series]]) -> Self:
        """With the values of columns that have been read in place of their cells."""
        described = list(described)
        table = self.with_columns(values for _, values in described)
        return replace(table, readings={**table.readings, **{values.name: reading for reading, values in described}})

    def without(self, names: Iterable[str]) -> Self:
        # Polars would take a name such as * for a pattern.
        unwanted = set(names)
        return self.holding(column for column in self.cells if column.name not in unwanted)

    def as_part(self, source: str, constants: Mapping[str, str | None], names: list[str] | None) -> Self:
        """As one of several files: with the columns that its path holds, and under the first file's `names`."""
        added = [pl.lit(value, pl.String).alias(name) for name, value in constants.items() if name not in self.cells]
        table = replace(self, cells=self.cells.with_columns(added), source=source)
        own = table.find(names := names or table.cells.columns)
        if extra := table.without(own).cells.columns:
            raise table.error(f"It has the column {listing(extra)}, which the first file lacks.")
        return table.holding(table.cells[mine].alias(name) for mine, name in zip(own, names, strict=True))

    def with_decimal_points(self) -> Self:
        """The same values, so written that they can join those of a file with another decimal mark."""

        def rewritten(column: pl.Series) -> pl.Series:
            is_marked = column.dtype == pl.String and column.str.contains(r"\d[.,]\d").any()
            return self.numbers(column.name) if is_marked and self.kind(column.name) == "number" else column

        return self.holding(map(rewritten, self.cells))

    def find(self, wanted: Iterable[str]) -> list[str]:
        """This table's spelling of each name. Failing an exact match, case and spaces are ignored."""
        wanted = list(wanted)
        names = self.cells.columns
        exact = set(names)
        if exact.issuperset(wanted):
            return wanted
        alike: dict[str, list[str]] = {}
        for name in names:
            alike.setdefault(key(name), []).append(name)
        found = {name: [name] if name in exact else alike.get(key(name), []) for name in wanted}
        if missing := [name for name in found if not found[name]]:
            is_numbered = self.origin.format != "typed" and self.origin.layout.header and missing[0].isdigit()
            hint = " If the table has no header, say --no-header." * is_numbered
            raise self.error(
                f"There is no column {listing(missing)}. The columns are {listing(names, most=100)}.{hint}"
            )
        for name, matches in found.items():
            if len(matches) > 1:
                raise self.error(f"Column {quote(name)} could be any of {listing(matches)}.")
        if len({matches[0] for matches in found.values()}) < len(found):
            raise self.error(f"Two of the columns {listing(wanted)} differ only in spelling, and one is missing.")
        return [found[name][0] for name in wanted]

    def column(self, name: str) -> Cells:
        return Cells(self.cells[name], self.rows, self.origin, self.source)

    def choices(self) -> Choices:
        return Choices(self.origin.options.case, self.origin.options.missing)

    def kind(self, name: str) -> str:
        """The kind of `Reading` that the column's cells suggest."""
        return self.readings[name].kind if name in self.readings else kind_of(self.column(name), self.choices().missing)

    def read(self, name: str, kind: str) -> pl.Series:
        """A column as Float64, Datetime, Enum or String, null where a value is missing."""
        if name in self.readings and self.readings[name].kind == kind:
            return self.cells[name]
        return describe(self.column(name), kind, self.choices())[1]

    def text(self, name: str) -> pl.Series:
        return self.read(name, "text")

    def dates(self, name: str) -> pl.Series:
        return self.read(name, "date")

    def numbers(self, name: str) -> pl.Series:
        return self.read(name, "number")

    def refuse(self, name: str, wrong: pl.Series, expected: str, cure: str = "") -> None:
        """Raise an error that names the first wrong cell, if there is one."""
        self.column(name).refuse(wrong, expected, cure)


def describe(cells: Cells, kind: str, choices: Choices) -> tuple[Reading, pl.Series]:
    """How a column of this kind is written, and its values."""
    if kind == "text":
        return categories.describe(cells, choices)
    if kind == "words":
        return Reading(kind, missing=choices.missing), words.read(cells, choices.missing)
    return quantities.describe(cells, kind, choices.missing)
