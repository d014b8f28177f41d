"""Fitting a formula's terms to the training rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._tables.columns import Column, Entries, TextColumn
from separatrix._tables.formulas.design import MOST_OUTPUTS, Evaluator, Factor, Term, width_of
from separatrix._tables.formulas.syntax import Written, categorical_in, column_of, columns_in, target_of, terms_of
from separatrix._tables.profiles import mean_and_variance
from separatrix._tables.table import Table
from separatrix._tables.text import quote


class Specification(NamedTuple):
    """A formula, read against the names of a table's columns."""

    terms: list[tuple[Written, ...]]
    spelling: dict[str, str]  # The table's, of each name in the formula.
    named: set[str]  # The columns that are written out, and not only meant by a dot.
    categorical: set[str]

    @classmethod
    def of(cls, formula: str, table: Table, available: Sequence[str]) -> Self:
        target = (target_of(formula) or "").casefold()
        terms = terms_of(formula, [name for name in available if name.casefold() != target])
        names = list(dict.fromkeys(_names_in(terms)))
        spelling = {name: table.find([name])[0] for name in names}
        if unavailable := [name for name in names if spelling[name] not in available]:
            raise table.error(f"The formula uses {quote(unavailable[0])}, which is dropped or is no predictor.")
        written_out = _names_in(terms_of(formula, [])) if "." in formula else names
        categorical = {spelling[name] for term in terms for factor in term for name in categorical_in(factor)}
        return cls(terms, spelling, {spelling[name] for name in written_out if name in spelling}, categorical)


def fit_terms(specification: Specification, rows: Evaluator, weights: Array | None, *, scale: bool) -> tuple[Term, ...]:
    """Free text, and any column that a dot brought in and the encoder left out, has no term."""
    from separatrix._tables.formulas.factors import FactorFitter  # It imports SciPy's splines, which is slow.

    spelling = specification.spelling
    terms = [term for term in specification.terms if _has_term(term, spelling, rows.columns)]
    if not terms:
        raise ValueError("The formula has no term of numbers or categories.")
    fitter = FactorFitter(rows, weights, spelling)
    factors: dict[str, Factor] = {}
    for written in (written for term in terms for written in term):
        try:
            factors[written.name] = factors.get(written.name) or fitter.fit(written)
        except (ValueError, RecursionError, OverflowError) as error:
            raise ValueError(f"In the formula's {quote(written.name)}: {error}") from None
    coded = list(_coded(terms, factors))
    widths = [math.prod(width_of(factor, rows.columns) for factor in product) for _, product in coded]
    if sum(widths) > MOST_OUTPUTS:
        raise ValueError(f"The formula makes {sum(widths):,} columns, and the limit is {MOST_OUTPUTS:,}.")
    fitted = [
        _scaled(name, product, width, rows, weights, scale)
        for (name, product), width in zip(coded, widths, strict=True)
        if width
    ]
    return tuple(term for term in fitted if term.width)


def with_references(columns: Sequence[Column], terms: Sequence[Term]) -> tuple[Column, ...]:
    """Each column of categories with the reference level that its first term omits."""
    factors = (factor for term in reversed(terms) for factor in term.factors if factor.reference is not None)
    slots = {factor.expression.column: factor.reference for factor in factors}
    return tuple(
        replace(column, reference=None if (slot := slots.get(column.name)) is None else column.levels[slot])
        if isinstance(column, TextColumn)
        else column
        for column in columns
    )


def _names_in(terms: list[tuple[Written, ...]]) -> Iterator[str]:
    return (name for term in terms for factor in term for name in columns_in(factor.tree))


def _has_term(term: tuple[Written, ...], spelling: Mapping[str, str], columns: Mapping[str, Column]) -> bool:
    used = [columns.get(spelling[name]) for name in _names_in([term])]
    is_bare = len(term) == 1 and column_of(term[0].tree) is not None
    return all(column is not None and not (is_bare and column.kind == "words") for column in used)


def _coded(terms: list[tuple[Written, ...]], factors: Mapping[str, Factor]) -> Iterator[tuple[str, tuple[Factor, ...]]]:
    """Each term as products in which a factor omits its reference only if earlier terms make up for it.

    formulaic works that out on a table of stand-ins, which need only be numeric or categorical as the factors are.
    """
    import pandas as pd
    from formulaic import Formula

    stand_in = {name: f"x{number}" for number, name in enumerate(factors)}
    factor_of = {stand_in[name]: factor for name, factor in factors.items()}
    numbers = [0.0, 1.0]
    levels = pd.Categorical(["a", "b"])
    frame = pd.DataFrame({name: numbers if factor.reference is None else levels for name, factor in factor_of.items()})
    formula = Formula(["1", *(":".join(stand_in[factor.name] for factor in term) for term in terms)], _ordering="none")
    structure = formula.get_model_matrix(frame, output="numpy").model_spec.structure
    for term, (_, products, _) in zip(terms, structure[1:], strict=True):
        for product in products:
            parts = [(factor_of[part.factor.expr], part.reduced) for part in product.factors]
            coded = tuple(factor if reduced else replace(factor, reference=None) for factor, reduced in parts)
            yield ":".join(factor.name for factor in term), coded


def _scaled(
    name: str, factors: tuple[Factor, ...], width: int, rows: Evaluator, weights: Array | None, scale: bool
) -> Term:
    """Numbers are standardised. Times a category they are only divided by their spread, so that zeros stay zeros."""
    kept = np.zeros(width, bool)
    centres = np.zeros(width)
    scales = np.ones(width)
    means = np.zeros(width)
    for places, values in rows.products(factors):
        if isinstance(places, int):
            kept[places] = True
            centres[places], scales[places] = _mean_and_spread(values, weights)
            means[places] = centres[places]
            continue
        total = len(values) if weights is None else weights.sum()
        means += np.bincount(places, values if weights is None else values * weights, width) / total
        is_used = values != 0
        used_places = np.flatnonzero(np.bincount(places[is_used], minlength=width))
        kept[used_places] = True
        if values.dtype != bool and used_places.size:
            scales[used_places] = _spread_where_used(Entries(places, values), is_used, weights)
    if not scale:
        centres = np.zeros(width)
        scales = np.ones(width)
    return Term(name, factors, tuple(kept.tolist()), *(tuple(values.tolist()) for values in (centres, scales, means)))


def _spread_where_used(entries: Entries, is_used: Array, weights: Array | None) -> float:
    """The root mean square, which unlike the standard deviation cannot vanish, as it would for 0s and 1s."""
    return math.sqrt(np.average(entries.values[is_used] ** 2, weights=None if weights is None else weights[is_used]))


def _mean_and_spread(values: Array, weights: Array | None) -> tuple[float, float]:
    mean, variance = mean_and_variance(values, weights)
    return mean, 1.0 if values.min() == values.max() else math.sqrt(variance)
