"""One input for each column of a table, and their encoding."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._store.onnx.formulas import term_outputs
from separatrix._store.onnx.graph import ROWS, Graph, concatenate, refusal, where
from separatrix._store.onnx.spelling import any_spelling, exactly, numbers_of, spellings_of
from separatrix._tables.categories import missing_beside
from separatrix._tables.columns import NumberColumn, TextColumn, WordColumn
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.formulas.design import Term
from separatrix._tables.quantities import missing_codes
from separatrix._tables.text import quote

_INPUTS = {
    "number": (float, "float64 numbers, NaN where missing."),
    "date": (float, "float64 days since 1970-01-01 in UTC, NaN where missing."),
    "text": (object, "Strings, empty where missing."),
}


def encoded(graph: Graph, encoder: TableEncoder) -> Any:
    for column in encoder.columns_:
        if isinstance(column, WordColumn):
            raise refusal(encoder, f"column {quote(column.name)} is free text, which ONNX cannot split into words")
    inputs = _inputs(graph, [(column.name, column.kind) for column in encoder.columns_])
    columns = list(zip(encoder.columns_, inputs, strict=True))
    parts = (
        _formula(encoder.terms_, columns) if encoder.terms_ else [_plain(column, cells) for column, cells in columns]
    )
    outputs = encoder.outputs_
    return standardised(concatenate(parts), [one.centre for one in outputs], [one.scale for one in outputs])


def standardised(X: Any, centres: Any, scales: Any) -> Any:
    # ONNX Runtime would merge one lone divisor into the next product, in single precision. So it is computed.
    X = X - np.asarray(centres, float)
    return X / (np.asarray(scales, float) if len(scales) > 1 else where(np.isnan(X), 1, float(scales[0])))


def text_columns(model: BaseEstimator) -> dict[int, list[str]]:
    """The categories of each column in which `NaiveBayes` itself reads text."""
    return {
        j: categories
        for group in getattr(model, "groups_", ())
        for j, categories in zip(group["columns"].tolist(), group.get("categories", ()), strict=False)
        if categories and all(isinstance(category, str) for category in categories)
    }


def with_text_numbered(graph: Graph, model: BaseEstimator) -> tuple[Any, Any]:
    """A matrix in which such text is numbered from 1, and the model that takes it."""
    texts = text_columns(model)
    names = list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(model.n_features_in_)]))
    columns = _inputs(graph, [(name, "text" if j in texts else "number") for j, name in enumerate(names)])
    for j, categories in texts.items():
        columns[j] = numbers_of(columns[j], list(map(exactly, categories)), names[j]).astype(float)
    model = copy.deepcopy(model)
    for categories in text_columns(model).values():
        categories[:] = range(1, len(categories) + 1)  # type: ignore[assignment]
    return concatenate(columns), model


def _inputs(graph: Graph, columns: Sequence[tuple[str, str]]) -> list[Any]:
    return [graph.input(name, _INPUTS[kind][0], [ROWS, 1], _INPUTS[kind][1]) for name, kind in columns]


def _formula(terms: Sequence[Term], columns: Sequence[tuple[Any, Any]]) -> list[Any]:
    values = {}
    flags = []
    for column, cells in columns:
        if isinstance(column, TextColumn):
            values[column.name] = _slots(column, cells).astype(float)
        else:
            values[column.name], flag = _filled(column, cells)
            flags += flag
    by_name = {column.name: column for column, _ in columns}
    return [*(term_outputs(term, values, by_name) for term in terms), *flags]


def _plain(column: Any, cells: Any) -> Any:
    if isinstance(column, NumberColumn):
        values, flag = _filled(column, cells)
        return concatenate([values, *flag])
    kept = column.kept_slots()
    if column.coded:
        return _slots(column, cells).look_up(np.where(kept, np.arange(len(kept)), np.nan))
    return (_slots(column, cells) == np.flatnonzero(kept).astype(np.int64)).astype(float)


def _filled(column: NumberColumn, cells: Any) -> tuple[Any, list[Any]]:
    """The values, and the flag of the missing ones if the column has one."""
    missing = np.isnan(cells)
    for code in missing_codes(column.reading):
        missing = missing.apply("Or", cells == code)
    return where(missing, float(column.fill), cells), [missing.astype(float)] if column.flagged else []


def _slots(column: TextColumn, cells: Any) -> Any:
    """As `TextColumn.slots`."""
    absent = any_spelling(("", *missing_beside(column.levels, column.reading.missing)))
    numbers = numbers_of(cells, [*spellings_of(column.levels, column.leeway), absent], column.name)
    size = len(column.levels)
    return numbers.look_up(np.array([size, *range(size), size + 1], np.int64))
