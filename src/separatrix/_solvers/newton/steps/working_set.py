"""The coefficients that a step under an L1 penalty may move."""

import numpy as np

from separatrix._math.penalty import Penalty
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.problem import Problem

# A zero is a candidate if its gradient is within this share of the L1 strength, and within the largest violation of
# it. Near the optimum no gradient will change by more.
_NEARLY_MOVING = 0.2
_LEAST_REACH = 0.02
_LEAST_ADDED = 100


def kkt_violations(penalty: Penalty, coef: Array, gradient: Array) -> Array:
    """How far each coefficient's gradient is from its optimality condition. It is negative for a firm zero."""
    violations = np.abs(gradient)
    violations[:, :-1] -= penalty.lasso
    support = np.flatnonzero(coef != 0)  # On wide tables, a small share.
    lasso = of_coefficients(penalty.lasso, support % coef.shape[1], coef.shape[1] - 1)
    violations.put(support, np.abs(gradient.take(support) + lasso * np.sign(coef.take(support))))
    violations[:, -1] = 0
    return violations


def working_set(problem: Problem, coef: Array, gradient: Array, most: int) -> Array:
    """A mask of what is not zero or not penalised, and as many again of the zeros that are nearest to moving."""
    penalty = problem.penalty
    violations = kkt_violations(penalty, coef, gradient)
    chosen = coef != 0
    is_candidate = np.zeros(coef.shape, bool)
    reach = min(max(violations.max() / penalty.l1, _LEAST_REACH), _NEARLY_MOVING)
    is_candidate[:, :-1] = violations[:, :-1] > -reach * penalty.lasso
    added = _largest(np.flatnonzero(is_candidate & ~chosen), violations, max(_LEAST_ADDED, int(chosen.sum())))
    kept = _largest(np.append(np.flatnonzero(chosen), added), violations, most)
    chosen[:] = False
    chosen.flat[kept] = True
    chosen[:, penalty.free_columns] = True
    chosen[:, -1] = problem.rows.has_intercept
    chosen[0, 0] |= not chosen.any()
    return chosen


def of_coefficients(values: Array | float, columns: Array, n_columns: int) -> Array:
    """Each coefficient's value, given one for each column or for all. The intercepts get 0."""
    return (values if isinstance(values, float) else values.take(columns, mode="clip")) * (columns < n_columns)


def _largest(places: Array, values: Array, count: int) -> Array:
    return places if len(places) <= count else places[np.argpartition(values.flat[places], -count)[-count:]]
