"""A table's cells as they were found, and the reading of its columns as numbers, dates or text."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.dates import read_dates
from separatrix._tables.numbers import decimal_mark_shown, read_numbers
from separatrix._tables.text import listing, quote


class _Notation(NamedTuple):
    """A kind of value that has two conventions, and the option that chooses between them."""

    noun: str
    option: str
    read: Callable[[pl.Series], dict[str, pl.Series]]


_MOST_EXAMINED = 5_000
_NUMBER = _Notation("number", "decimal", read_numbers)
_DATE = _Notation("date", "dates", read_dates)


@dataclass
class Conventions:
    """How one file writes its values. Its batches share this, so that they are read alike."""

    preferred: dict[str, str | None] = field(default_factory=dict)  # By option, for columns that do not show.
    points_may_group: bool = False  # Whether 1.234 could be a thousand and more.
    shown: dict[str, str] = field(default_factory=dict)  # By column.

    @classmethod
    def of(
        cls,
        cells: pl.DataFrame,
        separator: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> Self:
        """Take what the user said, else what the first rows show, else what the separator implies."""
        texts = [column for column in cells[:200, :200] if column.dtype == pl.String]
        if decimal is None and texts:
            sample = pl.concat(texts)
            marked = sample.filter(sample.str.contains(r"\d[.,]\d"))
            decimal = None if marked.is_empty() else decimal_mark_shown(marked)
        if decimal is None and separator == ",":
            decimal = "point"
        return cls({"decimal": decimal, "dates": dates}, decimal == "comma" or (not decimal and separator == ";"))


@dataclass(frozen=True)
class Table:
    """Some rows of a table. `rows` holds the number by which the user knows each."""

    cells: pl.DataFrame
    rows: Array
    conventions: Conventions
    source: str = "X"
    footer_rows: int = 0  # Totals and footnotes that were cut from below these rows.

    def __len__(self) -> int:
        return len(self.rows)

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}: {message}")

    def filter(self, mask: Array) -> Self:
        return self if mask.all() else replace(self, cells=self.cells.filter(mask), rows=self.rows[mask])

    def slice(self, first: int, count: int) -> Self:
        return replace(self, cells=self.cells.slice(first, count), rows=self.rows[first : first + count])

    def holding(self, columns: Iterable[pl.Series]) -> Self:
        return replace(self, cells=pl.DataFrame(list(columns)))

    def with_columns(self, columns: Iterable[pl.Series]) -> Self:
        """With these columns in place of those of the same names."""
        return self.holding(({column.name: column for column in self.cells} | {c.name: c for c in columns}).values())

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
        wanted, names = list(wanted), self.cells.columns
        exact = set(names)
        if exact.issuperset(wanted):
            return wanted
        alike: dict[str, list[str]] = {}
        for name, key in zip(names, text.keys(text.as_text(names)), strict=True):
            alike.setdefault(key, []).append(name)
        keys = text.keys(text.as_text(wanted))
        found = {name: [name] if name in exact else alike.get(key, []) for name, key in zip(wanted, keys, strict=True)}
        if missing := [name for name in found if not found[name]]:
            raise self.error(f"There is no column {listing(missing)}. The columns are {listing(names, most=100)}.")
        for name, matches in found.items():
            if len(matches) > 1:
                raise self.error(f"Column {quote(name)} could be any of {listing(matches)}.")
        if len({matches[0] for matches in found.values()}) < len(found):
            raise self.error(f"Two of the columns {listing(wanted)} differ only in spelling, and one is missing.")
        return [found[name][0] for name in wanted]

    def kind(self, name: str) -> str:
        """Whether a column is "number", "date" or "text", by what most of its filled cells hold."""
        column = self.cells[name]
        if column.dtype.is_numeric() or column.dtype in (pl.Null, pl.Duration, pl.Time):
            return "number"
        if column.dtype.is_temporal():
            return "date"
        if column.dtype != pl.String:
            return "text"
        if 2 * np.isnan(column.cast(pl.Float64, strict=False).to_numpy()).sum() < len(column):
            return "number"
        return _commonest_kind(column)

    def read(self, name: str, kind: str) -> pl.Series:
        """A column as Float64, Datetime or Enum, null where a value is missing."""
        return {"number": self.numbers, "date": self.dates, "text": self.text}[kind](name)

    def text(self, name: str) -> pl.Series:
        column = self.cells[name]
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            raise self.error(f"Column {quote(name)} holds {column.dtype} values. Leave it out with --drop.")
        return text.unify(column)

    def dates(self, name: str) -> pl.Series:
        column = self.cells[name]
        return column if column.dtype in (pl.Date, pl.Datetime) else self._parse(name, _DATE)

    def numbers(self, name: str) -> pl.Series:
        column = self.cells[name]
        if column.dtype in (pl.Duration, pl.Time):
            values = column.cast(pl.Duration("us")).to_physical() / 1e6
        elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
            values = column.cast(pl.Float64)
        elif (plain := self._plain_numbers(column)) is not None:
            values = plain
        else:
            values = self._parse(name, _NUMBER)
        if np.isfinite(values.to_numpy()).sum() == len(values) - values.null_count():
            return values
        self.refuse(name, values.is_infinite(), "a finite number")
        return values.fill_nan(None)

    def refuse(self, name: str, wrong: pl.Series, expected: str, cure: str = "") -> None:
        """Raise an error that names the first wrong cell, if there is one."""
        if wrong.any():
            first, others = int(wrong.arg_true()[0]), int(wrong.sum()) - 1
            value = self.cells[name][first]
            held = "is empty" if value in (None, "") else f"holds {quote(value)}"
            more = f" ({others:,} more like it)" if others else ""
            raise self.error(
                f"Row {self.rows[first]} of column {quote(name)} {held}, which is not {expected}{more}.{cure}"
            )

    def _plain_numbers(self, column: pl.Series) -> pl.Series | None:
        """The quick way, for a column that a program wrote."""
        doubtful = self.conventions.points_may_group or self.conventions.shown.get(column.name) == "comma"
        if column.dtype != pl.String or (doubtful and column.str.contains(".", literal=True).any()):
            return None
        values = column.cast(pl.Float64, strict=False)
        if values.null_count() == column.null_count() or _is_missing(column.filter(values.is_null()).unique()).all():
            return values
        return None

    def _parse(self, name: str, notation: _Notation) -> pl.Series:
        distinct, codes = text.factorize(self.cells[name])
        readings = notation.read(distinct)
        values = readings[self._convention(name, notation, readings, codes)].alias(name)
        unread = distinct.filter(values.is_null())
        stray = distinct.is_in(unread.filter(~_is_missing(unread)).implode()).gather(codes)
        cure = " Correct it, or fit with --categorical or --drop for this column."
        self.refuse(name, stray, f"a {notation.noun}", cure)
        return values.gather(codes)

    def _convention(self, name: str, notation: _Notation, readings: dict[str, pl.Series], codes: pl.Series) -> str:
        """The convention that reads more of the column. A tie that matters needs settling."""
        (one, first), (other, second) = readings.items()
        shown = self.conventions.shown
        if name not in shown and first.null_count() != second.null_count():
            shown[name] = one if first.null_count() < second.null_count() else other
        if settled := shown.get(name) or self.conventions.preferred.get(notation.option):
            return settled
        differ = (first != second).gather(codes)
        if differ.any():
            row, option = int(differ.arg_true()[0]), notation.option
            value = self.cells[name][row]
            raise self.error(
                f"Column {quote(name)} is ambiguous: {quote(value)} in row {self.rows[row]} "
                f"can be read in two ways. Say which with --{option} {one} or --{option} {other}."
            )
        return one


def _commonest_kind(column: pl.Series) -> str:
    if (n_distinct := column.n_unique()) > _MOST_EXAMINED:  # A sample of so varied a column holds enough values.
        column = column.sample(len(column) * _MOST_EXAMINED // n_distinct, seed=0)
    texts, codes = text.factorize(column)
    rows = text.tally(codes, len(texts))
    filled = rows[~_is_missing(texts).to_numpy()].sum()
    is_candidate = texts.str.contains(r"[\d\p{Sc}]")  # "$ -" is a number without a digit.
    texts, rows = texts.filter(is_candidate), rows[is_candidate.to_numpy()]
    for notation in (_NUMBER, _DATE) if 2 * rows.sum() > filled else ():
        first, second = notation.read(texts).values()
        if 2 * rows[(first.is_not_null() | second.is_not_null()).to_numpy()].sum() > filled:
            return notation.noun
    return "text"


def _is_missing(texts: pl.Series) -> pl.Series:
    return text.keys(texts).is_in(text.MISSING_QUANTITY)
