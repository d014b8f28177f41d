"""Which routes a fit takes. `plan_dual` decides from the shape of the problem alone, never from a clock.

A route changes the time to the answer, and never the answer. benchmarks/routes_dual.py switches each off in turn.
Times are rough nanoseconds on one core, and only their ratios matter.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from separatrix._math import pairwise
from separatrix._rows.kernel.base import Traits
from separatrix._runtime.arrays import Array


class DualRoute(StrEnum):
    # Where SMO finds its kernel values.
    FULL = "SMO on the full kernel matrix"
    RECOMPUTED = "SMO on working sets, with kernel values recomputed"
    CACHED = "SMO on cached kernel rows"
    GPU = "SMO on a GPU"
    PARTITIONS = "working sets gathered from partitions"
    # What a pair of classes may try instead.
    BATCH = "SMO on a batch of small problems"
    PRIMAL = "the Newton engine on the primal problem"
    # What a solve may go on with.
    DOUBLE = "SMO in double precision"
    INTERIOR = "an interior-point start"
    NEWTON = "Newton's method"
    EXTENDED = "a proof in extended precision"


class BatchSource(StrEnum):
    """Where a batch finds its kernel values."""

    MATRIX = "one matrix"
    BLOCKS = "blocks between groups of classes"
    LAZY = "rows computed on demand"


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
    aim: float  # The error to go on to.
    single_precision: bool  # Whether to descend with it, where its errors are small enough.
    # One answer, or one for each pair of classes.
    batched: Array | bool = False
    primal_first: Array | bool = False
    primal_soon: Array | bool = False  # After `steps_before_primal` of SMO.
    batch_source: BatchSource = BatchSource.MATRIX
    rough_blocks: bool = False  # Whether a batch's blocks are in the working precision, and corrected afterwards.
    primal_fallback: bool = False
    interior_start: bool = True
    newton: bool = True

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
    # SMO usually needs a few steps for each variable. A batch leaves a problem that needs this many to `solve_qp`.
    batch_steps_per_variable: int = 50
    batch_extra_steps: int = 0
    # The rows of a group of classes. Smaller groups are packed more often, and larger ones' blocks leave the cache.
    group_size: int = 1024
    # Single precision serves while one rounding error times a full β moves a row by less than this share of the margin.
    largest_noise: float = 0.1
    # Steps of SMO that cost about as much as the Newton engine on a tall pair.
    steps_before_primal: int = 3000
    # Single precision that needs more corrections than this is not converging.
    max_corrections: int = 4
    # Steps between looks at whether SMO suits the problem. A look costs a few passes over the variables.
    steps_between_checks: int = 20_000
    # SMO crawls once it has taken this multiple of the time that Newton's method would need.
    smo_patience: float = 1.0
    # A low-rank factor is tried once SMO has taken this multiple of the time that the factor needs...
    interior_patience: float = 1.0
    # ...unless the gap is below this, where starting again would lose more than it gains.
    interior_above_gap: float = 0.01
    # After this many steps, SMO is not about to finish, whatever the gap.
    long_crawl: int = 300_000

    def likely_mass(self, cost: float, n_variables: float) -> float:
        """Σ |β| of a hard problem. It grows more slowly than the bounds do, since fewer variables reach them."""
        return min(cost, math.sqrt(cost)) * n_variables / 2

    def smo_nanoseconds(self, n_variables: int, n_steps: int) -> float:
        return n_steps * (60 + min(n_variables, self.working_set_size) / 3)

    def newton_set_size(self, n_free: int) -> int:
        """Room for the free variables and for twice as many that may become free."""
        return max(1536, 3 * n_free)

    def newton_nanoseconds(self, n_variables: int, n_free: int) -> float:
        """About sixty steps, each with a factorisation and a product, and more if the problem needs several sets."""
        size = min(n_variables, self.newton_set_size(n_free))
        return float(60 * (2e5 + n_free**3 / 100 + size * size / 4) * (n_variables / size) ** 1.5)

    def affordable_rank(self, n_variables: int, nanoseconds: float) -> int:
        """The rank up to which a low-rank factor can be tried in this time."""
        return int((6 * nanoseconds / n_variables / (self.interior_patience or 1e-9)) ** 0.5)


_TINY = 400  # Up to this many rows, solving to rounding error costs next to nothing...
_ROUNDING_ERROR = 1e-12  # ...which is about this.
_FINEST_SINGLE_TOL = 1e-5  # Single precision would need a correction for each further digit.
_TALL = 1500  # Rows of a pair, beyond which the Newton engine finds a linear model sooner than SMO...
_FEW_ROWS = 200  # ...unless one class has no more than this, which bounds the number of support vectors.
_LARGEST_CANCELLATION = 1e-3  # If rounding can move a decision value by more, β may be unable to express w.
_WRITING_NANOSECONDS = 1.6  # To store a kernel value and its mirror image.
_MANY_PAIRS = 6  # With fewer, calls from Python cost too little to compile a lazy batch for.
_LONE_ROW_COST = 2.5  # Wide rows are this much slower one at a time than in a block.
_LARGEST_BATCHED = 1500  # Variables of a stored problem. A batch that gives up on a larger one wastes too much.
_LARGEST_BATCHED_IN_SEARCH = 6000  # With more, working sets take far cheaper steps than the full matrix.
_SMALLEST_ROUGH_CLASS = 40  # Most rows of a smaller one are support vectors, and would be computed twice.
_MOST_PAIRS_AT_ONCE = 16  # Each with a square of kernel values, and all within the cache.
_SMALL_GPU_CLASS = 5000  # Correcting each pair of such classes on its own takes longer than solving them all.
_WIDE_ON_GPU = 200  # Columns at which the matrix product is all of the cost.


def plan_dual(shape: DualShape, settings: DualSettings) -> DualPlan:
    sizes = shape.class_sizes
    traits = shape.traits
    is_search = shape.n_searched > 0
    is_tiny = sizes.sum() <= _TINY and not is_search
    is_hard = math.isinf(settings.C)
    store = _choose_store(shape, settings, is_tiny)
    aim = _aim(settings, is_tiny)
    single_precision = aim >= _FINEST_SINGLE_TOL and not _is_double_as_fast(shape)
    cancels = shape.largest_term * sizes.sum() * 2.0**-53 > _LARGEST_CANCELLATION
    if store is DualRoute.GPU or len(sizes) == 1:
        # A ν-machine needs many primal fits, so it goes there only if it must.
        primal_first = traits.is_linear and bool(cancels or (sizes[0] > _TALL and settings.nu is None))
        return DualPlan(store, aim, single_precision, primal_first=primal_first, interior_start=not is_hard)

    first, second = sizes[pairwise.classes_of_pairs(len(sizes))]
    totals = first + second
    smaller = np.minimum(first, second)
    source, batched = _choose_batch(totals, smaller, shape, settings, is_tiny)
    has_primal = traits.is_linear and settings.nu is None and not is_search
    primal_first = has_primal & (is_hard | ((totals > _TALL) & (smaller > _FEW_ROWS)))
    return DualPlan(
        store,
        aim,
        single_precision,
        batched=batched & ~primal_first,
        primal_first=primal_first,
        primal_soon=has_primal & (cancels | (totals > _TALL)),
        batch_source=source,
        rough_blocks=single_precision and traits.is_correctable and np.median(smaller) >= _SMALLEST_ROUGH_CLASS,
        primal_fallback=has_primal,
        interior_start=not is_hard,
        batch_extra_steps=DualPlan.steps_between_checks if is_search else 0,  # Giving up loses the rest of the path.
    )


def plan_partitions(n_rows: int, settings: DualSettings) -> DualPlan:
    """Each working set has a plan of its own."""
    return DualPlan(DualRoute.PARTITIONS, _aim(settings, n_rows <= _TINY), single_precision=False)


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
    if 8 * n_values <= settings.cache_bytes and (is_tiny or full < on_demand):
        return DualRoute.FULL
    return DualRoute.RECOMPUTED if traits.is_cheap else DualRoute.CACHED


def _on_demand_costs(traits: Traits) -> tuple[float, float]:
    """The share of the kernel matrix that a solve needs, and its book-keeping in Python."""
    return (0.15, 2e5) if traits.is_cheap else (0.7 if traits.has_many_supports else 0.25, 2e6)


def _choose_batch(
    totals: Array, smaller: Array, shape: DualShape, settings: DualSettings, is_tiny: bool
) -> tuple[BatchSource, Array]:
    """Where the batch finds its kernel values, and which pairs it takes."""
    traits = shape.traits
    longest = (settings.cache_bytes / 16) ** 0.5  # A matrix may take half of the cache.
    n_padded = shape.class_sizes.sum() + traits.padding * len(shape.class_sizes) / 2
    is_one_matrix = n_padded <= longest and (len(totals) < _MANY_PAIRS or n_padded <= DualPlan.group_size)
    source = BatchSource.MATRIX if is_one_matrix else BatchSource.BLOCKS
    # The classes' own squares may take half of the cache too. The smallest classes come first.
    ascending = np.sort(shape.class_sizes)
    fits = np.cumsum(ascending * (ascending + traits.padding)) <= longest**2
    is_eligible = (totals <= longest) & (totals - smaller < ascending[~fits].min(initial=totals.max()))
    if shape.n_searched or is_tiny:
        return source, is_eligible & (totals <= _LARGEST_BATCHED_IN_SEARCH)
    share, overhead = _on_demand_costs(traits)
    unbatched = overhead + totals**2 * share * traits.nanoseconds
    # With many classes, the pairs share each class's values against itself.
    n_values = 1.3 * smaller * (totals - smaller) if len(totals) >= _MANY_PAIRS else totals**2 / 2
    stored = n_values * (traits.nanoseconds + _WRITING_NANOSECONDS)
    stored[~is_eligible | (totals > _LARGEST_BATCHED)] = np.inf
    if not traits.is_packable or len(totals) < _MANY_PAIRS:
        return source, stored < unbatched
    n_supports = np.minimum(totals / 5, 2 * smaller)
    lazy = totals * (n_supports * traits.nanoseconds * (1 if traits.is_cheap else _LONE_ROW_COST) + traits.width)
    length = totals + traits.padding
    lazy[_MOST_PAIRS_AT_ONCE * 8 * length * (length + traits.width) > settings.cache_bytes] = np.inf
    if np.minimum(lazy, unbatched).sum() < np.minimum(stored, unbatched).sum():
        return BatchSource.LAZY, lazy < unbatched
    return source, stored < unbatched


def _is_double_as_fast(shape: DualShape) -> bool:
    sizes = shape.class_sizes
    are_small = len(sizes) > 2 and sizes.mean() < _SMALL_GPU_CLASS
    return bool(shape.traits.has_fast_doubles and (are_small or shape.traits.width > _WIDE_ON_GPU))
