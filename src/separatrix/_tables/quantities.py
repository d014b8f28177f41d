"""Reading a column of numbers or of dates: first by what it shows, and later as training read it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from separatrix._tables import text
from separatrix._tables.cells import Cells
from separatrix._tables.dates import read_dates
from separatrix._tables.description import NOTATIONS, Reading
from separatrix._tables.numbers import read_numbers, signs_of
from separatrix._tables.spellings import TRUTHS

PARSERS = {"number": read_numbers, "date": read_dates}
_OPTIONS = {"number": "decimal", "date": "dates"}
_GROUP_MARKS = {"point": ",", "comma": "."}
_FIRST_LOOK = 10  # Cells. They are enough to show that most columns of text are not plain numbers.
_LARGEST_FRACTION = 2  # A larger number beside percentages has lost its sign.


def describe(cells: Cells, kind: str, missing: tuple[str, ...] | None) -> tuple[Reading, pl.Series]:
    """How the column is written, and its values as Float64 or Datetime, null where one is missing."""
    reading = Reading(kind, missing=missing)
    if (values := _typed(cells, kind)) is not None:
        return reading, _finished(cells, values, reading)
    if (values := _plain(cells, reading, cells.origin.points_may_group())) is not None:
        values = _finished(cells, values, reading)
        notation = cells.origin.decimal or ("point" if cells.has_fractions or _holds_point(cells) else None)
        return replace(reading, notation=notation), values
    parsed = _Parsed.of(cells, reading)
    notation = parsed.likelier() or _implied_notation(cells, kind)
    if notation is None:
        _refuse_ambiguity(cells, kind, parsed.first_ambiguous())
    values = _finished(cells, parsed.values([notation or NOTATIONS[kind][0]], kind), reading)
    if kind == "date":
        return replace(reading, notation=notation), values
    signs = parsed.signs()
    if "%" in signs:
        largest = float(np.abs(values.filter(signs == "%").drop_nulls().to_numpy()).max(initial=0))
        _refuse_lost_percent(cells, signs != "%", values, largest, "like the others")
    grouped = bool(parsed.spellings.str.contains(_GROUP_MARKS[notation or "point"], literal=True).any())
    signs_used = tuple(signs.filter(values != 0).drop_nulls().unique().sort())
    return replace(reading, notation=notation, grouped=grouped, signs=signs_used), values


def read(cells: Cells, reading: Reading, largest: float | None) -> pl.Series:
    """The values under training's reading. `largest` is the greatest magnitude that training saw, if known.

    Where training has a notation, a cell's neighbours can have it refused, but cannot change its value.
    """
    signs = None
    values = _typed(cells, reading.kind)
    if values is None:
        values = _plain(cells, reading, _points_may_group(cells, reading))
    if values is None:
        parsed = _Parsed.of(cells, reading, truths=largest == 1)
        values = parsed.values(_notations_to_try(parsed, reading), reading.kind)
        signs = parsed.signs()
    values = _finished(cells, values, reading)
    if reading.kind == "number" and largest is not None and not cells.origin.options.allow_shift:
        _refuse_other_signs(cells, signs, values, reading, largest)
    return values


def missing_codes(reading: Reading) -> list[float]:
    """The numbers among the user's spellings of a missing value, such as -999."""
    if reading.kind != "number" or not reading.missing:
        return []
    return text.as_text(reading.missing).cast(pl.Float64, strict=False).drop_nulls().to_list()


