"""Rows that are all in one place."""

from collections.abc import Callable
from typing import Any


class Whole:
    """The methods of `ClassRows` that go through the partitions, for rows that are their own only partition."""

    X: Any

    def in_memory(self) -> Any:
        return None

    def combine(self, task: Callable[[Any], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return task(self)

    def first(self, task: Callable[[Any], Any]) -> Any:
        return task(self)

    def inspect(self, check: Callable[[Any], Any]) -> Any:
        return check(self.X)
