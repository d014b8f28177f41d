"""Fits to made-up tables that between them call every loop with every signature.

A loop's signature depends on the loss or kernel, on the form of the input, and on the route that the table's shape
selects. The tables below declare those. Any other input is converted to one of these forms.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import separatrix
from separatrix._math import cumulative
from separatrix._math.kernels import KERNELS
from separatrix._models.linear import binary
from separatrix._models.online import sgd
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import Signature, watching_compilations
from separatrix._runtime.work_queue import new_queue, spin

Settings = dict[str, Any]

_QUICK_SEARCH: Settings = {"Cs": [0.1, 0.3], "cv": 2}
_KERNELS: list[Settings] = [{"kernel": name} for name in dict.fromkeys(["rbf", *KERNELS, "precomputed"])]
_FAR_APART: Settings = {"gamma": 1e9}  # As for unscaled columns. Distances are then taken as differences.
_IN_DOUBLE: Settings = {"C": 1e7, "tol": 1e-9, "cache_size": 1e-6, "max_iter": 200}  # As for a hard, large table.
_HINGES: list[Settings] = [
    {},
    {"loss": "hinge"},
    {"loss": "smoothed_hinge"},
    {"penalty": "l1"},
    {"multi_class": "crammer_singer", "max_iter": 20},
]

# Every public estimator is rehearsed. These need other settings than their defaults.
SETTINGS: dict[str, list[Settings]] = {
    "SVC": [*_KERNELS, {"probability": True}, _FAR_APART],
    "NuSVC": [{"nu": 0.3}],
    "SVR": [{}, _IN_DOUBLE, _IN_DOUBLE | {"kernel": "poly"}],
    "SVCCV": [_QUICK_SEARCH | {"gammas": [0.01, 0.03]} | settings for settings in _KERNELS],
    "LinearSVC": _HINGES,
    "LinearSVCCV": [_QUICK_SEARCH | settings for settings in _HINGES],
    "LinearSVR": [{}, {"loss": "squared_epsilon_insensitive"}],
    "LogisticRegression": [{}, {"l1_ratio": 1.0}, {"C": np.inf}],
    "LogisticRegressionCV": [_QUICK_SEARCH, _QUICK_SEARCH | {"l1_ratios": (1.0,)}],
    "BayesianLogisticRegression": [{"C": 1.0}],
    "BinaryRegression": [{"link": link} for link in binary.LINKS],
    "OrdinalRegression": [{"link": link} for link in cumulative.LINKS],
    "LinearDiscriminantAnalysis": [{}, {"shrinkage": "auto"}],
    "RidgeClassifierCV": [{}, {"cv": 2}],
    "Perceptron": [{"max_iter": 2}, {"max_iter": 2, "penalty": "l1"}],
    "SGDClassifier": [{"max_iter": 2, "loss": loss} for loss in sgd.LOSSES],
}

Form = Callable[[Array], Matrix]

# The forms for which a loss or a kernel has loops of its own.
_MAIN_FORMS: dict[str, Form] = {
    "float64": np.ascontiguousarray,
    "float32": lambda X: X.astype(np.float32),
    "sparse float64": sp.csr_array,
    "sparse float32": lambda X: sp.csr_array(X.astype(np.float32)),
}
# The others are only read by loops of their own, so an estimator's first settings reach those.
FORMS: dict[str, Form] = {
    **_MAIN_FORMS,
    "int64": lambda X: np.ceil(X).astype(np.int64),
    "float64 by columns": np.asfortranarray,
    "float32 by columns": lambda X: np.asfortranarray(X, np.float32),
    "int64 by columns": lambda X: np.asfortranarray(np.ceil(X), np.int64),
    "sparse float64 by columns": sp.csc_array,
    "sparse float32 by columns": lambda X: sp.csc_array(X.astype(np.float32)),
}


class TableShape(NamedTuple):
    n_rows: int
    n_columns: int
    n_classes: int
    density: float = 1.0
    has_timestamps: bool = False  # Two nearly equal columns far from zero.


SHAPES = [
    TableShape(60, 4, 2),
    TableShape(60, 4, 3),
    TableShape(600, 80, 2),
    TableShape(600, 80, 3),
    TableShape(60, 300, 2, density=0.03),
    TableShape(60, 300, 3, density=0.03),
    TableShape(4200, 40, 2, density=0.1),
]
_KERNEL_SHAPES = [
    TableShape(480, 4, 6),  # A batch of pairs of classes that computes kernel values on demand.
    TableShape(480, 40, 6, density=0.1),
    TableShape(1100, 200, 11),  # Batches in blocks, in fixed point and then corrected.
    TableShape(1100, 200, 60),  # Likewise in double precision.
    TableShape(2400, 80, 2),  # Cached rows in fixed point.
    TableShape(500, 4, 2),  # Rows of kernel values are computed anew, in double precision.
    TableShape(700, 8, 2, density=0.2),
    TableShape(1200, 4, 2),  # Likewise in single.
    TableShape(4200, 12, 2),
]
_LINEAR_SHAPES = [
    TableShape(40, 1100, 2),  # Dual ascent.
    TableShape(40, 1100, 3),
    TableShape(2100, 100, 2, density=0.02),  # Dense rows are compressed.
    TableShape(400, 150, 12),  # Scores come from BLAS.
    TableShape(400, 150, 12, density=0.15),
    TableShape(300, 5, 2, has_timestamps=True),  # Compensated sums.
    TableShape(300, 5, 3, has_timestamps=True),
]
# These reach routes that only some estimators have, in the main forms.
EXTRA_SHAPES = {
    **dict.fromkeys(["SVC", "NuSVC", "SVCCV"], _KERNEL_SHAPES),
    **dict.fromkeys(["LogisticRegression", "BinaryRegression", "LinearSVC", "LinearSVR"], _LINEAR_SHAPES),
}
_BATCH_SIZES = 1, 3, 4200
_MAX_PRECOMPUTED_ROWS = 1000
_MAX_SUMMARY_COLUMNS = 10
_TIMESTAMP_SPAN = 1e8
_TIMESTAMP = 1e10
_METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function", "transform"


class Rehearsal(NamedTuple):
    estimator: str
    settings: Settings
    form: str


def estimator_names() -> list[str]:
    return [name for name in dir(separatrix) if hasattr(getattr(separatrix, name), "predict")]


def rehearsals(estimators: list[str]) -> list[Rehearsal]:
    """Neighbours differ in form, so that processes that take them in turn seldom compile the same loop."""
    return [
        Rehearsal(name, settings, form)
        for name in estimators
        for number, settings in enumerate(SETTINGS.get(name, [{}]))
        for form in (_MAIN_FORMS if number else FORMS)
    ]


def rehearse(rehearsal: Rehearsal) -> list[Signature]:
    """Returns the signatures that this process had not used before."""
    signatures: list[Signature] = []
    with watching_compilations(lambda signature, _: signatures.append(signature)), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        spin(new_queue())  # The workers' loop, which no fit calls on a machine with one core.
        for model, X in _fitted_models(rehearsal):
            for method in filter(None, (getattr(model, name, None) for name in _METHODS)):
                for size in _BATCH_SIZES:
                    method(FORMS[rehearsal.form](X[:size]))
    return signatures


def _fitted_models(rehearsal: Rehearsal) -> Iterator[tuple[Any, Array]]:
    extra = EXTRA_SHAPES.get(rehearsal.estimator, []) if rehearsal.form in _MAIN_FORMS else []
    for shape in SHAPES + extra:
        model = getattr(separatrix, rehearsal.estimator)(**rehearsal.settings)
        X, y = _table(shape)
        if model.__sklearn_tags__().input_tags.pairwise:
            if shape.n_rows > _MAX_PRECOMPUTED_ROWS:
                continue
            X = X @ X.T
        try:
            model.fit(FORMS[rehearsal.form](X), y)
        except (TypeError, ValueError):  # Not every model takes sparse rows, three classes, or more columns than rows.
            if shape is SHAPES[0] and rehearsal.form == "float64":
                raise
            continue
        if hasattr(model, "summary") and shape.n_columns <= _MAX_SUMMARY_COLUMNS:
            with suppress(ValueError):  # Not every penalty has one.
                model.summary(FORMS[rehearsal.form](X), y)
        yield model, X


@cache
def _table(shape: TableShape) -> tuple[Array, Array]:
    """Not negative, since some models take only counts."""
    rng = np.random.default_rng(0)
    y = np.arange(shape.n_rows) % shape.n_classes
    X = rng.random((shape.n_rows, shape.n_columns)) + (np.arange(shape.n_columns) % shape.n_classes == y[:, None]) / 4
    X *= 2 * (rng.random(X.shape) < shape.density)
    if shape.has_timestamps:
        X[:, :2] += _TIMESTAMP_SPAN * rng.random((shape.n_rows, 1)) + _TIMESTAMP
    return X, y
