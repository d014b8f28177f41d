"""Models whose scores are linear."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._models.linear.binary import BinaryRegression, ProbitRegression
from separatrix._models.online.sgd import SGDClassifier
from separatrix._store.onnx import links
from separatrix._store.onnx.answer import Answer, logistic, winners
from separatrix._store.onnx.graph import ROWS, concatenate, refusal, where

_SIGNS = np.array([-1.0, 1.0])


def linear_values(model: BaseEstimator, X: Any) -> Any:
    coef, intercepts = model._coefficients()
    return X @ coef.T + np.asarray(intercepts, float)


def linear(model: BaseEstimator, X: Any) -> Answer:
    scores = linear_values(model, X)
    width = len(model._coefficients()[0])
    if getattr(model, "has_offset_", False):
        offset = X.graph.input("offset", float, [ROWS] if width == 1 else [ROWS, width], "A known term of the scores.")
        scores = scores + (offset.unsqueeze(1) if width == 1 else offset)
    if getattr(model, "multilabel_", False):
        return Answer((scores > 0).astype(np.int64), scores, width)
    if hasattr(model, "centred_covariance_"):
        scores = _moderated(model, X, scores, width)
    if not hasattr(model, "predict_proba"):
        return Answer(winners(scores, width), scores, width)
    probabilities = _probabilities(model, scores, width)
    threshold = model._threshold()
    best = winners(scores - threshold if threshold else scores, width)
    return Answer(best, probabilities, len(model.classes_), None if threshold else scores)


def _moderated(model: BaseEstimator, X: Any, scores: Any, width: int) -> Any:
    """As `moderated_scores`: each difference between two classes shrinks with its posterior variance."""
    Z = (X - model.centre_).apply("Pad", np.array([0, 0, 0, 1], np.int64), 1)
    n_leads = max(width - 1, 1)
    size = len(model.centre_) + 1
    covariances = [
        ((Z @ line).apply("Reshape", np.array([0, n_leads, size], np.int64)) @ Z.unsqueeze(2))
        for line in model.centred_covariance_.reshape(n_leads, size, -1)
    ]
    if width == 1:
        return scores / np.sqrt(1 + np.pi / 8 * np.maximum(covariances[0].take(0), 0))
    covariance = concatenate(covariances, 2).apply("Pad", np.array([0, 1, 1, 0, 0, 0], np.int64))
    own = (covariance * np.eye(width)).reduce("Sum")
    variances = np.maximum(own + own.apply("Transpose", perm=[0, 2, 1]) - (covariance + covariance), 0)
    behind = (scores.unsqueeze(1) - scores.unsqueeze(2)) / np.sqrt(1 + np.pi / 8 * variances)
    top = behind.reduce("Max", 2)
    return -(top + np.log(np.exp(behind - top).reduce("Sum", 2))).take(0, 2)


def _probabilities(model: BaseEstimator, scores: Any, width: int) -> Any:
    link = _link(model)
    if link == "softmax":
        return logistic(scores, width)
    if link == "cloglog":
        return concatenate(links.complementary_log_log(scores))
    scores = scores * _SIGNS if width == 1 else scores
    if link != "modified_huber":
        return links.SYMMETRIC[link](scores).softmax()
    shares = 1 + scores.apply("Clip", -1, 1)
    shares = where(shares.reduce("Max") > 0, shares, 1)
    return shares / shares.reduce("Sum")


def _link(model: BaseEstimator) -> str:
    if isinstance(model, SGDClassifier):
        return "logit" if model.loss == "log_loss" else model.loss
    if isinstance(model, BinaryRegression):
        if not isinstance(model.link, str):
            raise refusal(model, "its link is a SciPy distribution, and only the built-in links have ONNX operators")
        return model.link
    return "probit" if isinstance(model, ProbitRegression) else "softmax"
