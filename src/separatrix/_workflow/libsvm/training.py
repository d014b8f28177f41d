"""What svm-train computes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import separatrix
from separatrix._models.svm.svc import check_feasible_nu
from separatrix._rows.used_columns import in_columns, renumbered
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.warning import warn
from separatrix._store.libsvm.estimators import record_of
from separatrix._store.libsvm.reading import LARGEST_INT, N_DENSITY_MARKS
from separatrix._store.libsvm.record import CLASSIFIERS, ESTIMATORS, KERNELS, REGRESSORS, Record
from separatrix._workflow.libsvm.data import Data, classes_in_order
from separatrix._workflow.libsvm.folds import fold_numbers
from separatrix._workflow.libsvm.prediction import columns_for, decision_values, predict

_ERROR_FOLDS = 5
_OUTLIER_DEVIATIONS = 5


@dataclass(frozen=True)
class TrainOptions:
    """svm-train's options. Those that our estimators share have their names."""

    svm_type: str
    kernel_type: str
    degree: int
    gamma: float  # 0 stands for one over the largest index.
    coef0: float
    C: float
    nu: float
    epsilon: float
    cache_size: float
    tol: float
    probability: bool
    weights: Mapping[int, float]


class TrainedRecord(NamedTuple):
    record: Record
    model: Any = None  # The estimator behind it, unless there was only one class.


def check_data(data: Data, settings: TrainOptions) -> None:
    if settings.kernel_type == "precomputed":
        serials = data.X[:, [0]].toarray().ravel()
        if len(wrong := np.flatnonzero((serials % 1 != 0) | (serials < 1) | (serials >= data.X.shape[1]))):
            raise ValueError(
                f"With -t 4 each row begins with 0:its serial number, from 1 to {data.X.shape[1] - 1}, "
                f"but row {wrong[0] + 1} does not."
            )
    if settings.svm_type not in CLASSIFIERS:
        return
    if len(wrong := np.flatnonzero((data.y % 1 != 0) | (np.abs(data.y) > LARGEST_INT))):
        raise ValueError(
            f"Row {wrong[0] + 1} has the label {data.y[wrong[0]]:g}, but classes are whole numbers of 32 bits. "
            "For regression, use -s 3 or -s 4."
        )
    for label in sorted(settings.weights.keys() - set(data.y.tolist())):
        warn(f"No row has the label {label}, so -w{label} has no effect.")


def train(data: Data, settings: TrainOptions) -> TrainedRecord:
    labels, targets = classes_in_order(data.y) if settings.svm_type in CLASSIFIERS else (np.empty(0), data.y)
    labels = labels.astype(np.int64)
    model = _new_estimator(settings, labels, data.X.shape[1] - 1)
    if len(labels) == 1:
        return TrainedRecord(_constant_record(settings.svm_type, labels))
    if settings.svm_type == "nu_svc":  # The estimator would name the classes by their places.
        check_feasible_nu(settings.nu, labels, np.bincount(targets))
    if settings.kernel_type == "precomputed":
        serials = data.X[:, [0]].toarray().astype(np.intp)
        record = record_of(model.fit(data.X[:, serials.ravel()].toarray(), targets), first_index=0)
        vectors: Matrix = sp.csr_array(serials[model.support_].astype(np.float64))
    else:
        columns = columns_for(data.X)
        record = record_of(model.fit(in_columns(data.X, columns), targets), first_index=0)
        vectors = renumbered(record.vectors, columns[record.vectors.indices], data.X.shape[1])
    record = replace(record, vectors=vectors, label=labels)
    if settings.probability and settings.svm_type in REGRESSORS:
        record = replace(record, probA=np.array([_laplace_scale(data, settings)]))
    if settings.probability and settings.svm_type == "one_class":
        record = replace(record, prob_density_marks=_density_marks(decision_values(record, data.X)))
    return TrainedRecord(record, model)


def cross_validate(data: Data, settings: TrainOptions, n_folds: int) -> Array:
    """Each row's prediction by the model of the other folds."""
    if len(data.y) < 2:
        raise ValueError("Cross-validation needs at least two rows.")
    is_classifier = settings.svm_type in CLASSIFIERS
    settings = replace(settings, probability=settings.probability and is_classifier)
    folds = fold_numbers(data.y, min(n_folds, len(data.y)), stratified=is_classifier)
    if len(np.unique(folds)) == 1:  # Each class has one row, and those all go to the last fold.
        folds = np.arange(len(folds)) % n_folds
    predicted = np.empty(len(data.y))
    for fold in np.unique(folds):
        record = train(data.take(folds != fold), settings).record
        predicted[folds == fold] = predict(record, data.X[folds == fold], with_probabilities=settings.probability)[0]
    return predicted


def _new_estimator(settings: TrainOptions, labels: Array, last_index: int) -> Any:
    """A classifier learns each label's place in `labels`, so that its pairs come in LIBSVM's order."""
    model = getattr(separatrix, ESTIMATORS[settings.svm_type])()
    model.set_params(**{name: value for name, value in vars(settings).items() if name in model.get_params()})
    model.set_params(kernel=KERNELS[settings.kernel_type], gamma=settings.gamma or 1 / max(last_index, 1))
    if settings.svm_type == "c_svc" and settings.weights:
        model.class_weight = {place: settings.weights.get(label, 1.0) for place, label in enumerate(labels.tolist())}
    return model


def _constant_record(svm_type: str, labels: Array) -> Record:
    warn(f"Every training row has the label {labels[0]}, so the model always predicts it.")
    nothing = {"rho": np.empty(0), "coef": np.empty((0, 0)), "vectors": sp.csr_array((0, 1))}
    return Record(svm_type, "linear", label=labels, nr_sv=np.zeros(1, np.intp), **nothing)


def _laplace_scale(data: Data, settings: TrainOptions) -> float:
    """The mean absolute error under cross-validation, without outliers (Lin and Weng, 2004)."""
    errors = np.abs(data.y - cross_validate(data, settings, _ERROR_FOLDS))
    deviation = math.sqrt(2) * errors.mean()
    return float(errors[errors <= _OUTLIER_DEVIATIONS * deviation].mean())


def _density_marks(values: Array) -> Array:
    """Midpoints of five quantiles of the negative decision values and five of the others (Que and Lin, 2022)."""
    values = np.sort(values)
    half = N_DENSITY_MARKS // 2
    n_negative = int((values < 0).sum())
    n_positive = len(values) - n_negative
    if min(n_negative, n_positive) < half:
        warn(f"Probabilities need {half} rows on each side of the boundary, so the model has none.")
        return np.empty(0)
    below = values[np.arange(half) * n_negative // half]
    above = values[n_negative - 1 + np.arange(1, half + 1) * n_positive // half]
    quantiles = np.concatenate([below, [0.0], above])
    return (quantiles[:-1] + quantiles[1:]) / 2
