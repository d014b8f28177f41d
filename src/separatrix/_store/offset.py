"""A model that reads an offset from each row of a table."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from separatrix._rows.input.matrices import MatrixLike
from separatrix._runtime.arrays import Array
from separatrix._tables.roles import Roles


class OffsetPipeline(Pipeline):
    """An encoder and a model of one score, to which the table's column `offset_name_` is added."""

    def fit(self, X: MatrixLike, y: ArrayLike, **params: Any) -> Self:
        offsets = read_offsets(X, Roles.of(self), np.unique(y).tolist())
        return super().fit(X, y, **{f"{self.steps[-1][0]}__offset": offsets}, **params)

    def decision_function(self, X: MatrixLike) -> Array:
        return self._answer("decision_function", X)

    def predict(self, X: MatrixLike) -> Array:
        return self._answer("predict", X)

    def predict_proba(self, X: MatrixLike) -> Array:
        return self._answer("predict_proba", X)

    def predict_log_proba(self, X: MatrixLike) -> Array:
        return self._answer("predict_log_proba", X)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))

    def _answer(self, method: str, X: MatrixLike) -> Array:
        (_, encoder), (_, estimator) = self.steps
        offsets = read_offsets(X, Roles.of(self), estimator.classes_.tolist())
        return getattr(estimator, method)(encoder.transform(X), offset=offsets)


def read_offsets(X: MatrixLike, roles: Roles, classes: list[Any]) -> Array | None:
    """As the estimator takes them."""
    if roles.offset is None:
        return None
    from separatrix._tables.frames import as_table  # It needs Polars, which loading a model should not.

    table = as_table(X)
    (name,) = table.find([roles.offset])
    offsets = table.numbers(name)
    table.refuse(name, offsets.is_null(), "an offset")
    return offsets.to_numpy() * offset_sign(roles, classes)


def offset_sign(roles: Roles, classes: list[Any]) -> int:
    """The column adds to the positive class's score, and an estimator's offsets to that of the second class."""
    return -1 if roles.positive == classes[0] else 1
