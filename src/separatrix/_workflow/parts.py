"""A fitted model taken apart, and users' rows and labels in the forms that the parts need."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from separatrix._models.base import Classifier
from separatrix._rows.input.frames import is_missing
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.sparsity import as_matrix, is_numeric_matrix
from separatrix._runtime.arrays import Array, Matrix
from separatrix._store.cutoff import Cutoff, without_cutoff
from separatrix._tables import text
from separatrix._tables.columns import Output
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.frames import as_table
from separatrix._tables.table import Table


class Parts(NamedTuple):
    encoder: TableEncoder | None
    transformers: list[Any]
    estimator: Any
    cutoff: Cutoff | None

    @classmethod
    def of(cls, model: BaseEstimator) -> Self:
        model, cutoff = without_cutoff(model)
        *steps, estimator = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
        check_is_fitted(estimator)
        encoder = steps.pop(0) if steps and isinstance(steps[0], TableEncoder) else None
        return cls(encoder, [step for step in steps if step not in (None, "passthrough")], estimator, cutoff)

    @property
    def first_step(self) -> BaseEstimator:
        return self.encoder or [*self.transformers, self.estimator][0]

    def mixing_steps(self) -> list[BaseEstimator]:
        """The transformers that may do more than standardise each column."""
        return [step for step in self.transformers if not hasattr(step, "with_std")]

    def outputs(self) -> list[Output]:
        """The columns of `encode`."""
        if self.encoder:
            return self.encoder.outputs_
        first = self.first_step
        start = getattr(first, "first_index_", 0) or 0
        names = getattr(first, "feature_names_in_", [f"x{j + start}" for j in range(first.n_features_in_)])
        return [Output(name, name, "number") for name in names]

    def encode(self, X: MatrixLike) -> Matrix:
        if self.encoder:
            return self.encoder.transform(X)
        if is_numeric_matrix(X) or isinstance(X, np.ndarray | list):
            return check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan")
        table = as_table(X)
        names = table.find(getattr(self.first_step, "feature_names_in_", ())) or table.cells.columns
        return np.column_stack([table.numbers(name) for name in names])

    def transform(self, encoded: Matrix) -> Matrix:
        """What the estimator sees."""
        for step in self.transformers:
            encoded = step.transform(encoded)
        return as_matrix(encoded)


def probabilities_decide(estimator: BaseEstimator) -> bool:
    """Whether it is known to predict the likeliest class. An SVM goes by its scores, even if it has probabilities."""
    return (
        isinstance(estimator, Classifier) and hasattr(estimator, "predict_proba") and not hasattr(estimator, "kernel")
    )


def count_of(rows: Table | Matrix) -> int:
    return len(rows) if isinstance(rows, Table) else int(rows.shape[0])


def classes_of(y: Any, rows: Any) -> tuple[Array, Array]:
    """The classes, and each row's position among them."""
    labels = column_or_1d(y)
    check_consistent_length(rows.rows if isinstance(rows, Table) else rows, labels)
    if labels.dtype.kind not in "biuU" and any(map(is_missing, set(labels.tolist()))):
        raise ValueError("y has missing labels. Leave those rows out.")
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def positions_of_labels(labels: Array, known: Array) -> Array:
    """Each one's position among a model's classes, by its value or failing that its spelling. -1 is none."""
    exact = {label: place for place, label in enumerate(known.tolist())}
    alike = text.positions(text.as_text(labels), text.as_text(known))
    return np.array([exact.get(label, place) for label, place in zip(labels.tolist(), alike, strict=True)])


def positions_among(known: Array, y: ArrayLike, rows: Any) -> Array:
    """Each label's position among a model's classes."""
    classes, labels = classes_of(y, rows)
    places = positions_of_labels(classes, known)
    if (places < 0).any():
        raise ValueError(f"The model has no class {text.listing(classes[places < 0].tolist())}.")
    return places[labels]
