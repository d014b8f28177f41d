"""What values an estimator's parameters may take."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

if TYPE_CHECKING:  # It takes long to import.
    from sklearn.model_selection import BaseCrossValidator

RandomState = int | np.random.RandomState | None
Scoring = str | Callable[..., float] | None
CrossValidation: TypeAlias = "int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None"


class Rule(NamedTuple):
    """A test of one parameter, with the words that finish "C must be ..."."""

    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.description} or {other.description}", lambda v: self.allows(v) or other.allows(v))


def number(interval: str) -> Rule:
    """A real number in an interval written as in mathematics, such as "(0, inf]"."""
    low, high = (float(end) for end in interval[1:-1].split(","))

    def allows(value: Any) -> bool:
        return (
            isinstance(value, Real)
            and (low <= float(value) if interval[0] == "[" else low < float(value))
            and (float(value) <= high if interval[-1] == "]" else float(value) < high)
        )

    return Rule(f"a number in {interval}", allows)


def integer(least: int, most: float = math.inf) -> Rule:
    description = f"an integer of at least {least}" if most == math.inf else f"an integer from {least} to {most}"
    return Rule(description, lambda value: isinstance(value, Integral) and least <= int(value) <= most)


def one_of(*options: str | None) -> Rule:
    return Rule(" or ".join(map(repr, options)), lambda value: isinstance(value, str | None) and value in options)


def instance(kind: Any, description: str) -> Rule:
    return Rule(description, lambda value: isinstance(value, kind))


NONE = one_of(None)
BOOLEAN = instance(bool | np.bool_, "True or False")
POSITIVE = number("(0, inf)")
NON_NEGATIVE = number("[0, inf)")
ARRAY = Rule("an array", lambda value: np.ndim(value) > 0)
CLASS_WEIGHT = instance(Mapping, "a dict from class to weight") | one_of("balanced", None)
RANDOM_STATE = integer(0, 2**32 - 1) | instance(np.random.RandomState, "a RandomState") | NONE
DEVICE = one_of("cpu", "cuda")
VERBOSE = BOOLEAN | integer(0)


def draw_seed(random_state: RandomState) -> int:
    return int(check_random_state(random_state).randint(2**31))


def check_parameters(estimator: BaseEstimator, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        value = getattr(estimator, name)
        if not rule.allows(value):
            raise ValueError(f"{type(estimator).__name__}'s {name!r} must be {rule.description}, not {value!r}.")
