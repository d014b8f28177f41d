"""The words in which a model declares its fitted attributes.

A shape is a string of sizes, such as "K d", and "|" separates alternatives. "" is a single number.
K is the number of classes and d of columns. `scores` is 1 for two classes and else K, and `pairs`
is K(K-1)/2. Any other name takes the size that it first meets, and must then keep it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.sparsity import stored_values
from separatrix._store.records import is_record

Sizes = dict[str, int]


class Field(NamedTuple):
    """A test of one attribute, with the words that finish "coef_ is not ..."."""

    description: str
    allows: Callable[[Any, Sizes], bool]
    required: bool = True

    def __or__(self, other: "Field") -> "Field":
        description = f"{self.description} or {other.description}"
        return Field(description, lambda value, sizes: self.allows(value, sizes) or other.allows(value, sizes))


def sizes_of(n_classes: int, n_columns: int) -> Sizes:
    scores = 1 if n_classes == 2 else n_classes
    pairs = n_classes * (n_classes - 1) // 2
    return {"K": n_classes, "K-1": n_classes - 1, "d": n_columns, "scores": scores, "pairs": pairs}


def floats(shapes: str, *, sparse: bool = False, finite: bool = True) -> Field:
    def allows(value: Any, sizes: Sizes) -> bool:
        entries = stored_values(value) if sparse else value
        if not isinstance(entries, np.ndarray | np.floating | float):
            return False
        is_float = np.asarray(entries).dtype in (np.float32, np.float64)
        return is_float and _has_shape(value, shapes, sizes) and (not finite or bool(np.isfinite(entries).all()))

    return Field(f"{'finite ' if finite else ''}numbers of shape ({shapes})", allows)


def counts(shapes: str) -> Field:
    def allows(value: Any, sizes: Sizes) -> bool:
        is_whole = isinstance(value, np.ndarray | np.integer | int) and np.asarray(value).dtype.kind in "iu"
        return is_whole and _has_shape(value, shapes, sizes) and bool((np.asarray(value) >= 0).all())

    return Field(f"counts of shape ({shapes})", allows)


def labels(shapes: str) -> Field:
    def allows(value: Any, sizes: Sizes) -> bool:
        if not isinstance(value, np.ndarray) or not _has_shape(value, shapes, sizes):
            return False
        items = value.tolist()
        return all(isinstance(item, str | int | float) for item in items) and len(set(items)) == len(items)

    return Field(f"distinct names of shape ({shapes})", allows)


def instance(kind: Any) -> Field:
    return Field(f"of type {getattr(kind, '__name__', kind)}", lambda value, sizes: isinstance(value, kind))


def record(*names: str) -> Field:
    """One of the dataclasses of `records`, by name."""
    return Field(
        f"of type {' or '.join(names)}", lambda value, sizes: is_record(value) and type(value).__name__ in names
    )


def sequence(length: str, item: Field) -> Field:
    """A list or tuple whose items may differ in any size that is not yet fixed."""

    def allows(value: Any, sizes: Sizes) -> bool:
        is_sequence = isinstance(value, list | tuple) and _matches((len(value),), length, sizes)
        return is_sequence and all(item.allows(one, dict(sizes)) for one in value)

    return Field(f"a list of ({length}) times {item.description}", allows)


def optional(field: Field) -> Field:
    """An attribute that some fits do not set, or set to None."""
    return Field(field.description, lambda value, sizes: value is None or field.allows(value, sizes), False)


def _has_shape(value: Any, shapes: str, sizes: Sizes) -> bool:
    shape = getattr(value, "shape", ())
    return any(_matches(shape, pattern, sizes) for pattern in shapes.split("|"))


def _matches(shape: tuple[int, ...], pattern: str, sizes: Sizes) -> bool:
    names = pattern.split()
    new = dict[str, int]()
    if len(names) != len(shape):
        return False
    for name, size in zip(names, shape, strict=True):
        if size != (sizes[name] if name in sizes else int(name) if name.isdigit() else new.setdefault(name, size)):
            return False
    sizes.update(new)
    return True
