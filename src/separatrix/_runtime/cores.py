"""How many threads a fit may use, and when BLAS may use its own."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import joblib
import scipy.linalg  # noqa: F401  (loads the two BLAS libraries, NumPy's and SciPy's, before they are listed)
from threadpoolctl import LibController, ThreadpoolController


def thread_count() -> int:
    """The process's CPU allowance, or the limit set through threadpoolctl or the environment, if that is lower."""
    with _serial_blas.lock:
        limits = [_serial_blas.saved_limits.get(library) or library.num_threads for library in _threaded_libraries()]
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


class _SerialBlas:
    """Keeps OpenBLAS to one thread for as long as any thread asks for that, since its limit is process-wide."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.requesters: set[int] = set()
        self.saved_limits: dict[LibController, int] = {}

    def request(self, serial: bool) -> None:
        with self.lock:
            if serial:
                self.requesters.add(threading.get_ident())
            else:
                self.requesters.discard(threading.get_ident())
            if not self.requesters:
                self._restore()
            elif not self.saved_limits:
                self._limit()

    def _limit(self) -> None:
        for library, set_limit in _openblas_setters().items():
            self.saved_limits[library] = library.num_threads
            set_limit(1)

    def _restore(self) -> None:
        for library, limit in self.saved_limits.items():
            _openblas_setters()[library](limit)
        self.saved_limits.clear()

    def reset_after_fork(self) -> None:
        """Only the thread that forked lives on in the child."""
        self.lock = threading.RLock()
        self.requesters &= {threading.get_ident()}
        self.request(bool(self.requesters))


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.reset_after_fork)


@contextmanager
def serial_blas(serial: bool) -> Iterator[None]:
    """Keep BLAS to one thread in this block or, if `serial` is false, withdraw an enclosing block's request."""
    was_serial = threading.get_ident() in _serial_blas.requesters
    if serial == was_serial:
        yield
        return
    try:
        _serial_blas.request(serial)
        yield
    finally:
        _serial_blas.request(was_serial)
