"""What a user asks of `summary`, checked."""

from typing import Any, NamedTuple

from separatrix._models import parameters as rules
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


def require_same_classes(classes: Array, fitted: Array) -> None:
    if classes.tolist() != fitted.tolist():
        raise ValueError(
            f"The model was fitted to the classes {fitted.tolist()}, but these rows have {classes.tolist()}. "
            "A summary needs the rows that the model was fitted to."
        )
