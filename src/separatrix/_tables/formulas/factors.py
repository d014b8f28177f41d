"""Fitting one factor of a formula to the training rows: its knots, its bins, its centre."""

import ast
import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.columns import Column, NumberColumn, TextColumn
from separatrix._tables.formulas import bases
from separatrix._tables.formulas.design import FUNCTIONS, Basis, Evaluator, Expression, Factor
from separatrix._tables.formulas.syntax import (
    ALIASES,
    BASES,
    BINNINGS,
    CATEGORICAL,
    SCALINGS,
    Written,
    column_of,
    dotted,
    function_of,
    not_offered,
    reference_in,
)
from separatrix._tables.profiles import mean_and_variance

_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_CONNECTIVES: dict[type, str] = {ast.BitAnd: "minimum", ast.BitOr: "maximum"}  # Of conditions, which are 0 or 1.
_CONSTANTS = {"TRUE": True, "FALSE": False, "np.inf": np.inf, "Inf": np.inf}
_HIGHEST_DEGREE = 10
_MOST_PIECES = 100


@dataclass(frozen=True)
class FactorFitter:
    rows: Evaluator  # Those of positive weight.
    weights: Array | None
    spelling: Mapping[str, str]  # The table's, of each name in the formula.

    def fit(self, written: Written) -> Factor:
        """With the reference that it would omit."""
        name, tree = written
        function = function_of(tree)
        if isinstance(tree, ast.Call) and function in CATEGORICAL:
            return self._categories(name, self._column(_inside_categorical(tree)), reference_in(tree, _literal))
        if column_of(tree) is not None and isinstance(column := self._column(tree), TextColumn):
            return self._categories(name, column, None)
        if not (isinstance(tree, ast.Call) and tree.args and function in (*BASES, *BINNINGS)):
            return _with_columns(Factor(name, self._expression(tree)))
        factor = _with_columns(Factor(name, self._expression(tree.args[0])))
        x = self.rows.expression(factor)
        fitted = _call(getattr(self, f"_{function}"), x, tree)
        if isinstance(fitted, Basis):
            return Factor(name, factor.expression, basis=fitted)
        return Factor(name, factor.expression, edges=_occupied(fitted, x), reference=0)

    def _column(self, tree: ast.expr) -> Column:
        if (name := column_of(tree)) is None:
            raise ValueError("Only a column can be made categorical. For ranges of a number, use cut.")
        column = self.rows.columns[self.spelling[name]]
        if column.kind == "words":
            raise ValueError(f"Column {text.quote(name)} is free text, which can only be a term by itself.")
        return column

    def _categories(self, name: str, column: Column, level: object) -> Factor:
        if not isinstance(column, TextColumn):
            raise ValueError(f"Column {text.quote(column.name)} cannot be both numbers and categories.")
        if level is None:
            counts = np.bincount(self.rows.values[column.name], self.weights, len(column.levels))
            reference = int(counts[: len(column.levels)].argmax())
        else:
            reference = _slot_of(level, column)
        return Factor(name, Expression(column=column.name), reference=reference)

    def _expression(self, tree: ast.expr) -> Expression:
        if column_of(tree) is not None:
            if not isinstance(column := self._column(tree), NumberColumn):
                raise ValueError(
                    f"Column {text.quote(column.name)} holds categories. If they are numbers, name it in numeric."
                )
            return Expression(column=column.name)
        match tree:
            case ast.Constant(value=int(number) | float(number)):
                return Expression(number=float(number))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _applied("negative", self._expression(operand))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                return _applied(_OPERATORS[type(operator)], self._expression(left), self._expression(right))
            case ast.BinOp(left=left, op=operator, right=right) if _is_condition(tree):
                return _applied(_CONNECTIVES[type(operator)], self._expression(left), self._expression(right))
            case ast.Compare(comparators=[ast.BinOp(op=ast.BitAnd() | ast.BitOr()), *_]):
                raise ValueError("Put each comparison in brackets, as in I((age > 50) & (smokes == 1)).")
            case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in _OPERATORS:
                return self._comparison(_OPERATORS[type(operator)], left, right)
            case ast.Call(args=[_, *_] as arguments, keywords=[]):
                return self._function(function_of(tree) or "", [self._expression(one) for one in arguments])
        raise not_offered(ast.unparse(tree))

    def _comparison(self, operator: str, left: ast.expr, right: ast.expr) -> Expression:
        column = self._column(left) if column_of(left) is not None else None
        if isinstance(column, TextColumn) and operator in ("==", "!="):
            return _applied(
                operator, Expression(column=column.name), Expression(number=_slot_of(_literal(right), column))
            )
        return _applied(operator, self._expression(left), self._expression(right))

    def _function(self, name: str, operands: list[Expression]) -> Expression:
        if name == "I" and len(operands) == 1:
            return operands[0]
        if name == "square" and len(operands) == 1:
            return _applied("**", operands[0], Expression(number=2.0))
        if name == "clip" and len(operands) == 3:
            return _applied("minimum", _applied("maximum", *operands[:2]), operands[2])
        if name in SCALINGS and len(operands) == 1:
            x = self.rows.expression(_with_columns(Factor(name, operands[0])))
            mean, variance = mean_and_variance(x, self.weights)
            centred = _applied("-", operands[0], Expression(number=mean))
            if name == "center":
                return centred
            n_rows = len(x) if self.weights is None or self.weights.sum() < len(x) else self.weights.sum()
            spread = math.sqrt(variance * n_rows / max(n_rows - 1, 1))  # The sample's, as in R.
            return _applied("/", centred, Expression(number=spread or 1.0))
        if ALIASES.get(name, name) not in FUNCTIONS:
            raise not_offered(name)
        return _applied(ALIASES.get(name, name), *operands)

    def _bs(
        self,
        x: Array,
        df: int | None = None,
        knots: list[float] | None = None,
        degree: int = 3,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
    ) -> Basis:
        _require_whole("degree", degree, 1, _HIGHEST_DEGREE)
        n_inner = 0 if df is None else _require_whole("df", df, degree, _MOST_PIECES) - degree
        inner = bases.inner_quantiles(x, self.weights, n_inner) if knots is None else knots
        return bases.b_splines(_knots(x, inner, lower_bound, upper_bound), degree)

    def _ns(self, x: Array, df: int = 1, knots: list[float] | None = None) -> Basis:
        n_inner = _require_whole("df", df, 1, _MOST_PIECES) - 1
        return bases.natural_splines(
            _knots(x, bases.inner_quantiles(x, self.weights, n_inner) if knots is None else knots)
        )

    def _cr(self, x: Array, df: int = 3, knots: list[float] | None = None, constraints: str | None = None) -> Basis:
        """As in patsy: knots are quantiles of distinct values, and df counts the intercept if not constrained."""
        n_inner = _require_whole("df", df, 2, _MOST_PIECES) - (1 if constraints else 2)
        return bases.natural_splines(
            _knots(x, bases.inner_quantiles(np.unique(x), None, n_inner) if knots is None else knots)
        )

    def _poly(self, x: Array, degree: int = 1, raw: bool = False) -> Basis:
        if _require_whole("degree", degree, 1, _HIGHEST_DEGREE) >= len(np.unique(x)):
            raise ValueError("The degree must be less than the number of different values.")
        return bases.powers(degree) if raw else bases.orthogonal_polynomials(x, self.weights, degree)

    def _cut(self, x: Array, breaks: int | list[float] | None = None, bins: int | list[float] | None = None) -> Array:
        """A number of equal widths, or the edges."""
        breaks = bins if breaks is None else breaks
        if isinstance(breaks, list):
            return np.array(breaks, float)
        return np.linspace(x.min(), x.max(), _require_whole("The number of bins", breaks, 2, _MOST_PIECES) + 1)[1:-1]

    def _qcut(self, x: Array, q: int) -> Array:
        return bases.inner_quantiles(x, self.weights, _require_whole("The number of bins", q, 2, _MOST_PIECES) - 1)


