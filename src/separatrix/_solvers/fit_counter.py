"""The progress of a search, which is made of many fits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

from separatrix._runtime import progress

STAGE = "Cross-validating"
_SLACK = 1e-6  # Fractions of a fit may sum to just under a whole.


class FitCounter:
    """Counts finished fits for whoever was listening when it was made. Any thread may add to it."""

    def __init__(self, total: int) -> None:
        self._done = 0.0
        self._total = total
        self._lock = threading.Lock()
        self._context = copy_context()

    def add(self, fits: float) -> None:
        with self._lock:
            self._done += fits
            self._context.run(progress.report, STAGE, done=int(self._done + _SLACK), total=self._total)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """In this block the count is reported, in place of what each fit reports."""
        self.add(0)
        with progress.listening(lambda state: None):
            yield
