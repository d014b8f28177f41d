"""A kernel SVM's attributes when some classes have no weight. Such a class loses every pair, by a constant."""

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from separatrix._models.weightless import CERTAIN_LOG_ODDS, ONE_CLASS_CERTIFICATE
from separatrix._rows.sparsity import as_dense, in_format_of
from separatrix._runtime.arrays import Array, Matrix


def set_one_class(model: BaseEstimator) -> None:
    """There is no pair, and no support vector."""
    width = getattr(model, "n_features_in_", 0)
    model.support_ = np.empty(0, np.int32)
    model.n_support_ = np.zeros(1, np.int32)
    model.support_vectors_ = np.empty((0, 0 if model.kernel == "precomputed" else width))
    model.dual_coef_ = np.empty((0, 0))
    vars(model).pop("coef_", None)
    if model.kernel == "linear":
        model.coef_ = np.empty((0, width))
    model.intercept_ = model.margin_ = model.probA_ = model.probB_ = np.empty(0)
    model.n_iter_ = np.empty(0, np.int32)
    model.class_weight_ = np.ones(1)
    model.gamma_ = 0.0 if isinstance(model.gamma, str) else float(model.gamma)
    model.certificate_ = ONE_CLASS_CERTIFICATE
    model.fit_status_ = 0
    model.shape_fit_ = (0, width)


def widen(model: BaseEstimator, has_weight: Array) -> None:
    """`class_weight_` becomes zero for the classes without weight, which is how prediction knows them."""
    first, second = np.triu_indices(len(has_weight), 1)
    is_fitted = has_weight[first] & has_weight[second]
    # A single pair is stored with its sign turned round.
    sign = -1.0 if is_fitted.sum() == 1 else 1.0
    constants = np.where(has_weight[second], -1.0, 1.0) * (-1.0 if len(first) == 1 else 1.0)
    model.intercept_ = _filled(constants, is_fitted, sign * model.intercept_)
    if "coef_" in vars(model):
        spread = sp.eye_array(len(is_fitted), format="csc")[:, is_fitted]
        model.coef_ = in_format_of(model.coef_, spread @ (sign * model.coef_))
    model.dual_coef_ = _dual_coef(sign * model.dual_coef_, model.n_support_, has_weight)
    margins = _filled(np.full(len(first), np.inf), is_fitted, model.margin_)
    model.margin_ = float(margins[0]) if len(first) == 1 else margins
    if model.probability:
        model.probA_ = _filled(np.full(len(first), -CERTAIN_LOG_ODDS), is_fitted, model.probA_)
        model.probB_ = _filled(np.zeros(len(first)), is_fitted, model.probB_)
    model.n_iter_ = _filled(np.zeros(len(first), model.n_iter_.dtype), is_fitted, model.n_iter_)
    model.n_support_ = _filled(np.zeros(len(has_weight), np.int32), has_weight, model.n_support_)
    model.class_weight_ = _filled(np.zeros(len(has_weight)), has_weight, model.class_weight_)


def _filled(blank: Array, chosen: Array, values: Array) -> Array:
    blank[chosen] = values
    return blank


def _dual_coef(fitted: Matrix, n_support: Array, has_weight: Array) -> Matrix:
    """A support vector has a row for each other class."""
    values = as_dense(fitted)
    widened = np.zeros((len(has_weight) - 1, values.shape[1]))
    for own, end, count in zip(np.flatnonzero(has_weight), n_support.cumsum(), n_support, strict=True):
        widened[np.delete(has_weight, own), end - count : end] = values[:, end - count : end]
    return in_format_of(fitted, widened)
