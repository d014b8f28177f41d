"""Compiling on a second core what a job will need later. Numba compiles on one thread, so that takes a process."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from separatrix._runtime.compile import Signature, watching_compilations
from separatrix._runtime.cores import idle_cores, thread_count

# All is read before anything slow is imported, so the sender hardly waits. -P keeps the working folder off the path.
_COMMAND = "-P", "-c", "import pickle, sys; pickle.loads(sys.stdin.buffer.read())()"


@contextmanager
def compiling_ahead(rehearsal: Callable[[], object]) -> Iterator[None]:
    """Once this block has to compile, another process calls `rehearsal` until the block ends.

    Only what it leaves in the disk cache matters. If it fails, the block compiles that for itself.
    """
    is_started = False

    def start_on_first_miss(signature: Signature, is_cached: bool) -> None:
        nonlocal is_started
        if not is_cached and not is_started and min(thread_count(), idle_cores()) > 1:
            is_started = True
            with suppress(OSError):
                stack.enter_context(_running(rehearsal))

    with ExitStack() as stack, watching_compilations(start_on_first_miss):
        yield


@contextmanager
def _running(task: Callable[[], object]) -> Iterator[None]:
    silent = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, *_COMMAND], stdin=subprocess.PIPE, stdout=silent, stderr=silent) as process:
        try:
            assert process.stdin is not None
            with process.stdin as pipe:
                pickle.dump(task, pipe)
            yield
        finally:
            process.kill()
