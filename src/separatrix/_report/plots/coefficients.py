"""A linear model's coefficients."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._models.inference.request import Request
from separatrix._report.plots import style
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.sparsity import as_dense, column_spreads
from separatrix._runtime.arrays import Array
from separatrix._tables.frames import as_rows
from separatrix._tables.labels import Examples
from separatrix._workflow.decisions import positive_of, roles_of
from separatrix._workflow.parts import Parts, classes_of
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.summary.table import summarise_table

_MOST_DOTTED = 4  # Lines of coefficients. More become a map.
_MOST_MAPPED = 16
_WIDEST_SUMMARY = 2000  # Coefficients. Their covariance takes the cube of this.
_LETTERS_ACROSS = 40  # Names that take more stand upright.


class _Lines(NamedTuple):
    """A line of coefficients for each score, in units of the encoded columns that `columns` lists."""

    names: list[str]
    columns: Array
    coef: Array
    intervals: Array | None
    remark: str
    shared: str = ""  # What all the lines have in common, where their names leave it out.


def coefficients(
    model: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    level: float = 0.95,
    most: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw a linear model's largest coefficients, with the intervals of its `summary` if it has one.

    So that they can be compared, those of numbers are for one standard deviation of the column.

    Parameters
    ----------
    model : fitted linear classifier, or Pipeline that ends in one
    X, y, sample_weight
        As they were given to `fit`. Without y, or with other rows, there are no intervals.
    level : float, default=0.95
        The coverage of the intervals.
    most : int, default=20
        The most columns to show.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    examples = None
    if y is not None:
        rows = as_rows(X)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        examples = Examples(rows, *classes_of(y, rows), weights, 0, offsets=Predictor(model).offsets(rows))
    return draw_coefficients(model, X, examples, level, most, ax)


def draw_coefficients(
    model: BaseEstimator,
    X: MatrixLike,
    examples: Examples | None,
    level: float = 0.95,
    most: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """X gives each column's spread. The intervals need the `examples` of the fit."""
    parts = Parts.of(model)
    request = Request(level=level, weights=roles_of(model).weights_are)
    request.check()
    if not has_coefficients(parts):
        raise ValueError(f"This {type(parts.estimator).__name__} has no coefficient for each column.")
    steps = _comparable_steps(parts, X)
    outputs = parts.outputs()
    lines = _plain_lines(parts, positive_of(model))
    if examples is not None and hasattr(parts.estimator, "summary") and lines.coef.size <= _WIDEST_SUMMARY:
        try:
            lines = _summarised_lines(model, examples, request, lines.names)
        except ValueError:
            lines = lines._replace(remark="Intervals need the rows of a converged fit.")
    coef = lines.coef * steps[lines.columns]
    # A rare category can have a large coefficient that the data hardly support, so the interval's near end counts.
    half_width = 0 if lines.intervals is None else np.diff(lines.intervals)[..., 0] * steps[lines.columns] / 2
    shown = np.argsort(-np.nan_to_num(abs(coef) - half_width, nan=-np.inf).max(axis=0), kind="stable")[:most]
    shown = shown[np.argsort(-np.nan_to_num(coef[0, shown] if len(coef) == 1 else abs(coef[:, shown]).max(axis=0)))]
    ax = style.axes_or_new(ax)
    if len(coef) > _MOST_DOTTED:
        mapped = np.sort(np.argsort(-np.nan_to_num(abs(coef[:, shown])).max(axis=1), kind="stable")[:_MOST_MAPPED])
        _map(ax, coef[np.ix_(mapped, shown)], [lines.names[k] for k in mapped])
        label = ""
        remark = lines.shared + f" These {len(mapped)} of {len(coef):,} have the largest." * (len(mapped) < len(coef))
    else:
        ends = None if lines.intervals is None else (lines.intervals * steps[lines.columns, None])[:, shown]
        _dots(ax, coef[:, shown], ends, lines.names)
        label = "Change in score" + f" for {lines.names[0]}" * (len(coef) == 1)
        remark = lines.remark
    ax.set_yticks(
        range(len(shown)), style.short_names([outputs[j].name for j in lines.columns[shown]], 36 if label else 24)
    )
    which = f": {len(shown)} of {coef.shape[1]:,}" if len(shown) < coef.shape[1] else ""
    remark = f"Numbers are per standard deviation. {remark.strip()}".strip()
    return style.finish(ax, f"Coefficients{which}", remark, label)


