"""What each classifier's translation gives."""

from typing import Any, NamedTuple

import numpy as np

from separatrix._store.onnx.graph import Tensor


class Answer(NamedTuple):
    """Each row's position among the classes, and `width` probabilities or scores for it."""

    best: Tensor
    values: Tensor
    width: int
    decision: Tensor | None = None  # Beside probabilities, what `decision_function` gives, if it is to hand.


def winners(scores: Any, width: int) -> Tensor:
    """From one score for each class, or for two classes one score that is positive for the second."""
    return scores.argmax() if width > 1 else (scores.take(0) > 0).astype(np.int64)


def logistic(scores: Any, width: int) -> Tensor:
    """The probabilities of such scores."""
    return (scores if width > 1 else scores * np.array([0.0, 1.0])).softmax()
