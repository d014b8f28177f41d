"""The passes over the curvatures of the rows' losses that the Newton engine lacks."""

import numpy as np

from separatrix._math.losses import Loss
from separatrix._rows.inference.products import logit_covariances, weighted_rows
from separatrix._rows.inference.protocol import Block
from separatrix._rows.inference.responses import class_probabilities, loss_curvatures
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array


def observed_information(loss: Loss, block: Block) -> Array:
    """For two classes. Unlike the engine's Gram matrix, it allows rows of negative curvature."""
    curvatures = block.weights * loss_curvatures(loss, block.logits, block.labels)[:, 0, 0]
    return as_dense(block.Z.T @ weighted_rows(curvatures, block.Z))


def log_determinant_gradient(covariance: Array, block: Block) -> Array:
    """The gradient of ½ ln det of a logistic or softmax Hessian, whose inverse is `covariance`."""
    p = class_probabilities(block.logits)[:, 1:]
    V = logit_covariances(block.Z, covariance)
    terms = np.einsum("ikk->ik", V) - 2 * np.einsum("ikm,im->ik", V, p)
    slopes = p * (terms - np.einsum("ik,ik->i", p, terms)[:, None])
    return (block.Z.T @ (0.5 * block.weights[:, None] * slopes)).T.ravel()
