"""The passes over the slopes and curvatures of the rows' losses."""

import numpy as np
import scipy.sparse as sp

from separatrix._math.losses import Loss
from separatrix._math.responses import class_probabilities, loss_curvatures, loss_slopes
from separatrix._rows.inference.products import dense, lead_covariances, row_products
from separatrix._rows.inference.protocol import Block
from separatrix._runtime.arrays import Array


def observed_information(loss: Loss, block: Block) -> Array:
    """For two classes. Unlike the engine's Gram matrix, it allows rows of negative curvature."""
    curvatures = block.weights[:, None] * loss_curvatures(loss, block.leads, block.labels)[:, 0]
    return dense(block.Z.T @ row_products(curvatures, block.Z))


def gradient_squares(loss: Loss, class_weights: Array, jackknife: Array | None, block: Block) -> Array:
    """The sum of the outer squares of the observations' gradients.

    A row stands for weight / class weight observations. If `jackknife` is the inverse Hessian, each
    gradient is inflated by its leverage, so that it is what one Newton step without it would undo.
    """
    slopes, each = loss_slopes(loss, block.leads, block.labels), class_weights[block.labels]
    if jackknife is not None:
        curvatures = np.minimum(each, block.weights)[:, None, None] * loss_curvatures(loss, block.leads, block.labels)
        slopes = _inflated(slopes, curvatures @ lead_covariances(block.Z, jackknife))
    gradients = row_products(slopes * np.sqrt(block.weights * each)[:, None], block.Z)
    return dense(gradients.T @ gradients)


def _inflated(slopes: Array, leverages: Array) -> Array:
    """NaN for a leverage of 1."""
    rest = (1 + 1e-12) * np.eye(slopes.shape[1]) - leverages
    inflated = slopes / rest[:, 0] if slopes.shape[1] == 1 else np.linalg.solve(rest, slopes[..., None])[..., 0]
    return np.where(np.abs(inflated) <= 1e8 * np.abs(slopes).max(axis=1, keepdims=True), inflated, np.nan)


def cluster_gradients(loss: Loss, clusters: range, block: Block) -> Array:
    """A line for each of the clusters, to which all the block's rows belong."""
    assert block.clusters is not None
    places = block.clusters - clusters.start, np.arange(len(block.weights))
    members = sp.csr_array((block.weights, places), (len(clusters), len(block.weights)))
    return dense(members @ row_products(loss_slopes(loss, block.leads, block.labels), block.Z))


def volume_gradient(covariance: Array, block: Block) -> Array:
    """The gradient of ½ ln det of a logistic or softmax Hessian, whose inverse is `covariance`."""
    p, V = class_probabilities(block.leads)[:, 1:], lead_covariances(block.Z, covariance)
    terms = np.einsum("ikk->ik", V) - 2 * np.einsum("ikm,im->ik", V, p)
    slopes = p * (terms - np.einsum("ik,ik->i", p, terms)[:, None])
    return (block.Z.T @ (0.5 * block.weights[:, None] * slopes)).T.ravel()
