"""What svm-predict computes and prints."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array, Matrix
from separatrix._store.libsvm.estimators import estimator_of, renumbered
from separatrix._store.libsvm.record import CLASSIFIERS, REGRESSORS, Record

_DENSITY_PROBABILITIES = np.array([0.001, *np.arange(1, 10) / 10, 0.999])  # Below, between and above the marks.


class Predictions(NamedTuple):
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


def predict(record: Record, X: Matrix, *, with_probabilities: bool = False) -> Predictions:
    """With probabilities, each row gets its likeliest class, which may not be the one that wins most pairs."""
    if len(record.label) == 1:
        return Predictions(record.label.repeat(X.shape[0]), np.ones((X.shape[0], 1)) if with_probabilities else None)
    if not with_probabilities or record.svm_type in REGRESSORS:
        model, X = _model_and_rows(record, X)
        return Predictions(model.predict(X))
    if record.svm_type == "one_class":
        values = decision_values(record, X)
        inlier = _DENSITY_PROBABILITIES[np.searchsorted(record.prob_density_marks, values, "right")]
        return Predictions(np.where(values > 0, 1, -1), np.column_stack([inlier, 1 - inlier]))
    model, X = _model_and_rows(record, X)
    probabilities = model.predict_proba(X)
    return Predictions(record.label[probabilities.argmax(axis=1)], probabilities)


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
    vectors, X = used_columns(record.vectors, X)[1]
    return estimator_of(record, vectors, X.shape[1]), X


def used_columns(*matrices: Matrix) -> tuple[Array, list[Matrix]]:
    """The indices that any of these use, and each with those columns alone. A file may count into the millions."""
    is_used = np.zeros(max(rows.shape[1] for rows in matrices), bool)
    for rows in matrices:
        is_used[rows.indices] = True
    is_used[-1] = True  # A model needs a column.
    used = np.flatnonzero(is_used)
    places = np.zeros(len(is_used), np.int32)
    places[used] = np.arange(len(used))
    return used, [renumbered(rows, places[rows.indices], len(used)) for rows in matrices]


def squared_error_and_correlation(y: Array, predicted: Array) -> tuple[float, float]:
    """The mean squared error, and the squared correlation, which is NaN if either is constant."""
    with np.errstate(all="ignore"):
        centred = y - y.mean()
        centred_predictions = predicted - predicted.mean()
        correlation = centred @ centred_predictions / (np.linalg.norm(centred) * np.linalg.norm(centred_predictions))
        return float(np.mean((predicted - y) ** 2)), float(correlation**2)
