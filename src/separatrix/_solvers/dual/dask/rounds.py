"""The rounds between the driver and the partitions. A batch of pairs shares each round."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from separatrix._math.kernels import Kernel
from separatrix._runtime.dask.partitions import Partitions, sending_rows
from separatrix._solvers.dual.dask import shares as beside
from separatrix._solvers.dual.dask.driver import Driver
from separatrix._solvers.dual.decomposition import WORKING_SET
from separatrix._solvers.dual.problem import Settings
from separatrix._solvers.dual.state import Balance, common_balance
from separatrix._solvers.dual.workshop import Pair

_ROUND_BYTES = 2**26  # Of the rows that all working sets hold together.
_LARGEST_SET = 4 * WORKING_SET
_MOST_PAIRS = 64


def solve_pairs(
    parts: Partitions, n_classes: int, row_bytes: float, kernel: Kernel, settings: Settings
) -> list[Driver]:
    """Each pair's driver, once it has finished."""
    pairs, room = list(itertools.combinations(range(n_classes), 2)), int(_ROUND_BYTES / (row_bytes + 64))
    size = int(np.clip(room // min(WORKING_SET, 2 * sum(parts.lengths) // n_classes + 1), 1, _MOST_PAIRS))
    with sending_rows():
        batches = (pairs[first : first + size] for first in range(0, len(pairs), size))
        return [driver for batch in batches for driver in _solve_batch(parts, batch, room, kernel, settings)]


def _solve_batch(
    parts: Partitions, pairs: Sequence[Pair], room: int, kernel: Kernel, settings: Settings
) -> list[Driver]:
    shares = parts.map(partial(beside.first_shares, pairs, kernel, settings)).kept()
    drivers = {}
    for pair, found in sorted(_by_pair(shares.each(beside.count)).items()):
        counts, diagonals = zip(*found, strict=True)
        drivers[pair] = Driver(kernel, settings, sum(counts), max(diagonals))
    for seed in itertools.count():
        states = {pair: _merged_state(found) for pair, found in _by_pair(shares.each(beside.find_extremes)).items()}
        size = np.clip(room // len(states), WORKING_SET, _LARGEST_SET)
        requests = {pair: (state, size / drivers[pair].n_variables) for pair, state in states.items()}
        proposals = _by_pair(parts.beside(shares).each(partial(beside.propose, requests, seed)))
        changes = {pair: change for pair in states if (change := drivers[pair].advance(states[pair], proposals[pair]))}
        if not changes:
            break
        shares = parts.beside(shares).beside_value(changes).map(partial(beside.follow, kernel)).kept()
    return list(drivers.values())


def _by_pair(results: Iterable[Mapping[Pair, Any] | None]) -> dict[Pair, list[Any]]:
    gathered = defaultdict(list)
    for result in filter(None, results):
        for pair, value in result.items():
            gathered[pair].append(value)
    return gathered


def _merged_state(found: Sequence[tuple[float, float, float, float]]) -> Balance:
    tops, bottoms, totals, free = zip(*found, strict=True)
    return common_balance(max(tops), min(bottoms), sum(totals), sum(free))
