"""Which routes a fit takes, and the cost model that decides it. Everything here is a pure function of sizes.

A route changes the time to the answer, never the answer. `benchmarks/routes_newton.py` switches each one off.
Costs are rough nanoseconds on one core.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import Loss
from separatrix._math.penalty import Penalty
from separatrix._rows.linear.hessian import GRAM_BATCH_BYTES
from separatrix._rows.linear.protocol import Costs, LinearRows, cholesky_cost
from separatrix._solvers.routes import ExplainedRoute


class Route(ExplainedRoute):
    # Where the descent starts.
    DUAL_ASCENT = "dual coordinate ascent", "the rows are wide, and so nearly orthogonal"
    ROW_SPACE = "a fit in the span of the rows", "there are far fewer rows than columns"
    SAMPLE = "a fit to a sample", "there are far more rows than coefficients"
    CONTINUATION = "a path from stronger penalties", "the penalty is weak for the columns' units"
    # Steps.
    NEWTON_CG = "Newton-CG on the likely classes of each row", "it is a softmax of many coefficients"
    LBFGS = "L-BFGS", "there is no L1 penalty"
    PROXIMAL = "proximal Newton on a working set", "there is an L1 penalty"
    FIRTH = "Newton's method on the penalised likelihood", "Firth's penalty has no duality gap"
    # What steps are preconditioned with.
    DIAGONAL = "the diagonal", "no better preconditioner was affordable yet"
    SPIKED = "the diagonal and the dominant directions", "no better preconditioner was affordable yet"
    CLASS_BLOCKS = "a block for each class", "the whole Hessian would have cost too much"
    WOODBURY = "the rows with curvature", "they give a smaller system than the columns do"
    HESSIAN = "the Hessian of all rows or of a sample", "it was an affordable preconditioner"
    THIN_HESSIAN = "the Hessian without its negligible terms", "most pairs of classes are nearly separated"
    # How the descent ends.
    EXACT = "exact Newton steps", "cheaper steps stalled, or cannot give the proof"
    HUGE_COLUMNS = "exact steps in the huge columns alone", "cheaper steps stalled, and the Hessian is too large"
    COMPENSATED = "compensated sums", "the terms of a score cancel"
    POLISH = "steps down to rounding error", "the problem is tiny"
    # How paths are followed and Hessians built. These are not recorded.
    SCREENING = "a path on candidate columns"
    SINGLE_PRECISION = "Hessians in single precision"
    RESISTANCES = "pairs of classes sampled by effective resistance"


WORKSPACE_BYTES = 480e6  # For a Hessian and its factor.
PYTHON_COST = 40e3  # What the interpreter spends on one iteration.

# A problem this small is finished to rounding error for next to nothing, so that equal problems get equal models.
_TINY_SWEEP = 15e3
_TINY_SIZE = 500
# Dual ascent wins where rows are nearly orthogonal, as those of wide tables are.
_ASCENT_SPARSE_COLUMNS = 1000
_ASCENT_DENSE_COLUMNS = 500
# The rows' products cost n² d, and pay only if they shrink the problem severalfold.
_ROW_SPACE_ROWS = 800
_ROW_SPACE_COLUMNS = 500
_ROW_SPACE_RATIO = 4
_ROW_SPACE_RANGE = 1e6  # Columns so much larger than the others would round those out of the products.
# The first steps are far from quadratic, and few rows find them. That pays once a sweep is slow.
_SAMPLE_SWEEP = 5e5
_SAMPLE_ROWS_PER_COEFFICIENT = 25
_LEAST_STRIDE = 8
_STRIDE_FACTOR = 0.25  # Times the root of the rows for each coefficient.
# A large model nearly separates the classes, and then Newton steps overshoot unless the penalty is eased slowly.
_CONTINUATION_SIZE = 500
_PIECEWISE_CONTINUATION_SIZE = 50  # A hinge has no curvature beyond its kink, so far smaller models overshoot.
_CONTINUATION_ROWS_PER_COEFFICIENT = 100
CONTINUATION_FACTOR = 8.0
CG_CONTINUATION_FACTOR = 4.0  # Newton-CG takes only one step in each stage.
_MOST_CONTINUATION_STAGES = 12
_ORDINARY_COLUMNS = 0.9  # A quantile. A few larger columns, as of incomes beside embeddings, cannot separate classes.
# With fewer columns or coefficients, the whole Hessian of a softmax is cheap enough to use from the start.
_CG_COLUMNS = 128
_CG_SIZE = 900
_SCREENING_COLUMNS = 2000  # With fewer, a lasso's candidates would be too large a share of the columns.
# Single precision halves the cost of a Hessian, unless that is small or its entries leave the range.
_SINGLE_SIZE = 24
_SINGLE_SPARSE_SIZE = 1000
_SINGLE_LARGEST_VALUE = 1e12
_SINGLE_LEAST_SQUARE = 1e-15
_SINGLE_SAMPLE_SCALE = 8  # If a sample this much larger still gives poor steps, rounding may be the cause.
SMOOTH_WIDTH = 0.1  # A narrower hinge needs smoothing, and its Hessian is too ill-conditioned for single precision.
# A sampled Hessian gets a sweep's time, but no fewer rows than make it a fair estimate.
_LEAST_SAMPLING_TIME = 2e5
_SAMPLES_PER_COLUMN = 8
# Where a typical row's squared length is so many times the ridge in each column, most pairs of classes are
# separated and have negligible curvature in most rows.
_THIN_SIZE = 1000
_THIN_LENGTH = 10
_THIN_SHARE_OF_ROWS = 0.05
_WOODBURY_COLUMNS = 400  # From here on, a hinge's few rows with curvature may be a smaller system than its columns.
SPIKE_ROWS = 384  # Enough to find some dozens of dominant directions.
_FIRST_ALLOWANCE = 10  # Iterations' worth, for the first preconditioner.
_PARTIAL_ALLOWANCE = 5  # With several scores or a hinge the diagonal crawls, so a partial inverse may cost more.
# Exact steps take over once the cheap ones have cost as much as a typical run of exact ones would.
_EXACT_STEPS_IN_A_RUN = 20
_PIECEWISE_RUN = 6  # A hinge takes so many times as long, since its stages begin anew.
_EXACT_PYTHON_COST = 500e3
_MOST_EXACT_SIZE = 4400  # The Hessian and its factor fill the workspace.
_MOST_EXACT_LASSO_SIZE = 3000  # It also keeps a QR factorisation.
# A model that is too large for exact steps takes them in its few huge columns.
_HUGE_SQUARES = 1e10
_MOST_HUGE_COEFFICIENTS = 300
_CHEAP_STEPS_PER_BLOCK_STEP = 10
_ACTIVE_SET_CHANGES = 30  # In a typical exact step of the lasso.
_NARROW_COLUMNS = 100  # The Hessian of so few costs next to nothing, however few the rows.
_LEAST_BLOCKED_SCORES = 4  # With fewer, a block for each class costs about as much as the whole Hessian.
# The rest of the cost model, in nanoseconds.
_UPDATE_COST = 10  # For each coefficient in an iteration of L-BFGS.
_QR_COST = 1 / 15  # Times the cube of the size.
_SPIKED_SWEEPS = 8
_THIN_SAVING = 3  # The factor by which a thin Hessian is cheaper than its rows suggest.
_SPARSE_PAIR_COST = 10  # For the product of two sparse rows, before their entries.
_SPARSE_ENTRY_COST = 0.1
_DENSE_ENTRY_COST = 0.025
_GATHER_COST = 5  # For each entry of the rows that Woodbury's identity uses.
_WOODBURY_PYTHON_COST = 1e5
_WOODBURY_SQUARES = 6  # The matrices over its rows that it holds at once.


class Shape(NamedTuple):
    """All that a plan knows of the rows."""

    n_rows: int
    n_columns: int
    n_scores: int
    costs: Costs
    sizes: np.ndarray  # A typical magnitude of each column.
    mean_weight: float

    @classmethod
    def of(cls, rows: LinearRows) -> "Shape":
        mean_weight = sum(rows.class_weights.tolist()) / rows.n_rows
        return cls(rows.n_rows, rows.n_columns, rows.n_scores, rows.costs, rows.sizes, mean_weight)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.n_scores * (self.n_columns + 1)

    @property
    def n_free_scores(self) -> int:
        return max(1, self.n_scores - 1)

    @property
    def n_free_coefficients(self) -> int:
        return self.n_free_scores * (self.n_columns + 1)

    @property
    def n_pairs(self) -> int:
        return max(1, self.n_scores * (self.n_scores - 1) // 2)

    @property
    def is_tiny(self) -> bool:
        return self.costs.sweep < _TINY_SWEEP and self.size < _TINY_SIZE

    @property
    def is_wide(self) -> bool:
        """Whether the Hessian is both singular and too large to form for nothing."""
        return self.n_columns > max(self.n_rows, _NARROW_COLUMNS)


class Preconditioner(NamedTuple):
    route: Route
    cost: float
    is_complete: bool = False  # Whether it tends to the Hessian's inverse as its sample grows.
    is_sampled: bool = False
    n_rows: float = math.inf  # That it is built from, for each free score.
    dtype: type = np.float64


@dataclass(frozen=True)
class NewtonPlan:
    """The starts in `routes` are taken. The other routes in it are open to the descent, which picks by cost."""

    shape: Shape
    routes: frozenset[Route]
    is_piecewise: bool
    exact_steps_in_a_run: float = _EXACT_STEPS_IN_A_RUN  # 0 takes exact steps from the start.

    def without(self, *routes: Route) -> "NewtonPlan":
        return replace(self, routes=self.routes - set(routes))

    def first_step(self, penalty: Penalty) -> Route:
        """The kind of step with which a descent begins."""
        if penalty.l1:
            return Route.PROXIMAL
        return Route.NEWTON_CG if Route.NEWTON_CG in self.routes else Route.LBFGS

    @property
    def iteration_cost(self) -> float:
        return self.shape.costs.sweep + PYTHON_COST + _UPDATE_COST * self.shape.size

    @property
    def sample_stride(self) -> int:
        return max(_LEAST_STRIDE, int(_STRIDE_FACTOR * math.sqrt(self.shape.n_rows / self.shape.size)))

    def first_strength(self, variances: np.ndarray, penalty: Penalty) -> float:
        """The power of the continuation's factor that makes the penalty about as strong as one row."""
        is_cg = Route.NEWTON_CG in self.routes
        factor = CG_CONTINUATION_FACTOR if is_cg else CONTINUATION_FACTOR
        if is_cg:
            variance = float(np.minimum(variances, np.quantile(variances, _ORDINARY_COLUMNS)).sum()) / factor
        else:
            variance = float(np.median(variances))
        weakness = variance * self.shape.mean_weight / (penalty.l2 + penalty.l1**2)
        if not (0.5 if is_cg else 2) < weakness < math.inf:
            return 1.0
        n_stages = min(int(math.log(weakness, factor) + 1), _MOST_CONTINUATION_STAGES)
        return factor**n_stages

    def hessian_dtype(self, size: int, sample_scale: float, *, is_sharp: bool) -> type:
        gains = size >= (_SINGLE_SPARSE_SIZE if self.shape.costs.is_sparse else _SINGLE_SIZE)
        is_safe = not is_sharp and sample_scale <= _SINGLE_SAMPLE_SCALE and Route.SINGLE_PRECISION in self.routes
        fits_double = _fits(size, min(size, self.shape.n_columns), np.float64)
        return np.float32 if (gains and is_safe) or not fits_double else np.float64

    def hessian_rows(self, n_columns: int, sample_scale: float) -> float:
        """For each free score: all if that is cheap, else what a sweep's time buys, times `sample_scale`."""
        shape = self.shape
        affordable = max(shape.costs.sweep, _LEAST_SAMPLING_TIME) / shape.costs.gram_row(n_columns)
        if 2 * affordable > shape.n_rows * shape.n_pairs:
            return math.inf
        return sample_scale * max(affordable / shape.n_free_scores, _SAMPLES_PER_COLUMN * (n_columns + 1))

    def assembly_cost(self, n_columns: int, n_grams: int, n_rows: float) -> float:
        shape = self.shape
        return self._rows_cost(n_columns, n_grams, n_rows) + shape.costs.assembly(shape.n_rows, n_columns, n_grams)

    def _rows_cost(self, n_columns: int, n_grams: int, n_rows: float) -> float:
        shape = self.shape
        return min(n_rows * shape.n_free_scores, n_grams * shape.n_rows) * shape.costs.gram_row(n_columns)

    def _solver_cost(self, size: int, n_rows: float) -> float:
        shape = self.shape
        rest = shape.costs.hessian_solver(shape.n_rows, shape.n_columns, shape.n_pairs, size)
        return self._rows_cost(shape.n_columns, shape.n_pairs, n_rows) + rest

    def allows_exact(self, size: int, *, is_lasso: bool) -> bool:
        """Whether exact steps in so many coefficients fit the workspace."""
        return Route.EXACT in self.routes and size <= (_MOST_EXACT_LASSO_SIZE if is_lasso else _MOST_EXACT_SIZE)

    def exact_after(self, size: int, *, is_lasso: bool) -> float:
        """What cheap steps may cost before exact ones in so many coefficients take over."""
        if not self.allows_exact(size, is_lasso=is_lasso):
            return self.exact_steps_in_a_run * _CHEAP_STEPS_PER_BLOCK_STEP * self.iteration_cost
        shape = self.shape
        assembly = 2 * self.assembly_cost(min(size, shape.n_columns), shape.n_pairs, shape.n_rows / 2)
        factoring = 3 * cholesky_cost(size) + is_lasso * (_QR_COST * size**3 + _ACTIVE_SET_CHANGES * 3 * size**2)
        n_steps = self.exact_steps_in_a_run * (_PIECEWISE_RUN if self.is_piecewise else 1)
        return n_steps * (assembly + factoring + 3 * shape.costs.sweep + _EXACT_PYTHON_COST)

    def huge_columns(self, squares: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
        """Those whose sum of squares so outweighs the ridge that only exact steps can tell them apart."""
        if Route.HUGE_COLUMNS not in self.routes:
            return np.empty(0, np.intp)
        huge = np.flatnonzero(squares > _HUGE_SQUARES * ridge)
        return np.sort(huge[np.argsort(-squares[huge])[: _MOST_HUGE_COEFFICIENTS // self.shape.n_free_scores]])

    def is_thin(self, squared_length: float, ridge: float) -> bool:
        """Whether most of the Hessian's terms are negligible, given a typical row's squared length."""
        return squared_length > _THIN_LENGTH * self.shape.n_columns * ridge

    def preconditioner(
        self, spent: float, sample_scale: float, *, n_curved: int, is_sharp: bool, is_thin: bool, is_correlated: bool
    ) -> Preconditioner:
        """The best one for about what the steps have `spent`. `sample_scale` enlarges its sample of the rows.

        So an easy problem never pays for a large factor, and a hard one wastes a bounded share of its time before it
        gets one.
        """
        allowance = max(spent, _FIRST_ALLOWANCE * self.iteration_cost)
        shape = self.shape
        dtype = self.hessian_dtype(shape.n_free_coefficients, sample_scale, is_sharp=is_sharp)
        hessian = self.hessian(sample_scale, n_curved, dtype, is_thin=is_thin)
        if hessian and is_thin:
            return hessian
        candidates = [each for each in (hessian, self._class_blocks(dtype)) if each]
        if self.counts_curved_rows or not candidates:
            candidates.append(self._woodbury(n_curved))
        partial = _PARTIAL_ALLOWANCE if shape.n_scores > 1 or self.is_piecewise else 1
        complete = partial if shape.costs.is_host_slower else 1
        affordable = [
            each
            for each in candidates
            if each.route in self.routes and each.cost <= allowance * (complete if each.is_complete else partial)
        ]
        if affordable:
            return min(affordable, key=lambda each: (not each.is_complete, each.cost))
        if is_correlated and Route.SPIKED in self.routes:
            return Preconditioner(Route.SPIKED, _SPIKED_SWEEPS * shape.costs.sweep)
        return Preconditioner(Route.DIAGONAL, shape.costs.sweep)

    def hessian(self, sample_scale: float, n_curved: int, dtype: type, *, is_thin: bool) -> Preconditioner | None:
        """The whole Hessian, if it fits the workspace."""
        shape = self.shape
        size = shape.n_free_coefficients
        if shape.is_wide or not _fits(size, shape.n_columns, dtype):
            return None
        if is_thin:
            cost = self._solver_cost(size, _THIN_SHARE_OF_ROWS * shape.n_rows * shape.n_scores) / _THIN_SAVING
            return Preconditioner(Route.THIN_HESSIAN, cost, is_complete=True, dtype=dtype)
        n_rows = self.hessian_rows(shape.n_columns, sample_scale)
        cost = self._solver_cost(size, min(n_rows, n_curved * shape.n_scores))
        is_sampled = n_rows < n_curved * max(1, shape.n_scores / 2)
        return Preconditioner(Route.HESSIAN, cost, True, is_sampled, n_rows, dtype)

    def _class_blocks(self, dtype: type) -> Preconditioner | None:
        shape = self.shape
        n_bytes = 2 * shape.n_scores * shape.n_columns**2 * np.dtype(dtype).itemsize
        if shape.is_wide or shape.n_scores < _LEAST_BLOCKED_SCORES or n_bytes >= WORKSPACE_BYTES:
            return None
        n_rows = min(self.hessian_rows(shape.n_columns, 0.5), shape.n_rows)
        cost = self.assembly_cost(shape.n_columns, shape.n_scores, n_rows)
        cost += shape.n_scores * cholesky_cost(shape.n_columns)
        return Preconditioner(Route.CLASS_BLOCKS, cost, n_rows=n_rows, dtype=dtype)

    @property
    def counts_curved_rows(self) -> bool:
        """Whether so few rows may have curvature that counting them can change the choice of preconditioner."""
        shape = self.shape
        return self.is_piecewise and (shape.is_wide or (shape.n_scores == 1 and shape.n_columns >= _WOODBURY_COLUMNS))

    def _woodbury(self, n_curved: int) -> Preconditioner:
        shape = self.shape
        room = WORKSPACE_BYTES / 8 / shape.n_scores
        row_size = shape.costs.sweep / shape.n_rows if shape.costs.is_sparse else shape.n_columns
        used = max(1, min(n_curved, int((room / _WOODBURY_SQUARES) ** 0.5), int(room / 2 / row_size)))
        sparse_pair = _SPARSE_PAIR_COST + _SPARSE_ENTRY_COST * row_size
        pair = sparse_pair if shape.costs.is_sparse else _DENSE_ENTRY_COST * row_size
        products = used**2 * pair + _GATHER_COST * used * row_size
        cost = shape.n_scores * (products + cholesky_cost(used) + _WOODBURY_PYTHON_COST)
        return Preconditioner(Route.WOODBURY, cost, shape.n_scores == 1 and used >= n_curved, n_rows=used)


_ALWAYS_OPEN = frozenset(
    {
        Route.CLASS_BLOCKS,
        Route.WOODBURY,
        Route.HESSIAN,
        Route.EXACT,
        Route.HUGE_COLUMNS,
        Route.COMPENSATED,
        Route.RESISTANCES,
    }
)


def plan_newton(shape: Shape, loss: Loss, penalty: Penalty) -> NewtonPlan:
    properties = loss.properties
    costs = shape.costs
    if shape.is_tiny:
        return NewtonPlan(shape, _ALWAYS_OPEN | {Route.POLISH}, properties.is_piecewise)
    n_rows = shape.n_rows
    n_columns = shape.n_columns
    largest = float(shape.sizes.max())
    least = float(shape.sizes.min(initial=1.0, where=shape.sizes > 0))
    has_plain_ridge = bool(penalty.l2) and not penalty.l1 and penalty.is_uniform and costs.has_random_access
    is_nearly_orthogonal = (
        n_columns > _ASCENT_SPARSE_COLUMNS
        if costs.is_sparse
        else properties.is_piecewise and n_columns > max(_ASCENT_DENSE_COLUMNS, n_rows / 2)
    )
    suits_single = largest <= _SINGLE_LARGEST_VALUE and least**2 * shape.mean_weight >= _SINGLE_LEAST_SQUARE
    continuation_size = _PIECEWISE_CONTINUATION_SIZE if properties.is_piecewise else _CONTINUATION_SIZE
    suits = {
        Route.DUAL_ASCENT: has_plain_ridge and properties.has_dual_step and is_nearly_orthogonal,
        Route.ROW_SPACE: has_plain_ridge
        and not (properties.is_piecewise or costs.is_sparse)
        and n_rows <= _ROW_SPACE_ROWS
        and n_columns >= max(_ROW_SPACE_RATIO * n_rows, _ROW_SPACE_COLUMNS)
        and largest <= _ROW_SPACE_RANGE * np.partition(shape.sizes, -n_rows)[-n_rows],
        Route.SAMPLE: properties.is_convex
        and costs.sweep >= _SAMPLE_SWEEP
        and n_rows >= _SAMPLE_ROWS_PER_COEFFICIENT * shape.size,
        Route.CONTINUATION: shape.size >= max(continuation_size, n_rows / _CONTINUATION_ROWS_PER_COEFFICIENT)
        and 0 < penalty.l2 + penalty.l1**2 <= largest * largest,
        Route.SCREENING: bool(penalty.l1) and costs.has_random_access and n_columns >= _SCREENING_COLUMNS,
        Route.SPIKED: not costs.is_sparse and min(n_columns, n_rows / 2) > SPIKE_ROWS,
        Route.THIN_HESSIAN: bool(penalty.l2) and shape.n_scores > 2 and shape.n_free_coefficients > _THIN_SIZE,
        Route.SINGLE_PRECISION: suits_single,
        Route.NEWTON_CG: suits_single
        and costs.has_single_sweeps
        and n_columns >= _CG_COLUMNS
        and shape.n_free_coefficients >= _CG_SIZE
        and bool(penalty.l2)
        and not penalty.l1
        and not properties.is_piecewise
        and 1 / _SINGLE_LARGEST_VALUE < shape.mean_weight < _SINGLE_LARGEST_VALUE,
    }
    suits[Route.CONTINUATION] |= suits[Route.NEWTON_CG]
    return NewtonPlan(shape, _ALWAYS_OPEN | {route for route in suits if suits[route]}, properties.is_piecewise)


def is_sharp(loss: Loss, penalty: Penalty) -> bool:
    """Whether the Hessian is likely to be too ill-conditioned for single precision."""
    return bool(loss.properties.is_piecewise and (not penalty.l2 or loss.width < SMOOTH_WIDTH))


def _fits(size: int, n_columns: int, dtype: type) -> bool:
    """Whether a Hessian and two batches of its Gram matrices fit the workspace."""
    itemsize = np.dtype(dtype).itemsize
    return size**2 * itemsize + 2 * max(GRAM_BATCH_BYTES, n_columns**2 * itemsize) <= WORKSPACE_BYTES
