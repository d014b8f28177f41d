"""What the Newton engine asks of the rows of a training set."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from separatrix._math.losses import Loss
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import DeviceArray

NEGLIGIBLE = 1e-22  # Of the total weight. In single precision, less curvature would make slow subnormal products.


class Costs(NamedTuple):
    """Rough nanoseconds on one core. They steer the choice of method, so they never come from a clock."""

    sweep: float  # One call of `evaluate`.
    sparse: bool
    is_local: bool = False  # Whether they are `RowsAtHand`.
    is_on_device: bool = False  # Whether they are `RowsOnDevice`.


class Sampling(NamedTuple):
    """A row whose h is below its pair's share is taken by chance, and then with the weight of that share."""

    shares: Array  # Zeros give exact sums.
    fraction: float = 1.0  # About how much of the rows that leaves, on average.


class Margins(NamedTuple):
    """Some rows, centred, each with the lead of its own class over one rival."""

    X: Matrix
    labels: Array
    rivals: Array
    leads: Array


class LinearRows(Protocol):
    """Weighted, labelled rows, which remember the scores and the loss's derivatives of the last `evaluate`.

    Coefficients and gradients have the shape (n_scores, n_columns + 1), with the intercepts last.
    `n_scores` is 1 for two classes. Nothing that is passed or returned grows with the number of rows,
    and what is returned is a sum or an extreme over the rows, so they may live anywhere.
    """

    n_rows: int
    n_columns: int
    n_scores: int
    class_weights: Array  # The total weight of each class.
    least_weight: float
    centre: Array  # A typical row, or zeros without an intercept. Second moments are taken about it.
    sizes: Array  # A typical magnitude of each column.
    has_intercept: bool
    costs: Costs

    def evaluate(self, loss: Loss, coef: Array) -> tuple[float, Array]:
        """The weighted sum of the loss, and its gradient."""

    def between(self, loss: Loss, length: float, *, shifted: bool = True) -> tuple[float, float]:
        """The loss and its slope on the line from the last `evaluate` but one (0) to the last (1)."""

    def curvatures(self, pairs: Array) -> Array:
        """For each pair of scores (k, m), Σ h. That is the magnitude of a row's weighted second derivative in them."""

    def grams(self, pairs: Array, columns: Array, sampling: Sampling, dtype: Any) -> Array:
        """For each pair of scores, an unbiased estimate of Σ h z zᵀ with z = ((x - centre)[columns], 1)."""

    def gram_cost(self, n_columns: int) -> float:
        """Rough nanoseconds for one row of one Gram matrix."""

    def moments(self, *, curved: bool) -> tuple[float, Array, Array]:
        """Σ h, Σ h (x - centre) and Σ h (x - centre)², where h is the mean curvature, or else the weight."""

    def count_curved(self) -> int:
        """The most rows that have any curvature in one score."""

    def curved_rows(self, score: int, most: int) -> tuple[Matrix, Array]:
        """The centred rows with the most curvature in one score, and that curvature."""

    def class_slopes(self) -> Array:
        """The weighted slopes, summed within each class: shape (n_classes, n_scores)."""

    def scaled_gradient(self, class_factors: Array) -> Array:
        """The gradient, with each row's slopes multiplied by its class's factor."""

    def class_squares(self) -> Array:
        """Σ weight × slope² within each class."""

    def pearson_statistic(self) -> float:
        """Σ weight × slope² / curvature, in the score of each row's own class."""

    def shift_scores(self, factor: float) -> None:
        """From now on, add `factor` times each row's present slopes to its scores, in place of any offset."""

    def largest_change(self, step: Array) -> float:
        """A bound on the relative change in any row's slopes that its curvature predicts for this step."""

    def least_margins(self, coef: Array, count: int) -> Margins:
        """The rows whose own class leads by least under `coef`, without offsets."""

    def thinned(self, stride: int) -> "LinearRows":
        """About one row in `stride`, weighted to stand for all. Small classes are kept whole."""


class RowsAtHand(LinearRows, Protocol):
    """The short cuts that rows in main memory offer, as their `costs.is_local` says."""

    def centred_matrix(self) -> Matrix:
        """A copy of all the rows."""

    def with_values(self, X: Array) -> LinearRows:
        """The same labels, weights and offsets, with other columns."""

    def dual_ascent(self, loss: Loss, l2: float) -> Iterator[tuple[Callable[[], Array], float]]:
        """After each pass of dual coordinate ascent: a way to get the coefficients, and the gain."""

    def adopt_ascent(self) -> None:
        """Put the dual values of the ascent in the place of the remembered slopes."""


class RowsOnDevice(LinearRows, Protocol):
    def grams_on_device(self, pairs: Array, columns: Array, sampling: Sampling, dtype: Any) -> DeviceArray:
        """`grams`, left on the GPU."""
