"""Steps for a softmax of many classes: Newton's method with conjugate gradients (Nocedal and Wright, 2006, section 7.1).

A product with the sampled Hessian costs a small share of a sweep, so a step can afford dozens. The preconditioner
starts cheap, and is replaced by a better one once the products of one step cost about as much as that would.
"""

import math
from collections.abc import Callable

import numpy as np

from separatrix._math.penalty import inner
from separatrix._rows.linear.protocol import Solve
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.low_rank import Spikes, class_spiked_inverse, correlation_spikes
from separatrix._solvers.newton.plan import Preconditioner, Route
from separatrix._solvers.newton.preconditioners import build_preconditioner
from separatrix._solvers.newton.problem import Point, Problem, Step, about_mean
from separatrix._solvers.newton.run import Run

_TERMS_PER_ROW = 4.0  # At most, on average, until the sample disappoints.
_OVERSHOOT = 0.7  # Near the optimum, a step that is cut to less than this had too small a sample.
_NEARBY = 0.02  # A relative decrement.
# The iteration ends when its gain, times the number so far, is below this share of the total (Nash and Sofer, 1990).
_TRUNCATION = 0.3
_TRUNCATION_NEARBY = 0.1
_MOST_PRODUCTS = 60


class NewtonCg:
    def __init__(self, problem: Problem, run: Run) -> None:
        self._run = run
        self._problem = problem
        self._spikes: Spikes | None = None
        self._kind: Preconditioner | None = None  # None stands for the cheap one, which is built anew in each step.
        self._solve: Solve | None = None
        self._last_cost = 0.0  # Of the last step's products.
        self._cost_since_build = 0.0
        self._effort = 1.0
        self._is_nearby = False
        self.spent = 0.0
        run.record(Route.NEWTON_CG)

    def restart(self, problem: Problem) -> None:
        self._problem = problem

    def propose(self, point: Point) -> Step:
        problem = self._problem
        hessian = problem.rows.in_memory().sampled_hessian(_TERMS_PER_ROW * self._effort)
        solve = self._preconditioner(hessian.moments)
        ridge = np.append(np.broadcast_to(problem.penalty.ridge, problem.rows.n_columns), 0.0).astype(np.float32)
        direction, n_products = _conjugate_gradients(
            lambda step: hessian.product(step) + ridge * step,
            lambda residual: about_mean(solve(residual).astype(np.float32, copy=False)),
            -about_mean(problem.centred(point.gradient)).astype(np.float32),
            point.value,
        )
        self._last_cost = n_products * hessian.cost
        self._cost_since_build += self._last_cost
        self.spent += self._last_cost + self._run.plan.iteration_cost
        direction = problem.uncentred(about_mean(direction.astype(np.float64)))
        step = Step(direction, -inner(direction, point.gradient))
        self._is_nearby = step.decrement < _NEARBY * point.value
        self.n_products = n_products
        return step

    def learn(self, old: Point, new: Point, length: float) -> None:
        if length < _OVERSHOOT and self._is_nearby:
            self._effort *= 4

    def _preconditioner(self, moments: Callable[[int], tuple[Array, Array, Array]]) -> Solve:
        problem = self._problem
        plan = self._run.plan
        kind = plan.cg_preconditioner(self._last_cost, self._kind)
        if kind is None:
            self._spikes = self._spikes or correlation_spikes(problem)
            return class_spiked_inverse(problem, self._spikes, *moments(problem.rows.n_columns))
        if self._solve is None or kind != self._kind or self._cost_since_build > kind.cost / 2:
            self._run.record(kind.route)
            self._kind = kind
            self._solve = None  # A factor can take hundreds of megabytes.
            self._solve = build_preconditioner(problem, plan, kind)
            self._cost_since_build = 0.0
            self.spent += kind.cost
        return self._solve


def _conjugate_gradients(multiply: Solve, precondition: Solve, residual: Array, value: float) -> tuple[Array, int]:
    """Roughly solve `multiply(step) = residual`. Returns the step and the number of products."""
    step = np.zeros_like(residual)
    direction = precondition(residual)
    size = inner(residual, direction)
    decrement = 0.0
    for n_products in range(1, _MOST_PRODUCTS + 1):
        check_cancelled()
        image = multiply(direction)
        curvature = inner(direction, image)
        if not (size > 0 and 0 < curvature < math.inf):
            break
        length = size / curvature
        step += length * direction
        residual -= length * image
        decrement += length * size
        truncation = _TRUNCATION_NEARBY if decrement < _NEARBY * value else _TRUNCATION
        if n_products * length * size < truncation * decrement:
            break
        solved = precondition(residual)
        last_size = size
        size = inner(residual, solved)
        direction = solved + size / last_size * direction
    return step, n_products
