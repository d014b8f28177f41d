"""How a long fit tells whoever is listening how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    """`done` of `total` parts of a stage are finished, and the part in hand has this relative gap."""

    stage: str
    gap: float | None = None
    done: int | None = None
    total: int | None = None


_listener: ContextVar[Callable[[Progress], None] | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Callable[[Progress], None]) -> Iterator[None]:
    """Send the progress of fits made in this block to `listener`, which any thread may call."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(stage: str, gap: float | None = None, done: int | None = None, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(Progress(stage, gap, done, total))