def _inside_categorical(call: ast.Call) -> ast.expr:
    """The x of C(x, ...), and of R's relevel(factor(x), ...)."""
    match call.args:
        case [ast.Call(args=[inner], keywords=[]) as first, *_] if function_of(first) in CATEGORICAL:
            return inner
    return call.args[0] if call.args else call


def _is_condition(tree: ast.expr) -> bool:
    """A comparison, or several joined by & and |."""
    if isinstance(tree, ast.BinOp):
        return type(tree.op) in _CONNECTIVES and _is_condition(tree.left) and _is_condition(tree.right)
    return isinstance(tree, ast.Compare)


def _applied(function: str, *operands: Expression) -> Expression:
    """Arithmetic on constants is done at once."""
    if len(operands) != FUNCTIONS[function].nin:
        raise ValueError(f"{function} takes {text.counted(FUNCTIONS[function].nin, 'value')}.")
    if any(operand.function or operand.column is not None for operand in operands):
        return Expression(function, operands)
    with np.errstate(all="ignore"):
        return Expression(number=float(FUNCTIONS[function](*(operand.number for operand in operands))))


def _with_columns(factor: Factor) -> Factor:
    if not factor.sources():
        raise ValueError("It uses no column.")
    return factor


def _call(method: Any, x: Array, tree: ast.Call) -> Basis | Array:
    arguments = [x, *map(_literal, tree.args[1:])]
    keywords = {str(keyword.arg): _literal(keyword.value) for keyword in tree.keywords}
    signature = inspect.signature(method)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        raise ValueError(f"{function_of(tree)} takes {', '.join(signature.parameters)}.") from None
    return method(*arguments, **keywords)


