"""Where a descent begins."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np
from scipy.linalg import solve_triangular

from separatrix._math.losses import Logistic, Softmax
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.protocol import RowsAtHand
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.newton.bounds import Bound
from separatrix._solvers.newton.cholesky import cholesky
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.problem import Budget, Problem

STAGE = "Fitting"


def begin(problem: Problem, coef: Array | None, budget: Budget) -> Descent:
    """A descent from `coef`, or else from a rough fit to an easier problem."""
    if coef is not None:
        return Descent(problem, coef, budget)
    stages = _stronger_penalties(problem)
    first = problem._replace(penalty=stages[0])
    descent = Descent(first, _fit_to_sample(first) if budget.limit else null_model(first), budget)
    for penalty in stages[1:]:
        descent.run(1e-3)
        descent.restart(problem._replace(penalty=penalty), descent.point.coef)
    return descent


def null_model(problem: Problem) -> Array:
    rows, loss = problem.rows, problem.loss
    coef, shares = np.zeros((rows.n_scores, rows.n_columns + 1)), rows.class_weights / rows.class_weights.sum()
    if rows.has_intercept and isinstance(loss, Softmax):
        coef[:, -1] = np.log(shares) - np.log(shares).mean()
    elif rows.has_intercept and isinstance(loss, Logistic):
        coef[0, -1] = math.log(shares[1] / shares[0])
    elif rows.has_intercept and hasattr(loss, "quantile"):
        coef[0, -1] = loss.quantile(min(max(shares[1], 1e-9), 1 - 1e-9))
    return coef


def _stronger_penalties(problem: Problem) -> list[Penalty]:
    """Where the model is large enough to nearly separate the classes, the loss is a set of steep walls.

    Newton steps keep running into them, unless they follow the path of solutions from a stronger penalty.
    """
    rows, (l1, l2) = problem.rows, problem.penalty
    resistance = l2 + l1**2  # In the units of a column's variance.
    if not resistance or problem.size < max(500, rows.n_rows / 100) or rows.sizes.max() ** 2 < resistance:
        return [problem.penalty]
    total, sums, squares = rows.moments(curved=False)
    variance = float(np.median(squares / total - (sums / total) ** 2))
    stiffness = variance * total / rows.n_rows / resistance
    count = min(int(math.log(stiffness, 8)) + 1, 8) if 2 < stiffness < math.inf else 0
    return [Penalty(l1 * 8.0 ** (stage / 2), l2 * 8.0**stage) for stage in range(count, -1, -1)]


def _fit_to_sample(problem: Problem) -> Array:
    """The first steps are far from quadratic and need few rows to find."""
    rows, (l1, l2) = problem.rows, problem.penalty
    if rows.costs.sweep < 5e5 or rows.n_rows < 25 * problem.size or not problem.is_convex:
        return null_model(problem)
    stride = max(8, int(math.sqrt(rows.n_rows / problem.size) / 4))
    # A sample overfits sooner, and may be separated where the whole is not.
    penalty = Penalty(l1 * stride**0.5, l2 * stride if l1 or l2 else rows.class_weights.sum() / rows.n_rows)
    sample = Problem(rows.thinned(stride), problem.loss, penalty)
    if 2 * sample.rows.n_rows > rows.n_rows:
        return null_model(problem)
    descent = begin(sample, None, Budget(30))
    descent.run(0.1 * min(problem.size / sample.rows.n_rows, 0.1))  # Closer than its noise is wasted.
    return descent.point.coef


def suits_row_space(problem: Problem) -> bool:
    """Under a ridge penalty, w is a combination of the rows. So far fewer rows than columns pose a smaller problem."""
    rows, (l1, l2) = problem.rows, problem.penalty
    is_far_wider = rows.n_rows <= 800 and rows.n_columns >= max(4 * rows.n_rows, 500)
    if not (is_far_wider and l2 and not l1 and rows.costs.is_local and not rows.costs.sparse):
        return False
    # A few huge columns would round the others out of the rows' products.
    return bool(rows.sizes.max() <= 1e6 * np.partition(rows.sizes, -rows.n_rows)[-rows.n_rows])


def fit_in_row_space(problem: Problem, fit: Callable[[Problem], Array]) -> Array:
    """Fit to the Cholesky factor of the rows' products, which has the same geometry, and map the result back."""
    rows = cast(RowsAtHand, problem.rows)
    A = rows.centred_matrix()
    lower = np.tril(cholesky(A @ A.T).lower)
    small = fit(problem._replace(rows=rows.with_values(lower)))
    w = np.einsum("ik,ij->kj", solve_triangular(lower, small[:, :-1].T, lower=True, trans=1, check_finite=False), A)
    return problem.uncentred(np.column_stack([w, small[:, -1]]))


def suits_ascent(problem: Problem) -> bool:
    rows = problem.rows
    if problem.penalty.l1 or problem.is_tiny or not (hasattr(problem.loss, "dual_step") and rows.costs.is_local):
        return False
    if rows.costs.sparse:
        return rows.n_columns > 1000
    return problem.is_hinge and rows.n_columns > max(500, rows.n_rows / 2)


def ascend(
    problem: Problem, judge: Callable[[Array], tuple[Array, Bound]], tol: float, budget: Budget
) -> tuple[Array, Bound]:
    """Dual coordinate ascent, until `judge` finds the gap within `tol` or progress has become slow."""
    gains: list[float] = []
    window, wanted = 25 if problem.is_hinge else 3, 0.1 * tol
    for coefficients, gain in cast(RowsAtHand, problem.rows).dual_ascent(problem.loss, problem.penalty.l2):
        gains.append(gain)
        budget.used += 1
        is_slow = len(gains) > window + 1 and not gain < gains[-window - 1] / 3
        must_stop = is_slow or budget.is_spent or not 0 < gain < math.inf
        if must_stop or gain <= wanted * sum(gains):
            coef, bound = judge(coefficients())
            report(STAGE, bound.gap)
            if must_stop or bound.gap <= tol:
                return coef, bound
            wanted = gain / sum(gains) * max(0.5 * tol / bound.gap, 0.01)
    raise AssertionError("The ascent has no end of its own.")
