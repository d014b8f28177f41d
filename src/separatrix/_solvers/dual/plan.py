"""Which routes a fit takes. `plan_dual` decides from the shape of the problem alone, never from a clock.

A route changes the time to the answer, and never the answer. benchmarks/routes_dual.py switches each off in turn.
Times are rough nanoseconds on one core, and only their ratios matter.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import DOUBLE_ROUNDOFF, Traits
from separatrix._runtime.arrays import Array
from separatrix._solvers.routes import ExplainedRoute


class DualRoute(ExplainedRoute):
    # Many small problems in one compiled call, and where that finds its kernel values.
    BATCH_MATRIX = "SMO in a batch, on one kernel matrix", "the problems are small, and all their values fit"
    BATCH_BLOCKS = (
        "SMO in a batch, on blocks between groups of classes",
        "the problems are small and many",
    )
    BATCH_LAZY = "SMO in a batch, on kernel rows computed as needed", "the problems are small, and values cheap"
    # Where SMO finds the kernel values of any other problem.
    FULL = "SMO on the full kernel matrix", "it is small, or most of it will be needed"
    RECOMPUTED = "SMO on working sets, with kernel values recomputed", "a value is computed sooner than it is fetched"
    CACHED = "SMO on cached kernel rows", "a value is expensive"
    GPU = "SMO on a GPU", "the rows are there"
    PARTITIONS = "working sets gathered from partitions", "the rows are a Dask collection"
    # Or, for the linear kernel:
    PRIMAL = "the Newton engine on the primal problem", "it finds w sooner or more exactly than SMO does"
    # The precision of the descent, if that is not double.
    SINGLE = "a descent in single precision", "its errors are small enough to be corrected afterwards"
    FIXED_POINT = "a descent on rows rounded to 16 bits", "they are wide, and the errors can be corrected afterwards"
    # Changes of method.
    DOUBLE = "SMO in double precision", "less precision stopped gaining"
    INTERIOR = "an interior-point start", "SMO was slow, and the kernel's rank is low"
    NEWTON = "Newton's method", "SMO was slow, or had only the last digits left to find"
    EXTENDED = "a proof in extended precision", "the errors of double precision left the gap in doubt"
    POLISH = "steps down to rounding error", "the problem is tiny"


Routes = tuple[DualRoute, ...]  # Those that a problem took, in order.


class DualSettings(NamedTuple):
    """What the user asked for."""

    C: float  # May be infinite. For a path, the largest.
    nu: float | None
    tol: float
    max_iter: int
    cache_bytes: float


class DualShape(NamedTuple):
    class_sizes: Array  # Of distinct rows. Regression and one-class problems have a single class.
    traits: Traits
    largest_term: float = 0.0  # Of a decision value: the largest bound on β times the largest kernel value.
    n_searched: int = 0  # The problems of each pair in a search, which need no certificate. 0 for a fit.


@dataclass(frozen=True)
class DualPlan:
    store: DualRoute
    aim: float  # The tolerance that is used: `tol`, or rounding error for a tiny problem.
    may_use_single: bool  # For the descent. `working_rows` takes it if the rows' errors are small enough...
    may_use_fixed_point: bool = True  # ...and then this too, if they are wide and their errors smaller still.
    # One answer, or one for each pair of classes.
    batched: Array | bool = False
    primal_only: Array | bool = False  # Without any SMO.
    primal_after_short_smo: Array | bool = False  # After `steps_before_primal` of SMO.
    batch_route: DualRoute = DualRoute.BATCH_MATRIX
    rough_blocks: bool = False  # Whether a batch's blocks are in the working precision, and corrected afterwards.
    primal_fallback: bool = False  # Whether the Newton engine takes the pairs that SMO skips or leaves unsolved.
    interior_start: bool = True
    newton: bool = True

    # ---- Precision
    # One rounding error times a full β may move a row by this share of the margin.
    largest_noise: float = 0.1
    # A ν-SVM's margin must be this many times the noise, or it goes on in double precision.
    least_margin_to_noise: float = 10.0
    # A descent that needs more corrections than this is not converging.
    max_corrections: int = 4

    # ---- Working sets
    # A step of SMO reads two rows of its working set, which at this size stay in the L1 cache.
    working_set_size: int = 4096
    # Shrinking (Joachims, 1999) copies the problem, which pays only if it sets enough variables aside.
    shrink_below: float = 0.6
    # A part of the problem is solved to this share of the violation: far if the rest are unlikely to move...
    tight_inner_tol: float = 0.01
    # ...and not far if they will move its optimum.
    loose_inner_tol: float = 0.3
    # Regression chooses between each row's twins again once the violation is down to this share.
    twin_inner_tol: float = 0.3

    # ---- Batches
    # SMO usually needs a few steps for each variable. A batch leaves a problem that needs this many to `solve_qp`.
    batch_steps_per_variable: int = 50
    batch_extra_steps: int = 0
    # The rows of a group of classes. Smaller groups are packed more often, and larger ones' blocks leave the cache.
    group_size: int = 1024

    # ---- Changes of method
    # Steps of SMO that cost about as much as the Newton engine on a tall pair.
    steps_before_primal: int = 3000
    # Steps between looks at whether SMO suits the problem. A look costs a few passes over the variables.
    steps_between_checks: int = 20_000
    # SMO crawls once it has taken this multiple of the time that Newton's method would need.
    smo_patience: float = 1.0
    # Newton's method factors a system of this many free variables in some milliseconds.
    few_free: int = 1000
    # A low-rank factor is tried once SMO has taken this multiple of the time that the factor needs...
    interior_patience: float = 1.0
    # ...at this rank or more, since a shorter try would rarely succeed...
    least_rank: int = 100
    # ...unless the gap is below this, where starting again would lose more than it gains.
    interior_above_gap: float = 0.01
    # After this many steps, SMO is not about to finish, whatever the gap.
    long_crawl: int = 300_000

    def likely_mass(self, cost: float, n_variables: float) -> float:
        """Σ |β| of a hard problem. It grows more slowly than the bounds do, since fewer variables reach them."""
        return min(cost, math.sqrt(cost)) * n_variables / 2

    def shares_out_working_set(self, nanoseconds: float, n_threads: int) -> bool:
        """Whether all threads compute a working set's values beforehand, or SMO alone the rows that it needs."""
        return nanoseconds > _SHARING_NANOSECONDS and n_threads >= _MANY_THREADS

    def smo_nanoseconds(self, n_variables: int, n_steps: int) -> float:
        return n_steps * (_STEP_NANOSECONDS + min(n_variables, self.working_set_size) / _VARIABLES_PER_NANOSECOND)

    def smo_crawls(self, n_variables: int, n_free: int, n_steps: int, gap: float) -> bool:
        """Compare with what Newton's method would need for the share of the gap that SMO has closed."""
        by_newton = max(_LEAST_CLOSED_SHARE, 1 - gap) * self.newton_nanoseconds(n_variables, n_free)
        return self.smo_nanoseconds(n_variables, n_steps) > self.smo_patience * by_newton

    def newton_set_size(self, n_free: int) -> int:
        """Room for the free variables and for twice as many that may become free."""
        return max(_SMALLEST_NEWTON_SET, 3 * n_free)

    def newton_nanoseconds(self, n_variables: int, n_free: int) -> float:
        """Each step has a factorisation and a product, and a problem of several sets needs more steps."""
        size = min(n_variables, self.newton_set_size(n_free))
        step = _NEWTON_CALLS_NANOSECONDS + n_free**3 * _CHOLESKY_NANOSECONDS + size**2 * _PRODUCT_NANOSECONDS
        return float(_NEWTON_STEPS * step * (n_variables / size) ** _SETS_EXPONENT)

    def affordable_rank(self, n_variables: int, nanoseconds: float) -> float:
        """The rank up to which a low-rank factor can be tried in this time."""
        per_rank_squared = n_variables * _FACTOR_NANOSECONDS * self.interior_patience
        return math.sqrt(nanoseconds / per_rank_squared) if per_rank_squared else math.inf


