"""How one observation's loss depends on the parameters, for each kind of outcome.

It does so through a few linear predictors: the logits, or the two ends of an ordered class's interval.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from separatrix._math.cumulative import IntervalLoss, interval_loss
from separatrix._math.losses import Loss
from separatrix._rows.inference.products import logit_covariances, row_products, side_by_side, weighted_rows
from separatrix._rows.inference.protocol import Block
from separatrix._rows.inference.responses import loss_curvatures, loss_slopes
from separatrix._rows.ordinal import Ends, interval_ends, threshold_matrix
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix


class Outcome(Protocol):
    def slopes(self, block: Block) -> Array:
        """Shape (n_rows, n_predictors), without the weights."""

    def curvatures(self, block: Block) -> Array:
        """Shape (n_rows, n_predictors, n_predictors), without the weights."""

    def gradients(self, slopes: Array, block: Block) -> Matrix:
        """Each row's gradient in the parameters, if these are its slopes."""

    def predictor_covariances(self, covariance: Array, block: Block) -> Array:
        """The covariance matrix of each row's predictors, given that of the parameters."""


@dataclass(frozen=True)
class OneClass:
    """The labels are classes."""

    loss: Loss

    def slopes(self, block: Block) -> Array:
        return loss_slopes(self.loss, block.logits, block.labels)

    def curvatures(self, block: Block) -> Array:
        return loss_curvatures(self.loss, block.logits, block.labels)

    def gradients(self, slopes: Array, block: Block) -> Matrix:
        return row_products(slopes, block.Z)

    def predictor_covariances(self, covariance: Array, block: Block) -> Array:
        return logit_covariances(block.Z, covariance)


class Binomial(OneClass):
    """A row's labels are its numbers of failures and of successes."""

    def slopes(self, block: Block) -> Array:
        each = [loss_slopes(self.loss, block.logits, np.array([label])) for label in (0, 1)]
        return np.einsum("ic,cik->ik", block.labels, each)

    def curvatures(self, block: Block) -> Array:
        each = [loss_curvatures(self.loss, block.logits, np.array([label])) for label in (0, 1)]
        return np.einsum("ic,cikm->ikm", block.labels, each)


@dataclass(frozen=True)
class OrderedClass:
    """The block's one logit is the score, and the parameters are those of `OrdinalRows`."""

    link: Loss
    thresholds: Array

    def slopes(self, block: Block) -> Array:
        losses = self._losses(block)
        return np.column_stack([losses.upper_slope, losses.lower_slope])

    def curvatures(self, block: Block) -> Array:
        losses = self._losses(block)
        entries = [losses.upper_curvature, losses.cross_curvature, losses.cross_curvature, losses.lower_curvature]
        return np.column_stack(entries).reshape(-1, 2, 2)

    def gradients(self, slopes: Array, block: Block) -> Matrix:
        in_coefficients = weighted_rows(-slopes.sum(axis=1), block.Z[:, :-1])
        return side_by_side(in_coefficients, threshold_matrix(Ends(*slopes.T), block.labels, len(self.thresholds)))

    def predictor_covariances(self, covariance: Array, block: Block) -> Array:
        has_end = np.column_stack([block.labels < len(self.thresholds), block.labels > 0])
        jacobians = np.stack([as_dense(self.gradients(has_end * unit, block)) for unit in np.eye(2)], axis=1)
        return jacobians @ covariance @ jacobians.swapaxes(1, 2)

    def _losses(self, block: Block) -> IntervalLoss:
        with np.errstate(all="ignore"):
            ends = interval_ends(self.thresholds, block.logits[:, 0], block.labels, np.inf)
            return IntervalLoss(*interval_loss(self.link, *ends))
