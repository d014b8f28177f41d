"""Where a descent begins."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from separatrix._math.penalty import Penalty
from separatrix._rows.linear.dense import Dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads, cholesky
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.plan import CG_CONTINUATION_FACTOR, CONTINUATION_FACTOR, Route
from separatrix._solvers.newton.problem import Problem, about_mean
from separatrix._solvers.newton.run import Run, plan_for

_STAGE_DECREMENT = 1e-3  # Relative. A stage of the continuation need only come near its optimum.
_SHORT_STEP = 0.7  # Of the proposed one. The very first is cut whatever the stage.
_LEAST_FACTOR = 1.5
_MOST_CORRECTOR_STEPS = 10  # In one stage, to bring the descent back to the path.
_LEAST_CORRECTED_STRENGTH = 8.0  # Nearer to the true penalty, it is quicker to go on than to correct.
_IDLE_PENALTY = 0.03  # A penalty that is less of the objective holds nothing back, so no weaker stage is needed.
_SAMPLE_STEPS = 30
_SAMPLE_ACCURACY = 0.1  # Of the sample's own noise. To come closer to its optimum is wasted.
_RAREST = 1e-9  # The share of a class, at which a link's quantile is still finite.


def begin(problem: Problem, coef: Array | None, run: Run) -> Descent:
    """A descent from `coef`, or else from a rough fit to an easier problem."""
    if coef is not None:
        return Descent(problem, coef, run)
    strength = _first_strength(problem, run)
    first = problem._replace(penalty=problem.penalty.strengthened(strength))
    coef = _fit_to_sample(first, run) if Route.SAMPLE in run.plan.routes and not run.is_spent else null_model(first)
    descent = Descent(first, coef, run)
    ease = _ease_step_by_step if Route.NEWTON_CG in run.plan.routes else _ease_in_stages
    ease(descent, problem.penalty, strength)
    return descent


def _ease_in_stages(descent: Descent, penalty: Penalty, strength: float) -> None:
    """Continuation, from `strength` times the penalty. Each stage comes near its own optimum."""
    while strength > 1:
        descent.run_until(_STAGE_DECREMENT)
        strength = 1.0 if _is_penalty_idle(descent) else strength / CONTINUATION_FACTOR
        descent.change_penalty(penalty.strengthened(strength))


def _ease_step_by_step(descent: Descent, penalty: Penalty, strength: float) -> None:
    """Continuation with one Newton step in each stage. Steps that have to be cut call for gentler stages."""
    factor = CG_CONTINUATION_FACTOR
    while strength > 1:
        descent.advance()
        if descent.last_length < _SHORT_STEP and descent.run.n_iter > 1:
            if factor == _LEAST_FACTOR and strength > _LEAST_CORRECTED_STRENGTH:
                _return_to_path(descent)
            factor = max(math.sqrt(factor), _LEAST_FACTOR)
        strength = max(strength / factor, 1.0)
        descent.change_penalty(penalty.strengthened(strength))


def _return_to_path(descent: Descent) -> None:
    """Stay in this stage until a step is not cut. Far from the path, every step under a weaker penalty would be."""
    for _ in range(_MOST_CORRECTOR_STEPS):
        if descent.last_length >= _SHORT_STEP or _is_penalty_idle(descent) or not descent.advance():
            return


def _is_penalty_idle(descent: Descent) -> bool:
    return descent.point.loss > (1 - _IDLE_PENALTY) * descent.point.value


def null_model(problem: Problem) -> Array:
    """No coefficients, and for a likelihood the intercepts that give each class its share."""
    rows = problem.rows
    loss = problem.loss
    coef = np.zeros((rows.n_scores, rows.n_columns + 1))
    if rows.has_intercept and not loss.properties.is_piecewise:
        shares = rows.class_weights / rows.class_weights.sum()
        coef[:, -1] = np.log(shares) if rows.n_scores > 1 else loss.quantile(min(max(shares[1], _RAREST), 1 - _RAREST))
    return about_mean(coef)


def _first_strength(problem: Problem, run: Run) -> float:
    """How many times stronger the penalty is when the descent begins."""
    if Route.CONTINUATION not in run.plan.routes:
        return 1.0
    total, sums, squares = problem.rows.moments(curved=False)
    strength = run.plan.first_strength(squares / total - (sums / total) ** 2, problem.penalty)
    if strength > 1:
        run.record(Route.CONTINUATION)
    return strength


def _fit_to_sample(problem: Problem, run: Run) -> Array:
    shape = run.plan.shape
    stride = run.plan.sample_stride
    # A sample overfits sooner, and may be separated where the whole is not.
    is_all_penalised = problem.penalty and not len(problem.penalty.free_columns)
    penalty = (
        problem.penalty.strengthened(stride) if is_all_penalised else Penalty(problem.penalty.l1, shape.mean_weight)
    )
    sample = Problem(problem.rows.subsample(stride), problem.loss, penalty)
    if 2 * sample.rows.n_rows > shape.n_rows:
        return null_model(problem)
    run.record(Route.SAMPLE)
    descent = begin(sample, None, Run(plan_for(sample), _SAMPLE_STEPS))
    descent.run_until(_SAMPLE_ACCURACY * min(shape.size / sample.rows.n_rows, _SAMPLE_ACCURACY))
    return descent.point.coef


def fit_in_row_space(problem: Problem, run: Run, fit: Callable[[Problem, Run], Array]) -> Array:
    """Under a ridge, w is a combination of the rows. So far fewer rows than columns pose a smaller problem.

    It has the Cholesky factor of the rows' products in place of X, and so the same lengths and angles.
    """
    rows = problem.rows.in_memory()
    A = rows.exposed()[0].matrix(np.arange(rows.n_rows), rows.centre)
    with blas_threads(math.prod(A.shape) * len(A)):
        lower = np.tril(cholesky(A @ A.T).lower)
    smaller = problem._replace(rows=rows.with_columns(Dense.of(lower)))
    inner_run = Run(plan_for(smaller).without(Route.ROW_SPACE), run.max_iter, routes=run.routes)
    coef = fit(smaller, inner_run)
    run.n_iter += inner_run.n_iter
    w = solve_triangular(lower, coef[:, :-1].T, lower=True, trans=1, check_finite=False).T @ A
    return problem.uncentred(np.column_stack([w, coef[:, -1]]))
