"""A training matrix that is open for the Newton engine: any labels and weights make `LinearRows` of it."""

from dataclasses import dataclass
from typing import Protocol, Self

from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.inference.local import LocalInferenceRows
from separatrix._rows.inference.protocol import InferenceRows
from separatrix._rows.linear.scores import score_rows
from separatrix._rows.linear.storage import Storage
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_device, to_host

# Shorter sweeps, in nanoseconds, would only fight over the GIL if several problems were solved side by side.
_LEAST_PARALLEL_SWEEP = 1.2e5
# A problem with more coefficients may need the whole workspace. But it is solved by dual ascent, whose passes
# threads cannot share, so it runs beside others while its sweep is within these limits.
_WIDE = 1000
_WIDE_PARALLEL_SWEEPS = 5e4, 1e6


class Design(Protocol):
    def rows(
        self,
        labels: Array,
        weights: Array,
        *,
        has_intercept: bool,
        offsets: Array | None = None,
        clusters: Array | None = None,
    ) -> InferenceRows: ...

    def take(self, rows: Array) -> Self: ...

    def scores(self, coef: Array) -> Array:
        """Of shape (n_scores, n_rows), for coefficients with the intercepts last."""

    def suits_threads(self, n_scores: int) -> bool:
        """Whether to solve several problems side by side. Either way, their passes are shared among the threads."""


@dataclass
class HostDesign:
    X: Storage

    def rows(
        self,
        labels: Array,
        weights: Array,
        *,
        has_intercept: bool,
        offsets: Array | None = None,
        clusters: Array | None = None,
    ) -> InferenceRows:
        return LocalInferenceRows(
            self.X, labels, weights, has_intercept=has_intercept, offsets=offsets, clusters=clusters
        )

    def take(self, rows: Array) -> "HostDesign":
        return HostDesign(self.X.take(rows))

    def scores(self, coef: Array) -> Array:
        return score_rows(self.X, coef, coef[:, -1])[0]

    def suits_threads(self, n_scores: int) -> bool:
        sweep = len(self.X.starts) * self.X.row_cost(n_scores)
        if self.X.width * n_scores <= _WIDE:
            return sweep > _LEAST_PARALLEL_SWEEP
        return _WIDE_PARALLEL_SWEEPS[0] < sweep < _WIDE_PARALLEL_SWEEPS[1]


@dataclass
class DeviceDesign:
    X: DeviceMatrix

    def rows(
        self,
        labels: Array,
        weights: Array,
        *,
        has_intercept: bool,
        offsets: Array | None = None,
        clusters: Array | None = None,
    ) -> InferenceRows:
        from separatrix._rows.inference.cuda import CudaInferenceRows

        return CudaInferenceRows(
            self.X, labels, weights, has_intercept=has_intercept, offsets=offsets, clusters=clusters
        )

    def take(self, rows: Array) -> "DeviceDesign":
        return DeviceDesign(self.X.take(rows))

    def scores(self, coef: Array) -> Array:
        return to_host(self.X.scores(to_device(coef)[:, :-1])) + coef[:, -1:]

    def suits_threads(self, n_scores: int) -> bool:
        return False