class _Parsed(NamedTuple):
    """A column's distinct spellings, with their values under each notation."""

    cells: Cells
    spellings: pl.Series
    codes: pl.Series
    by_notation: dict[str, pl.Series]
    missing: tuple[str, ...] | None

    @classmethod
    def of(cls, cells: Cells, reading: Reading, *, truths: bool = False) -> Self:
        """With `truths`, true and false are 1 and 0."""
        spellings, codes = cells.factorized
        legible = text.keys(spellings).replace_strict(TRUTHS, default=spellings) if truths else spellings
        if reading.missing:
            legible = legible.set(text.is_missing(spellings, reading.missing), None)
        return cls(cells, spellings, codes, PARSERS[reading.kind](legible), reading.missing)

    def likelier(self) -> str | None:
        """The notation that reads more of the spellings."""
        (one, first), (other, second) = self.by_notation.items()
        if first.null_count() == second.null_count():
            return None
        return one if first.null_count() < second.null_count() else other

    def needed(self) -> set[str]:
        """The notations without which some spelling could not be read."""
        (one, first), (other, second) = self.by_notation.items()
        alone = {one: first.is_not_null() & second.is_null(), other: second.is_not_null() & first.is_null()}
        return {notation for notation, spellings in alone.items() if spellings.any()}

    def ambiguous(self) -> pl.Series:
        first, second = self.by_notation.values()
        return first != second

    def first_ambiguous(self) -> str | None:
        """Words for the first cell whose value depends on the notation."""
        if not (ambiguous := self.ambiguous()).any():
            return None
        row = int(ambiguous.gather(self.codes).arg_true()[0])
        return f"{text.quote(self.cells.values[row])} in row {self.cells.rows[row]}"

    def values(self, notations: Sequence[str], kind: str) -> pl.Series:
        """Each cell's value under the first notation that reads it."""
        values = pl.select(pl.coalesce(self.by_notation[notation] for notation in notations)).to_series()
        unread = self.spellings.filter(values.is_null())
        strays = unread.filter(~text.is_missing_quantity(unread, self.missing))
        cure = " Correct it, name it with --missing, or fit with --categorical or --drop for this column."
        if len(strays):
            self.cells.refuse(self.spellings.is_in(strays.implode()).gather(self.codes), f"a {kind}", cure)
        return values.gather(self.codes).alias(self.cells.name)

    def signs(self) -> pl.Series:
        return signs_of(self.spellings).gather(self.codes)


def _typed(cells: Cells, kind: str) -> pl.Series | None:
    column = cells.values
    if column.dtype == pl.String:
        return None
    if kind == "date":
        return column if column.dtype in (pl.Date, pl.Datetime) else None
    if column.dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("us")).dt.total_seconds(fractional=True)
    return cells.floats if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null) else None


def _plain(cells: Cells, reading: Reading, points_may_group: bool) -> pl.Series | None:
    """The quick way, for numbers that a program wrote."""
    if reading.kind != "number" or cells.values.dtype != pl.String or (points_may_group and _holds_point(cells)):
        return None
    values = cells.floats
    if values.null_count() == cells.values.null_count():
        return values
    if 2 * values.null_count() > len(values):
        values = cells.values.str.strip_chars().cast(pl.Float64, strict=False)
        if values.null_count() == cells.values.null_count():
            return values
    unread = cells.values.filter(values.is_null()).drop_nulls()
    for some in (unread.head(_FIRST_LOOK), unread):
        if not text.is_missing_quantity(some.unique(), reading.missing).all():
            return None
    return values


def _holds_point(cells: Cells) -> bool:
    return cells.values.dtype == pl.String and bool(cells.values.str.contains(".", literal=True).any())


def _points_may_group(cells: Cells, reading: Reading) -> bool:
    origin = cells.origin
    if origin.options.decimal or not reading.notation:
        return origin.points_may_group()
    shown = {origin.decimal_shown, *origin.needed.get(cells.name, ())}
    return "comma" in shown or (reading.notation == "comma" and origin.format != "sheet")


def _finished(cells: Cells, values: pl.Series, reading: Reading) -> pl.Series:
    """With null for NaN and for the user's codes of a missing number."""
    if reading.kind == "date":
        return values
    if codes := missing_codes(reading):
        values = values.set(values.is_in(codes).fill_null(False), None)
    array = cells.array if values is cells.floats else values.to_numpy()
    if np.count_nonzero(np.isfinite(array)) == len(values) - values.null_count():
        return values
    cells.refuse(values.is_infinite(), "a finite number")
    return values.fill_nan(None)


