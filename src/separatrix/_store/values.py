"""Parameters and fitted attributes as JSON, with their numeric arrays set apart.

Every JSON object has one key, which says what kind of value it stands for.
"""

import math
import sys
from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import scipy  # Its `stats` is slow to import, and so is left to load on first use.
import scipy.sparse as sp

from separatrix._runtime.arrays import Array
from separatrix._store.container import DTYPES
from separatrix._store.records import is_record, record_named

_field_types = cache(get_type_hints)
_SPARSE = {"csr_array": sp.csr_array, "csr_matrix": sp.csr_matrix}
_TEXT_BUDGET = 1 << 26  # Characters in all fixed-width arrays, where one long text widens every other.


class UnstorableError(ValueError):
    """A value that only code could describe."""


def encode(value: Any, arrays: list[Array]) -> Any:
    """The JSON for a value. Its arrays are appended to `arrays`."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays) for item in values]

    match value:
        case np.generic():
            return encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case Mapping():
            return {"dict": [each(pair) for pair in value.items()]}
        case np.ndarray() if value.dtype.newbyteorder("<").str in DTYPES:
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case np.ndarray() if value.ndim == 1 and value.dtype.kind in "UO":
            return {"texts" if value.dtype.kind == "U" else "objects": each(value.tolist())}
        case sp.csr_array() | sp.csr_matrix():
            canonical = value.copy()
            canonical.sum_duplicates()
            parts = [canonical.data, canonical.indices, canonical.indptr, list(value.shape)]
            return {"csr_array" if isinstance(value, sp.csr_array) else "csr_matrix": each(parts)}
    if is_record(value):
        return {type(value).__name__: {name: encode(field, arrays) for name, field in vars(value).items()}}
    family = getattr(value, "dist", None)
    name = getattr(family, "name", "")
    if isinstance(family, scipy.stats.rv_continuous) and type(family) is type(getattr(scipy.stats, name, None)):
        return {"distribution": each([name, value.args, value.kwds])}
    raise UnstorableError("a callable" if callable(value) else f"a {type(value).__name__}")


class Decoder:
    """The inverse of `encode`. It builds only the types named here and in `records`, and uses each array once."""

    def __init__(self, arrays: list[Array]) -> None:
        self.arrays = dict(enumerate(arrays))
        self.text_budget = _TEXT_BUDGET

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if record := record_named(kind):
            return _record(record, {name: self(field) for name, field in content.items()})
        content = self(content)
        match kind:
            case "float":
                return float(content)
            case "tuple":
                return tuple(content)
            case "dict":
                return dict(content)
            case "array":
                return self.arrays.pop(content)
            case "texts":
                return self._texts(content)
            case "objects":
                return np.fromiter(content, object)
            case "distribution":
                return _distribution(*content)
        return _SPARSE[kind](*_checked_csr(*content))

    def _texts(self, texts: list[str]) -> Array:
        self.text_budget -= len(texts) * max(map(len, texts), default=0)
        if self.text_budget < 0 or not _fits(texts, list[str]):
            raise ValueError("an array of text is too large, or is not text")
        return np.array(texts, str)


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    for name, hint in _field_types(kind).items():
        if not _fits(fields[name], hint):
            raise ValueError(f"{kind.__name__}'s {name} has the wrong type")
    return kind(**fields)


def _fits(value: Any, hint: Any) -> bool:
    if get_origin(hint) is UnionType:
        return any(_fits(value, one) for one in get_args(hint))
    if get_origin(hint) in (tuple, list):
        return isinstance(value, get_origin(hint)) and all(_fits(item, get_args(hint)[0]) for item in value)
    if hint is float and isinstance(value, int):
        return abs(value) <= sys.float_info.max
    return isinstance(value, hint)


def _distribution(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    family = vars(scipy.stats).get(name)
    if not isinstance(family, scipy.stats.rv_continuous) or not _fits([*args, *keywords.values()], list[float]):
        raise ValueError("a link is not a continuous distribution of scipy.stats")
    return family(*args, **keywords)


def _checked_csr(data: Array, indices: Array, starts: Array, shape: list[int]) -> tuple[Any, tuple[int, int]]:
    """Compiled loops, SciPy's too, trust these indices, so they are checked with NumPy alone."""
    n_rows, n_columns = shape
    well_formed = (
        _fits(shape, list[int])
        and (data.dtype.kind, indices.dtype.kind, starts.dtype.kind) == ("f", "i", "i")
        and starts.shape == (n_rows + 1,)
        and data.shape == indices.shape == (starts[-1],)
        and starts[0] == 0
        and (starts[1:] >= starts[:-1]).all()
        and ((indices >= 0) & (indices < n_columns)).all()
        and np.isin(np.flatnonzero(indices[1:] <= indices[:-1]) + 1, starts).all()  # Sorted within each row.
    )
    if not well_formed:
        raise ValueError("a sparse matrix has indices out of order or out of range")
    return (data, indices, starts), (n_rows, n_columns)
