"""The one thread pool, and how nested parallel calls divide its threads. Callers use `parallel`."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Protocol, TypeVar

from separatrix._runtime.cores import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 1024  # They are started only on demand.
INTERRUPT_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait that has no timeout.


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=_MAX_THREADS, thread_name_prefix="separatrix")


class ThreadBudget:
    """The threads that one outermost parallel call may use, shared with the calls nested in it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.cancelled = False
        # Counters kept as lists, because `pop` and `append` are atomic.
        self.idle = [None] * (self.size - 1)
        self.running_tasks = [None]

    @property
    def share(self) -> int:
        """The threads that are due to each running task. One that took all idle ones would keep most waiting."""
        return -(-self.size // max(1, len(self.running_tasks)))

    def acquire(self, *, for_tasks: bool = False) -> bool:
        try:
            self.idle.pop()
        except IndexError:
            return False
        if for_tasks:
            self.running_tasks.append(None)
        return True

    def release(self, *, from_tasks: bool = False) -> None:
        if from_tasks:
            self.running_tasks.pop()
        self.idle.append(None)


class _Spinning(Protocol):
    """What the pool needs of `parallel`'s workers."""

    budget: ThreadBudget | None

    @property
    def n_spinning(self) -> int: ...

    def stop(self) -> None: ...


class _ThisThread(threading.local):
    workers: _Spinning | None = None  # The threads that spin, waiting for this one's next compiled loop.

    def stop_workers(self) -> None:
        if self.workers is not None:
            self.workers.stop()


this_thread = _ThisThread()
_budget: ContextVar[ThreadBudget | None] = ContextVar("budget", default=None)
current_budget = _budget.get


def _reset_after_fork() -> None:
    """A child inherits the pool but not its threads."""
    _pool.cache_clear()
    this_thread.workers = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def check_cancelled() -> None:
    """Call this in any long loop inside a task: only the main thread hears of Ctrl-C directly."""
    budget = _budget.get()
    if budget is not None and budget.cancelled:
        raise CancelledError


def is_sharing_cores() -> bool:
    """Whether other tasks of an enclosing parallel call are running."""
    budget = _budget.get()
    return budget is not None and len(budget.running_tasks) > 1


def available_threads() -> int:
    """How many threads would share a loop begun now."""
    budget = _budget.get()
    if budget is None:
        return thread_count()
    workers = this_thread.workers
    n_spinning = workers.n_spinning if workers is not None and workers.budget is budget else 0
    return min(budget.share, 1 + len(budget.idle) + n_spinning)


def _submit(task: Callable[..., Result], *arguments: object) -> Future[Result] | None:
    try:
        return _pool().submit(task, *arguments)
    except RuntimeError:  # The main script has ended, and Python starts no more threads. The caller works alone.
        return None


def start_worker(task: Callable[[Item], object], item: Item) -> bool:
    """Begin a task that nobody waits for, unless the enclosing parallel call has no thread to spare."""
    budget = _budget.get()
    if budget is None:
        return _submit(task, item) is not None
    if not budget.acquire():
        return False
    worker = _submit(task, item)
    if worker is None:
        return False
    worker.add_done_callback(lambda _: budget.release())
    return True


def result_of(future: Future[Result]) -> Result:
    """`future.result()`, which Ctrl-C can interrupt on every system."""
    while not future.done():
        wait([future], INTERRUPT_SECONDS)
    return future.result()


def run_shielded(task: Callable[[], Result]) -> Result:
    """Run a task that Ctrl-C must not break into. The caller hears of it at once, the task at `check_cancelled`."""
    if threading.current_thread() is not threading.main_thread():  # Only that one is ever interrupted.
        return task()
    budget = ThreadBudget(1)
    context = copy_context()
    context.run(_budget.set, budget)
    try:
        future = _submit(context.run, task)
        return task() if future is None else result_of(future)
    finally:
        budget.cancelled = True


def parallel_map(task: Callable[[Item], Result], items: Iterable[Item], at_once: float = math.inf) -> list[Result]:
    """`[task(item) for item in items]`, on the caller's thread and any idle ones.

    Calls may nest, and threads beyond `at_once` stay idle for the nested ones.
    """
    items = list(items)
    if len(items) < 2:
        check_cancelled()
        return [task(item) for item in items]
    enclosing = _budget.get()
    this_thread.stop_workers()
    budget = enclosing or ThreadBudget(thread_count())
    results: list[Any] = [None] * len(items)
    queue = iter(range(len(items)))
    errors: list[BaseException] = []
    workers: list[Future[None]] = []

    def work(before_each: Callable[[int], None] | None = None) -> None:
        try:
            for index in queue:
                check_cancelled()
                if before_each:
                    before_each(index)
                results[index] = task(items[index])
        except BaseException as error:
            errors.append(error)
            budget.cancelled = True
        this_thread.stop_workers()

    def work_and_release() -> None:
        work()
        budget.release(from_tasks=True)

    def add_workers(index: int) -> None:
        """Called before each task, since threads come free as time goes on."""
        while len(workers) < min(len(items) - index, at_once) - 1 and budget.acquire(for_tasks=True):
            worker = _submit(copy_context().run, work_and_release)
            if worker is None:
                budget.running_tasks.pop()
                return
            workers.append(worker)

    token = _budget.set(budget)
    try:
        work(before_each=add_workers)
        if enclosing is None:
            budget.release(from_tasks=True)  # The caller only waits from here on, so a nested call may have its core.
        for worker in workers:
            if worker.cancel():
                budget.release(from_tasks=True)
            else:
                result_of(worker)
    except BaseException:
        budget.cancelled = True
        raise
    finally:
        _budget.reset(token)
    if errors:
        raise next((error for error in errors if not isinstance(error, CancelledError)), errors[0])
    return results
