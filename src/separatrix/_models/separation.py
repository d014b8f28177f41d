"""The error for classes that are separated, which a caller that knows more about the columns can reword."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from separatrix._runtime.arrays import Array

_MAX_NAMES = 10
NO_MAXIMUM = "so the likelihood has no maximum: the coefficients would grow without end"


class SeparationError(ValueError):
    """`columns` are the positions of those that separate the classes."""

    columns: Array


def separation_error(estimator: BaseEstimator, columns: Array, remedy: str) -> SeparationError:
    names = getattr(estimator, "feature_names_in_", None)
    shown = [str(j) if names is None else repr(str(names[j])) for j in columns]
    noun = "columns" if len(shown) > 1 else "column"
    error = SeparationError(f"The classes are separated by {noun} {listed(shown)}, {NO_MAXIMUM}. {remedy}")
    error.columns = columns
    return error


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
    return ", ".join(names[:_MAX_NAMES]) + more


def dependence_error(names: list[str], what: str) -> ValueError:
    return ValueError(
        f"The model relies on the difference between {listed(names)} and the columns before, which agree to six "
        f"digits or more. {what} cannot be found from so few. Fit the model with that difference as a column."
    )
