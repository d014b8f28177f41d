"""The part of the plan that Newton-CG follows: how many terms to sample, and which preconditioner is worth its cost.

Costs are rough nanoseconds on one core.
"""

import math
from typing import NamedTuple

from separatrix._rows.linear.protocol import cholesky_cost
from separatrix._solvers.newton.plan import PYTHON_COST, WORKSPACE_BYTES, NewtonPlan, Route, Shape

# A sample of the Hessian's terms is fair with so many for each row or for each coefficient, whichever are fewer.
_TERMS_PER_ROW = 4
_TERMS_PER_COEFFICIENT = 6
CLASS_SPIKE_ROWS = 160  # Each class has few rows with curvature, so few dominant directions matter.
# The rows of the Gram matrices. With more, a stale preconditioner would still need as many products.
BLOCK_ROWS_PER_COLUMN = 6
ROWS_PER_COEFFICIENT = 10
PAIRS_AT_ONCE = 8  # Their Gram matrices are kept beside the whole Hessian.
_PRODUCTS_LEFT_BY_BLOCKS = 0.25
_BLOCKS_PATIENCE = 0.5  # They are built once they would have saved this share of their cost in the last step.

_GRAM_COST = 0.014  # Of one row, for each entry, in double precision.
_SUBSTITUTION_COST = 0.3  # For each entry of a factored matrix.
_SPIKED_COST = 8  # For each coefficient.
_PAIR_ROW_COST = 40  # Of deciding whether a row serves a pair of classes.
_PAIR_ENTRY_COST = 10  # Of adding an entry of their Gram matrix to the Hessian.
PRODUCT_PYTHON_COST = 3 * PYTHON_COST
_PAIR_PYTHON_COST = 5 * PYTHON_COST


class InverseCosts(NamedTuple):
    build: float  # Infinite if it would not fit the workspace.
    use: float


def n_sampled_terms(shape: Shape, route: Route, sample_scale: float) -> float:
    """With the whole inverse, products are few and should be exact."""
    if route == Route.HESSIAN:
        return math.inf
    return sample_scale * min(_TERMS_PER_ROW * shape.n_rows, _TERMS_PER_COEFFICIENT * shape.size)


def inverse_costs(shape: Shape, route: Route) -> InverseCosts:
    if route == Route.SPIKED:
        return InverseCosts(0.0, _SPIKED_COST * shape.size)
    gram_size = (shape.n_columns + 1) ** 2
    if route == Route.CLASS_BLOCKS:  # In single precision.
        n_terms = min(BLOCK_ROWS_PER_COLUMN * shape.size, n_sampled_terms(shape, route, 1.0))
        build = (_GRAM_COST * n_terms * gram_size + shape.n_scores * cholesky_cost(shape.n_columns)) / 2
        use = shape.n_scores * (_SUBSTITUTION_COST * gram_size + PYTHON_COST)
        n_bytes = 4 * shape.n_scores * gram_size
    else:
        size = shape.n_free_coefficients
        of_a_pair = _PAIR_ROW_COST * shape.n_rows + _PAIR_ENTRY_COST * gram_size + _PAIR_PYTHON_COST
        build = shape.n_pairs * of_a_pair + _GRAM_COST * ROWS_PER_COEFFICIENT * size * gram_size + cholesky_cost(size)
        use = _SUBSTITUTION_COST * size**2
        n_bytes = 8 * (size**2 + PAIRS_AT_ONCE * gram_size)
    return InverseCosts(build if n_bytes <= WORKSPACE_BYTES else math.inf, use)


def next_preconditioner(plan: NewtonPlan, present: Route, product_cost: float, n_products: int, spent: float) -> Route:
    """The one to use after a step of `n_products`, when all steps so far have `spent` so much."""
    shape = plan.shape
    if Route.HESSIAN in plan.routes and (present == Route.HESSIAN or inverse_costs(shape, Route.HESSIAN).build < spent):
        return Route.HESSIAN
    blocks = inverse_costs(shape, Route.CLASS_BLOCKS)
    saving = product_cost + inverse_costs(shape, present).use - _PRODUCTS_LEFT_BY_BLOCKS * (product_cost + blocks.use)
    is_due = Route.CLASS_BLOCKS in plan.routes and _BLOCKS_PATIENCE * blocks.build < n_products * saving
    return Route.CLASS_BLOCKS if is_due else present