def _implied_notation(cells: Cells, kind: str) -> str | None:
    return cells.origin.decimal if kind == "number" else cells.origin.options.dates


def _notations_to_try(parsed: _Parsed, reading: Reading) -> list[str]:
    """Both, since a cell that only one can read is certain. The first decides the cells that both can."""
    cells = parsed.cells
    origin = cells.origin
    first = getattr(origin.options, _OPTIONS[reading.kind])
    if first is None:
        needed = origin.needed.setdefault(cells.name, set())
        needed |= parsed.needed()
        if cells.name not in origin.decided and (example := parsed.first_ambiguous()):
            origin.decided[cells.name] = example, _decide(parsed, reading, needed)
        if cells.name in origin.decided:
            example, first = origin.decided[cells.name]
            if first is None or needed - {first}:
                _refuse_ambiguity(cells, reading.kind, example)
    return sorted(NOTATIONS[reading.kind], key=lambda notation: notation != first)


def _decide(parsed: _Parsed, reading: Reading, needed: set[str]) -> str | None:
    """The notation of the cells in doubt: training's, unless it had none or the other columns contradict it."""
    if reading.notation is None or _has_new_mark(parsed, reading):
        return next(iter(needed), None) or _implied_notation(parsed.cells, reading.kind)
    shown_elsewhere = parsed.cells.origin.decimal_shown if reading.kind == "number" and not needed else None
    return reading.notation if shown_elsewhere in (None, reading.notation) else None


def _has_new_mark(parsed: _Parsed, reading: Reading) -> bool:
    """Whether the cells in doubt all have a mark that training never met, so that it has nothing to say of them."""
    if reading.notation not in _GROUP_MARKS or reading.grouped:
        return False
    origin = parsed.cells.origin
    if reading.notation == "point" and (origin.layout.separator == "," or origin.format == "typed"):
        return False
    in_doubt = parsed.spellings.filter(parsed.ambiguous())
    return bool(in_doubt.str.contains(_GROUP_MARKS[reading.notation], literal=True).all())


def _refuse_ambiguity(cells: Cells, kind: str, example: str | None) -> None:
    if example:
        choices = " or ".join(f"--{_OPTIONS[kind]} {notation}" for notation in NOTATIONS[kind])
        raise cells.error(f"is ambiguous: {example} can be read in two ways. Say which with {choices}.")


def _refuse_other_signs(
    cells: Cells, signs: pl.Series | None, values: pl.Series, reading: Reading, largest: float
) -> None:
    """`signs` is None if no cell has one."""
    cure = " If it is meant so, use --allow-shift."
    if reading.signs == ("%",):
        is_bare = values.is_not_null() if signs is None else signs != "%"
        if cells.values.dtype == pl.String and cells.origin.format != "sheet":
            cells.refuse(is_bare & (values != 0), "a percentage, as in training", cure)
        else:  # A stored number has no sign, and 5% is 0.05.
            _refuse_lost_percent(cells, is_bare, values, largest, "as in training", cure)
    if signs is None:
        return
    if "%" not in reading.signs and largest > _LARGEST_FRACTION:
        cells.refuse((signs == "%") & (values != 0), "a number without a percent sign, as in training", cure)
    if currencies := [sign for sign in reading.signs if sign not in ("", "%")]:
        is_other = ~signs.is_in([*reading.signs, "", "%"]) & (values != 0)
        cells.refuse(is_other, f"in {' or '.join(currencies)}, as in training", cure)


def _refuse_lost_percent(
    cells: Cells, is_bare: pl.Series, values: pl.Series, largest: float, like: str, cure: str = ""
) -> None:
    limit = _LARGEST_FRACTION * max(largest, 1)
    cells.refuse(is_bare & (values.abs() > limit), f"a percentage, {like}", cure)
