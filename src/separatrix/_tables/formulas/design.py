"""A fitted formula, as data: terms that are products of factors, which are functions of the table's columns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._tables.columns import Column, Entries, NumberColumn, Output, TextColumn, indicators

MOST_OUTPUTS = 5_000

COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
# All that a formula, or a model file, can have computed.
FUNCTIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "negative": np.negative,
    "abs": np.absolute,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "minimum": np.minimum,
    "maximum": np.maximum,
    **COMPARISONS,
}

# By the name of a column: its numbers, or for categories each row's slot. They are arrays, or the tensors of a graph.
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Expression:
    """One of FUNCTIONS applied to `operands`, or the values of `column`, or else the constant `number`."""

    function: str | None = None
    operands: tuple["Expression", ...] = ()
    column: str | None = None
    number: float = 0.0

    def __post_init__(self) -> None:
        is_known = self.function is None or self.function in FUNCTIONS
        if not is_known or len(self.operands) != (FUNCTIONS[self.function].nin if self.function else 0):
            raise ValueError(f"A formula cannot apply {self.function!r} to {len(self.operands)} values.")
        if self.function and (self.column is not None or not any(node.column is not None for node in self.nodes())):
            raise ValueError("A formula applies a function to no column.")

    def evaluate(self, values: Values, functions: Mapping[str, Callable[..., Any]] = FUNCTIONS) -> Any:
        if self.function is None:
            return float(self.number) if self.column is None else values[self.column]
        result = functions[self.function](*(operand.evaluate(values, functions) for operand in self.operands))
        return result.astype(float) if self.function in COMPARISONS else result

    def is_root_of(self, column: str) -> bool:
        is_root = self.function == "sqrt" or (self.function == "**" and 0 < self.operands[1].number < 1)
        return is_root and self.operands[0].column == column

    def nodes(self) -> Iterator["Expression"]:
        yield self
        for operand in self.operands:
            yield from operand.nodes()


@dataclass(frozen=True)
class Basis:
    """Functions that are each a polynomial between `breaks`, and continue their end pieces beyond them.

    `coefficients` has the shape (degree + 1, pieces, width), highest power of (x - break) first.
    """

    breaks: tuple[float, ...]
    width: int
    coefficients: tuple[float, ...]

    def __post_init__(self) -> None:
        size = len(self.breaks) * self.width
        if size <= 0 or not self.coefficients or len(self.coefficients) % size or sorted(self.breaks) != [*self.breaks]:
            raise ValueError("A spline has the wrong number of coefficients, or its knots are out of order.")

    def table(self) -> Array:
        return np.reshape(self.coefficients, (-1, len(self.breaks), self.width))

    def evaluate(self, x: Array) -> Array:
        from scipy.interpolate import PPoly  # Slow to import, and few models have a spline.

        return PPoly.construct_fast(self.table(), np.array([*self.breaks, np.inf]))(x)


@dataclass(frozen=True)
class Factor:
    """A number, or a `basis` of it, or its bins between `edges`, or a column's categories."""

    name: str
    expression: Expression
    basis: Basis | None = None
    edges: tuple[float, ...] = ()  # Each bin includes its upper edge.
    reference: int | None = None  # Among the bins or the slots: the one to omit, if the term does not need them all.

    def sources(self) -> list[str]:
        return [node.column for node in self.expression.nodes() if node.column is not None]

    def categories(self, columns: Mapping[str, Column]) -> TextColumn | None:
        column = columns.get(self.expression.column or "")
        return column if isinstance(column, TextColumn) else None

    def kept_slots(self, columns: Mapping[str, Column]) -> Array | None:
        """Which bins or slots have an output. None if the factor is numeric."""
        if column := self.categories(columns):
            kept = np.array([*(True for _ in column.levels), column.pooled, column.flagged])
        elif self.edges:
            kept = np.ones(len(self.edges) + 1, bool)
        else:
            return None
        return kept & (np.arange(len(kept)) != self.reference)

    def outputs(self, columns: Mapping[str, Column]) -> list[Output]:
        source = self.sources()[0]
        if (kept := self.kept_slots(columns)) is None:
            if self.basis:
                return [Output(f"{self.name}[{j + 1}]", source, "number") for j in range(self.basis.width)]
            is_date = self.expression.column is not None and columns[source].kind == "date"
            return [Output(self.name, source, "date" if is_date else "number")]
        if column := self.categories(columns):
            return list(compress(column.slot_outputs(), kept))
        return [Output(f"{source} {name}", source, "level", name) for name in compress(self.bin_names(), kept)]

    def bin_names(self) -> list[str]:
        ends = [f"{edge:.10g}" for edge in self.edges]
        inner = [f"in ({low}, {high}]" for low, high in pairwise(ends)]
        return [f"<= {ends[0]}", *inner, f"> {ends[-1]}"]

    def entries(self, x: Array, columns: Mapping[str, Column]) -> list[Entries]:
        """`x` holds the values of the expression."""
        if (kept := self.kept_slots(columns)) is not None:
            return [indicators(np.searchsorted(self.edges, x) if self.edges else x, kept)]
        if self.basis:
            return [Entries(place, values) for place, values in enumerate(self.basis.evaluate(x).T)]
        return [Entries(0, x)]


