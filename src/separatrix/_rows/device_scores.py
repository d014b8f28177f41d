"""The prediction passes of linear and Gaussian models, for rows on a GPU. The scores come to main memory."""

from collections.abc import Callable

import numpy as np

from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import DeviceArray, to_device, to_host


def linear(X: DeviceArray, coef: Array, intercepts: Array) -> tuple[Array, bool]:
    scores = to_host(DeviceMatrix(X).scores(to_device(coef, float)) + to_device(intercepts, float)[:, None])
    return np.ascontiguousarray(scores), bool(np.isfinite(scores).all())


def diagonal(X: DeviceArray, means: Array, scales: Array, constants: Array) -> tuple[Array, bool]:
    factors = to_device(scales)
    return _gaussian(X, means, constants, lambda k, deviations: deviations * factors[k])


def whitened(X: DeviceArray, means: Array, whitenings: Array, used: Array, constants: Array) -> tuple[Array, bool]:
    factors = to_device(whitenings * used)
    return _gaussian(X, means, constants, lambda k, deviations: deviations @ factors[k].T)


def _gaussian(
    X: DeviceArray, means: Array, constants: Array, whiten: Callable[[int, DeviceArray], DeviceArray]
) -> tuple[Array, bool]:
    matrix, centres = DeviceMatrix(X), to_device(means)
    squares, finite = matrix.xp.empty((len(means), X.shape[0])), True
    for part, block in matrix.blocks(matrix.xp.arange(X.shape[0])):
        finite &= bool(matrix.xp.isfinite(block).all())
        for k in range(len(means)):
            squares[k, part] = (whiten(k, block - centres[k]) ** 2).sum(axis=1)
    return constants[:, None] - np.fmin(to_host(squares), 1e300) / 2, finite
