"""What a user asks of `summary`, checked."""

from typing import NamedTuple, Self

from narwhals.dependencies import is_dask_dataframe, is_pandas_dataframe
from numpy.typing import ArrayLike

from separatrix._math.label import Label
from separatrix._models import parameters as rules
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.inference.covariance import KINDS

ADVICE = "A summary needs the rows, weights and offsets of the fit, and a fit that converged."

_RULES = {
    "cov": rules.one_of(*KINDS, None),
    "level": rules.number("(0, 1)"),
    "intervals": rules.one_of("wald", "profile"),
    "weights": rules.one_of("counts", "sampling", None),
}


class Request(NamedTuple):
    cov: str | None = None
    groups: ArrayLike | None = None
    level: float = 0.95
    intervals: str = "wald"
    reference: Label | None = None
    weights: str | None = None
    frame_backend: str = "polars"

    def like(self, X: Matrix) -> Self:
        """With frames of the same library as X."""
        return self._replace(frame_backend="pandas" if is_pandas_dataframe(X) or is_dask_dataframe(X) else "polars")

    def check(self) -> None:
        if not isinstance(self.weights, str | None):
            raise ValueError("weights says whether they are 'counts' or 'sampling'. Pass the values as sample_weight.")
        for name, rule in _RULES.items():
            value = getattr(self, name)
            if not rule.allows(value):
                raise ValueError(f"{name} must be {rule.description}, not {value!r}.")
        if self.cov is not None and (self.cov == "cluster") != (self.groups is not None):
            raise ValueError("cov='cluster' and groups go together: give both or neither.")

    @property
    def are_counts(self) -> bool | None:
        return None if self.weights is None else self.weights == "counts"

    def covariance_kind(self, *, penalised: bool, are_counts: bool) -> str:
        kind = self.cov or ("cluster" if self.groups is not None else "classical" if are_counts else "HC0")
        if self.intervals == "profile" and (penalised or kind != "classical" or not are_counts):
            raise ValueError(
                "Profile intervals need a model fitted with C=inf, cov='classical', and no sampling weights."
            )
        return kind

    def reference_among(self, classes: list[Label]) -> int:
        if self.reference is not None and self.reference not in classes:
            raise ValueError(f"The reference class must be one of {classes}, not {self.reference!r}.")
        return 0 if self.reference is None else classes.index(self.reference)


def require_same_classes(classes: Array, fitted: Array) -> None:
    if classes.tolist() != fitted.tolist():
        raise ValueError(
            f"The model was fitted to the classes {fitted.tolist()}, but these rows have {classes.tolist()}. "
            "A summary needs the rows that the model was fitted to."
        )
