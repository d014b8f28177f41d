"""The terms of a fitted formula."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from separatrix._tables.columns import Column
from separatrix._tables.formulas.design import FUNCTIONS, Basis, Factor, Term, Values, width_of

_FUNCTIONS: Mapping[str, Callable[..., Any]] = FUNCTIONS | {
    "log1p": lambda x: np.log(1.0 + x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "sin": lambda x: x.apply("Sin"),
    "cos": lambda x: (x + math.pi / 2).apply("Sin"),  # ONNX Runtime has no cosine in double precision.
    "<=": lambda x, y: np.greater_equal(y, x),
    "!=": lambda x, y: np.equal(x, y).apply("Not"),
}


def term_outputs(term: Term, values: Values, columns: Mapping[str, Column]) -> Any:
    """Before they are centred and scaled. `values` has a tensor of one column for each of the table's."""
    parts = [(_factor_outputs(factor, values, columns), width_of(factor, columns)) for factor in term.factors]
    products, _ = reduce(_times, parts)
    return products.take(np.flatnonzero(term.kept))


def _times(first: tuple[Any, int], second: tuple[Any, int]) -> tuple[Any, int]:
    left, right = np.divmod(np.arange(first[1] * second[1]), second[1])
    return first[0].take(left) * second[0].take(right), len(left)


def _factor_outputs(factor: Factor, values: Values, columns: Mapping[str, Column]) -> Any:
    x = factor.expression.evaluate(values, _FUNCTIONS)
    if (kept := factor.kept_slots(columns)) is None:
        return _polynomials(factor.basis, x) if factor.basis else x
    slots = (x > np.array(factor.edges)).astype(float).reduce("Sum") if factor.edges else x
    return (slots == np.flatnonzero(kept).astype(float)).astype(float)


def _polynomials(basis: Basis, x: Any) -> Any:
    """By Horner's rule, on the piece that each row falls in."""
    breaks = np.array(basis.breaks)
    starts = np.append(breaks[1:], np.inf)
    piece = (x >= starts).astype(float).reduce("Sum", keepdims=False).astype(np.int64)
    offset = x - piece.look_up(breaks[:, None])
    return reduce(lambda total, next_power: total * offset + next_power, map(piece.look_up, basis.table()))