@dataclass(frozen=True)
class Term:
    """The products of one output from each factor, the last factor's changing fastest.

    Those that training never met are not `kept`. Each output is (product - centre) / scale. `means` are
    those of the products in training.
    """

    name: str
    factors: tuple[Factor, ...]
    kept: tuple[bool, ...]
    centres: tuple[float, ...]
    scales: tuple[float, ...]
    means: tuple[float, ...]

    def __post_init__(self) -> None:
        is_scaled = all(map(math.isfinite, self.centres + self.means)) and all(0 < x < math.inf for x in self.scales)
        lengths = {len(self.kept), len(self.centres), len(self.scales), len(self.means)}
        if not (self.factors and is_scaled and len(lengths) == 1):
            raise ValueError(f"The term {self.name!r} cannot be scaled: its values are too large or too small.")

    @property
    def width(self) -> int:
        return sum(self.kept)

    def mean_outputs(self) -> Array:
        return (np.subtract(self.means, self.centres) / self.scales)[np.array(self.kept)]

    def outputs(self, columns: Mapping[str, Column]) -> list[Output]:
        first, *others = dict.fromkeys(source for factor in self.factors for source in factor.sources())
        stepped = any(map(_is_stepped, self.factors))
        products = product(*(factor.outputs(columns) for factor in self.factors))
        outputs = []
        for parts, centre, scale in compress(zip(products, self.centres, self.scales, strict=True), self.kept):
            output = parts[0]
            if len(parts) > 1:
                is_numeric = any(part.role in ("number", "date") for part in parts)
                output = Output(":".join(part.name for part in parts), first, "number" if is_numeric else "level")
            outputs.append(
                Output(output.name, first, output.role, output.level, centre, scale, self.name, tuple(others), stepped)
            )
        return outputs

    def encode(self, products: list[Entries]) -> list[Entries]:
        """From the products of the factors. Only those that have a place of their own in every row are centred."""
        if all(self.kept) and not any(self.centres) and set(self.scales) == {1}:
            return products
        kept = np.array(self.kept)
        moved = np.maximum(np.cumsum(kept, dtype=np.int32) - 1, 0)
        multipliers = kept / np.array(self.scales)
        encoded = []
        for places, values in products:
            if not isinstance(places, int):
                encoded.append(Entries(moved.take(places), values * multipliers.take(places)))
            elif kept[places]:
                encoded.append(Entries(int(moved[places]), (values - self.centres[places]) * multipliers[places]))
        return encoded


class Evaluator(NamedTuple):
    """Factors and their products on the rows of one table. Each factor is computed once."""

    values: Values
    columns: Mapping[str, Column]
    refuse: Callable[[Factor, Array], None]  # Given the rows where a factor is not finite.
    known: dict[Factor, list[Entries]]

    def expression(self, factor: Factor) -> Array:
        with np.errstate(all="ignore"):
            x = factor.expression.evaluate(self.values)
        if factor.expression.function and not np.isfinite(x).all():
            self.refuse(factor, ~np.isfinite(x))
        return x

    def products(self, factors: tuple[Factor, ...]) -> list[Entries]:
        for factor in factors:
            if factor not in self.known:
                self.known[factor] = factor.entries(self.expression(factor), self.columns)
        return reduce(self._times, factors[1:], self.known[factors[0]])

    def _times(self, products: list[Entries], factor: Factor) -> list[Entries]:
        width = width_of(factor, self.columns)
        pairs = product(products, self.known[factor])
        return [Entries(one.places * width + other.places, one.values * other.values) for one, other in pairs]


def width_of(factor: Factor, columns: Mapping[str, Column]) -> int:
    kept = factor.kept_slots(columns)
    return int(kept.sum()) if kept is not None else factor.basis.width if factor.basis else 1


def terms_suit(terms: Sequence[Term], used_columns: Sequence[Column]) -> bool:
    """Whether the terms, which may come from a file, suit the columns."""
    columns = {column.name: column for column in used_columns}
    for term in terms:
        for factor in term.factors:
            used = [columns.get(source) for source in factor.sources()]
            if not used or not all(isinstance(column, NumberColumn | TextColumn) for column in used):
                return False
            if sum(map(bool, [factor.categories(columns), factor.edges, factor.basis])) > 1:
                return False
        if not term.width or math.prod(width_of(factor, columns) for factor in term.factors) != len(term.kept):
            return False
    return True


def _is_stepped(factor: Factor) -> bool:
    return bool(factor.edges) or any(node.function in COMPARISONS for node in factor.expression.nodes())
