"""Array types, and arrays in the form that compiled loops want."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Matrix = Any  # An Array or a SciPy sparse matrix, with one row for each example.

_CACHE_LINE = 64


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """Like `np.empty`, but starting on a cache line: a load that straddles two costs double."""
    size = shape if isinstance(shape, int) else math.prod(shape)
    memory = np.empty(size + _CACHE_LINE, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    zeros = aligned_empty(shape, dtype)
    zeros.fill(0)
    return zeros


def are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())
