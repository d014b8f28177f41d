"""Rehearsing and compiling on every core. Numba compiles on one thread, so that takes processes."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from separatrix._runtime.compile import Signature
from separatrix._runtime.compile.levels import COMMON_LEVELS, LEVEL, LEVEL_VARIABLE, supported_levels
from separatrix._runtime.parallel import Item, Result, result_of, thread_count
from separatrix._runtime.progress import report
from separatrix._workflow.warmup.rehearsals import rehearsals, rehearse

_MAX_PROCESSES = 16  # Each takes up to 1 GB, and more would mostly compile the same loops side by side.


def warm_up(estimators: list[str], *, all_levels: bool = False) -> list[str]:
    """Fill the cache for these estimators, and return the names of the files that they use."""
    signatures = _rehearse_all(estimators, LEVEL.name)
    files = [signature.file_name for signature in signatures]
    for level in COMMON_LEVELS if all_levels else ():
        if level != LEVEL:
            with _at_level(level.name):
                # Routes depend a little on the level. One that this processor cannot run is only compiled.
                if level in supported_levels():
                    signatures = _rehearse_all(estimators, level.name)
                files += _map_in_processes(_compile, signatures, level.name)
    return files


def _rehearse_all(estimators: list[str], stage: str) -> list[Signature]:
    found = _map_in_processes(rehearse, rehearsals(estimators), stage)
    return sorted({signature for some in found for signature in some}, key=str)


def _compile(signature: Signature) -> str:
    signature.loop.machine_code(signature.arguments)
    return signature.file_name


def _map_in_processes(task: Callable[[Item], Result], items: Sequence[Item], stage: str) -> list[Result]:
    pool = ProcessPoolExecutor(
        min(thread_count(), len(items), _MAX_PROCESSES),
        multiprocessing.get_context("spawn"),
        initializer=signal.signal,  # Ctrl-C ends a worker at once, and without a traceback.
        initargs=(signal.SIGINT, signal.SIG_DFL),
    )
    results: list[Result] = []
    try:
        for future in [pool.submit(task, item) for item in items]:
            report(stage, done=len(results), total=len(items))
            results.append(result_of(future))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


@contextmanager
def _at_level(name: str) -> Iterator[None]:
    """Processes started in this block compile for that level."""
    previous = os.environ.get(LEVEL_VARIABLE, "")
    os.environ[LEVEL_VARIABLE] = name
    try:
        yield
    finally:
        os.environ[LEVEL_VARIABLE] = previous
