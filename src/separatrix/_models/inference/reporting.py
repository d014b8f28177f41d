"""The linear maps from a likelihood's parameters to the coefficients that a summary reports."""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

from separatrix._math.label import Label
from separatrix._models.inference.design import DesignInfo
from separatrix._runtime.arrays import Array


class Reporting(ABC):
    names: list[str]
    columns: Array  # The design's column behind each name, or -1 for an intercept or a threshold.
    shape: tuple[int, ...]
    classes: list[Label]  # That of each line of the coefficients.
    reference: Label | None
    captions: list[str]  # For each line.

    def __init__(self, design: DesignInfo, centre: Array) -> None:
        self.design = design
        self._shown = np.flatnonzero(~design.is_baseline)
        self._origin = design.origin - centre

    @abstractmethod
    def __call__(self, matrix: Array) -> Array:
        """Map each column of a matrix with a line for each parameter."""

    def pick(self, values: Array, otherwise: float) -> Array:
        """From a value for each of the design's columns to one for each name."""
        return np.where(self.columns >= 0, values[self.columns], otherwise)

    def _in_user_units(self, coefficients: Array) -> Array:
        """The last axis but one is that of the design's columns."""
        scaled = coefficients / self.design.scales[:, None]
        baselines = self.design.baselines
        if (baselines < 0).all():
            return scaled
        return (scaled - scaled[..., baselines, :] * (baselines >= 0)[:, None])[..., self._shown, :]


class ClassReporting(Reporting):
    """For each class but the reference: the intercept, and then the columns."""

    def __init__(
        self, design: DesignInfo, centre: Array, has_intercept: bool, classes: list[Label], reference: int
    ) -> None:
        super().__init__(design, centre)
        self._reference = reference
        self._shows_intercept = bool(has_intercept or design.origin.any())
        self.columns = np.append(-1, self._shown) if self._shows_intercept else self._shown
        self.names = ["intercept" if j < 0 else design.names[j] for j in self.columns.tolist()]
        self.shape = (len(self.names),) if len(classes) == 2 else (len(classes) - 1, len(self.names))
        self.classes = classes[:reference] + classes[reference + 1 :]
        self.reference = classes[reference]
        self.captions = [f"Class {label!r} against {self.reference!r}" for label in self.classes]

    def __call__(self, matrix: Array) -> Array:
        lines = matrix.reshape(-1, len(self._origin) + 1, matrix.shape[1])
        reported = self._in_user_units(lines[:, :-1])
        if self._shows_intercept:
            reported = np.concatenate([(np.append(self._origin, 1) @ lines)[:, None], reported], axis=1)
        if self._reference:
            reported = np.concatenate([0 * reported[:1], reported])
            reported = np.delete(reported - reported[self._reference], self._reference, axis=0)
        return reported.reshape(-1, matrix.shape[1])


class OrdinalReporting(Reporting):
    """The columns, and then the thresholds. Two classes are reversed if the lower one is the positive class."""

    def __init__(self, design: DesignInfo, centre: Array, classes: list[Label], *, is_reversed: bool) -> None:
        super().__init__(design, centre)
        self._sign = -1.0 if is_reversed else 1.0
        classes = classes[::-1] if is_reversed else classes
        thresholds = [f"{lower}|{upper}" for lower, upper in pairwise(classes)]
        self.columns = np.append(self._shown, np.full(len(thresholds), -1))
        self.names = [design.names[j] for j in self._shown.tolist()] + thresholds
        self.shape = (len(self.names),)
        self.classes = classes
        self.reference = None
        if is_reversed:
            self.captions = [f"Towards class {classes[1]!r}, from {classes[0]!r}"]
        else:
            self.captions = [f"Towards the higher classes of {' < '.join(map(str, classes))}"]

    def __call__(self, matrix: Array) -> Array:
        coefficients, thresholds = np.split(self._sign * matrix, [len(self._origin)])
        return np.vstack([self._in_user_units(coefficients), thresholds - self._origin @ coefficients])
