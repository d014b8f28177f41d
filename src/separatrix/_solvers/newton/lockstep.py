"""The ridge-logistic paths of several folds, followed in step, so that they share passes and the interpreter.

Each solve starts close to its optimum, where plain Newton steps do well. One that they do not finish soon
is left to the engine.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import Logistic
from separatrix._rows.linear.folded import FoldedRows
from separatrix._rows.linear.scores import Storage
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.cholesky import Factor, cholesky, diagonal_of
from separatrix._solvers.newton.path import Path

MOST_FOLDS = 8  # A Vector's worth.

_MOST_STEPS = 15
_SLOW = 0.03  # A step that leaves more of the decrement calls for a fresh Hessian.


def suits_lockstep(X: Storage, Cs: Array) -> bool:
    """Whether exact Hessians are cheap beside sweeps and the interpreter."""
    n_rows = len(X.starts)
    is_cheap = n_rows * (X.gram_cost(X.width) - 15 * X.row_cost(1)) < 1e6 and X.width < min(n_rows, 400)
    return bool(is_cheap and Cs[-1] < np.inf)


def follow_in_step(
    rows: FoldedRows, Cs: Array, tol: float, max_iter: int | None, tick: Callable[[], None]
) -> list[Path]:
    """A path for each fold. `Cs` ascend, and `tick` is called after each.

    Raises `NotFiniteError` if a Hessian overflows single precision.
    """
    most_steps, solves = _MOST_STEPS if max_iter is None else min(max_iter, _MOST_STEPS), []
    with np.errstate(all="ignore"):  # Trial steps may overflow.
        lockstep = _Lockstep(rows)
        for C in Cs:
            solves.append(lockstep.solve(C, tol, most_steps))
            tick()
    coefs, steps, converged = (np.stack(part, axis=1) for part in zip(*solves, strict=True))
    return list(map(Path, coefs[:, :, None], steps, converged))


class _Points(NamedTuple):
    """A line for each fold, for centred columns and without the penalty."""

    coef: Array
    losses: Array
    gradients: Array

    def values(self, ridge: Array) -> Array:
        return np.asarray(self.losses + 0.5 * np.square(self.coef) @ ridge)


class _Lockstep:
    def __init__(self, rows: FoldedRows) -> None:
        self._rows = rows
        coef = np.zeros((rows.n_folds, rows.n_columns + 1))
        coef[:, -1] = rows.has_intercept * np.log(rows.class_weights[:, 1] / rows.class_weights[:, 0])
        self._points, self._grams = self._evaluate(coef), rows.grams(np.arange(rows.n_folds))
        self._reach = np.ones(rows.n_folds)  # How far the last optimum lay, in units of the first step towards it.

    def solve(self, C: float, tol: float, most_steps: int) -> tuple[Array, Array, Array]:
        """Move on to this C. Returns each fold's coefficients, its steps and whether it converged."""
        n_folds, ridge = self._rows.n_folds, np.append(np.full(self._rows.n_columns, 1 / C), 0)
        solves = [self._factor(gram, ridge) for gram in self._grams]
        previous, lengths, steps = np.full(n_folds, np.inf), self._reach, np.zeros(n_folds, int)
        start, values = self._points.coef.copy(), self._points.values(ridge)
        for taken in range(most_steps + 1):
            gradients = self._points.gradients + ridge * self._points.coef
            moves = np.array([solve(line) for solve, line in zip(solves, gradients, strict=True)])
            decrements = (moves * gradients).sum(axis=1)
            if not taken:
                first_gradients, first_decrements = gradients, decrements
            # The first bounds the gap in the other coefficients. The second sees the intercept too.
            converged = np.maximum(C / 2 * np.square(gradients[:, :-1]).sum(axis=1), decrements) <= tol * values
            if converged.all() or taken == most_steps:
                break
            is_slow = decrements > _SLOW * previous
            if len(stale := np.flatnonzero(is_slow & ~converged & (lengths == 1))):
                self._grams[stale] = self._rows.grams(stale)
                for fold in stale:
                    solves[fold] = self._factor(self._grams[fold], ridge)
                    moves[fold] = solves[fold](gradients[fold])
            trial = self._evaluate(self._points.coef - (lengths * ~converged)[:, None] * moves)
            is_better = trial.values(ridge) <= values * (1 + 1e-13)
            for kept, tried in zip(self._points, trial, strict=True):
                kept[is_better] = tried[is_better]
            values, lengths = self._points.values(ridge), np.where(is_better, 1.0, lengths / 3)
            previous, steps = (moves * gradients).sum(axis=1), steps + ~converged
        reach = ((start - self._points.coef) * first_gradients).sum(axis=1) / first_decrements
        self._reach = np.where(reach > 1, np.minimum(reach, 2), 1.0)
        return self._uncentred(self._points.coef), steps, converged

    def _evaluate(self, coef: Array) -> _Points:
        losses, gradients = self._rows.evaluate(Logistic(), self._uncentred(coef))
        gradients[:, :-1] -= gradients[:, -1:] * self._rows.centre
        return _Points(coef, losses, gradients)

    def _uncentred(self, coef: Array) -> Array:
        coef = coef.copy()
        coef[:, -1] -= coef[:, :-1] @ self._rows.centre
        return coef

    def _factor(self, gram: Array, ridge: Array) -> Factor:
        hessian = gram.copy()
        diagonal_of(hessian)[:] += ridge
        if not self._rows.has_intercept:
            hessian[-1] = hessian[:, -1] = 0
        return cholesky(hessian)
