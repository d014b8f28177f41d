"""`InferenceRows` in a GPU's memory."""

from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.inference.local import add_up, batches, in_clusters, numbered_clusters
from separatrix._rows.inference.products import with_ones
from separatrix._rows.inference.protocol import Block, Pass
from separatrix._rows.inference.responses import logits_of
from separatrix._rows.linear.cuda import CudaLinearRows
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host


class CudaInferenceRows(CudaLinearRows):
    """Passes are written for NumPy, so each block visits main memory."""

    def __init__(
        self,
        X: DeviceMatrix,
        labels: Array,
        weights: Array,
        *,
        has_intercept: bool,
        offsets: Array | None = None,
        clusters: Array | None = None,
    ) -> None:
        super().__init__(X, labels, weights, has_intercept=has_intercept, offsets=offsets)
        self._clusters, self.n_clusters = numbered_clusters(clusters, self._kept)

    def total(self, task: Pass, clusters: range | None = None) -> Array:
        scores = self._state.scores
        shifts = self._state.shifts
        logits = logits_of(to_host(scores + shifts if shifts.size else scores)).T
        places = in_clusters(self.n_rows, self._clusters, clusters)

        def block(some: Array) -> Block:
            rows = self._kept[some]
            groups = None if self._clusters is None else self._clusters[some]
            return Block(
                with_ones(self._centred(rows)), logits[rows], self._host_labels[rows], self._host_weights[rows], groups
            )

        return add_up(task(block(some)) for some in batches(places, self.n_scores * (self.n_columns + 1)))
