"""`save` and `load`."""

from itertools import pairwise
from typing import Any

from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline

from separatrix._runtime.arrays import Array
from separatrix._store.container import read_verified, unpack, write_container
from separatrix._store.cutoff import Cutoff, with_cutoff, without_cutoff
from separatrix._store.migrations import migrate
from separatrix._store.offset import OffsetPipeline
from separatrix._store.steps import build_step, describe_step
from separatrix._store.table_notes import TABLE_NOTES
from separatrix._store.values import Decoder
from separatrix._tables.atomic import FilePath, replacing

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_LONGEST_CAUSE = 300  # Letters of an error that are passed on.


def save(model: BaseEstimator, path: FilePath) -> None:
    """Write a fitted model as arrays and JSON. If writing fails, any old file is left whole.

    Parameters
    ----------
    model : estimator or Pipeline
        One of separatrix's estimators, or a pipeline of them with `TableEncoder` or `StandardScaler`. Either may be
        within `FixedThresholdClassifier` or `TunedThresholdClassifierCV`. Both load as the former.
    path : str or path
        A file that holds training rows, as a kernel SVM's does, is readable by its owner alone.

    Raises
    ------
    ValueError
        If the model is not fitted, has any other step, or holds code such as a callable kernel.
    """
    arrays: list[Array] = []
    model, cutoff = without_cutoff(model)
    is_pipeline = type(model) in (Pipeline, OffsetPipeline)
    content = {
        "names": [name for name, _ in model.steps] if is_pipeline else None,
        "steps": [
            describe_step(step, arrays) for step in ([step for _, step in model.steps] if is_pipeline else [model])
        ],
        "table": {name: vars(model)[name] for name in TABLE_NOTES if name in vars(model)},
        "cutoff": cutoff._asdict() if cutoff else None,
    }
    try:
        _build(content, arrays)  # Never write what could not be read back.
    except _MALFORMED as error:
        raise ValueError(f"The model cannot be saved: {error}.") from None
    with replacing(path, private=training_rows_in(model) > 0) as file:
        write_container(file, content, arrays)


def training_rows_in(model: BaseEstimator) -> int:
    """How many of its training rows a model holds, as support vectors."""
    model, _ = without_cutoff(model)
    vectors = getattr(model[-1] if isinstance(model, Pipeline) else model, "support_vectors_", None)
    return 0 if vectors is None else int(vectors.shape[0])


def load(path: FilePath) -> Any:
    """Read a model that `save` or `separatrix fit` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator or Pipeline

    Raises
    ------
    ValueError
        If the file is truncated, altered, of a newer format, or no model file at all.
    """
    with open(path, "rb") as file:
        try:
            body = read_verified(file)
        except ValueError as error:
            raise ValueError(f"{path} {error}.") from None
    try:
        content, arrays, file_format = unpack(body)
        migrate(content, arrays, file_format)
        return _build(content, arrays)
    except _MALFORMED as error:
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{path} is not a valid model file: {cause[:_LONGEST_CAUSE].rstrip('.')}.") from None


def _build(content: dict[str, Any], arrays: list[Array]) -> Any:
    decode = Decoder(arrays)
    steps = [build_step(description, decode) for description in content["steps"]]
    for step, following in pairwise(steps):
        if _output_width(step) != following.n_features_in_:
            raise ValueError(f"the output of {type(step).__name__} does not fit {type(following).__name__}")
    if content["names"] is None or not steps:
        (model,) = steps
    else:
        kind = OffsetPipeline if "offset_name_" in content["table"] else Pipeline
        model = kind(list(zip(map(str, content["names"]), steps, strict=True)))
    for name, value in content["table"].items():
        if not TABLE_NOTES[name](value):
            raise ValueError(f"{name} is {value!r}")
        setattr(model, name, value)
    return with_cutoff(model, Cutoff.checked(content["cutoff"], model)) if content.get("cutoff") else model


def _output_width(step: BaseEstimator) -> int:
    if type(step).__name__ == "TableEncoder" or is_classifier(step):  # Fisher's projection may lead a pipeline.
        return len(step.get_feature_names_out())
    return step.n_features_in_
