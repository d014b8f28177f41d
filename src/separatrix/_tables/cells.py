"""The cells of one column as they were found, and the file that they came from."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._tables.description import Layout
from separatrix._tables.numbers import decimal_mark_shown
from separatrix._tables.options import ReadOptions
from separatrix._tables.text import factorize, quote

_CORNER = 200  # The rows and columns that are searched for a file's decimal mark.


@dataclass
class Origin:
    """What is known of one file. Its batches share this, so that they are read alike."""

    format: str  # "text", "sheet", or "typed" for Parquet and data frames.
    options: ReadOptions
    layout: Layout
    decimal_shown: str | None  # By the first rows of all columns.
    index: tuple[str, ...] = ()  # The columns in which pandas stored its index.
    numbered: dict[str, pl.DataType] = field(default_factory=dict)  # Its categoricals of numbers, with their types.
    orders: dict[str, list[str] | None] = field(default_factory=dict)  # Of its ordered categoricals of labels.
    # By column: the notations that some cell so far has needed; and the first cell that both could read, in words,
    # with the notation that it was given.
    needed: dict[str, set[str]] = field(default_factory=dict)
    decided: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: pl.DataFrame, format: str, options: ReadOptions, layout: Layout) -> Self:
        texts = [column for column in cells[:_CORNER, :_CORNER] if column.dtype == pl.String]
        return cls(format, options, layout, decimal_mark_shown(pl.concat(texts)) if texts else None)

    @property
    def decimal(self) -> str | None:
        """The mark of a column that does not show its own."""
        return self.options.decimal or self.decimal_shown or ("point" if self.layout.separator == "," else None)

    def points_may_group(self) -> bool:
        """Whether 1.234 could be a thousand and more."""
        return self.decimal == "comma" or (not self.decimal and self.layout.separator == ";")


@dataclass(frozen=True)
class Cells:
    """`rows` holds the number by which the user knows each cell's row."""

    values: pl.Series
    rows: Array
    origin: Origin
    source: str

    @property
    def name(self) -> str:
        return self.values.name

    @cached_property
    def floats(self) -> pl.Series:
        """The numbers that are written as a program writes them, and null for any other cell."""
        return self.values.cast(pl.Float64, strict=False)

    @cached_property
    def array(self) -> Array:
        """`floats`, with NaN for null."""
        return self.floats.to_numpy()

    @cached_property
    def factorized(self) -> tuple[pl.Series, pl.Series]:
        """The distinct values as text, and each row's position among them."""
        self.refuse_structures()
        return factorize(self.values)

    @cached_property
    def has_fractions(self) -> bool:
        """Among `floats`."""
        first = float(self.array[0]) if len(self.array) else 0.0
        return (math.isfinite(first) and not first.is_integer()) or bool((np.floor(self.array) < self.array).any())

    def error(self, predicate: str) -> ValueError:
        return ValueError(f"{self.source}: Column {quote(self.name)} {predicate}")

    def refuse_structures(self) -> None:
        dtype = self.values.dtype
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            raise self.error(f"holds {dtype} values. Leave it out with --drop.")

    def refuse(self, wrong: pl.Series, expected: str, cure: str = "") -> None:
        """Raise an error that names the first wrong cell, if there is one."""
        if wrong.any():
            first = int(wrong.arg_true()[0])
            value = self.values[first]
            held = "is empty" if value in (None, "") else f"holds {quote(value)}"
            others = int(wrong.sum()) - 1
            more = f" ({others:,} more like it)" if others else ""
            raise ValueError(
                f"{self.source}: Row {self.rows[first]} of column {quote(self.name)} {held}, "
                f"which is not {expected}{more}.{cure}"
            )