def _literal(tree: ast.expr) -> Any:
    """A number, a text, True or False, or a list of numbers, which may be written c(1, 2) as in R."""
    match tree:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand) if isinstance(value := _literal(operand), int | float):
            return -value
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Call(func=ast.Name(id="c"), args=items):
            if all(isinstance(value, int | float) for value in map(_literal, items)):
                return list(map(_literal, items))
    if dotted(tree) in _CONSTANTS:
        return _CONSTANTS[dotted(tree) or ""]
    raise ValueError(f"{text.quote(ast.unparse(tree))} is not a number, a quoted text or a list of numbers.")


def _slot_of(level: object, column: TextColumn) -> int:
    (slot,) = text.positions(text.as_text([level]), text.as_text(column.levels))
    if slot < 0:
        raise ValueError(f"There is no level {text.quote(level)}. The levels are {text.listing(column.levels)}.")
    return int(slot)


def _knots(x: Array, inner: Any, lower: float | None = None, upper: float | None = None) -> Array:
    ends = [x.min() if lower is None else lower, x.max() if upper is None else upper]
    knots = np.insert(np.array(ends, float), 1, np.sort(np.ravel(np.array(inner, float))))
    if not (np.diff(knots) > 0).all() or len(knots) > _MOST_PIECES + 1:
        listed = ", ".join(f"{knot:.6g}" for knot in knots[:_HIGHEST_DEGREE])
        raise ValueError(f"The knots ({listed}) must differ and lie within the values. Lower df, or list the knots.")
    return knots


def _occupied(edges: Array, x: Array) -> tuple[float, ...]:
    """The edges between bins that have rows. An empty bin joins its neighbour."""
    edges = np.unique(edges[np.isfinite(edges)])
    occupied = np.flatnonzero(np.bincount(edges.searchsorted(x)))
    if len(occupied) < 2:
        raise ValueError("Every row falls in the same bin.")
    return tuple(edges[occupied[:-1]].tolist())


def _require_whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return value