class _OnDemand(NamedTuple):
    """What it costs to solve a problem with kernel values that are computed when they are needed."""

    share: float  # Of the kernel matrix.
    overhead: float  # Of the calls from Python.


# The cost of each method.
_STEP_NANOSECONDS = 60  # Of SMO, apart from its passes over the variables.
_VARIABLES_PER_NANOSECOND = 3  # In those passes.
_LEAST_CLOSED_SHARE = 0.1  # SMO gets this much credit, since the gap may stay near 1 for long and then fall fast.
_NEWTON_STEPS = 60  # Of a whole solve in one working set.
_SETS_EXPONENT = 1.5  # Working sets partly undo each other, so the steps grow faster than their number.
_NEWTON_CALLS_NANOSECONDS = 2e5
_CHOLESKY_NANOSECONDS = 0.01  # For the cube of the size.
_PRODUCT_NANOSECONDS = 0.25  # For each entry of a stored matrix.
_FACTOR_NANOSECONDS = 1 / 6  # Of a low-rank factor, for each variable and the square of the rank.
_SMALLEST_NEWTON_SET = 1536  # A product with its square takes about as long as a step's calls from Python.
_WRITING_NANOSECONDS = 1.6  # To store a kernel value and its mirror image.
_SHARING_NANOSECONDS = 0.35  # A cheaper kernel value is computed sooner than it is fetched from another core.
_MANY_THREADS = 8  # So many compute a whole square sooner than one does the rows that are used.
_RECOMPUTED = _OnDemand(share=0.15, overhead=2e5)
_CACHED = _OnDemand(share=0.25, overhead=2e6)
_CACHED_WITH_MANY_SUPPORTS = _CACHED._replace(share=0.7)