def has_coefficients(parts: Parts) -> bool:
    return hasattr(parts.estimator, "coef_") and not parts.mixing_steps()


def _comparable_steps(parts: Parts, X: MatrixLike) -> Array:
    """One standard deviation of each encoded column, or 1 for a column of zeros and ones."""
    is_indicator = np.array([output.role not in ("number", "date") for output in parts.outputs()])
    return np.where(is_indicator, 1.0, column_spreads(parts.encode(X)))


def _plain_lines(parts: Parts, positive: int) -> _Lines:
    coef = np.atleast_2d(as_dense(parts.estimator.coef_))
    classes = style.short_names(list(parts.estimator.classes_), style.CLASS_LETTERS)
    for scaler in parts.transformers:
        coef = coef / (scaler.scale_ if scaler.with_std else 1)
    if hasattr(parts.estimator, "thresholds_"):
        names = ["higher classes"]
    elif len(coef) == 1:
        coef = coef * (2 * positive - 1)
        names = [f"{classes[positive]} against {classes[1 - positive]}"]
    elif hasattr(parts.estimator, "kernel"):
        names = [f"{first} against {second}" for first, second in combinations(classes, 2)]
    else:
        names = classes
    return _Lines(names, np.arange(coef.shape[1]), coef, None, "")


def _summarised_lines(model: BaseEstimator, examples: Examples, request: Request, plain_names: list[str]) -> _Lines:
    predictor = Predictor(model)
    outputs = Parts.of(model).outputs()
    predictor.first_index = 0  # The rows have the model's own columns.
    summary = summarise_table(predictor, examples, request)
    places = {output.name: j for j, output in enumerate(outputs)}
    if predictor.encoder:
        terms = [place for place, name in enumerate(summary.names) if name in places]
        columns = np.array([places[summary.names[place]] for place in terms])
    else:
        first = int(summary.names[0] == "intercept")
        terms = list(range(first, first + len(outputs)))
        columns = np.arange(len(outputs))
    scales = np.array([outputs[j].scale for j in columns])
    coef = np.atleast_2d(summary.coef)[:, terms] * scales
    intervals = summary.conf_int.reshape(len(coef), -1, 2)[:, terms] * scales[:, None]
    remark = f"{100 * summary.level:g}% {'posterior' if summary.penalised else 'confidence'} intervals."
    remark += " Categories are against their reference." * any(output.role == "level" for output in outputs)
    if len(coef) == 1:
        return _Lines(plain_names, columns, coef, intervals, remark)
    *names, reference = style.short_names([*summary.classes, summary.reference], style.CLASS_LETTERS)
    if len(coef) > _MOST_DOTTED:
        return _Lines(names, columns, coef, intervals, remark, f"Each class is against {reference}.")
    return _Lines([f"{name} against {reference}" for name in names], columns, coef, intervals, remark)


def _dots(ax: Axes, coef: Array, intervals: Array | None, names: list[str]) -> None:
    ax.axvline(0, **style.ZERO)
    entries = []
    count = coef.shape[1]
    for k, (line, name, colour) in enumerate(zip(coef, names, style.COLOURS, strict=False)):
        heights = np.arange(count) + 0.6 * ((k + 0.5) / len(coef) - 0.5)
        if intervals is not None:
            ax.hlines(heights, *intervals[k].T, color=colour, linewidth=style.CURVE_WIDTH)
        entries += ax.plot(line, heights, "o", color=colour, markersize=5 if len(coef) == 1 else 3.5, label=name)
    ax.set_ylim(count - 0.4, -0.6)
    ax.grid(axis="y", **style.GRID)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=6)
    style.legend(ax, entries if len(coef) > 1 else [])


def _map(ax: Axes, coef: Array, names: list[str]) -> None:
    largest = np.nanmax(abs(coef))
    image = ax.imshow(coef.T, aspect="auto", cmap="RdBu_r", vmin=-largest, vmax=largest)
    ax.figure.colorbar(image, ax=ax, label="Change in score").ax.tick_params(labelsize=style.TICK_POINTS)
    ax.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > _LETTERS_ACROSS else 0)
