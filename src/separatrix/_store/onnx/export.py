"""`to_onnx`."""

from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from separatrix._runtime.extras import import_extra

if TYPE_CHECKING:
    import onnx


def to_onnx(model: BaseEstimator) -> "onnx.ModelProto":
    """Translate a fitted model, with its encoder, into standard ONNX operators.

    Parameters
    ----------
    model : estimator or Pipeline
        One of separatrix's models, alone or after `TableEncoder`, `StandardScaler` or Fisher's projection.
        "label" obeys the cut-off of a `FixedThresholdClassifier` or `TunedThresholdClassifierCV` round it.

    Returns
    -------
    onnx.ModelProto
        Its input is the float64 matrix "X". Behind an encoder there is one input of shape (rows, 1) for
        each column in use: strings for text, else float64. The first output is "label". The second is
        "probabilities" if the model has them, else "scores", as from `decision_function`.
        A regressor has the one output "prediction".

    Raises
    ------
    ValueError
        If the model is not fitted, or has a part that cannot be exported exactly. The message names it.
    """
    import_extra("onnx", "onnx")
    from separatrix._store.onnx.pipeline import translate

    return translate(model)
