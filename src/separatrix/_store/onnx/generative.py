"""Models that apply Bayes' rule to a density for each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._math.families import FAMILIES, Bernoulli, Categorical, Gaussian, Multinomial, Parameters
from separatrix._models.closed_form.categorical_nb import CategoricalNB
from separatrix._models.closed_form.discrete_nb import BernoulliNB
from separatrix._models.closed_form.gaussian_nb import GaussianNB
from separatrix._models.closed_form.naive_bayes import Group, NaiveBayes
from separatrix._models.closed_form.qda import QuadraticDiscriminantAnalysis
from separatrix._runtime.arrays import Array
from separatrix._store.onnx.answer import Answer
from separatrix._store.onnx.graph import concatenate, refusal, total, where

_IMPOSSIBLE = -1e307  # A log-likelihood below this stands for minus infinity.


def posterior(model: BaseEstimator, X: Any) -> Answer:
    log_priors = model._log_priors()
    scores = _log_likelihood(model, X) + log_priors
    # A row that is impossible in every class says nothing about them.
    scores = where(scores.reduce("Max") < _IMPOSSIBLE, log_priors, scores)
    return Answer(scores.argmax(), scores.softmax(), len(log_priors))


def _log_likelihood(model: BaseEstimator, X: Any) -> Any:
    """A column for each class, less any term that they share."""
    if isinstance(model, QuadraticDiscriminantAnalysis):
        return _quadratic(model, X)
    if isinstance(model, NaiveBayes):
        return total([_group(model, group, X.take(group["columns"])) for group in model.groups_])
    if isinstance(model, GaussianNB):
        return _gaussian(X, None, model.theta_, model.var_)
    if isinstance(model, CategoricalNB):
        places = [where(X.take(j) < float(size), X.take(j), float(size)) for j, size in enumerate(model.n_categories_)]
        return _categorical([place.astype(np.int64) for place in places], model.feature_log_prob_)
    parameters = {"log_probability": model.feature_log_prob_}
    if not isinstance(model, BernoulliNB):
        return _exponential_family(Multinomial(), parameters, X, None)
    bits = X if model.binarize is None else (float(model.binarize) < X).astype(float)
    return _exponential_family(Bernoulli(), parameters, bits, None)


def _quadratic(model: BaseEstimator, X: Any) -> Any:
    used = 1.0 - model._common_columns()
    squares = [
        ((X - mean) @ (whitening * used).T).reduce("SumSquare")
        for mean, whitening in zip(model.means_, model.whitenings_, strict=True)
    ]
    return np.log(model.whitenings_.diagonal(0, 1, 2)) @ used - 0.5 * concatenate(squares)


def _group(model: BaseEstimator, group: Group, X: Any) -> Any:
    if not isinstance(group["family"], str):
        raise refusal(model, f"its family {type(group['family']).__name__} is Python code")
    parameters = group["parameters"]
    if "categories" in group:
        tables = Categorical([len(column) for column in group["categories"]]).by_column(parameters["log_probability"])
        return _categorical(
            [_place(model, X.take([j]), column) for j, column in enumerate(group["categories"])], tables
        )
    family = FAMILIES[group["family"]]
    missing = np.isnan(X)
    X = where(missing, family.example, X)
    if isinstance(family, Gaussian):
        return _gaussian(family.statistics(X)[0], 1 - missing.astype(float), parameters["mean"], parameters["variance"])
    return _exponential_family(family, parameters, X, 1 - missing.astype(float))


def _place(model: BaseEstimator, column: Any, categories: Sequence[Any]) -> Any:
    """Each value's position among the categories, or -1."""
    if any(isinstance(category, str) or float(category) != category for category in categories):
        raise refusal(model, "a column's categories are not all text, or all numbers that a float64 holds")
    matches = (column == np.array([np.nan, *categories], float)).astype(np.int32)
    return matches.argmax() - np.int64(1)


def _categorical(places: Sequence[Any], tables: Sequence[Array]) -> Any:
    """The place after a column's last category is that of a missing value, which has no term."""
    return total(
        [place.look_up(np.pad(table.T, [(0, 1), (0, 0)])) for place, table in zip(places, tables, strict=True)]
    )


def _gaussian(X: Any, present: Any, means: Array, variances: Array) -> Any:
    # A far value in a constant column would swamp the other columns' terms.
    scales = ((means != means[0]) | (variances != variances[0])).any(axis=0) / np.sqrt(variances)
    deviations = [(X - mean) * scale for mean, scale in zip(means, scales, strict=True)]
    squares = [(one if present is None else one * present).reduce("SumSquare") for one in deviations]
    logs = np.log(variances)
    return -0.5 * (concatenate(squares) + (logs.sum(axis=1) if present is None else present @ logs.T))


def _exponential_family(family: Any, parameters: Parameters, X: Any, present: Any) -> Any:
    natural, normalisers = family.linear_form(parameters)
    statistics = family.statistics(X)
    if present is None:
        return _product(concatenate(statistics), np.hstack(natural), normalisers)
    terms = concatenate([*(statistic * present for statistic in statistics), present])
    coef = np.hstack([*natural, np.broadcast_to(normalisers, natural[0].shape)])
    return _product(terms, coef, np.zeros((len(coef), 1)))


def _product(terms: Any, coef: Array, constants: Array) -> Any:
    """As `linear_log_likelihood`: a probability of zero makes a coefficient infinite, and is counted apart."""
    finite = [np.where(np.isinf(array), 0.0, array) for array in (coef, constants)]
    scores = terms @ finite[0].T + finite[1].sum(axis=1)
    if np.isfinite(coef).all():
        return scores
    impossible = terms @ (-np.sign(coef) * np.isinf(coef)).T + np.isinf(constants).sum(axis=1, dtype=float)
    return where(impossible > 0, -np.inf, scores)
