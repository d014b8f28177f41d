"""The prediction passes of the linear and the generative models, for rows on a GPU. The scores come to main memory."""

from collections.abc import Callable

import numpy as np

from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import DeviceArray, array_module, to_device, to_host

_FARTHEST = 1e300  # A squared distance that overflows counts as this.


def linear(X: DeviceArray, coef: Array, intercepts: Array) -> tuple[Array, bool]:
    scores = to_host(DeviceMatrix(X).scores(to_device(coef, float)) + to_device(intercepts, float)[:, None])
    return np.ascontiguousarray(scores), bool(np.isfinite(scores).all())


def diagonal(X: DeviceArray, means: Array, scales: Array, constants: Array) -> tuple[Array, bool]:
    factors = to_device(scales)
    return _gaussian(X, means, constants, lambda k, deviations: deviations * factors[k])


def whitened(X: DeviceArray, means: Array, whitenings: Array, used: Array, constants: Array) -> tuple[Array, bool]:
    factors = to_device(whitenings * used)
    return _gaussian(X, means, constants, lambda k, deviations: deviations @ factors[k].T)


def binarized(
    score: Callable[[DeviceArray], tuple[Array, bool]], X: DeviceArray, threshold: float, n_classes: int
) -> tuple[Array, bool]:
    matrix = DeviceMatrix(X)
    scores = np.empty((n_classes, X.shape[0]))
    all_plain = True
    for part, block in matrix.blocks(matrix.xp.arange(X.shape[0])):
        scores[:, part], is_plain = score((block > threshold).astype(np.float64))
        all_plain &= is_plain and bool(matrix.xp.isfinite(block).all())
    return scores, all_plain


def categories(X: DeviceArray, starts: Array, by_place: Array, constants: Array) -> tuple[Array, bool]:
    matrix = DeviceMatrix(X)
    table = to_device(np.ascontiguousarray(by_place[:, : len(constants)].T))
    irregular = 0
    scores = matrix.xp.empty((len(constants), X.shape[0]))
    for part, block in matrix.blocks(matrix.xp.arange(X.shape[0])):
        places, count = category_places(block, starts)
        irregular += count
        for k in range(len(constants)):
            scores[k, part] = table[k][places].sum(axis=1)
    return to_host(scores) + constants[:, None], not irregular


def category_places(block: DeviceArray, starts: Array) -> tuple[DeviceArray, int]:
    """The place of each value, as in `moments.discrete`, and the number of irregular ones."""
    xp = array_module()
    bounds = to_device(starts)
    whole = xp.floor(block)
    is_known = (block >= 0) & (whole < bounds[1:] - bounds[:-1])
    places = xp.where(is_known, whole + bounds[:-1], int(starts[-1])).astype(np.int64)
    return places, int((~is_known | (whole != block)).sum())


def _gaussian(
    X: DeviceArray, means: Array, constants: Array, whiten: Callable[[int, DeviceArray], DeviceArray]
) -> tuple[Array, bool]:
    matrix = DeviceMatrix(X)
    centres = to_device(means)
    squares = matrix.xp.empty((len(means), X.shape[0]))
    finite = True
    for part, block in matrix.blocks(matrix.xp.arange(X.shape[0])):
        finite &= bool(matrix.xp.isfinite(block).all())
        for k in range(len(means)):
            squares[k, part] = (whiten(k, block - centres[k]) ** 2).sum(axis=1)
    return constants[:, None] - np.fmin(to_host(squares), _FARTHEST) / 2, finite
