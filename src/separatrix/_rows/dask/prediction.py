"""Prediction on a Dask collection, one partition at a time."""

import copy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator

from separatrix._rows.base import Rows
from separatrix._rows.input.matrices import MatrixLike
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.dask.collections import Block, Collection


def lazily(model: BaseEstimator, method: str, X: MatrixLike, offset: ArrayLike | None = None) -> Any:
    """The method's results as a Dask array, partitioned like X. A later fit of the model does not change them."""
    if method == "transform":
        _refuse_frame_output(model, X)
    collection = Collection(X, offset=offset)
    empty = model._no_answers(method, collection.no_rows)
    return collection.blocks().to_array(partial(_call, copy.deepcopy(model), method), collection.known_lengths, empty)


def _refuse_frame_output(transformer: BaseEstimator, X: MatrixLike) -> None:
    """scikit-learn would gather the lazy result to make the frame."""
    output = getattr(transformer, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
    if output != "default":
        refuse_dask(X, f"{type(transformer).__name__} with set_output(transform={output!r})")


def accuracy(model: BaseEstimator, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
    def count(block: Block) -> Array:
        weights = np.broadcast_to(1.0 if block["sample_weight"] is None else block["sample_weight"], len(block["y"]))
        total = weights.sum()
        share = Rows(block["X"]).accuracy(model, block["y"], weights) if total else 0.0
        return np.array([share * total, total])

    collection = Collection(X, y=y, sample_weight=sample_weight)
    model._no_answers("predict", collection.no_rows)  # Checks the model and the columns.
    counts = collection.blocks().reduce(count, np.add)
    if counts is None or not counts[1]:
        raise ValueError("There is no row with weight to score.")
    return float(counts[0] / counts[1])


def _call(model: BaseEstimator, method: str, block: Block) -> Matrix:
    answers = getattr(model, method)(block["X"], *([] if block["offset"] is None else [block["offset"]]))
    return answers if sp.issparse(answers) else np.asarray(answers)
