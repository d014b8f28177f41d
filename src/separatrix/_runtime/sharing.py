"""Sharing one call of a compiled loop among the pool's threads, without the interpreter.

Waking a thread and passing the GIL around takes some 100 µs, longer than a whole pass over a small table.
So a helper lingers in compiled code for a moment after each call, watching a board for the next. A loop
takes part by beginning like this, and is run as `Cut.of(n_rows, nanoseconds).run(loop, X)`:

    @compiled_without_allocation
    def loop(piece: Piece, X: Array) -> float:
        if piece.board:
            return shared(piece)  # Calls `loop` again for each piece, and adds up the results in order.

The caller takes every piece that no helper has claimed, so it never waits for one to wake.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from separatrix._runtime.board import CLOSED, DEPARTED, MOST_AT_ONCE, PATIENCE, RESULTS, linger
from separatrix._runtime.threads import (
    LONGEST_PIECE,
    check_cancelled,
    current_team,
    lingering,
    start_helper,
    thread_count,
)

_SHORTEST_PIECE = 8e3  # Nanoseconds.
_WORTH_WAKING = 80e3  # Nanoseconds of work in one burst of calls.
_BURST = 400e-6  # Seconds between calls. A helper lingers for about as long.
_BRIEFLY, _THROUGH_A_PAUSE = 20, 500  # Rounds without work, after which a helper departs.
_FINE_PIECE = 250e3  # Nanoseconds.


class Piece(NamedTuple):
    """The items from `first` to `last`. With a `board`, it stands for several pieces of `size` from `number` on."""

    number: int
    first: int
    last: int
    size: int = 0
    board: int = 0


class Cut(NamedTuple):
    """How `length` items fall into pieces. That depends on the work alone, never on the number of threads."""

    length: int
    size: int
    n_pieces: int
    nanoseconds: float
    patience: int = _BRIEFLY

    @classmethod
    def of(cls, length: int, nanoseconds: float, *, most: int = 64, multiple: int = 1) -> "Cut":
        """At most `most` pieces, unless they would be too long for Ctrl-C. They start at a `multiple`."""
        if nanoseconds < 2 * _SHORTEST_PIECE or not length:
            return cls(length, length, 1, nanoseconds)
        wanted = min(most, 2 * int((nanoseconds / (2 * _SHORTEST_PIECE)) ** (1 / 3)))
        return cls.into(max(1, wanted, int(nanoseconds / LONGEST_PIECE)), length, nanoseconds, multiple)

    @classmethod
    def recurring(cls, length: int, nanoseconds: float, *, most: int = MOST_AT_ONCE) -> "Cut":
        """For a loop that takes turns with milliseconds of serial work, and whose pieces cost nothing to merge.

        Many threads end together only if pieces are small, and waking them all again would take as long as the loop.
        """
        cut = cls.of(length, nanoseconds, most=min(most, 64))
        if nanoseconds < 5 * _FINE_PIECE:
            return cut
        wanted = max(cut.n_pieces, min(most, MOST_AT_ONCE, int(nanoseconds / _FINE_PIECE)))
        return cls.into(wanted, length, nanoseconds)._replace(patience=_THROUGH_A_PAUSE)

    @classmethod
    def into(cls, most: int, length: int, nanoseconds: float, multiple: int = 1) -> "Cut":
        size = -(-length // (most * multiple)) * multiple
        return cls(length, size, -(-length // size), nanoseconds)

    def run(self, loop: Callable[..., float], *arguments: Any) -> float:
        """The sum of `loop(piece, *arguments)` over the pieces."""
        length, size, n_pieces, nanoseconds, patience = self
        check_cancelled()
        if n_pieces == 1:
            return loop(Piece(0, 0, length), *arguments)
        crew, total = _crews.for_this_thread(), 0.0
        n_threads = crew.muster(n_pieces, nanoseconds, patience)
        batch = min(n_threads * max(1, int(n_pieces * LONGEST_PIECE / (nanoseconds + 1))), MOST_AT_ONCE)
        for first in range(0, n_pieces, batch):
            if first:
                check_cancelled()
                crew.muster(n_pieces, nanoseconds, patience)
            loop(Piece(first, first * size, min((first + batch) * size, length), size, crew.address), *arguments)
            for result in crew.results[: min(batch, n_pieces - first)]:
                total += result  # From Python 3.12 on, `sum` rounds in a way that would depend on the batches.
        crew.idle_since = time.perf_counter()
        return total


class _Crew:
    """The helpers of one thread, and their board."""

    def __init__(self, team: Any, limit: int) -> None:
        self.team, self.limit, self.board = team, limit, np.zeros(RESULTS + MOST_AT_ONCE, np.int64)
        self.address, self.results = self.board.ctypes.data, self.board[RESULTS:].view(np.float64).data
        self.n_hired, self.work_in_burst, self.idle_since, self.patient_until = 0, 0.0, 0.0, 0.0

    @property
    def n_present(self) -> int:
        return self.n_hired - int(self.board.item(DEPARTED))

    def dismiss(self) -> None:
        self.board[CLOSED], self.limit = 1, 0

    def muster(self, n_pieces: int, nanoseconds: float, patience: int) -> int:
        """Wake as many helpers as pay and as the limits allow. Returns the number of threads."""
        now = time.perf_counter()
        is_same_burst = now - self.idle_since < _BURST
        if patience > _BRIEFLY or now > self.patient_until:  # The serial work may have short loops of its own.
            self.board[PATIENCE], self.patient_until = (
                patience,
                now + (nanoseconds / 1e9 + 0.01) * (patience > _BRIEFLY),
            )
        self.work_in_burst = nanoseconds + self.work_in_burst * is_same_burst
        n_threads = 1 + self.n_present
        wanted = min(
            n_pieces, self.limit, self.team.share if self.team else math.inf, self.work_in_burst / _WORTH_WAKING
        )
        while n_threads < wanted and start_helper(linger, self.board):
            n_threads, self.n_hired = n_threads + 1, self.n_hired + 1
        return n_threads


class _Crews(threading.local):
    limit, limit_expires = 1, 0.0

    def for_this_thread(self) -> _Crew:
        if (now := time.perf_counter()) > self.limit_expires:  # Asking every library is slow.
            self.limit, self.limit_expires = thread_count(), now + _BURST
        crew, team = lingering.crew, current_team()
        if crew is None or crew.team is not team or crew.limit != self.limit:
            lingering.dismiss()
            crew = lingering.crew = _Crew(team, self.limit)
        return crew


_crews = _Crews()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(lingering, "crew", None))
