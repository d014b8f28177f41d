"""Average marginal effects, in the user's units."""

from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from separatrix._math.label import Label
from separatrix._models.inference.design import DesignInfo, Scenario
from separatrix._models.inference.estimates import Estimates, wald
from separatrix._models.inference.pages import Page, format_unit
from separatrix._models.inference.request import Request
from separatrix._rows.inference.effects import (
    count_non_binary,
    probabilities,
    probabilities_when_set,
    probability_slopes,
)
from separatrix._runtime.arrays import Array
from separatrix._runtime.linalg import blas_threads
from separatrix._solvers.inference.estimate import Estimate


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MarginalEffects(Estimates):
    """The average change in probability for one unit of each column, with errors by the delta method.

    Attributes
    ----------
    effect, std_err, z, p_value : ndarray of shape (n_effects,) or (n_classes, n_effects)
        With two classes, the effect on the probability of the one that is not the reference.
    conf_int : ndarray of shape (n_effects, 2) or (n_classes, n_effects, 2)
    discrete : ndarray of shape (n_effects,)
        Whether the effect is a change between two values or levels, and not a derivative.
    names, classes, identified, units
        As in `Summary`.
    """

    effect: Array
    discrete: Array
    units: Array

    def columns(self) -> dict[str, Array]:
        return {"effect": self.effect, **super().columns(), "discrete": self.discrete}

    def page(self) -> Page:
        captions = [f"On the probability of class {label!r}" for label in self.classes]
        remarks = [
            ", ".join(["discrete change"] * discrete + [f"per {format_unit(unit)}"] * (unit != 1))
            for discrete, unit in zip(self.discrete.tolist(), self.units.tolist(), strict=True)
        ]
        cells = self._cells_with_interval("effect", self.effect * self.units, self.conf_int * self.units[:, None])
        return Page(
            "Average marginal effects", self._sections(captions, cells | self._error_cells(self.units), remarks)
        )


class _Effect(NamedTuple):
    first_column: int
    name: str
    values: Array  # For each class: the effect, and then its gradient.
    discrete: bool
    identified: bool
    unit: float


def marginal_effects(
    estimate: Estimate, covariance: Array, design: DesignInfo, classes: list[Label], request: Request, t_df: float
) -> MarginalEffects:
    if not estimate.return_to_optimum():
        raise ValueError("X has changed since summary was called, so its marginal effects can no longer be found.")
    with blas_threads():
        effects = [*_effects_of_columns(estimate, design), *_effects_of_changes(estimate, design)]
    effects.sort(key=lambda effect: effect.first_column)
    values = np.stack([effect.values for effect in effects], axis=1)
    if len(classes) == 2:
        event = 1 - request.reference_among(classes)
        classes = [classes[event]]
        values = values[-1] if event else -values[-1]
    identified = np.array([effect.identified for effect in effects])
    means = np.where(identified | estimate.penalised, values[..., 0], np.nan)
    gradients = values[..., 1:]
    variances = (gradients @ covariance * gradients).sum(axis=-1)
    return MarginalEffects(
        names=[effect.name for effect in effects],
        classes=classes,
        identified=identified,
        effect=means,
        discrete=np.array([effect.discrete for effect in effects]),
        units=np.array([effect.unit for effect in effects]),
        level=request.level,
        t_df=t_df,
        penalised=estimate.penalised,
        frame_backend=request.frame_backend,
        **wald(means, variances, request.level, t_df, penalised=estimate.penalised),
    )


def _effects_of_columns(estimate: Estimate, design: DesignInfo) -> list[_Effect]:
    """Of the columns that can change while all the others, but those of their family, stay as they are."""
    is_own = ~design.is_baseline
    for change in design.changes:
        is_own[change.columns] = False
    discrete = design.indicators
    if discrete is None:
        discrete = estimate.blocks.total(partial(count_non_binary, design.zeros - estimate.centre, design.scales)) == 0
    values: dict[int, Array] = {}
    smooth = np.flatnonzero(is_own & ~discrete)
    if len(smooth):
        sums = estimate.effect_sums(partial(probability_slopes, smooth), estimate.blocks)
        values.update(zip(smooth.tolist(), sums / design.scales[smooth, None, None], strict=True))
    switched = np.flatnonzero(is_own & discrete)
    if len(switched):
        settings, switched_off = design.settings(switched, estimate.centre)
        sums = estimate.effect_sums(partial(probabilities_when_set, settings), estimate.blocks)
        values.update(zip(switched.tolist(), sums[: len(switched)] - sums[switched_off], strict=True))
    basis = estimate.basis
    units = design.units(basis.means + estimate.centre, basis.variances)
    total = estimate.class_totals.sum()
    return [
        _Effect(j, design.names[j], sums / total, discrete[j], basis.kept[j], units[j]) for j, sums in values.items()
    ]


def _effects_of_changes(estimate: Estimate, design: DesignInfo) -> list[_Effect]:
    @cache  # The levels of a column share the scenario of its reference.
    def total(scenario: Scenario) -> Array:
        pieces = (estimate.blocks_of(*rows) for rows in scenario() if rows.factors.any())
        return np.sum([estimate.effect_sums(probabilities, blocks)[0] for blocks in pieces], axis=0)

    return [
        _Effect(
            change.columns.min(),
            change.name,
            total(change.after) - total(change.before),
            change.discrete,
            bool(estimate.basis.kept[change.columns].all()),
            change.unit,
        )
        for change in design.changes
    ]
