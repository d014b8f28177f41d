"""One input for each column of a table, and their encoding."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from separatrix._store.onnx.graph import ROWS, Graph, concatenate, where
from separatrix._store.onnx.spelling import any_spelling, exactly, numbers_of
from separatrix._tables import text
from separatrix._tables.columns import NumberColumn, TextColumn
from separatrix._tables.encoder import TableEncoder

_INPUTS = {
    "number": (float, "float64 numbers, NaN where missing."),
    "date": (float, "float64 days since 1970-01-01 in UTC, NaN where missing."),
    "text": (object, "Strings, empty where missing."),
}


def encoded(graph: Graph, encoder: TableEncoder) -> Any:
    inputs = _inputs(graph, [(column.name, column.kind) for column in encoder.columns_])
    parts = [
        _categories(column, cells) if isinstance(column, TextColumn) else _numbers(column, cells)
        for column, cells in zip(encoder.columns_, inputs, strict=True)
    ]
    outputs = encoder.outputs_
    return standardised(concatenate(parts), [one.centre for one in outputs], [one.scale for one in outputs])


def standardised(X: Any, centres: Any, scales: Any) -> Any:
    # ONNX Runtime would merge one lone divisor into the next product, in single precision. So it is computed.
    X = X - np.asarray(centres, float)
    return X / (np.asarray(scales, float) if len(scales) > 1 else where(np.isnan(X), 1, float(scales[0])))


def text_columns(model: Any) -> dict[int, list[str]]:
    """The categories of each column in which `NaiveBayes` itself reads text."""
    return {
        j: categories
        for group in getattr(model, "groups_", ())
        for j, categories in zip(group["columns"].tolist(), group.get("categories", ()), strict=False)
        if categories and all(isinstance(category, str) for category in categories)
    }


def with_text_numbered(graph: Graph, model: Any) -> tuple[Any, Any]:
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


def _numbers(column: NumberColumn, cells: Any) -> Any:
    missing = np.isnan(cells)
    return concatenate(
        [where(missing, float(column.fill), cells), *([missing.astype(float)] if column.flagged else [])]
    )


def _categories(column: TextColumn, cells: Any) -> Any:
    patterns = [any_spelling(text.MISSING), *(any_spelling([level]) for level in column.levels)]
    numbers, unlisted, missing = numbers_of(cells, patterns, column.name), 0, 1
    size = len(column.levels)
    if column.coded:
        rare, absent = size if column.pooled else np.nan, size + 1 if column.flagged else np.nan
        codes = [np.nan if level == column.reference else code for code, level in enumerate(column.levels)]
        return numbers.look_up(np.array([rare, absent, *codes], float))
    kept = [number for number, level in enumerate(column.levels, 2) if level != column.reference]
    return (numbers == np.array(kept + [unlisted] * column.pooled + [missing] * column.flagged, np.int64)).astype(float)
