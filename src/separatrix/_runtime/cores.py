"""How many threads a fit may use, and when BLAS may use its own."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import joblib
import scipy.linalg  # noqa: F401  (loads the two BLAS libraries, NumPy's and SciPy's, before they are listed)
from threadpoolctl import LibController, ThreadpoolController

_LOAD_SAMPLES = 3  # The least counts, since the system's own threads often run for an instant.


def thread_count() -> int:
    """The process's CPU allowance, or the limit set through threadpoolctl or the environment, if that is lower."""
    with _blas_limit.lock:
        limits = [_blas_limit.saved.get(library) or library.num_threads for library in _threaded_libraries()]
    return max(1, min([_cpu_allowance(), *limits]))


@cache
def _cpu_allowance() -> int:
    return int(joblib.cpu_count())


@cache
def _threaded_libraries() -> list[LibController]:
    """A library that was built without threads always reports one, which is not a limit that the user set."""
    libraries = ThreadpoolController().lib_controllers
    return [each for each in libraries if getattr(each, "threading_layer", None) not in ("disabled", "sequential")]


@cache
def _openblas_setters() -> dict[LibController, Callable[[int], None]]:
    """The C function that limits each OpenBLAS with a pool of its own, as in NumPy's and SciPy's wheels.

    threadpoolctl's setter obeys only the first thread that calls it, and fits run in any thread.
    """
    names = [f"{prefix}openblas_set_num_threads{suffix}" for prefix in ("", "scipy_") for suffix in ("", "64_", "_64")]
    return {
        library: getattr(library.dynlib, name)
        for library in _threaded_libraries()
        for name in names
        if getattr(library, "threading_layer", None) == "pthreads" and hasattr(library.dynlib, name)
    }


def idle_cores() -> int:
    """The machine's cores that other processes leave to this one just now. Only Linux says, so elsewhere all count."""
    n_cores = os.cpu_count() or 1
    try:
        n_busy = min(_threads_running_elsewhere() for _ in range(_LOAD_SAMPLES))
    except OSError:  # A minute's load average would count this process's own last fit.
        n_busy = 0
    return max(1, n_cores - max(0, n_busy))


def _threads_running_elsewhere() -> int:
    n_running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):  # It has just ended.
            n_running -= (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return n_running


class _BlasLimit:
    """Holds OpenBLAS to the fewest threads that any of ours asks for, since its limit is process-wide."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.requests: dict[int, int] = {}  # By thread.
        self.saved: dict[LibController, int] = {}  # The user's own limits, while any request stands.

    def request(self, n_threads: int | None) -> None:
        with self.lock:
            if n_threads is None:
                self.requests.pop(threading.get_ident(), None)
            else:
                self.requests[threading.get_ident()] = n_threads
            for library, set_limit in _openblas_setters().items():
                if library not in self.saved:
                    self.saved[library] = library.num_threads
                set_limit(min([self.saved[library], *self.requests.values()]))
            if not self.requests:
                self.saved.clear()

    def reset_after_fork(self) -> None:
        """Only the thread that forked lives on in the child."""
        self.lock = threading.RLock()
        own = self.requests.get(threading.get_ident())
        self.requests.clear()
        if self.saved:
            self.request(own)


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.reset_after_fork)


@contextmanager
def limited_blas(n_threads: int) -> Iterator[None]:
    """Give BLAS at most so many threads in this block, whatever an enclosing block asked for."""
    enclosing = _blas_limit.requests.get(threading.get_ident())
    if n_threads == enclosing:
        yield
        return
    try:
        _blas_limit.request(n_threads)
        yield
    finally:
        _blas_limit.request(enclosing)
