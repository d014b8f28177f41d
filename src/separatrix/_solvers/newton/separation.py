"""Whether some direction improves the fit of a few rows and harms none, and which columns it uses."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from separatrix._math.losses import logistic_loss
from separatrix._rows.linear.protocol import LinearRows, Margins
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled

_TOLERANCE = 1e-9
_OPTIONS = {"primal_feasibility_tolerance": _TOLERANCE}
_LEAST_GAIN = 5e-9  # For each unit of a direction's L1 norm. Columns that are all but dependent offer less.
_VIOLATION = 10 * _TOLERANCE
_ROUNDED_ZERO = 1e-12  # Of a direction's largest entry.
_NO_GAIN = 1e-6  # In units of the lightest row.
_FAR = 1e4  # So far along a direction, the rows that it splits off have no slope left.
_INTERCEPT_COST = 1e-3  # Beside a column's 1, since only the columns are named.
_COST_SCALE = 1e4  # It lifts `_LEAST_GAIN` above the solver's own tolerance.
_MOST_COEFFICIENTS = 300
_MOST_ENTRIES = 6000  # The coefficients, times the non-zeros of one constraint.
_SAMPLED_CONSTRAINTS = 32  # From which those non-zeros are counted.
_LEAST_BATCH = 100  # Constraints that are added at a time.
_LEAST_INFLUENCE = 1e-3  # Of the largest. A column that contributes less to a direction is not named.


class SeparatedError(Exception):
    """`columns` separate the classes. The most telling come first."""

    def __init__(self, columns: Array) -> None:
        super().__init__(columns)
        self.columns = columns


def is_programme_prompt(rows: LinearRows) -> bool:
    """Whether the linear programme would answer within a second or so. Its time follows its constraints' entries."""
    n_coefficients = rows.n_scores * rows.n_columns
    if n_coefficients > _MOST_COEFFICIENTS:
        return False
    if n_coefficients * min(rows.n_scores, 2) * rows.n_columns <= _MOST_ENTRIES:
        return True
    few = rows.least_margins(np.zeros((rows.n_scores, rows.n_columns + 1)), _SAMPLED_CONSTRAINTS).X
    return n_coefficients * min(rows.n_scores, 2) * sp.csr_array(few).nnz / few.shape[0] <= _MOST_ENTRIES


def separated_along(rows: LinearRows, direction: Array, *, is_complete: bool = False) -> SeparatedError:
    """The error for a known direction, naming the columns that contribute most to it.

    If it puts every row on its own side, a direction of fewer columns is sought first.
    """
    if is_complete and is_programme_prompt(rows) and (fewer := _Programme(rows).direction(0 * direction)) is not None:
        direction = fewer
    total, sums, squares = rows.moments(curved=False)
    influence = np.ptp(np.vstack([direction, 0 * direction]) if len(direction) == 1 else direction, axis=0)[:-1]
    influence *= np.sqrt(np.maximum(squares - sums**2 / total, 0))
    count = np.count_nonzero(influence >= _LEAST_INFLUENCE * influence.max())
    return SeparatedError(np.argsort(-influence)[:count])


def raise_if_one_sided(rows: LinearRows) -> None:
    """Raise if a single column separates, as a word that only one class uses does. It changes what the rows remember.

    All the terms of its gradient then have the same sign.
    """
    loss = logistic_loss(len(rows.class_weights))
    zeros = np.zeros((rows.n_scores, rows.n_columns + 1))
    gradient = rows.evaluate(loss, zeros)[1]
    magnitudes = rows.gradient_magnitudes()
    is_one_sided = (np.abs(gradient) > (1 - _TOLERANCE) * magnitudes) & (magnitudes > 0)
    if is_one_sided.any() and rows.least_margins(-np.sign(gradient) * is_one_sided, 1).margins[0] >= 0:
        strengths = (magnitudes * is_one_sided).max(axis=0)
        raise SeparatedError(np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)])


def raise_if_separated(rows: LinearRows) -> None:
    """Look for directions until no more rows can be split off. It changes what the rows remember."""
    programme = _Programme(rows)
    reached = np.zeros((rows.n_scores, rows.n_columns + 1))
    used = np.zeros(rows.n_columns, bool)
    while (found := programme.direction(reached)) is not None:
        new = found[:, :-1].any(axis=0) & ~used
        if not new.any():
            break
        reached = reached + found
        used = used | new
    if used.any():
        raise SeparatedError(np.flatnonzero(used))


