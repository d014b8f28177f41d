"""Several pictures of a model and a table, side by side."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from separatrix._report.plots import style
from separatrix._report.plots.coefficients import draw_coefficients, has_coefficients
from separatrix._report.plots.fisher import fisher_projection
from separatrix._report.plots.regions import decision_regions, has_regions
from separatrix._report.plots.tuning import has_surface, tuning_surface
from separatrix._tables.labels import Examples
from separatrix._tables.table import Table
from separatrix._workflow.examples import as_unweighted
from separatrix._workflow.parts import Parts
from separatrix._workflow.prediction import Predictor


def draw_sheet(model: BaseEstimator, examples: Examples, kinds: Sequence[str], columns: Sequence[str] | None) -> Figure:
    """The named pictures. If none is named, all that suit the model."""
    drawings = _drawings(model, examples, columns)
    chosen = list(dict.fromkeys(kinds)) or [kind for kind, suits in _suitable(model, columns).items() if suits]
    figure = style.new_figure(*((2, 2) if len(chosen) == 4 else (1, len(chosen))))
    for kind, ax in zip(chosen, figure.axes, strict=True):
        drawings[kind](ax=ax)
    return figure


def _suitable(model: BaseEstimator, columns: Sequence[str] | None) -> dict[str, bool]:
    parts = Parts.of(model)
    return {
        "regions": has_regions(parts) or bool(columns),
        "fisher": True,
        "coefficients": has_coefficients(parts),
        "tuning": has_surface(parts.estimator),
    }


def _drawings(model: BaseEstimator, examples: Examples, columns: Sequence[str] | None) -> dict[str, Callable[..., Any]]:
    predictor = Predictor(model)
    if not isinstance(examples.X, Table):
        examples = examples._replace(X=predictor._fitted_width(examples.X))
    drawn = as_unweighted(examples, style.MOST_ROWS)
    X = drawn.X
    y = drawn.classes[drawn.labels]
    if isinstance(X, Table) and (names := predictor.column_names()):
        X = predictor.encoder.read(X) if predictor.encoder else X
        X = X.holding(X.cells[name] for name in X.find(names))
    return {
        "regions": partial(decision_regions, model, X, y, columns=columns),
        "fisher": partial(fisher_projection, X, y),
        "coefficients": partial(draw_coefficients, model, X, examples),
        "tuning": partial(tuning_surface, model),
    }
