"""What svm-predict computes and prints."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.used_columns import columns_in_use, in_columns
from separatrix._runtime.arrays import Array, Matrix
from separatrix._store.libsvm.estimators import estimator_of
from separatrix._store.libsvm.record import CLASSIFIERS, REGRESSORS, Record

_DENSITY_PROBABILITIES = np.array([0.001, *np.arange(1, 10) / 10, 0.999])  # Below, between and above the marks.


class PredictOutput(NamedTuple):
    values: Array
    probabilities: Array | None = None

    def lines(self, record: Record) -> Iterator[str]:
        """Those of the output file."""
        if self.probabilities is None:
            yield from (f"{value:.17g}\n" for value in self.values.tolist())
            return
        yield (
            f"labels {' '.join(map(str, record.label))}\n"
            if record.svm_type in CLASSIFIERS
            else "label normal outlier\n"
        )
        for value, row in zip(self.values.tolist(), self.probabilities.tolist(), strict=True):
            yield f"{value:.17g} {' '.join([f'{probability:g}' for probability in row])}\n"


def predict(record: Record, X: Matrix, *, with_probabilities: bool = False) -> PredictOutput:
    """With probabilities, each row gets its likeliest class, which may not be the one that wins most pairs."""
    if len(record.label) == 1:
        return PredictOutput(record.label.repeat(X.shape[0]), np.ones((X.shape[0], 1)) if with_probabilities else None)
    if not with_probabilities or record.svm_type in REGRESSORS:
        model, X = _model_and_rows(record, X)
        return PredictOutput(model.predict(X))
    if record.svm_type == "one_class":
        values = decision_values(record, X)
        inlier = _DENSITY_PROBABILITIES[np.searchsorted(record.prob_density_marks, values, "right")]
        return PredictOutput(np.where(values > 0, 1, -1), np.column_stack([inlier, 1 - inlier]))
    model, X = _model_and_rows(record, X)
    probabilities = model.predict_proba(X)
    return PredictOutput(record.label[probabilities.argmax(axis=1)], probabilities)


def decision_values(record: Record, X: Matrix) -> Array:
    """Of a regression or a one-class model."""
    model, X = _model_and_rows(record, X)
    return np.asarray(model.predict(X) if record.svm_type in REGRESSORS else model.decision_function(X))


def _model_and_rows(record: Record, X: Matrix) -> tuple[Any, Matrix]:
    if record.kernel_type == "precomputed":
        if (last := int(record.serial_numbers.max(initial=1))) >= X.shape[1]:
            raise ValueError(f"The model needs the kernel value {last} of each row, but the last is {X.shape[1] - 1}.")
        return estimator_of(record, None, last), X[:, 1 : last + 1].toarray()
    # Rows may have indices that no support vector has, and those count in a distance.
    columns = columns_for(record.vectors, X)
    return estimator_of(record, in_columns(record.vectors, columns), len(columns)), in_columns(X, columns)


def columns_for(*matrices: Matrix) -> Array:
    """The indices that any of these use, or one if there is none. A file may count into the millions."""
    columns = columns_in_use(*matrices)
    return columns if len(columns) else np.zeros(1, np.intp)


def squared_error_and_correlation(y: Array, predicted: Array) -> tuple[float, float]:
    """The mean squared error, and the squared correlation, which is NaN if either is constant."""
    with np.errstate(all="ignore"):
        centred = y - y.mean()
        centred_predictions = predicted - predicted.mean()
        correlation = centred @ centred_predictions / (np.linalg.norm(centred) * np.linalg.norm(centred_predictions))
        return float(np.mean((predicted - y) ** 2)), float(correlation**2)
