"""Average marginal effects, in the units of the terms."""

from typing import Any

import numpy as np

from separatrix._models.inference.estimates import wald
from separatrix._models.inference.results import MarginalEffects
from separatrix._models.inference.terms import Terms
from separatrix._runtime.arrays import Array
from separatrix._solvers.inference.estimate import Estimate


def marginal_effects(
    estimate: Estimate, covariance: Array, terms: Terms, classes: list[Any], level: float, frame_backend: str
) -> MarginalEffects:
    if not estimate.return_to_optimum():
        raise ValueError("X has changed since summary was called, so its marginal effects can no longer be found.")
    classes, columns = classes[1:] if len(classes) == 2 else classes, np.flatnonzero(~terms.is_baseline)
    discrete = (estimate.indicators(terms.zeros, terms.scales) if terms.indicators is None else terms.indicators)[
        columns
    ]
    effects = np.empty((len(columns), len(classes), 1 + len(covariance)))
    if len(smooth := columns[~discrete]):
        effects[~discrete] = estimate.mean_slopes(smooth) / terms.scales[smooth, None, None]
    if len(switched := columns[discrete]):
        settings, switched_off = terms.settings(switched, estimate.likelihood.rows.centre)
        probabilities = estimate.mean_probabilities(settings)
        effects[discrete] = probabilities[: len(switched)] - probabilities[switched_off]
    effects = effects[:, 0] if len(classes) == 1 else np.ascontiguousarray(effects.swapaxes(0, 1))
    identified, gradients = estimate.basis.kept[columns], effects[..., 1:]
    effect = np.where(identified | estimate.penalised, effects[..., 0], np.nan)
    return MarginalEffects(
        names=[terms.names[j] for j in columns.tolist()],
        classes=classes,
        identified=identified,
        effect=effect,
        discrete=discrete,
        level=level,
        penalised=estimate.penalised,
        frame_backend=frame_backend,
        **wald(effect, (gradients @ covariance * gradients).sum(axis=-1), level, penalised=estimate.penalised),
    )
