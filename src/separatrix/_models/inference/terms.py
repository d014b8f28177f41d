"""From the columns that a model was fitted on to the terms in which it is reported."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from separatrix._rows.inference.effects import Settings
from separatrix._runtime.arrays import Array


class Terms(NamedTuple):
    """Each array has an entry for each column, which holds `zero + value / scale` for a value in the user's units.

    The 0/1 columns of one text column share a number in `families`. If its reference level has a column,
    that is their entry in `baselines`, and is not reported itself. Any other entry there is -1.
    """

    names: Sequence[str]
    zeros: Array
    scales: Array
    families: Array
    baselines: Array
    indicators: Array | None  # Which values are all 0 or 1. None leaves that to be found out.
    notes: Sequence[str] = ()

    @classmethod
    def plain(cls, names: Sequence[str]) -> Self:
        count = len(names)
        return cls(names, np.zeros(count), np.ones(count), np.arange(count), np.full(count, -1), None)

    @property
    def is_baseline(self) -> Array:
        return self.baselines == np.arange(len(self.baselines))

    @property
    def origin(self) -> Array:
        """The row to which the intercept applies: every number 0, and every text at its reference level."""
        return self.zeros + self.is_baseline / self.scales

    def settings(self, columns: Array, centre: Array) -> tuple[Settings, Array]:
        """A setting that switches on each of these indicators, and for each the line that switches it off."""
        families, places = np.unique(self.families[columns], return_inverse=True)
        is_set = self.families == np.append(self.families[columns], families)[:, None]
        values = np.repeat([self.zeros, self.origin], [len(columns), len(families)], axis=0) - centre
        values[np.arange(len(columns)), columns] += 1 / self.scales[columns]
        return Settings(*(np.pad(part, [(0, 0), (0, 1)]) for part in (is_set, values))), len(columns) + places


class Contrasts:
    """The linear map from a likelihood's parameters to the reported coefficients, the intercept first."""

    def __init__(self, terms: Terms, centre: Array, has_intercept: bool, n_classes: int, reference: int) -> None:
        self.terms, self.columns = terms, np.flatnonzero(~terms.is_baseline)
        self.shows_intercept = bool(has_intercept or terms.origin.any())
        self.names = ["intercept"] * self.shows_intercept + [terms.names[j] for j in self.columns.tolist()]
        self.shape = (len(self.names),) if n_classes == 2 else (n_classes - 1, len(self.names))
        self._origin, self._reference = np.append(terms.origin - centre, 1), reference

    def __call__(self, matrix: Array) -> Array:
        """Map each column of a matrix with a line for each parameter."""
        lines = matrix.reshape(-1, len(self._origin), matrix.shape[1])
        scaled, baselines = lines[:, :-1] / self.terms.scales[:, None], self.terms.baselines
        if (baselines >= 0).any():
            scaled = (scaled - scaled[:, baselines] * (baselines >= 0)[:, None])[:, self.columns]
        if self.shows_intercept:
            scaled = np.concatenate([(self._origin @ lines)[:, None], scaled], axis=1)
        if self._reference:
            scaled = np.concatenate([0 * scaled[:1], scaled])
            scaled = np.delete(scaled - scaled[self._reference], self._reference, axis=0)
        return scaled.reshape(-1, matrix.shape[1])

    def pick(self, marks: Array) -> Array:
        """The marks of the columns, in the order of the names. The intercept is marked."""
        return np.append(np.ones(int(self.shows_intercept), bool), marks[self.columns])
