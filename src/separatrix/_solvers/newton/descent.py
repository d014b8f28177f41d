"""The one iteration of the engine: propose a step, find its length, take it."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from separatrix._math.penalty import Penalty, inner
from separatrix._rows.linear.protocol import Precision
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.bounds import guess_excess
from separatrix._solvers.newton.history import History
from separatrix._solvers.newton.line_search import NOISY_DECREMENT, line_search, suits_full_step
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.problem import Point, Problem, Step
from separatrix._solvers.newton.run import Run
from separatrix._solvers.newton.steps.exact import ExactNewton
from separatrix._solvers.newton.steps.lbfgs import Lbfgs
from separatrix._solvers.newton.steps.newton_cg import NewtonCg
from separatrix._solvers.newton.steps.proximal import ProximalNewton

TO_ROUNDING_ERROR = 1e-22  # A relative decrement.

_PATIENCE = 12  # Steps without any sign of progress, after which only rounding error is left.
_FAILED_SEARCH = 3  # A line search that finds no length counts as so many more of those.
_EXACT_PATIENCE = 5
_SINGLE_PATIENCE = 2
_SINGLE_END = 1e-10  # The relative decrement at which sweeps in single precision end.
_STEPS_BETWEEN_REVIEWS = 4
_STAGNANT_ALLOWANCE = 0.15  # Cheap steps that no longer halve the decrement get this share of the plan's allowance.
# Newton-CG is given up when so many steps have not halved the decrement, and the last was cut to less than this.
_BLOCKED_PATIENCE = 4
_BLOCKED_LENGTH = 0.01
_LARGEST_PLAIN_TERMS = 1e8  # The sum of their magnitudes. Beyond it, a score loses half its digits.
_LONG_STEP = 0.05  # A relative decrement that leaves the gap certainly open.
_NOISY_SINGLE_DECREMENT = 1e-5
# The full step is taken unless more than these shares of the slope are left after it.
_TOO_SHORT_FAR_AWAY = 0.3
_TOO_SHORT_NEARBY = 0.8
_NEARBY = 0.01  # A relative decrement.
_LONGEST_WITH_RIDGE = 1e6
_LONGEST_UNPENALISED = 4.0  # There may be no minimum along the line.


class Stepper(Protocol):
    spent: float  # Nanoseconds, by the plan's cost model.

    def restart(self, problem: Problem) -> None: ...

    def propose(self, point: Point) -> Step: ...

    def learn(self, old: Point, new: Point, length: float) -> None: ...


_FIRST_STEPPERS: dict[Route, Callable[[Problem, Run], Stepper]] = {
    Route.LBFGS: Lbfgs,
    Route.NEWTON_CG: NewtonCg,
    Route.PROXIMAL: ProximalNewton,
}


class Descent:
    """A sequence of ever better points. The caller decides when to stop.

    It takes cheap steps until they have cost too much or `escalate` is called, and then exact ones. The rows always
    remember the scores and the curvature of `point`.
    """

    def __init__(self, problem: Problem, coef: Array, run: Run) -> None:
        self.run = run
        self.last_length = 1.0  # Of the last step, as a share of the proposed one.
        self.is_exact = False
        self.exact_columns: Array | None = None  # If exact steps are taken in only some.
        first = run.plan.first_step(problem.penalty)
        self.precision = Precision.SINGLE if first is Route.NEWTON_CG else Precision.DOUBLE
        self._stepper = _FIRST_STEPPERS[first](problem, run)
        self.restart(problem, coef)
        if not run.plan.exact_steps_in_a_run:
            self.escalate()

    def restart(self, problem: Problem, coef: Array) -> None:
        self._resume(problem, problem.evaluate_finite(coef, self.precision))

    def change_penalty(self, penalty: Penalty) -> None:
        """Go on from the same point, without a pass over the rows."""
        coef, loss, _, gradient = self.point
        w = coef[:, :-1]
        gradient[:, :-1] += (penalty.ridge - self.problem.penalty.ridge) * w
        self._resume(self.problem._replace(penalty=penalty), Point(coef, loss, loss + penalty.value(w), gradient))

    def _resume(self, problem: Problem, point: Point) -> None:
        self.problem = problem
        self.point = point
        self._stepper.restart(problem)
        self._step: Step | None = None
        self._history = History(self.point.value)

    @property
    def is_compensated(self) -> bool:
        return self.precision == Precision.COMPENSATED

    def leave_single_precision(self) -> None:
        """Evaluate this point again in double precision, and all later ones. The stepper keeps what it has learnt."""
        if self.precision == Precision.SINGLE:
            self.precision = Precision.DOUBLE
            self.point = self.problem.evaluate_finite(self.point.coef)
            self._step = None
            self._history = History(self.point.value)

    def escalate(self) -> bool:
        """Turn to more exact steps, or from those to compensated sums too. Returns whether there was anything left."""
        if not self.is_exact and self._try_exact_steps():
            return True
        if isinstance(self._stepper, NewtonCg):  # Its Hessian is in single precision.
            self._turn_to(Lbfgs(self.problem, self.run))
        elif self.is_exact and not self.is_compensated and self.run.take_if_planned(Route.COMPENSATED):
            self._turn_to(self._stepper, Precision.COMPENSATED)
        else:
            return False
        return True

    def _try_exact_steps(self) -> bool:
        """In all columns if they fit the workspace, or else in any huge ones."""
        problem = self.problem
        if self.run.plan.allows_exact(self._exact_size(), is_lasso=bool(problem.penalty.l1)):
            self.run.record(Route.EXACT)
            self._turn_to(ExactNewton(problem))
        elif len(columns := self._huge_columns()):
            self.run.record(Route.HUGE_COLUMNS)
            self.exact_columns = np.union1d(columns, problem.penalty.free_columns)
            self._turn_to(Lbfgs(problem, self.run, self.exact_columns))
        else:
            return False
        self.is_exact = True
        return True

    def _turn_to(self, stepper: Stepper, precision: Precision = Precision.DOUBLE) -> None:
        self._stepper = stepper
        self.precision = precision
        self.restart(self.problem, self.point.coef)

    def _huge_columns(self) -> Array:
        penalty = self.problem.penalty
        if penalty.l1 or not penalty.l2:
            return np.empty(0, np.intp)
        return self.run.plan.huge_columns(self.problem.rows.moments(curved=False)[2], penalty.ridge)

    def is_ridge_weak(self) -> bool:
        """Whether the ridge is too weak to hide nearly dependent columns, which only exact steps tell apart."""
        return not self.problem.penalty.l2 or len(self._huge_columns()) > 0

    def _exact_size(self) -> int:
        """About how many coefficients an exact step would move."""
        shape = self.run.plan.shape
        if self.problem.penalty.l1:
            return int(np.count_nonzero(self.point.coef))
        return shape.n_free_coefficients

    def step(self) -> Step:
        if self._step is None:
            self._step = self._stepper.propose(self.point)
        return self._step

    def guess_gap(self) -> float:
        """About the relative gap that a proof would find, without a pass over the rows."""
        value = self.point.value
        if not value > 0:
            return 0.0
        if self._history.last_decrement > _LONG_STEP * value:
            return min(self._history.last_decrement / value, 1.0)
        excess = guess_excess(self.problem, self.point)
        return min(excess, abs(self.step().decrement)) / value if self.is_exact else excess / value

    def run_until(self, tolerance: float) -> None:
        """Descend until the decrement is below this share of the objective, or exact steps take over."""
        was_exact = self.is_exact
        while self.is_exact == was_exact and self.step().decrement > tolerance * self.point.value and self.advance():
            pass

    def advance(self) -> bool:
        """Take a step, unless the iterations are spent or rounding error is all that is left."""
        check_cancelled()
        patience = _EXACT_PATIENCE if self.is_exact and self.exact_columns is None else _PATIENCE
        if self.run.is_spent or self._history.idle_steps >= patience:
            return False
        if self._history.idle_steps >= _SINGLE_PATIENCE or not self.step().decrement > _SINGLE_END * self.point.value:
            self.leave_single_precision()
        step = self.step()
        if not 0 < step.decrement < math.inf:
            return False
        self.take(step)
        if self.is_exact:
            self.compensate_if_needed()
        elif self.run.n_iter % _STEPS_BETWEEN_REVIEWS == 0 and self._is_crawling():
            self._try_exact_steps()
        if self._is_blocked() and not self.run.plan.allows_exact(self._exact_size(), is_lasso=False):
            self._turn_to(Lbfgs(self.problem, self.run))
        return True

    def _is_blocked(self) -> bool:
        """Whether Newton-CG keeps meeting curvature that its Hessian lacks, as that of a row with one wild value.

        L-BFGS learns such curvature from the steps themselves.
        """
        is_stagnant = self._history.slow_steps >= _BLOCKED_PATIENCE
        return isinstance(self._stepper, NewtonCg) and is_stagnant and self.last_length < _BLOCKED_LENGTH

    def _is_crawling(self) -> bool:
        allowance = self.run.plan.exact_after(self._exact_size(), is_lasso=bool(self.problem.penalty.l1))
        # While rows cross a hinge's kink, the decrement stagnates under exact steps too.
        is_stagnant = self._history.slow_steps >= _PATIENCE and (not self.run.plan.is_piecewise or self.is_ridge_weak())
        return self._stepper.spent > allowance * (_STAGNANT_ALLOWANCE if is_stagnant else 1)

    def compensate_if_needed(self) -> None:
        """Turn to compensated sums if the terms of the scores cancel, without waiting for the descent to stall."""
        if (np.abs(self.point.coef[:, :-1]) @ self.problem.rows.sizes).max() > _LARGEST_PLAIN_TERMS:
            while not self.is_compensated and self.escalate():
                pass

    def take(self, step: Step) -> None:
        old = self.point
        length = 1.0
        new = self._evaluate(old.coef, step.direction)
        slope_left = 1 - inner(new.gradient - old.gradient, step.direction) / step.decrement
        too_short = _TOO_SHORT_FAR_AWAY if step.decrement > _NEARBY * old.value else _TOO_SHORT_NEARBY
        is_short = slope_left > too_short and not self.problem.penalty.l1
        noisy = _NOISY_SINGLE_DECREMENT if self.precision == Precision.SINGLE else NOISY_DECREMENT
        at_one = new.value, -slope_left * step.decrement
        if is_short or not suits_full_step(old.value, step.decrement, at_one, noisy * old.value):
            length = self._search(old, step, at_one)
            if length != 1:
                new = self._evaluate(old.coef, length * step.direction)
        self._stepper.learn(old, new, length)
        self.last_length = length
        self.point = new
        self._step = None
        self._history = self._history.after(new.value, step.decrement)
        if not (length or self.is_exact):
            self._history = self._history._replace(idle_steps=self._history.idle_steps + _FAILED_SEARCH)
        self.run.n_iter += 1

    def _evaluate(self, coef: Array, change: Array) -> Point:
        moved = coef + change
        if self.is_exact:  # Far from the origin, rounding w shifts every score. The intercept takes that back.
            moved[:, -1] -= (moved - coef - change)[:, :-1] @ self.problem.rows.centre
        return self.problem.evaluate(moved, self.precision)

    def _search(self, old: Point, step: Step, at_one: tuple[float, float]) -> float:
        """Scores are linear in the length, so X is not read again.

        The L1 penalty is replaced by its chord, which lies above it as far as the full step and no farther.
        """
        rows, loss, penalty = self.problem
        w = old.coef[:, :-1]
        change = step.direction[:, :-1]
        chord = float((penalty.lasso * (np.abs(w + change) - np.abs(w))).sum()) if penalty.l1 else 0.0
        penalty_slope = chord + inner(penalty.ridge * w, change)
        penalty_curvature = inner(penalty.ridge * change, change)

        def along(length: float) -> tuple[float, float]:
            value, slope = rows.between(loss, length)
            value += old.value - old.loss + length * (penalty_slope + 0.5 * length * penalty_curvature)
            return value, slope + penalty_slope + length * penalty_curvature

        return line_search(
            along,
            old.value,
            step.decrement,
            at_one=at_one,
            longest=1.0 if penalty.l1 else _LONGEST_WITH_RIDGE if penalty.l2 else _LONGEST_UNPENALISED,
            is_convex=loss.properties.is_convex,
            crosses_kinks=self.is_exact and loss.properties.is_piecewise,
        )
