"""The groups of a clustered covariance."""

from typing import Any

import numpy as np

from separatrix._rows.input.frames import is_missing
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host


def number_groups(groups: Any, n_rows: int) -> Array:
    """A number for each row's group."""
    groups = to_host(groups)
    if np.shape(groups) not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {n_rows} rows.")
    groups = np.asarray(groups).ravel()
    if groups.dtype.kind in "biu":
        return groups
    numbers: dict[Any, int] = {}
    clusters = np.array([numbers.setdefault(group, len(numbers)) for group in groups.tolist()])
    for group, number in numbers.items():
        if is_missing(group):
            raise ValueError(f"groups has a missing value in row {np.argmax(clusters == number)}.")
    return clusters


def comparable_groups(groups: Any, n_rows: int) -> Array:
    """Each row's group as a value that can be sorted, and means the same in every partition."""
    number_groups(groups, n_rows)
    groups = np.asarray(groups).ravel()
    return groups.astype(str) if groups.dtype == object else groups
