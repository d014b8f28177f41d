"""What the engines' routes have in common."""

from enum import StrEnum
from typing import Self


class ExplainedRoute(StrEnum):
    """A member is given as its name in words, and the reason for which a plan takes it. `verbose` prints both."""

    explanation: str

    def __new__(cls, words: str, reason: str = "") -> Self:
        route = str.__new__(cls, words)
        route._value_ = words
        route.explanation = f"  {words}: {reason}"
        return route
