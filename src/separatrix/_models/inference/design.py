"""What the columns that a model was fitted on stand for, in the user's terms."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from separatrix._rows.inference.effects import FixedColumns
from separatrix._runtime.arrays import Array, Matrix

_READABLE_SPREADS = 0.1, 30.0  # Between these standard deviations, one unit is a change that readers can picture.
_INDICATOR_TOLERANCE = 1e-8


class ScenarioRows(NamedTuple):
    """Some encoded rows, each with the factor of its probabilities in a sum, and its offset."""

    X: Matrix
    factors: Array
    offsets: Array | None


Scenario = Callable[[], Iterable[ScenarioRows]]


class Counterfactual(NamedTuple):
    """A marginal effect that goes through several columns: the sum of one scenario less that of another."""

    name: str
    columns: Array
    after: Scenario
    before: Scenario
    discrete: bool
    unit: float = 1.0


class DesignInfo(NamedTuple):
    """Each array has an entry for each column, which holds `zero + value / scale` for a value in the user's units.

    The 0/1 columns of one text column share a number in `families`. If its reference level has a column,
    that is their entry in `baselines`, and is not reported itself. Any other entry there is -1.
    """

    names: Sequence[str]
    terms: Sequence[str]  # The columns of one term are tested together.
    zeros: Array
    scales: Array
    families: Array
    baselines: Array
    indicators: Array | None = None  # Which values are all 0 or 1. None leaves that to be found out.
    changes: Sequence[Counterfactual] = ()  # Their columns have no marginal effects of their own.
    unit_columns: Array | slice = slice(None)  # Whose printed unit each takes. An interaction has its number's.
    notes: Sequence[str] = ()

    @classmethod
    def plain(cls, names: Sequence[str]) -> Self:
        count = len(names)
        return cls(names, names, np.zeros(count), np.ones(count), np.arange(count), np.full(count, -1))

    @classmethod
    def of_estimator(cls, estimator: object, n_columns: int) -> Self:
        names = getattr(estimator, "feature_names_in_", None)
        return cls.plain([f"x{j}" for j in range(n_columns)] if names is None else names.tolist())

    @property
    def is_baseline(self) -> Array:
        return self.baselines == np.arange(len(self.baselines))

    @property
    def preferred_order(self) -> Array:
        """Of dependent columns, the one to leave out is a reference level's."""
        return np.argsort(self.is_baseline, kind="stable")

    @property
    def origin(self) -> Array:
        """The row to which the intercept applies: every number 0, and every text at its reference level."""
        return self.zeros + self.is_baseline / self.scales

    def units(self, means: Array, variances: Array) -> Array:
        """For each column of these moments, the change in the user's units for which to print an effect."""
        means = (means - self.zeros) * self.scales
        variances = variances * self.scales**2
        is_indicator = np.abs(variances - means * (1 - means)) <= _INDICATOR_TOLERANCE * variances
        _, terms, sizes = np.unique(self.terms, return_inverse=True, return_counts=True)
        is_basis_function = (sizes[terms] > 1) & (variances < 1)  # Of a spline, say.
        return np.where(is_indicator | is_basis_function, 1.0, readable_unit(np.sqrt(variances)))[self.unit_columns]

    def settings(self, columns: Array, centre: Array) -> tuple[FixedColumns, Array]:
        """A setting that switches on each of these indicators, and for each the line that switches it off."""
        families, places = np.unique(self.families[columns], return_inverse=True)
        is_set = self.families == np.append(self.families[columns], families)[:, None]
        values = np.repeat([self.zeros, self.origin], [len(columns), len(families)], axis=0) - centre
        values[np.arange(len(columns)), columns] += 1 / self.scales[columns]
        return FixedColumns(*(np.pad(part, [(0, 0), (0, 1)]) for part in (is_set, values))), len(columns) + places


def readable_unit(spread: Array | float) -> Array:
    """1, or for a very large or small standard deviation the power of ten below it."""
    least, most = _READABLE_SPREADS
    is_readable = ((least <= spread) & (spread <= most)) | (spread == 0)
    return 10.0 ** np.floor(np.log10(np.where(is_readable, 1.0, spread)))
