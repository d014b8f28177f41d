"""The cumulative model of ordered classes."""

import numpy as np

from separatrix._models.ordinal.regression import OrdinalRegression
from separatrix._store.onnx import links
from separatrix._store.onnx.answer import Answer
from separatrix._store.onnx.graph import ROWS, Tensor, where

_FAR_SCORE = 1e100  # Every link has reached its limit by here, and the square does not overflow.
_FAR_THRESHOLD = 1e150  # It stands for infinity.


def ordinal(model: OrdinalRegression, X: Tensor) -> Answer:
    """A class's probability is a difference of F, or of 1 - F where that is the smaller."""
    n_classes = len(model.classes_)
    edges = np.concatenate([[-np.inf], model.thresholds_, [np.inf]]).clip(-_FAR_THRESHOLD, _FAR_THRESHOLD)
    scores = X @ model.coef_[:, None]
    if getattr(model, "has_offset_", False):
        scores = scores + X.graph.input("offset", float, [ROWS], "A known term of the score.").unsqueeze(1)
    ends = edges - scores.apply("Clip", -_FAR_SCORE, _FAR_SCORE)
    if model.link == "cloglog":
        above, below = links.complementary_log_log(ends)
    else:
        above = np.exp(links.SYMMETRIC[model.link](-ends))
        below = np.exp(links.SYMMETRIC[model.link](ends))
    lower = np.arange(n_classes)
    upper = lower + 1
    from_below = below.take(upper) - below.take(lower)
    from_above = above.take(lower) - above.take(upper)
    probabilities = where(below.take(upper) < above.take(lower), from_below, from_above)
    return Answer(probabilities.argmax(), probabilities, n_classes)