class _Programme:
    """The direction of least L1 norm along which no margin falls and the rows not yet split off gain.

    Its constraints are fetched as they turn out to be violated, so it never holds most of the rows.
    """

    def __init__(self, rows: LinearRows) -> None:
        self._rows = rows
        self._shape = (rows.n_scores, rows.n_columns + 1)
        self._batch = _LEAST_BATCH + 2 * rows.n_scores * rows.n_columns
        random = np.random.default_rng(0).normal(size=self._shape)
        first = rows.least_margins(random / np.append(np.where(rows.sizes > 0, rows.sizes, 1), 1), self._batch)
        entries = sp.coo_array(first.X)
        entries.eliminate_zeros()
        # A geometric mean is not swayed by outliers.
        logs, counts = (np.bincount(entries.col, w, self._shape[1]) for w in (np.log(abs(entries.data)), None))
        self._units = np.tile(np.exp(logs / np.maximum(counts, 1)), rows.n_scores)
        self._constraints = self._as_constraints(first)

    def _as_constraints(self, margins: Margins) -> sp.csr_array:
        """Lines whose product with the scaled, flattened coefficients is a multiple of each margin."""
        ones = np.full((len(margins.margins), 1), float(self._rows.has_intercept))
        X = sp.hstack([sp.csr_array(margins.X), sp.csr_array(ones)], format="csr")
        classes = [1] if self._shape[0] == 1 else range(self._shape[0])
        signs = [(margins.labels == k) * 1.0 - (margins.rivals == k) for k in classes]
        lines = sp.hstack([sp.diags_array(sign) @ X for sign in signs]) @ sp.diags_array(1 / self._units)
        largest = abs(lines).max(axis=1).toarray().ravel()
        return sp.csr_array(sp.diags_array(1 / np.where(largest > 0, largest, 1)) @ lines)

    def direction(self, reached: Array) -> Array | None:
        """`reached` is the sum of the directions found before."""
        rows = self._rows
        loss = logistic_loss(len(rows.class_weights))
        gradient = rows.evaluate(loss, _FAR * reached)[1]
        gradient[:, :-1] -= gradient[:, -1:] * rows.centre
        gain = -gradient.ravel() / self._units / rows.least_weight
        if np.abs(gain).max() < _NO_GAIN:
            return None
        while (scaled := self._solve(gain / np.abs(gain).max())) is not None:
            direction = (scaled / self._units).reshape(self._shape)
            direction[:, -1] -= direction[:, :-1] @ rows.centre
            worst = self._as_constraints(rows.least_margins(direction, self._batch))
            violated = worst[np.flatnonzero(worst @ scaled < -_VIOLATION)]
            if not violated.shape[0]:
                return direction
            self._constraints = sp.vstack([self._constraints, violated], format="csr")
        return None

    def _solve(self, gain: Array) -> Array | None:
        """A direction whose largest entry is 1."""
        check_cancelled()
        if (parts := self._least_direction(gain)) is None and (parts := self._faint_direction(gain)) is None:
            return None
        scaled = parts[: len(gain)] - parts[len(gain) :]
        scaled /= np.abs(scaled).max()
        scaled[np.abs(scaled) < _ROUNDED_ZERO] = 0
        return scaled if (self._constraints @ scaled).min() >= -_VIOLATION else None

    def _least_direction(self, gain: Array) -> Array | None:
        """The positive and negative parts of the least direction that gains 1."""
        lines = sp.vstack([self._constraints, sp.csr_array(gain[None])])
        costs = np.ones(self._shape)
        costs[:, -1] = _INTERCEPT_COST
        floors = np.eye(1, lines.shape[0], lines.shape[0] - 1)[0]
        result = linprog(np.tile(costs.ravel(), 2), sp.hstack([-lines, lines]), -floors, options=_OPTIONS)
        return result.x if result.status == 0 else None

    def _faint_direction(self, gain: Array) -> Array | None:
        """Where a few rows gain very little, that one is so long that the solver gives up. So bound the entries."""
        lines = self._constraints
        costs = _LEAST_GAIN + np.append(-gain, gain)
        result = linprog(
            _COST_SCALE * costs, sp.hstack([-lines, lines]), np.zeros(lines.shape[0]), bounds=(0, 1), options=_OPTIONS
        )
        return result.x if result.status == 0 and result.x.max() > 0.5 else None
