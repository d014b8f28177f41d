"""The one thread pool.

Work is cut into pieces by its size, never by the number of threads, and results come back in order.
So an answer does not depend on how many threads computed it.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import joblib
import numpy  # noqa: F401  (loads the BLAS whose limit `thread_count` reads)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

SHORTEST_PIECE = 60e3  # Nanoseconds. Waking a thread costs about half of this.
LONGEST_PIECE = 100e6  # Ctrl-C waits for the piece in hand.


def thread_count() -> int:
    """The process's CPU allowance, or threadpoolctl's limit where that is lower."""
    return max(1, min([_allowance(), *(library.num_threads for library in _limited_libraries())]))


@cache
def _allowance() -> int:
    return int(joblib.cpu_count())


@cache
def _limited_libraries() -> list[Any]:
    return list(ThreadpoolController().lib_controllers)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="separatrix")  # Started only on demand.


if hasattr(os, "register_at_fork"):  # A child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _Team:
    """The threads that one outermost parallel call may use, shared with the calls nested in it."""

    def __init__(self) -> None:
        self.size, self.cancelled = thread_count(), False
        self.vacancies = [None] * (self.size - 1)  # Lists, because pop and append are atomic.
        self.at_tasks = [None]

    @property
    def share(self) -> int:
        """The threads that are due to each task in hand. One that took all spare ones would keep most waiting."""
        return -(-self.size // max(1, len(self.at_tasks)))

    def hire(self, *, for_tasks: bool = False) -> bool:
        try:
            self.vacancies.pop()
        except IndexError:
            return False
        if for_tasks:
            self.at_tasks.append(None)
        return True

    def release(self, *, from_tasks: bool = False) -> None:
        if from_tasks:
            self.at_tasks.pop()
        self.vacancies.append(None)


class _Lingering(threading.local):
    """The threads that wait for this one's shared loops."""

    crew: Any = None

    def dismiss(self) -> None:
        if self.crew is not None:
            self.crew.dismiss()

    def count(self, team: _Team) -> int:
        return int(self.crew.n_present) if self.crew is not None and self.crew.team is team else 0


lingering = _Lingering()
_team: ContextVar[_Team | None] = ContextVar("team", default=None)


def check_cancelled() -> None:
    """Call this in any long loop inside a task: only the main thread hears of Ctrl-C directly."""
    team = _team.get()
    if team is not None and team.cancelled:
        raise CancelledError


def current_team() -> _Team | None:
    return _team.get()


def start_helper(task: Callable[[Item], Any], item: Item) -> bool:
    """Begin a task that nobody waits for, unless the enclosing parallel call has no thread to spare."""
    team = _team.get()
    if team is not None and not team.hire():
        return False
    try:
        helper = _pool().submit(task, item)
    except RuntimeError:  # The interpreter is shutting down.
        return False
    if team is not None:
        helper.add_done_callback(lambda _: team.release())
    return True


def available_threads() -> int:
    """How many would share a loop begun now."""
    team = _team.get()
    return thread_count() if team is None else min(team.share, 1 + len(team.vacancies) + lingering.count(team))


def parallel_map(task: Callable[[Item], Result], items: Iterable[Item], at_once: float = math.inf) -> list[Result]:
    """`[task(item) for item in items]`, on the caller's thread and any idle ones.

    Calls may nest, and threads beyond `at_once` stay idle for the nested ones.
    """
    items = list(items)
    if len(items) < 2:
        check_cancelled()
        return [task(item) for item in items]
    enclosing = _team.get()
    lingering.dismiss()
    team = enclosing or _Team()
    results: list[Any] = [None] * len(items)
    queue = iter(range(len(items)))
    errors: list[BaseException] = []
    helpers: list[Future[None]] = []

    def work(before: Callable[[int], None] | None = None) -> None:
        try:
            for index in queue:
                check_cancelled()
                if before:
                    before(index)
                results[index] = task(items[index])
        except BaseException as error:
            errors.append(error)
            team.cancelled = True
        lingering.dismiss()

    def assist() -> None:
        work()
        team.release(from_tasks=True)

    def hire(index: int) -> None:
        """Threads come free as time goes on, such as those just dismissed."""
        while len(helpers) < min(len(items) - index, at_once) - 1 and team.hire(for_tasks=True):
            helpers.append(_pool().submit(copy_context().run, assist))

    token = _team.set(team)
    try:
        work(before=hire)
        if enclosing is None:
            team.release(from_tasks=True)  # The caller only waits from here on, so a nested call may have its core.
        for helper in helpers:
            if helper.cancel():
                team.release(from_tasks=True)
            else:
                helper.result()
    except BaseException:
        team.cancelled = True
        raise
    finally:
        _team.reset(token)
    if errors:
        raise next((error for error in errors if not isinstance(error, CancelledError)), errors[0])
    return results


def parallel_ranges(
    task: Callable[[int, int], Result], count: int, nanoseconds: float, *, most: int = 64, multiple: int = 1
) -> list[Result]:
    """`task(first, last)` over pieces of `range(count)`, which takes about `nanoseconds` on one core.

    There are at most `most` pieces, unless they would be too long for Ctrl-C: lower it when each
    returns a large partial sum. Pieces start at a `multiple`.
    """
    # Small jobs get the fewest pieces that keep two cores busy; large ones get enough for many.
    wanted = nanoseconds / SHORTEST_PIECE
    pieces = 1 if wanted < 2 else min(most, 2 * int((wanted / 2) ** 0.5))
    pieces = max(pieces, int(nanoseconds / LONGEST_PIECE))
    if pieces == 1 or count <= multiple:
        check_cancelled()
        return [task(0, count)]
    size = -(-count // (pieces * multiple)) * multiple
    return parallel_map(lambda first: task(first, min(first + size, count)), range(0, count, size))
