"""Derivatives of a likelihood and its probabilities, for inference.

They are taken in the leads, which lie along the last axis: the one score of a two-class model, or the
score of each class after the first less that of the first.
"""

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from separatrix._math.losses import Derivatives, Loss, Softmax
from separatrix._runtime.arrays import Array


def has_observed_curvature(loss: Loss) -> bool:
    """Whether the loss's own curvature is its second derivative, and not the expectation of that."""
    return getattr(loss, "convex", True)


def _observed(loss: Loss, score: Array, sign: Array | float) -> Derivatives:
    value, slope, curvature = loss.derivatives(score, sign)
    if not has_observed_curvature(loss):
        step = 1e-5 * (loss.quantile(0.75) - loss.quantile(0.25))
        curvature = (loss.derivatives(score + step, sign)[1] - loss.derivatives(score - step, sign)[1]) / (2 * step)
    return value, slope, curvature


def _all_scores(leads: Array) -> Array:
    return np.concatenate([np.zeros_like(leads[..., :1]), leads], axis=-1)


def loss_slopes(loss: Loss, leads: Array, labels: Array) -> Array:
    if isinstance(loss, Softmax):
        return class_probabilities(leads)[:, 1:] - (labels[:, None] == np.arange(1, leads.shape[1] + 1))
    return loss.derivatives(leads, 2.0 * labels[:, None] - 1)[1]


def loss_curvatures(loss: Loss, leads: Array, labels: Array) -> Array:
    """The matrix of second derivatives of each row's loss."""
    if isinstance(loss, Softmax):
        return probabilities_and_slopes(loss, leads)[1][:, 1:]
    return _observed(loss, leads, 2.0 * labels[:, None] - 1)[2][..., None]


def class_probabilities(leads: Array) -> Array:
    """The softmax, with the first class."""
    return softmax(_all_scores(leads), axis=-1)


def probabilities_and_slopes(loss: Loss, leads: Array) -> tuple[Array, Array]:
    """The probability of each class, or of the second of two, and its gradient along a further axis."""
    if isinstance(loss, Softmax):
        p = class_probabilities(leads)
        return p, p[..., None] * (np.eye(p.shape[-1])[:, 1:] - p[..., None, 1:])
    value, slope, _ = loss.derivatives(leads, 1.0)
    p = np.exp(-value)
    return p, (-slope * p)[..., None]


def density_and_slope(loss: Loss, score: Array) -> tuple[Array, Array]:
    """The first two derivatives of a link."""
    value, slope, curvature = _observed(loss, score, 1.0)
    p = np.exp(-value)
    return -slope * p, (slope * p) * slope - curvature * p


def moderated_scores(scores: Array, covariances: Array) -> Array:
    """Scores whose softmax is about the mean of the softmax over Gaussian leads.

    Each difference between two classes shrinks by √(1 + π variance / 8), as in Bishop (4.153). With two
    classes that is the log-odds. With more, the pairs are combined as in the softmax itself.
    """
    if scores.shape[1] == 1:
        return scores / np.sqrt(1 + np.pi / 8 * np.maximum(covariances[:, 0], 0))
    covariances = np.pad(covariances, [(0, 0), (1, 0), (1, 0)])
    own = np.einsum("ikk->ik", covariances)
    variances = np.maximum(own[:, :, None] + own[:, None] - 2 * covariances, 0)
    behind = (scores[:, None] - scores[:, :, None]) / np.sqrt(1 + np.pi / 8 * variances)
    return log_softmax(-logsumexp(behind, axis=2), axis=1)
