"""The one interface to threads.

`parallel_map` runs Python tasks. A range of items is divided by `Chunking`, according to the work and never to the
number of threads, and results are combined in order. So an answer does not depend on how many threads computed it.

Waking a thread and passing it the GIL takes about 100 µs, longer than a whole pass over a small table. So the chunks
of a compiled loop go through a work queue, on which workers spin for a moment after each call, without the GIL.
Such a loop is run as `Chunking.of(n_rows, nanoseconds).run(loop, X)`, and begins like this:

    @compiled_without_allocation
    def loop(chunk: Chunk, X: Array) -> float:
        if chunk.queue:
            return run_chunks(chunk)  # Calls `loop` again for each chunk.

The caller takes every chunk that no worker has claimed, so it never waits for one to wake.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from separatrix._runtime.cores import thread_count
from separatrix._runtime.pool import (
    INTERRUPT_SECONDS,
    Item,
    Result,
    ThreadBudget,
    available_threads,
    check_cancelled,
    current_budget,
    parallel_map,
    result_of,
    start_worker,
    this_thread,
)
from separatrix._runtime.work_queue import (
    CAPACITY,
    N_EXITED,
    RESULTS,
    ROUND_SECONDS,
    SPIN_ROUNDS,
    STOPPED,
    new_queue,
    run_chunks,
    spin,
)

__all__ = [
    "INTERRUPT_SECONDS",
    "MAX_CHUNK_NANOSECONDS",
    "MIN_TASK_NANOSECONDS",
    "Chunk",
    "Chunking",
    "Item",
    "Result",
    "available_threads",
    "check_cancelled",
    "parallel_map",
    "parallel_ranges",
    "result_of",
    "run_chunks",
    "thread_count",
]

MAX_CHUNK_NANOSECONDS = 100e6  # Ctrl-C waits for the chunk in hand.
MIN_TASK_NANOSECONDS = 60e3  # For a Python task. Waking a thread costs about half of this.
_MIN_CHUNK_NANOSECONDS = 8e3  # For a compiled loop, whose chunks are handed over in about 5 µs.
_FINE_CHUNK_NANOSECONDS = 250e3  # For a recurring loop. A thread waits at most this long for the last chunk.
_MIN_FINE_CHUNKS = 5  # A shorter loop does not pay for a long spin.
_MAX_CHUNKS = 64
_CHUNK_GROWTH = 1 / 3  # The number of a compiled loop's chunks grows as this power of the work.
_TASK_GROWTH = 1 / 2  # The same for Python tasks.
_NANOSECONDS_PER_WORKER = 80e3  # The work, in one burst of calls, that pays for waking one more thread.
_BURST_SECONDS = 400e-6  # Calls this close together form a burst. A worker spins for about as long.
_LONG_SPIN_SECONDS = 0.01  # Outlasts the serial work between the calls of a recurring loop.
_SHORT_SPIN_ROUNDS = round(_BURST_SECONDS / ROUND_SECONDS)
_LONG_SPIN_ROUNDS = round(_LONG_SPIN_SECONDS / ROUND_SECONDS)


class Chunk(NamedTuple):
    """The items from `first` to `last`. With a `queue`, it stands for several chunks of `size` from `number` on."""

    number: int
    first: int
    last: int
    size: int = 0
    queue: int = 0


class Chunking(NamedTuple):
    """How `length` items, which take about `nanoseconds` on one core, fall into chunks of `size`."""

    length: int
    size: int
    n_chunks: int
    nanoseconds: float
    spin_rounds: int = _SHORT_SPIN_ROUNDS

    @classmethod
    def of(cls, length: int, nanoseconds: float, *, most: int = _MAX_CHUNKS, multiple: int = 1) -> "Chunking":
        """At most `most` chunks, unless they would be too long for Ctrl-C. They start at a `multiple`."""
        if nanoseconds < 2 * _MIN_CHUNK_NANOSECONDS or not length:
            return cls(length, length, 1, nanoseconds)
        wanted = min(most, _even_count(nanoseconds / _MIN_CHUNK_NANOSECONDS, _CHUNK_GROWTH))
        return cls.into(wanted, length, nanoseconds, multiple, interruptible=True)

    @classmethod
    def recurring(cls, length: int, nanoseconds: float, *, most: int = CAPACITY) -> "Chunking":
        """For a loop that takes turns with milliseconds of serial work, and whose chunks cost nothing to merge.

        Many threads end together only if chunks are small, and waking them all again would take as long as the loop.
        """
        coarse = cls.of(length, nanoseconds, most=min(most, _MAX_CHUNKS))
        n_fine = int(nanoseconds / _FINE_CHUNK_NANOSECONDS)
        if n_fine < _MIN_FINE_CHUNKS:
            return coarse
        wanted = max(coarse.n_chunks, min(most, CAPACITY, n_fine))
        return cls.into(wanted, length, nanoseconds)._replace(spin_rounds=_LONG_SPIN_ROUNDS)

    @classmethod
    def into(
        cls, most: int, length: int, nanoseconds: float, multiple: int = 1, *, interruptible: bool = False
    ) -> "Chunking":
        """At most `most` chunks or, if `interruptible`, as many more as Ctrl-C needs."""
        most = max(1, most, int(nanoseconds / MAX_CHUNK_NANOSECONDS) if interruptible else 1)
        size = -(-length // (most * multiple)) * multiple
        return cls(length, size, -(-length // size), nanoseconds)

    def run(self, loop: Callable[..., float], *arguments: object) -> float:
        """The sum of the compiled `loop(chunk, *arguments)` over the chunks."""
        length, size, n_chunks, nanoseconds, _ = self
        check_cancelled()
        if n_chunks == 1:
            return loop(Chunk(0, 0, length), *arguments)
        workers = _workers_of_this_thread()
        n_threads = workers.wake(self)
        # Python hears of Ctrl-C only between batches.
        batch = min(n_threads * max(1, int(n_chunks * MAX_CHUNK_NANOSECONDS / (nanoseconds + 1))), CAPACITY)
        total = 0.0
        for first in range(0, n_chunks, batch):
            if first:
                check_cancelled()
                workers.wake(self)
            loop(Chunk(first, first * size, min((first + batch) * size, length), size, workers.address), *arguments)
            for result in workers.results[: min(batch, n_chunks - first)]:
                total += result  # From Python 3.12 on, `sum` rounds in a way that would depend on the batches.
        workers.idle_since = time.perf_counter()
        return total


def _even_count(n_possible: float, growth: float) -> int:
    """Small jobs get the fewest chunks that keep two cores busy, and large ones enough for many."""
    return 2 * int((n_possible / 2) ** growth)


def parallel_ranges(
    task: Callable[[int, int], Result], count: int, nanoseconds: float, *, most: int = _MAX_CHUNKS, multiple: int = 1
) -> list[Result]:
    """The Python `task(first, last)` for each chunk of `range(count)`, which takes about `nanoseconds` on one core.

    Lower `most` when each task returns a large partial sum. Chunks start at a `multiple`.
    """
    if nanoseconds < 2 * MIN_TASK_NANOSECONDS or count <= multiple:
        check_cancelled()
        return [task(0, count)]
    wanted = min(most, _even_count(nanoseconds / MIN_TASK_NANOSECONDS, _TASK_GROWTH))
    size = Chunking.into(wanted, count, nanoseconds, multiple, interruptible=True).size
    return parallel_map(lambda first: task(first, min(first + size, count)), range(0, count, size))


class _Workers:
    """The threads that help one thread with its compiled loops, and their work queue."""

    def __init__(self, budget: ThreadBudget | None, limit: int) -> None:
        self.budget = budget
        self.limit = limit
        self.queue = new_queue()
        self.address = self.queue.ctypes.data
        self.results = self.queue[RESULTS:].view(np.float64).data
        self.n_started = 0
        self.work_in_burst = 0.0
        self.idle_since = 0.0
        self.long_spin_until = 0.0

    @property
    def n_spinning(self) -> int:
        return self.n_started - int(self.queue.item(N_EXITED))

    def stop(self) -> None:
        self.queue[STOPPED] = 1
        self.limit = 0

    def wake(self, chunking: Chunking) -> int:
        """Wake as many workers as pay and as the limits allow. Returns the number of threads, with the caller's."""
        now = time.perf_counter()
        if chunking.spin_rounds > _SHORT_SPIN_ROUNDS:
            self.long_spin_until = now + chunking.nanoseconds / 1e9 + _LONG_SPIN_SECONDS
        # The serial work between recurring loops may have short loops of its own, which must not shorten the spin.
        self.queue[SPIN_ROUNDS] = _LONG_SPIN_ROUNDS if now < self.long_spin_until else _SHORT_SPIN_ROUNDS
        if now - self.idle_since >= _BURST_SECONDS:
            self.work_in_burst = 0.0
        self.work_in_burst += chunking.nanoseconds
        share = self.budget.share if self.budget else math.inf
        wanted = min(chunking.n_chunks, self.limit, share, self.work_in_burst / _NANOSECONDS_PER_WORKER)
        n_threads = 1 + self.n_spinning
        while n_threads < wanted and start_worker(spin, self.queue):
            n_threads += 1
            self.n_started += 1
        return n_threads


class _RecentLimit(threading.local):
    """`thread_count()` asks every library, which is too slow to repeat within a burst."""

    value = 1
    expires = 0.0


_recent_limit = _RecentLimit()


def _workers_of_this_thread() -> _Workers:
    if (now := time.perf_counter()) > _recent_limit.expires:
        _recent_limit.value = thread_count()
        _recent_limit.expires = now + _BURST_SECONDS
    workers = cast("_Workers | None", this_thread.workers)
    budget = current_budget()
    if workers is None or workers.budget is not budget or workers.limit != _recent_limit.value:
        this_thread.stop_workers()
        workers = this_thread.workers = _Workers(budget, _recent_limit.value)
    return workers


def pieces(first: int, last: int, step: int) -> Iterator[tuple[int, int]]:
    """The range in steps, between which the work may be cancelled."""
    for start in range(first, last, step):
        check_cancelled()
        yield start, min(start + step, last)
