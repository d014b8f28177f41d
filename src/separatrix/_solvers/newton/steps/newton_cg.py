"""Steps for a softmax of many columns: Newton-CG (Nocedal and Wright, 2006, section 7.1).

A product with the sampled Hessian costs a small share of a sweep, so a step can afford dozens. The preconditioner
starts cheap, and is rebuilt or replaced by a better one once the products have cost about as much as that would.
"""

import math

import numpy as np

from separatrix._math.penalty import inner
from separatrix._rows.linear.protocol import Solve
from separatrix._rows.linear.sampled_hessian import SampledHessian
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import check_cancelled
from separatrix._solvers.newton.low_rank import Spikes, class_spiked_inverse, correlation_spikes
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.plan_cg import (
    CLASS_SPIKE_ROWS,
    PRODUCT_PYTHON_COST,
    inverse_costs,
    n_sampled_terms,
    next_preconditioner,
)
from separatrix._solvers.newton.problem import Point, Problem, Step, about_mean
from separatrix._solvers.newton.run import Run
from separatrix._solvers.newton.softmax_inverses import WholeInverse, class_block_inverse

_NEGLIGIBLE_TERM = 0.05  # Of the ridge.
_SAMPLE_GROWTH = 4
# A step that is cut to less than this had too small a sample. The first one is cut whatever the sample.
_OVERSHOOT = 0.2
_OVERSHOOT_NEARBY = 0.7
_NEARBY = 0.02  # A relative decrement.
# A step also had too small a sample if it leaves more than this share of a decrement that is already settled.
_SLOW = 0.15
_SETTLED = 1e-3
# The iteration ends when its gain, times the number so far, is below this share of the total (Nash and Sofer, 1990).
_TRUNCATION = 0.3
_TRUNCATION_NEARBY = 0.1
_MOST_PRODUCTS = 60
_UNFINISHED_PRODUCTS = 200  # What a step that ends at the most is taken to need.


class NewtonCg:
    def __init__(self, problem: Problem, run: Run) -> None:
        total, _, squares = problem.rows.moments(curved=False)
        self._squared_length = float(squares.sum()) / total + 1
        self._run = run
        self._last_l2 = problem.penalty.l2
        self._problem = problem
        self._spikes: Spikes | None = None
        self._route = Route.SPIKED
        self._solve: Solve | None = None
        self._n_products = 0  # In the last step.
        self._cost_since_build = 0.0
        self._sample_scale = 1.0
        self._is_nearby = False
        self._is_slow = False
        self._last_decrement = math.inf
        self.spent = 0.0
        run.record(Route.NEWTON_CG)

    def restart(self, problem: Problem) -> None:
        self._problem = problem

    def propose(self, point: Point) -> Step:
        problem = self._problem
        plan = self._run.plan
        # With the whole inverse, a larger sample would not save steps from being cut.
        sample_scale = _SAMPLE_GROWTH if self._route == Route.HESSIAN else self._sample_scale
        negligible = _NEGLIGIBLE_TERM / sample_scale * problem.penalty.l2 / self._squared_length
        n_terms = n_sampled_terms(plan.shape, self._route, sample_scale)
        hessian = problem.rows.in_memory().sampled_hessian(n_terms, negligible)
        product_cost = hessian.cost + PRODUCT_PYTHON_COST
        solve = self._preconditioner(hessian, product_cost)
        # Just after the penalty is eased, Newton's step overshoots wherever the loss is flat. The old one curbs that.
        damped = problem.penalty.ridge * math.sqrt(self._last_l2 / problem.penalty.l2)
        ridge = np.append(np.broadcast_to(damped, problem.rows.n_columns), 0.0).astype(np.float32)
        self._last_l2 = problem.penalty.l2
        direction, n_products = _conjugate_gradients(
            lambda step: hessian.product(step) + ridge * step,
            lambda residual: about_mean(solve(residual).astype(np.float32, copy=False)),
            -about_mean(problem.centred(point.gradient)).astype(np.float32),
            0.0 if self._route == Route.HESSIAN else _NEARBY * point.value,
        )
        self._n_products = n_products if n_products < _MOST_PRODUCTS else _UNFINISHED_PRODUCTS
        cost = self._n_products * (product_cost + inverse_costs(plan.shape, self._route).use)
        self._cost_since_build += cost
        self.spent += cost + plan.iteration_cost
        direction = problem.uncentred(about_mean(direction.astype(np.float64)))
        step = Step(direction, -inner(direction, point.gradient))
        self._is_nearby = step.decrement < _NEARBY * point.value
        self._is_slow = _SLOW * self._last_decrement < step.decrement < _SETTLED * point.value
        self._last_decrement = step.decrement
        return step

    def learn(self, old: Point, new: Point, length: float) -> None:
        is_noisy = length < (_OVERSHOOT_NEARBY if self._is_nearby else _OVERSHOOT if self._run.n_iter else 0)
        if is_noisy or self._is_slow:
            self._sample_scale = min(self._sample_scale * _SAMPLE_GROWTH, self._problem.rows.n_scores**2)

    def _preconditioner(self, hessian: SampledHessian, product_cost: float) -> Solve:
        problem = self._problem
        plan = self._run.plan
        route = next_preconditioner(plan, self._route, product_cost, self._n_products, self.spent)
        cost = inverse_costs(plan.shape, route).build
        if self._solve is not None and route == self._route and self._cost_since_build < cost:
            return self._solve
        probes = self._solve.probes() if isinstance(self._solve, WholeInverse) else None
        self._solve = None  # A factor can take hundreds of megabytes.
        if route == Route.SPIKED:
            self._spikes = self._spikes or correlation_spikes(problem, *hessian.curved_rows(CLASS_SPIKE_ROWS))
            self._solve = class_spiked_inverse(problem, self._spikes, *hessian.moments())
        elif route == Route.CLASS_BLOCKS:
            self._solve = class_block_inverse(problem, hessian)
        else:
            self._solve = WholeInverse(problem, hessian, probes)
        self._run.record(route)
        self._route = route
        self._cost_since_build = 0.0
        self.spent += cost
        return self._solve


def _conjugate_gradients(multiply: Solve, precondition: Solve, residual: Array, nearby: float) -> tuple[Array, int]:
    """Roughly solve `multiply(step) = residual`, and less roughly if the decrement is below `nearby`.

    Returns the step and the number of products.
    """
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
        truncation = _TRUNCATION_NEARBY if decrement < nearby else _TRUNCATION
        if n_products * length * size < truncation * decrement:
            break
        solved = precondition(residual)
        last_size = size
        size = inner(residual, solved)
        direction = solved + size / last_size * direction
    return step, n_products
