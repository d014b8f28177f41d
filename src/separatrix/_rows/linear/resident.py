"""The passes that main memory and a GPU share, because they are array operations on the rows' `State`."""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from separatrix._math.losses import NO_WIDTH, Loss
from separatrix._rows.linear.compensated import compensated_gradient, compensated_scores
from separatrix._rows.linear.hessian import AssembledRows
from separatrix._rows.linear.protocol import Margins
from separatrix._rows.linear.storage import Storage
from separatrix._rows.linear.sweeps import State
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host

NO_SHIFTS = np.empty((0, 0))
_SLOPE_ROUNDING = 1e-14  # A smaller relative change costs nothing, even in a row without curvature.
_TINY = 1e-300  # Added to a divisor that is zero only where the dividend is.


class ResidentRows(AssembledRows):
    """Rows whose arrays are all in one place. The methods are described in `LinearRows`."""

    _xp: ModuleType  # NumPy or CuPy.
    _state: State
    _labels: Array
    _offsets: Array  # Like the state's shifts, without the multipliers.

    def _storage(self) -> Storage:
        """X in main memory, for the passes that only compiled loops have."""
        raise NotImplementedError

    def _scores_of(self, coef: Array) -> Array:
        raise NotImplementedError

    def _plain_gradient(self, slopes: Array) -> Array:
        raise NotImplementedError

    def _centred(self, rows: Array) -> Matrix:
        """A copy of some rows in main memory, less the centre."""
        raise NotImplementedError

    def _sum_over_blocks(self, task: Callable[[slice], float]) -> float:
        """For a task whose temporary arrays may be better kept in a cache."""
        return task(slice(None))

    def _compensated_scores(self, coef: Array) -> Array:
        return self._xp.asarray(compensated_scores(self._storage(), coef))

    def _gradient(self, slopes: Array, compensated: bool = False) -> Array:
        if not compensated:
            return self._plain_gradient(slopes)
        gradient = compensated_gradient(self._storage(), to_host(slopes))[0]
        gradient[:, -1] *= self.has_intercept
        return gradient

    def _own_cells(self) -> tuple[Array, Array]:
        """The index of each row's score for its own class."""
        return self._labels, self._xp.arange(len(self._labels))

    def update_multipliers(self, factor: float) -> None:
        state = self._state
        shifts = self._offsets
        if factor:
            terms = factor * state.slopes / (state.weights + _TINY)
            shifts = terms + shifts if shifts.size else terms
        self._state = state._replace(shifts=shifts)

    def hessian_product(self, step: Array) -> Array:
        return self._gradient(self._slope_changes(self._score_changes(step)))

    def _score_changes(self, step: Array) -> Array:
        if step[:, :-1].any():
            return self._scores_of(step)
        return self._xp.broadcast_to(self._xp.asarray(step[:, -1:]), self._state.scores.shape)

    def _slope_changes(self, changes: Array, rows: slice = slice(None)) -> Array:
        """What the curvature of these rows predicts for changes in their scores."""
        curvatures = self._state.curvatures[:, rows]
        if self.n_scores == 1:
            return changes * curvatures * self._state.weights[rows]
        # Measured from the likeliest class, the small terms of the others do not cancel.
        changes = changes - changes[curvatures.argmax(axis=0), self._xp.arange(changes.shape[1])]
        changes *= curvatures
        return changes * curvatures.sum(axis=0) - curvatures * changes.sum(axis=0)

    def curvatures(self, pairs: Array) -> Array:
        state = self._state
        if self.n_scores == 1:
            return np.array([float(state.curvatures[0] @ state.weights)])
        totals = np.array(to_host(state.curvatures @ state.curvatures.T))
        np.fill_diagonal(totals, 0)
        np.fill_diagonal(totals, totals.sum(axis=1))
        return totals[pairs[:, 0], pairs[:, 1]]

    def damp_curvatures(self, loss: Loss, damping: float) -> None:
        xp = self._xp
        state = self._state
        scores = state.scores + state.shifts if state.shifts.size else state.scores.copy()
        if self.n_scores == 1:
            distances = xp.abs(scores - state.targets) - loss.epsilon
            peak = damping / loss.width * (state.weights > 0)
        else:
            scores[self._own_cells()] -= 1
            distances = scores.max(axis=0) - scores
            peak = xp.sqrt(damping / loss.width * state.weights)
        xp.maximum(state.curvatures, peak / (1 + (distances / loss.width) ** 2), out=state.curvatures)

    def count_curved(self) -> int:
        return int((self._state.curvatures > 0).sum(axis=1).max())

    def scaled_slopes(self, class_factors: Array) -> Array:
        slopes = self._state.slopes
        if self.n_scores == 1:
            # A choice between the factors in each row would be a branch that the processor cannot foresee.
            positive = self._xp.maximum(slopes, 0)
            return class_factors.item(0) * positive + class_factors.item(1) * (slopes - positive)
        return slopes * self._xp.asarray(class_factors)[self._labels]

    def scaled_gradient(self, class_factors: Array, compensated: bool = False) -> Array:
        return self._gradient(self.scaled_slopes(class_factors), compensated)

    def gradient_magnitudes(self) -> Array:
        return compensated_gradient(self._storage(), to_host(self._state.slopes))[1]

    def dual_terms(self, loss: Loss, class_factors: Array | None) -> float:
        xp = self._xp
        state = self._state
        slopes = state.slopes if class_factors is None else self.scaled_slopes(class_factors)
        total = xp.vdot(slopes, state.scores + self._offsets if self._offsets.size else state.scores)
        total -= xp.vdot(slopes, state.targets) if self.n_scores == 1 else slopes[self._own_cells()].sum()
        if loss.epsilon:
            total -= loss.epsilon * xp.abs(slopes).sum()
        if loss.width > NO_WIDTH:
            total -= 0.5 * loss.width * xp.vdot(slopes, slopes / (state.weights + _TINY))
        return float(total)

    def pearson_statistic(self) -> float:
        state = self._state
        if self.n_scores == 1:
            return float((state.slopes / (state.curvatures * state.weights + _TINY) * state.slopes).sum())
        own = self._own_cells()
        return float((-state.slopes[own] * self._xp.sqrt(state.weights) / (state.curvatures[own] + _TINY)).sum())

    def correct_slopes(self, loss: Loss, step: Array) -> float:
        changes = self._score_changes(step)
        return self._sum_over_blocks(lambda rows: self._correct_slopes(loss, changes[:, rows], rows))

    def _correct_slopes(self, loss: Loss, score_changes: Array, rows: slice) -> float:
        xp = self._xp
        state = self._state
        weights = state.weights[rows]
        slopes = state.slopes[:, rows] + self._slope_changes(score_changes, rows)
        if self.n_scores == 1:
            low, high = loss.slope_limits(state.targets[rows])
            slopes = xp.minimum(xp.maximum(slopes, low * (weights + _TINY)), high * (weights + _TINY))
            curvatures = state.curvatures[:, rows] * weights
        else:
            own = self._labels[rows], xp.arange(len(weights))
            slopes[own] = 0
            xp.maximum(slopes, 0, out=slopes)
            slopes *= xp.minimum(weights / (slopes.sum(axis=0) + _TINY), 1)
            slopes[own] = -slopes.sum(axis=0)
            curvatures = state.curvatures[:, rows] * xp.sqrt(weights)
        changes = slopes - state.slopes[:, rows]
        changes *= xp.abs(changes) > _SLOPE_ROUNDING * xp.abs(slopes)
        state.slopes[:, rows] = slopes
        return float((changes / (curvatures + _TINY) * changes).sum())

    def largest_change(self, step: Array) -> float:
        xp = self._xp
        state = self._state
        if self.n_scores > 1:
            changes = self._scores_of(step) * (state.weights > 0)
            return float((changes.max(axis=0) - changes.min(axis=0)).max())
        changes = self._slope_changes(self._scores_of(step))
        return float(xp.abs(changes / xp.where(state.slopes != 0, state.slopes, 1)).max())

    def score_change(self, step: Array) -> float:
        changes = self._scores_of(step - step.mean(axis=0) if len(step) > 1 else step)
        return math.sqrt(float((changes * changes * self._state.weights).sum()) / self.class_weights.sum())

    def least_margins(self, coef: Array, count: int) -> Margins:
        xp = self._xp
        scores = self._scores_of(coef)
        if self.n_scores == 1:
            margins = scores[0] * self._state.targets
        else:
            own = self._own_cells()
            margins = scores[own]
            scores[own] = -np.inf
            margins -= scores.max(axis=0)
        count = min(count, self.n_rows)
        rows = xp.argpartition(xp.where(self._state.weights > 0, margins, np.inf), count - 1)[:count]
        labels = self._labels[rows]
        rivals = 1 - labels if self.n_scores == 1 else scores[:, rows].argmax(axis=0)
        return Margins(self._centred(to_host(rows)), to_host(labels), to_host(rivals), to_host(margins[rows]))
