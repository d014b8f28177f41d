"""Prediction on a Dask collection, one partition at a time."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, validate_data

from separatrix._runtime.arrays import Array
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.dask.collections import Block, Collection


def lazily(model: Any, method: str, X: Any, offset: Any = None) -> Any:
    """The method's results as a Dask array, partitioned like X. A later fit of the model does not change them."""
    if method == "transform":
        refuse_frame_output(model, X)
    collection = _checked(model, Collection(X, offset=offset))
    model = copy.deepcopy(model)
    task = partial(_call, model, method)
    return collection.blocks().to_array(task, collection.known_lengths, _empty_result(model, method))


def refuse_frame_output(transformer: Any, X: Any) -> None:
    """scikit-learn would gather the lazy result to make the frame."""
    output = getattr(transformer, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
    if output != "default":
        refuse_dask(X, f"{type(transformer).__name__} with set_output(transform={output!r})")


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    def count(block: Block) -> Array:
        weights = np.broadcast_to(1.0 if block["sample_weight"] is None else block["sample_weight"], len(block["y"]))
        total = weights.sum()
        share = accuracy_score(block["y"], model.predict(block["X"]), sample_weight=weights) if total else 0.0
        return np.array([share * total, total])

    counts = _checked(model, Collection(X, y=y, sample_weight=sample_weight)).blocks().reduce(count, np.add)
    if counts is None or not counts[1]:
        raise ValueError("There is no row with weight to score.")
    return float(counts[0] / counts[1])


def _checked(model: Any, collection: Collection) -> Collection:
    check_is_fitted(model)
    validate_data(model, collection.no_rows, reset=False, skip_check_array=True)
    return collection


def _call(model: Any, method: str, block: Block) -> Array:
    compute: Callable[..., Array] = getattr(model, method)
    return np.asarray(compute(block["X"]) if block["offset"] is None else compute(block["X"], block["offset"]))


def _empty_result(model: Any, method: str) -> Array:
    """One made-up row shows the result's type and width."""
    nameless = copy.copy(model)
    vars(nameless).pop("feature_names_in_", None)
    row = np.full((1, model.n_features_in_), np.nan if model.__sklearn_tags__().input_tags.allow_nan else 0.0)
    return _call(nameless, method, {"X": row, "offset": None})[:0]
