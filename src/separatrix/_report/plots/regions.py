"""Decision regions."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from sklearn.base import BaseEstimator
from sklearn.inspection import DecisionBoundaryDisplay

from separatrix._math import pairwise
from separatrix._report.plots import style
from separatrix._report.plots.planes import Plane, column_plane, completed, fisher_plane
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask import refuse_dask
from separatrix._workflow.decisions import positive_of, roles_of
from separatrix._workflow.examples import sample
from separatrix._workflow.parts import Parts, positions_among

_WIDEST = 2000  # Each point of the picture is a whole dense row.
_MOST_ROWS = 10_000
_RESOLUTION = 220
_MOST_WITH_MARGINS = 6  # Classes.
_BLUR = 1.4  # In steps of the grid.
_ON_MARGIN = 1 + 1e-6
_MANY_RINGS = 150  # So many are drawn fainter.


def decision_regions(
    model: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows over the class that the model predicts, with an SVM's margins and support vectors.

    With more than two columns the picture is a slice: each of its points stands for the row that is
    typical there, by linear regression. It says for how many rows the slice gives the model's own answer.

    Parameters
    ----------
    model : fitted classifier or Pipeline
    X : data frame or array
    y : array-like of shape (n_samples,)
    columns : pair of names or positions, optional
        The axes. By default, the two columns that there are, or else the plane that best parts the classes.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    refuse_dask(X, "decision_regions")
    parts = Parts.of(model)
    if not has_regions(parts):
        raise ValueError(f"Decision regions need a model of 2 to {_WIDEST:,} columns, without a precomputed kernel.")
    encoded = parts.encode(X)
    labels = positions_among(parts.estimator.classes_, y, encoded)
    used = np.random.default_rng(0).permutation(sample(labels, _MOST_ROWS))
    encoded = as_dense(encoded[used])
    labels = labels[used]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return _draw(_Slice(model, encoded, labels, columns), labels[: style.MOST_POINTS // 2], style.axes_or_new(ax))


def has_regions(parts: Parts) -> bool:
    return 2 <= len(parts.outputs()) <= _WIDEST and getattr(parts.estimator, "kernel", "") != "precomputed"


class _Slice:
    """A plane through the rows, and what the model makes of its points."""

    def __init__(
        self, model: BaseEstimator, encoded: Array, labels: Array, columns: Sequence[str | int] | None
    ) -> None:
        self.parts = parts = Parts.of(model)
        self.estimator = parts.estimator
        self.positive = positive_of(model)
        self.has_offset = roles_of(model).offset is not None or getattr(self.estimator, "has_offset_", False)
        self.encoded = encoded
        self.is_whole = encoded.shape[1] == 2
        filled = np.where(np.isnan(encoded), np.ma.masked_invalid(encoded).mean(axis=0).filled(0), encoded)
        if columns is not None or self.is_whole:
            self.plane = column_plane(filled, parts.outputs(), (0, 1) if columns is None else columns)
        else:
            self.plane = completed(self._best_plane(filled, labels), filled)
        self._origin = self.plane.points.mean(axis=0)
        self._mean = filled.mean(axis=0)
        self._basis = np.linalg.lstsq(self.plane.points - self._origin, filled - self._mean)[0]

    def _best_plane(self, filled: Array, labels: Array) -> Plane:
        """A linear model of up to three classes has a plane that shows it exactly."""
        if not hasattr(self.estimator, "coef_") or len(self.estimator.classes_) > 3:
            return fisher_plane(filled, labels)
        classes = self.estimator.classes_
        coef = np.atleast_2d(as_dense(self.estimator.coef_))
        scores = self.parts.transform(filled) @ coef.T + getattr(self.estimator, "intercept_", 0)
        if len(classes) == 2:
            return Plane(scores * (2 * self.positive - 1), [f"Score for {style.plain(classes[self.positive])}"])
        if len(coef) == 1:  # The classes are ordered.
            return Plane(scores, ["Score"])
        if hasattr(self.estimator, "kernel"):  # Its scores are those of pairs.
            return fisher_plane(filled, labels)
        first, *others = (style.plain(label, style.CLASS_LETTERS) for label in classes)
        return Plane(scores[:, 1:] - scores[:, :1], [f"Score for {other} against {first}" for other in others])

    def rows_at(self, points: Array) -> Any:
        return self.parts.transform(self._mean + (points - self._origin) @ self._basis)

    def predict(self, rows: Any) -> Array:
        """The position of each row's class, at the model's cut-off and with an offset of zero."""
        n_scores = len(np.atleast_2d(self.estimator.coef_)) if self.has_offset else 0
        offset = {"offset": np.zeros((rows.shape[0], n_scores))} if self.has_offset else {}
        if cutoff := self.parts.cutoff:
            return cutoff.decide(getattr(self.estimator, cutoff.method)(rows, **offset))
        order = self.estimator.classes_.argsort()
        return order[self.estimator.classes_.searchsorted(self.estimator.predict(rows, **offset), sorter=order)]


def _draw(cut: _Slice, labels: Array, ax: Axes) -> Axes:
    points = cut.plane.points[: len(labels)]
    rows = cut.parts.transform(cut.encoded[: len(labels)])
    limits = [style.view_of(values) for values in points.T]
    xx, yy = np.meshgrid(*(np.linspace(*ends, _RESOLUTION) for ends in limits))
    bands = np.array_split(np.column_stack([xx.ravel(), yy.ravel()]), 10)
    best = np.concatenate([cut.predict(cut.rows_at(band)) for band in bands]).reshape(xx.shape)
    _fill_regions(ax, xx, yy, best, len(cut.estimator.classes_))
    ax.set(xlim=limits[0], ylim=limits[1])
    entries = style.scatter_classes(ax, points, labels, cut.estimator.classes_)
    if hasattr(cut.estimator, "margin_") and len(cut.estimator.classes_) <= _MOST_WITH_MARGINS:
        clearance = np.concatenate([_clearance(cut.estimator, cut.rows_at(band)) for band in bands])
        ax.contour(xx, yy, clearance.reshape(xx.shape), [1], colors=style.GREY, linestyles="--", linewidths=0.9)
        entries.append(style.marker("Margin", marker="", linestyle="--", color=style.GREY, linewidth=0.9))
        entries += _ring_support_vectors(ax, points[_is_support_vector(cut.estimator, rows, labels)], len(points))
    ax.set(xlim=limits[0], ylim=limits[1])
    style.legend(ax, entries)
    agreement = np.mean(cut.predict(cut.rows_at(points)) == cut.predict(rows))
    remark = f"A slice, which gives the model's answer for {agreement:.0%} of these rows."
    remarks = [remark] * (not cut.is_whole) + ["The offset is taken as zero."] * cut.has_offset
    return style.finish(ax, "Decision regions", " ".join(remarks), *cut.plane.names)


def _fill_regions(ax: Axes, xx: Array, yy: Array, best: Array, n_classes: int) -> None:
    """One class at a time, since one contour of class numbers would put stripes between classes 0 and 2."""
    colours = style.class_colours(n_classes)
    for k in np.unique(best):
        inside = gaussian_filter((best == k).astype(float), _BLUR)  # Smooths the grid's steps away.
        region = DecisionBoundaryDisplay(xx0=xx, xx1=yy, n_classes=2, response=inside)
        region.plot("contourf", ax, levels=[0.5, 2], colors=[colours[k]], alpha=0.14)
        region.plot("contour", ax, levels=[0.5], colors=style.INK, linewidths=0.8)


def _clearance(estimator: BaseEstimator, rows: Any, labels: Array | None = None) -> Array:
    """How far each row is on its class's side, where the margin is 1. The class is by default the predicted one."""
    raw = copy.copy(estimator)
    vars(raw).update(decides_by_probability_=False, break_ties=False, decision_function_shape="ovo")
    labels = raw.classes_.searchsorted(raw.predict(rows)) if labels is None else labels
    values = raw.decision_function(rows)
    n_classes = len(raw.classes_)
    if n_classes == 2:
        return np.asarray(values * (2 * labels - 1))
    if hasattr(estimator, "kernel"):
        return np.asarray(pairwise.against_others(values.T, labels, n_classes).min(axis=0))
    is_own = np.arange(n_classes) == labels[:, None]
    own = values[is_own]
    rival = np.where(is_own, -np.inf, values).max(axis=1)
    return np.asarray(own - rival if estimator.multi_class == "crammer_singer" else np.minimum(own, -rival))


def _is_support_vector(estimator: BaseEstimator, rows: Any, labels: Array) -> Array:
    if not hasattr(estimator, "support_vectors_"):
        return _clearance(estimator, rows, labels) <= _ON_MARGIN
    known = {vector.tobytes() for vector in as_dense(estimator.support_vectors_).astype(np.float32) + 0}
    return np.array([row.tobytes() in known for row in np.asarray(rows, np.float32) + 0])


def _ring_support_vectors(ax: Axes, points: Array, n_drawn: int) -> list[Any]:
    size = 2.2 * style.dot_size(n_drawn)
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=size,
        facecolors="none",
        edgecolors=style.INK,
        linewidths=size / 70,
        alpha=0.9 if len(points) < _MANY_RINGS else 0.45,
        zorder=3,
    )
    return [style.marker("Support vector", markerfacecolor="none", color=style.INK)] if len(points) else []
