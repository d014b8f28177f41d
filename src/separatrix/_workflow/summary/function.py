"""`summary`, for a model or a whole pipeline."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._math.label import Label
from separatrix._models.inference.request import Request
from separatrix._models.inference.results import Summary
from separatrix._runtime.arrays import Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._tables.roles import Roles
from separatrix._workflow.arguments import Column, examples_from
from separatrix._workflow.examples import complete_cases, has_column, with_mean_weight_one
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.summary.sample import ObservedRows
from separatrix._workflow.summary.table import require_summary, sample_for, summarise_sample


def summary(
    model: BaseEstimator,
    X: Matrix,
    y: Column = None,
    sample_weight: Column = None,
    cov: str | None = None,
    groups: Column = None,
    level: float = 0.95,
    *,
    weights: str | None = None,
    offset: ArrayLike | None = None,
    trials: ArrayLike | None = None,
    intervals: str = "wald",
    reference: Label | None = None,
) -> Summary:
    """The coefficients of a fitted model or pipeline with their uncertainty, in the table's own units.

    A model from `separatrix fit` or `compare` remembers its positive class, its complete cases, and its columns of
    labels, weights, groups, offsets and trials. So it needs only the table.

    Parameters
    ----------
    model : estimator or Pipeline
        A model that has a `summary` method, alone or after `TableEncoder` and scikit-learn's scalers.
    X : data frame, array-like or sparse matrix
        The rows that it was fitted to.
    y, sample_weight, groups : array-like of shape (n_samples,) or str, optional
        The values, or the name of their column in X.
    cov, level, weights, offset, trials, intervals, reference
        As in `LogisticRegression.summary`.

    Returns
    -------
    Summary
    """
    predictor = Predictor(model)
    require_summary(predictor)
    stored = predictor.roles
    weights = stored.weights_are if weights is None else weights
    request = Request(cov, None, level, intervals, reference, weights).like(X)
    request._replace(groups=groups if groups is not None or cov != "cluster" else stored.groups).check()
    if y is None and stored.target is None:
        raise ValueError("Pass the labels as y: the model does not know their column.")
    names_columns = any(isinstance(value, str) for value in (y, sample_weight, groups))
    if _is_as_fitted(predictor, model, X) and not names_columns:
        request = request._replace(groups=groups)
        return model._summary(X, y, sample_weight, offset, request, trials=trials)
    refuse_dask(X, "The summary of a pipeline, or of columns that are given by name,")
    rows = predictor.rows_of(X)
    if sample_weight is None and has_column(rows, stored.weight):
        sample_weight = stored.weight
    elif not isinstance(sample_weight, str | None):
        sample_weight = np.asarray(sample_weight)  # Without its name, so that a column of that name stays a predictor.
    if groups is None and has_column(rows, stored.groups):
        groups = stored.groups
    roles = Roles(trials=stored.trials if trials is None else None, complete=stored.complete, groups=stored.groups)
    examples = examples_from(rows, roles, stored.target if y is None else y, sample_weight, groups)
    examples = complete_cases(examples, predictor.encoder)
    if stored.weights_are == "sampling":  # As its fit had them.
        examples = with_mean_weight_one(examples)
    offsets = predictor.offsets(examples.X) if offset is None else np.asarray(offset, np.float64)
    if trials is None:
        sample = sample_for(predictor, examples._replace(offsets=offsets))
    else:
        successes = examples.classes[examples.labels]
        sample = ObservedRows(examples.X, successes, examples.weights, examples.groups, offsets, np.asarray(trials))
    return summarise_sample(predictor, sample, request)


def _is_as_fitted(predictor: Predictor, model: BaseEstimator, X: Matrix) -> bool:
    """Whether this is a bare estimator with just its own columns, so that no table has to be read."""
    is_bare = predictor.parts.estimator is model and predictor.roles == Roles() and not predictor.first_index
    return is_bare and list(getattr(X, "columns", ())) == predictor.column_names()
