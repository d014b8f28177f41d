"""From one value for each pair of classes to one for each class.

Values have a row for each pair (0, 1), (0, 2), …, (1, 2), …, and a column for each example.
A positive value favours the pair's first class.
"""

from functools import lru_cache

import numpy as np
from scipy.special import expit

from separatrix._runtime.arrays import Array

LEAST_PROBABILITY = 1e-7  # Of a class against one other, so that coupling has a unique solution.
_LARGEST = 1e300  # Of a value, so that sums of them do not overflow.
LEAST_COUPLED = 1e-300  # No class gets a probability of zero, or less by rounding.


@lru_cache(maxsize=8)
def pairs_of_class(count: int) -> tuple[Array, Array]:
    """Row k lists class k's pairs in the order of its opponents, and whether it comes first in each."""
    numbers = np.zeros((count, count), np.intp)
    numbers[np.triu_indices(count, 1)] = np.arange(count * (count - 1) // 2)
    others = ~np.eye(count, dtype=bool)
    return (numbers + numbers.T)[others].reshape(count, -1), ~np.tri(count, dtype=bool)[others].reshape(count, -1)


@lru_cache(maxsize=8)
def classes_of_pairs(count: int) -> Array:
    """A row for each pair's first class, and one for its second."""
    return np.array(np.triu_indices(count, 1))


def votes(values: Array, count: int) -> Array:
    """The pairs that each class wins."""
    pairs, is_first = pairs_of_class(count)
    wins = (values > 0).take(pairs, axis=0) == is_first[:, :, None]
    return np.asarray(np.add.reduce(wins, axis=1, dtype=np.min_scalar_type(count)))


def one_vs_rest(values: Array, count: int) -> Array:
    """Votes, plus less than a third of one for the class's summed values."""
    pairs, is_first = pairs_of_class(count)
    sums = np.einsum("ko,kon->kn", 2.0 * is_first - 1, values.clip(-_LARGEST, _LARGEST).take(pairs, axis=0))
    return np.asarray(votes(values, count) + sums / (3 * (np.abs(sums) + 1)))


def against_others(values: Array, winners: Array, count: int) -> Array:
    """Each example's values for one class against each other, positive where they favour it."""
    pairs, is_first = pairs_of_class(count)
    own = np.take_along_axis(values, pairs[winners].T, axis=0)
    return np.where(is_first[winners].T, own, -own)


def couple(log_odds: Array, has_weight: Array) -> Array:
    """Each class's probability. That of a class without weight is zero."""
    if has_weight.all():
        return _couple(log_odds, len(has_weight))
    probabilities = np.zeros((len(has_weight), log_odds.shape[1]))
    probabilities[has_weight] = _couple(log_odds[pairs_among(has_weight)], int(has_weight.sum()))
    return probabilities


def pairs_among(is_chosen: Array) -> Array:
    """The numbers of the pairs whose classes are both chosen."""
    return np.flatnonzero(is_chosen[classes_of_pairs(len(is_chosen))].all(axis=0))


def _couple(log_odds: Array, count: int) -> Array:
    """The class probabilities that best fit pairwise ones: the second method of Wu, Lin and Weng (2004)."""
    first, second = classes_of_pairs(count)
    wins = np.zeros((log_odds.shape[1], count, count))
    wins[:, first, second] = np.clip(expit(log_odds.T), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    wins[:, second, first] = np.clip(expit(-log_odds.T), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    # Minimise Σ (wins[j, i] p[i] - wins[i, j] p[j])² subject to Σ p = 1.
    system = np.ones((len(wins), count + 1, count + 1))
    system[:, :count, :count] = -wins * wins.transpose(0, 2, 1)
    system[:, range(count), range(count)] = np.einsum("nji,nji->ni", wins, wins)
    system[:, count, count] = 0
    solution = np.maximum(np.linalg.solve(system, np.eye(count + 1)[count])[:, :count], LEAST_COUPLED)
    return np.asarray((solution / solution.sum(axis=1, keepdims=True)).T)
