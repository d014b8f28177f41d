"""The folds that svm-train draws on Linux, so that a script's cross-validated scores stay the same."""

from collections import deque
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._workflow.libsvm.data import classes_in_order

# Of glibc's generator.
_MULTIPLIER = 16807
_SHORT_LAG = 3
_LONG_LAG = 31


def fold_numbers(y: Array, n_folds: int, *, stratified: bool) -> Array:
    """Each row's fold. Each class is shuffled and then cut into runs of equal length."""
    places = classes_in_order(y)[1] if stratified and n_folds < len(y) else np.zeros(len(y), np.intp)
    random = _glibc_rand()
    folds = np.empty(len(y), np.intp)
    for place in range(places.max() + 1):
        rows = np.flatnonzero(places == place).tolist()
        for i in range(len(rows)):
            j = i + next(random) % (len(rows) - i)
            rows[i], rows[j] = rows[j], rows[i]
        folds[rows] = np.arange(n_folds).repeat(np.diff(np.arange(n_folds + 1) * len(rows) // n_folds))
    return folds


def _glibc_rand() -> Iterator[int]:
    """What `rand()` returns if it is never seeded: an additive generator with two lags."""
    state = deque((pow(_MULTIPLIER, i, 2**31 - 1) for i in range(_LONG_LAG)), maxlen=_LONG_LAG)
    state.rotate(-_SHORT_LAG)

    def step() -> int:
        state.append((state[0] + state[-_SHORT_LAG]) % 2**32)
        return state[-1] >> 1

    return islice((step() for _ in count()), 10 * _LONG_LAG, None)
