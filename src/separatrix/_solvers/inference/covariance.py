"""The observations behind a likelihood, and the middle term of their sandwich covariance."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from separatrix._rows.inference.outcomes import Outcome
from separatrix._rows.inference.protocol import Blocks, block_length
from separatrix._rows.inference.sandwich import cluster_gradients, gradient_squares, tally_weights
from separatrix._runtime.arrays import Array

KINDS = ("classical", "HC0", "HC1", "HC3", "cluster")


class Observations(NamedTuple):
    """A row is one observation, or as many as its sample weight if those `are_counts`."""

    blocks: Blocks
    outcome: Outcome
    class_weights: Array | None
    are_counts: bool
    n_obs: float
    mean_weight: float  # Of an observation, without the class weights. No result depends on it.

    @classmethod
    def of(cls, blocks: Blocks, outcome: Outcome, class_weights: Array | None, are_counts: bool | None) -> Self:
        """Unless `are_counts` says otherwise, the sample weights are counts if they are all whole."""
        n_rows, total, n_fractions = blocks.total(partial(tally_weights, class_weights)).tolist()
        if are_counts is None:
            are_counts = not n_fractions
        n_obs = total if are_counts else n_rows
        return cls(blocks, outcome, class_weights, are_counts, n_obs, total / n_obs)

    @classmethod
    def unweighted(cls, blocks: Blocks, outcome: Outcome, class_weights: Array, n_rows: int) -> Self:
        return cls(blocks, outcome, class_weights, True, float(n_rows), 1.0)

    def gradient_covariance(self, kind: str, inverse: Array, n_parameters: float) -> Array:
        """The middle term of the sandwich, whose outer terms are `inverse`."""
        n_obs = self.n_obs
        if kind in ("HC1", "cluster") and n_obs <= max(n_parameters, 1):
            raise ValueError(f"cov={kind!r} needs more observations than coefficients, but there are {n_obs:g}.")
        if kind == "cluster":
            return self._cluster_squares(len(inverse)) * ((n_obs - 1) / (n_obs - n_parameters))
        jackknife = inverse if kind == "HC3" else None
        squares = self.blocks.total(
            partial(gradient_squares, self.outcome, self.class_weights, self.are_counts, jackknife)
        )
        if kind == "HC3" and np.isnan(squares).any():
            raise ValueError(
                "cov='HC3' leaves out each row in turn, but one row alone determines a coefficient. Use HC1."
            )
        return squares * (n_obs / (n_obs - n_parameters)) if kind == "HC1" else squares

    def _cluster_squares(self, size: int) -> Array:
        n_clusters = self.blocks.n_clusters
        if n_clusters < 2:
            raise ValueError("cov='cluster' needs at least two groups, but all rows are in one.")
        batch = block_length(size)
        squares = np.zeros((size, size))
        for first in range(0, n_clusters, batch):
            clusters = range(first, min(first + batch, n_clusters))
            gradients = self.blocks.total(partial(cluster_gradients, self.outcome, clusters), clusters)
            squares += gradients.T @ gradients
        return squares * (n_clusters / (n_clusters - 1))
