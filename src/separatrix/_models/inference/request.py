"""What a user asks of `summary`, checked."""

from typing import Any, NamedTuple

import numpy as np

from separatrix._models import parameters as rules
from separatrix._models.validation import Targets
from separatrix._runtime.arrays import Array
from separatrix._solvers.inference.covariance import KINDS

_RULES = {"cov": rules.one_of(*KINDS), "level": rules.number("(0, 1)"), "intervals": rules.one_of("wald", "profile")}


class Request(NamedTuple):
    cov: str = "classical"
    groups: Any = None
    level: float = 0.95
    intervals: str = "wald"
    reference: Any = None
    frame_backend: str = "polars"

    def check(self, *, penalised: bool) -> None:
        for name, rule in _RULES.items():
            if not rule.allows(value := getattr(self, name)):
                raise ValueError(f"{name} must be {rule.description}, not {value!r}.")
        if (self.cov == "cluster") != (self.groups is not None):
            raise ValueError("cov='cluster' and groups go together: give both or neither.")
        if self.intervals == "profile" and (penalised or self.cov != "classical"):
            raise ValueError("Profile intervals need a model fitted with C=inf, and cov='classical'.")

    def reference_among(self, classes: list[Any]) -> int:
        if self.reference is not None and self.reference not in classes:
            raise ValueError(f"The reference class must be one of {classes}, not {self.reference!r}.")
        return 0 if self.reference is None else classes.index(self.reference)

    def clusters(self, n_rows: int) -> Array | None:
        """A number for each row's group."""
        if self.groups is None:
            return None
        if np.shape(self.groups) not in ((n_rows,), (n_rows, 1)):
            raise ValueError(f"groups has shape {np.shape(self.groups)}, but X has {n_rows} rows.")
        groups = np.asarray(self.groups).ravel()
        if groups.dtype.kind in "biu":
            return groups
        numbers: dict[Any, int] = {}
        clusters = np.array([numbers.setdefault(group, len(numbers)) for group in groups.tolist()])
        for group, number in numbers.items():
            if _is_missing(group):
                raise ValueError(f"groups has a missing value in row {np.argmax(clusters == number)}.")
        return clusters


def _is_missing(value: Any) -> bool:
    """None, NaN, and pandas' NA, whose comparisons are not even booleans."""
    is_itself = value == value
    return value is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


def require_same_classes(targets: Targets, fitted: Array) -> None:
    if targets.classes.tolist() != fitted.tolist():
        raise ValueError(
            f"The model was fitted to the classes {fitted.tolist()}, but these rows have {targets.classes.tolist()}. "
            "A summary needs the rows that the model was fitted to."
        )
