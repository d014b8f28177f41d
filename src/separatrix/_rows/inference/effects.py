"""The passes behind average marginal effects.

Each gives weighted sums of shape (quantities, classes, 1 + n_parameters): the quantity, then its gradient.
With two classes only the second is given.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix._math.losses import Loss, Softmax
from separatrix._rows.inference.products import row_products
from separatrix._rows.inference.protocol import Block
from separatrix._rows.inference.responses import class_probabilities, density_and_slope, probabilities_and_slopes
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array

EffectPass = Callable[[Loss, Array, Block], Array]  # Its array is the parameters.

_ROUNDING = 1e-14  # Of a 1 that has been scaled and scaled back.


class FixedColumns(NamedTuple):
    """In each line, the columns of Z that `is_set` marks take their `values` in every row."""

    is_set: Array
    values: Array


def count_non_binary(zeros: Array, scales: Array, block: Block) -> Array:
    """How many values of each column are neither 0 nor 1, where Z holds `zero + value / scale`."""
    Z = as_dense(block.Z)[:, :-1]
    return np.count_nonzero((zeros != Z) & (np.abs((Z - zeros) * scales - 1) > _ROUNDING), axis=0)


def probabilities(loss: Loss, parameters: Array, block: Block) -> Array:
    """Of the rows as they are."""
    p, slopes = probabilities_and_slopes(loss, block.logits)
    gradients = (block.Z.T @ (block.weights[:, None] * slopes.reshape(len(p), -1))).T
    return _joined((block.weights @ p)[None], gradients)


def probabilities_when_set(settings: FixedColumns, loss: Loss, parameters: Array, block: Block) -> Array:
    n_logits, width = parameters.shape
    n_rows = len(block.weights)
    batch = max(1, width // (n_logits + 1))  # So that no array is much larger than Z.
    sums = []
    for first in range(0, len(settings.values), batch):
        is_set = settings.is_set[first : first + batch, None]
        values = settings.values[first : first + batch, None]
        involved = is_set * parameters
        actual = (block.Z @ involved.reshape(-1, width).T).reshape(n_rows, -1, n_logits)
        p, slopes = probabilities_and_slopes(loss, block.logits[:, None] - actual + (involved * values).sum(axis=2))
        weighted = block.weights[:, None] * slopes.reshape(n_rows, -1)
        gradients = (block.Z.T @ weighted).T.reshape(len(values), -1, width)
        gradients = np.where(is_set, gradients[..., -1:] * values, gradients)
        sums.append(_joined(np.tensordot(block.weights, p, 1), gradients))
    return np.concatenate(sums)


def probability_slopes(columns: Array, loss: Loss, parameters: Array, block: Block) -> Array:
    """The derivatives of the probabilities in some columns."""
    through_logits = _softmax_slopes if isinstance(loss, Softmax) else _link_slopes
    slopes, gradients = through_logits(loss, parameters[:, columns], block)
    gradients[np.arange(len(columns)), :, :, columns] += slopes
    return _joined((slopes @ parameters[:, columns]).T, gradients)


def of_ordered_classes(task: EffectPass, link: Loss, coef: Array, thresholds: Array, block: Block) -> Array:
    """A pass for the cumulative model, whose block has the score as its logit. It omits the last class's constant 1.

    At each threshold that model is a two-class one, for P(y ≤ k), and a class's probability is a difference of those.
    """
    n_columns = len(coef)
    cumulative = []
    for k, threshold in enumerate(thresholds):
        sums = task(link, np.append(-coef, threshold)[None], block._replace(logits=threshold - block.logits))[:, 0]
        line = np.zeros((len(sums), 1 + n_columns + len(thresholds)))
        line[:, 0] = sums[:, 0]
        line[:, 1 : 1 + n_columns] = -sums[:, 1:-1]
        line[:, 1 + n_columns + k] = sums[:, -1]
        cumulative.append(line)
    return np.diff(np.stack(cumulative, axis=1), axis=1, prepend=0, append=0)


def _link_slopes(loss: Loss, coef: Array, block: Block) -> tuple[Array, Array]:
    """The summed slopes in the logits, and the gradients of their products with `coef`, were that fixed."""
    density, slope = density_and_slope(loss, block.logits[:, 0])
    gradients = np.outer(coef, block.Z.T @ (block.weights * slope))
    return np.full((1, 1), block.weights @ density), gradients[:, None, None]


def _softmax_slopes(loss: Loss, coef: Array, block: Block) -> tuple[Array, Array]:
    """As `_link_slopes`. Effect eₖ = pₖ (coefₖ - p·coef) has the slope δₖₘ eₖ - pₘ eₖ - pₖ eₘ in score m."""
    p = class_probabilities(block.logits)
    coef = np.pad(coef, [(1, 0), (0, 0)]).T
    weighted = block.weights[:, None] * p
    classes = np.arange(p.shape[1])
    effects = weighted[:, None] * (coef - (p @ coef.T)[:, :, None])
    moments = (row_products(p, block.Z).T @ effects.reshape(len(p), -1)).T.reshape(*coef.shape, len(classes), -1)
    gradients = -moments - moments.swapaxes(1, 2)
    gradients[:, classes, classes] += moments.sum(axis=2)
    return (np.diag(weighted.sum(axis=0)) - weighted.T @ p)[:, 1:], gradients[:, :, 1:]


def _joined(values: Array, gradients: Array) -> Array:
    return np.concatenate([values[..., None], gradients.reshape(*values.shape, -1)], axis=2)
