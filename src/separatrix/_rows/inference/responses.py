"""Derivatives of a likelihood and of its probabilities in the logits.

The logits lie along the last axis. They are the one score of a two-class model, whatever its link, or the
score of each class after the first less that of the first.
"""

import numpy as np
from scipy.special import logsumexp

from separatrix._math.losses import Derivatives, Loss, Softmax
from separatrix._rows.linear.scores import softmax
from separatrix._runtime.arrays import Array

_DIFFERENCE_STEP = 1e-5  # Of a link's interquartile range. It balances truncation against rounding error.


def has_observed_curvature(loss: Loss) -> bool:
    """Whether the loss's own curvature is its second derivative, and not the expectation of that."""
    return bool(loss.properties.is_convex)


def _observed(loss: Loss, score: Array, sign: Array | float) -> Derivatives:
    value, slope, curvature = loss.derivatives(score, sign)
    if not has_observed_curvature(loss):
        step = _DIFFERENCE_STEP * (loss.quantile(0.75) - loss.quantile(0.25))
        curvature = (loss.derivatives(score + step, sign)[1] - loss.derivatives(score - step, sign)[1]) / (2 * step)
    return value, slope, curvature


def logits_of(lines: Array) -> Array:
    """From scores or coefficients with a line for each class, or a single line for two classes."""
    return lines if len(lines) == 1 else lines[1:] - lines[0]


def loss_slopes(loss: Loss, logits: Array, labels: Array) -> Array:
    if isinstance(loss, Softmax):
        return class_probabilities(logits)[:, 1:] - (labels[:, None] == np.arange(1, logits.shape[1] + 1))
    return loss.derivatives(logits, 2.0 * labels[:, None] - 1)[1]


def loss_curvatures(loss: Loss, logits: Array, labels: Array) -> Array:
    """The matrix of second derivatives of each row's loss."""
    if isinstance(loss, Softmax):
        return probabilities_and_slopes(loss, logits)[1][:, 1:]
    return _observed(loss, logits, 2.0 * labels[:, None] - 1)[2][..., None]


def class_probabilities(logits: Array) -> Array:
    """The softmax, with the first class."""
    *shape, n_logits = logits.shape
    scores = np.zeros((n_logits + 1, logits.size // n_logits))
    scores[1:] = logits.reshape(-1, n_logits).T
    return softmax(scores, log=False).T.reshape(*shape, n_logits + 1)


def probabilities_and_slopes(loss: Loss, logits: Array) -> tuple[Array, Array]:
    """The probability of each class, or of the second of two, and its gradient along a further axis."""
    if isinstance(loss, Softmax):
        p = class_probabilities(logits)
        return p, p[..., None] * (np.eye(p.shape[-1])[:, 1:] - p[..., None, 1:])
    value, slope, _ = loss.derivatives(logits, 1.0)
    p = np.exp(-value)
    return p, (-slope * p)[..., None]


def density_and_slope(loss: Loss, score: Array) -> tuple[Array, Array]:
    """The first two derivatives of the probability of the second of two classes."""
    value, slope, curvature = _observed(loss, score, 1.0)
    p = np.exp(-value)
    return -slope * p, (slope * p) * slope - curvature * p


def moderated_scores(scores: Array, covariances: Array) -> Array:
    """Scores whose softmax is about the mean of the softmax, if the logits have these covariances.

    Each difference between two classes shrinks by √(1 + π variance / 8), as in Bishop (4.153). With two
    classes that is the log-odds. With more, the pairs are combined as in the softmax itself.
    """
    if scores.shape[1] == 1:
        return scores / np.sqrt(1 + np.pi / 8 * np.maximum(covariances[:, 0], 0))
    covariances = np.pad(covariances, [(0, 0), (1, 0), (1, 0)])
    own = np.einsum("ikk->ik", covariances)
    variances = np.maximum(own[:, :, None] + own[:, None] - 2 * covariances, 0)
    differences = (scores[:, None] - scores[:, :, None]) / np.sqrt(1 + np.pi / 8 * variances)
    return softmax(np.ascontiguousarray(-logsumexp(differences, axis=2).T), log=True).T
