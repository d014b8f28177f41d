"""The passes behind average marginal effects.

Each gives weighted sums of shape (quantities, classes, 1 + n_parameters): the quantity, then its gradient.
With two classes only the second is given.
"""

from typing import NamedTuple

import numpy as np

from separatrix._math.losses import Loss, Softmax
from separatrix._math.responses import class_probabilities, density_and_slope, probabilities_and_slopes
from separatrix._rows.inference.products import dense, row_products
from separatrix._rows.inference.protocol import Block
from separatrix._runtime.arrays import Array


class Settings(NamedTuple):
    """In each line, the columns of Z that `is_set` marks take their `values` in every row."""

    is_set: Array
    values: Array


def count_non_binary(zeros: Array, scales: Array, block: Block) -> Array:
    """How many values of each column are neither 0 nor 1, where Z holds `zero + value / scale`."""
    Z = dense(block.Z)[:, :-1]
    return np.count_nonzero((zeros != Z) & (np.abs((Z - zeros) * scales - 1) > 1e-14), axis=0)


def probabilities_when_set(loss: Loss, parameters: Array, settings: Settings, block: Block) -> Array:
    (n_leads, width), n_rows = parameters.shape, len(block.weights)
    batch, sums = max(1, width // (n_leads + 1)), []
    for first in range(0, len(settings.values), batch):
        is_set, values = (part[first : first + batch, None] for part in settings)
        involved = is_set * parameters
        actual = (block.Z @ involved.reshape(-1, width).T).reshape(n_rows, -1, n_leads)
        p, slopes = probabilities_and_slopes(loss, block.leads[:, None] - actual + (involved * values).sum(axis=2))
        weighted = block.weights[:, None] * slopes.reshape(n_rows, -1)
        gradients = (block.Z.T @ weighted).T.reshape(len(values), -1, width)
        gradients = np.where(is_set, gradients[..., -1:] * values, gradients)
        sums.append(_joined(np.tensordot(block.weights, p, 1), gradients))
    return np.concatenate(sums)


def probability_slopes(loss: Loss, parameters: Array, columns: Array, block: Block) -> Array:
    """The derivatives of the probabilities in some columns."""
    through_leads = _softmax_slopes if isinstance(loss, Softmax) else _link_slopes
    slopes, gradients = through_leads(loss, parameters[:, columns], block)
    gradients[np.arange(len(columns)), :, :, columns] += slopes
    return _joined((slopes @ parameters[:, columns]).T, gradients)


def _link_slopes(loss: Loss, coef: Array, block: Block) -> tuple[Array, Array]:
    """The summed slopes in the leads, and the gradients of their products with `coef`, were that fixed."""
    density, slope = density_and_slope(loss, block.leads[:, 0])
    gradients = np.outer(coef, block.Z.T @ (block.weights * slope))
    return np.full((1, 1), block.weights @ density), gradients[:, None, None]


def _softmax_slopes(loss: Loss, coef: Array, block: Block) -> tuple[Array, Array]:
    """As `_link_slopes`. Effect eₖ = pₖ (coefₖ - p·coef) has the slope δₖₘ eₖ - pₘ eₖ - pₖ eₘ in score m."""
    p, coef = class_probabilities(block.leads), np.pad(coef, [(1, 0), (0, 0)]).T
    weighted, classes = block.weights[:, None] * p, np.arange(p.shape[1])
    effects = weighted[:, None] * (coef - (p @ coef.T)[:, :, None])
    moments = (row_products(p, block.Z).T @ effects.reshape(len(p), -1)).T.reshape(*coef.shape, len(classes), -1)
    gradients = -moments - moments.swapaxes(1, 2)
    gradients[:, classes, classes] += moments.sum(axis=2)
    return (np.diag(weighted.sum(axis=0)) - weighted.T @ p)[:, 1:], gradients[:, :, 1:]


def _joined(values: Array, gradients: Array) -> Array:
    return np.concatenate([values[..., None], gradients.reshape(*values.shape, -1)], axis=2)