# Precision.
_TINY = 400  # Up to this many rows, solving to rounding error costs next to nothing...
_ROUNDING_ERROR = 1e-12  # ...which is about this.
_FINEST_SINGLE_TOL = 1e-5  # Single precision would need a correction for each further digit.
_QUICK_NANOSECONDS = 4e5  # For all kernel values. Single precision would save less than its correction costs.
_SMALL_GPU_CLASS = 5000  # Correcting each pair of such classes on its own takes longer than solving them all.
_WIDE_ON_GPU = 200  # Columns at which the matrix product is all of the cost.

# The linear kernel.
_TALL = 1500  # Rows of a pair, beyond which the Newton engine finds a linear model sooner than SMO...
_FEW_ROWS = 200  # ...unless one class has no more than this, which bounds the number of support vectors...
_WIDE = 200  # ...or the rows have this many dense columns. Such rows are nearly orthogonal, which suits SMO...
_TALL_IF_WIDE = 6000  # ...up to this many.
_STEPS_PER_COLUMN = 150  # Of SMO on wide rows, that cost about as much as the Newton engine.
_LARGEST_CANCELLATION = 1e-3  # If rounding can move a decision value by more, β may be unable to express w.

# Batches.
_MANY_PAIRS = 6  # With fewer, one matrix wastes little, and calls from Python cost too little to compile more for.
_LARGEST_BATCHED = 1500  # Variables of a stored problem. A batch that gives up on a larger one wastes too much.
_LARGEST_BATCHED_IN_SEARCH = 6000  # With more, working sets take far cheaper steps than the full matrix.
_OWN_SQUARES_FACTOR = 1.3  # What the classes' values against themselves add, when many pairs share them.
_SMALLEST_ROUGH_CLASS = 40  # Most rows of a smaller one are support vectors, and would be computed twice.
_SUPPORT_SHARE = 0.2  # Of a pair's rows, typically.
_LONE_ROW_COST = 2.5  # Wide rows are this much slower one at a time than in a block.
_MOST_PAIRS_AT_ONCE = 16  # Of a lazy batch, each with a square of kernel values, and all within the cache.
_DOUBLE_BYTES = 8


def plan_dual(shape: DualShape, settings: DualSettings) -> DualPlan:
    sizes = shape.class_sizes
    traits = shape.traits
    is_search = shape.n_searched > 0
    is_tiny = sizes.sum() <= _TINY and not is_search
    is_hard = math.isinf(settings.C)
    store = _choose_store(shape, settings, is_tiny)
    aim = _aim(settings, is_tiny)
    may_use_single = aim >= _FINEST_SINGLE_TOL and not _is_double_as_fast(shape)
    cancels = shape.largest_term * sizes.sum() * DOUBLE_ROUNDOFF > _LARGEST_CANCELLATION
    if store is DualRoute.GPU or len(sizes) == 1:
        # A ν-machine needs many primal fits, so it goes there only if it must.
        primal_only = traits.is_linear and bool(cancels or (sizes[0] > _TALL and settings.nu is None))
        return DualPlan(store, aim, may_use_single, primal_only=primal_only, interior_start=not is_hard)

    first, second = sizes[pairwise.classes_of_pairs(len(sizes))]
    totals = first + second
    smaller = np.minimum(first, second)
    batch_route, batched = _choose_batch(totals, smaller, shape, settings, is_tiny)
    has_primal = traits.is_linear and settings.nu is None and not is_search
    is_wide = traits.is_correctable and traits.width >= _WIDE
    is_tall = (totals > (_TALL_IF_WIDE if is_wide else _TALL)) & (smaller > _FEW_ROWS)
    primal_only = has_primal & (is_hard | is_tall)
    return DualPlan(
        store,
        aim,
        may_use_single,
        batched=batched & ~primal_only,
        primal_only=primal_only,
        primal_after_short_smo=has_primal & (cancels | (totals > _TALL)),
        batch_route=batch_route,
        rough_blocks=may_use_single and traits.is_correctable and np.median(smaller).item() >= _SMALLEST_ROUGH_CLASS,
        primal_fallback=has_primal,
        interior_start=not is_hard,
        steps_before_primal=_STEPS_PER_COLUMN * traits.width if is_wide else DualPlan.steps_before_primal,
        batch_extra_steps=DualPlan.steps_between_checks if is_search else 0,  # Giving up loses the rest of the path.
    )


def plan_partitions(n_rows: int, settings: DualSettings) -> DualPlan:
    """Each working set has a plan of its own."""
    return DualPlan(DualRoute.PARTITIONS, _aim(settings, n_rows <= _TINY), may_use_single=False)


def _aim(settings: DualSettings, is_tiny: bool) -> float:
    return min(settings.tol, _ROUNDING_ERROR) if is_tiny else settings.tol


def _choose_store(shape: DualShape, settings: DualSettings, is_tiny: bool) -> DualRoute:
    traits = shape.traits
    if traits.is_on_gpu:
        return DualRoute.GPU
    n_classes = len(shape.class_sizes)
    n_values = float(shape.class_sizes.sum() + traits.padding * n_classes / 2) ** 2
    n_solves = max(1, n_classes * (n_classes - 1) // 2) * max(1, shape.n_searched)
    share, overhead = _on_demand_costs(traits)
    on_demand = n_values * share * traits.nanoseconds + n_solves * overhead
    full = n_values * (traits.nanoseconds + _WRITING_NANOSECONDS) / 2
    if _DOUBLE_BYTES * n_values <= settings.cache_bytes and (is_tiny or full < on_demand):
        return DualRoute.FULL
    return DualRoute.RECOMPUTED if traits.is_cheap else DualRoute.CACHED


def _on_demand_costs(traits: Traits) -> _OnDemand:
    if traits.is_cheap:
        return _RECOMPUTED
    return _CACHED_WITH_MANY_SUPPORTS if traits.has_many_supports else _CACHED


def _choose_batch(
    totals: Array, smaller: Array, shape: DualShape, settings: DualSettings, is_tiny: bool
) -> tuple[DualRoute, Array]:
    """Where the batch finds its kernel values, and which pairs it takes."""
    traits = shape.traits
    has_many_pairs = len(totals) >= _MANY_PAIRS
    room = settings.cache_bytes / 2 / _DOUBLE_BYTES  # A batch's values may take half of the cache.
    n_padded = shape.class_sizes.sum() + traits.padding * len(shape.class_sizes) / 2
    is_one_matrix = n_padded**2 <= room and (n_padded <= DualPlan.group_size or not has_many_pairs)
    source = DualRoute.BATCH_MATRIX if is_one_matrix else DualRoute.BATCH_BLOCKS
    fits = (totals**2 <= room) & (totals - smaller < _smallest_class_without_room(shape, room))
    if shape.n_searched or is_tiny:
        return source, fits & (totals <= _LARGEST_BATCHED_IN_SEARCH)

    share, overhead = _on_demand_costs(traits)
    unbatched = overhead + totals**2 * share * traits.nanoseconds
    n_values = _OWN_SQUARES_FACTOR * smaller * (totals - smaller) if has_many_pairs else totals**2 / 2
    stored = n_values * (traits.nanoseconds + _WRITING_NANOSECONDS)
    stored[~fits | (totals > _LARGEST_BATCHED)] = np.inf
    if traits.is_packable and has_many_pairs:
        lazy = _lazy_nanoseconds(totals, smaller, traits, settings)
        if np.minimum(lazy, unbatched).sum() < np.minimum(stored, unbatched).sum():
            return DualRoute.BATCH_LAZY, lazy < unbatched
    return source, stored < unbatched


def _smallest_class_without_room(shape: DualShape, room: float) -> float:
    """A batch keeps each class's values against itself. The smallest classes come first."""
    sizes = np.sort(shape.class_sizes)
    left_out = sizes[np.cumsum(sizes * (sizes + shape.traits.padding)) > room]
    return float(left_out[0]) if len(left_out) else math.inf


def _lazy_nanoseconds(totals: Array, smaller: Array, traits: Traits, settings: DualSettings) -> Array:
    """Of each pair: to pack its rows, and to compute the kernel rows of its support vectors."""
    n_supports = np.minimum(_SUPPORT_SHARE * totals, 2 * smaller)
    per_value = traits.nanoseconds * (1 if traits.is_cheap else _LONE_ROW_COST)
    length = totals + traits.padding
    fits = _MOST_PAIRS_AT_ONCE * _DOUBLE_BYTES * length * (length + traits.width) <= settings.cache_bytes
    return np.where(fits, totals * (n_supports * per_value + traits.width), np.inf)


def _is_double_as_fast(shape: DualShape) -> bool:
    sizes = shape.class_sizes
    if shape.traits.is_on_gpu:
        are_small = len(sizes) > 2 and sizes.mean() < _SMALL_GPU_CLASS
        return bool(shape.traits.has_fast_doubles and (are_small or shape.traits.width > _WIDE_ON_GPU))
    return bool(float(sizes.sum()) ** 2 * max(1, shape.n_searched) * shape.traits.nanoseconds < _QUICK_NANOSECONDS)
