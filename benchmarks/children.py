"""Running a peer where it can be stopped.

Children come from a server that has run nothing, since a fork of a process with live threads can hang, and
that would pass for a slow peer.
"""

import multiprocessing
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import cloudpickle

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("__main__", "sklearn.svm", "sklearnex.svm", "sklearnex.linear_model", "statsmodels.api"),
        *("glum", "cyanure.estimators", "liblinear.liblinearutil"),
    ]
)


def results_of(task: Callable[[], Iterator[Any]], patience: Callable[[], float]) -> Iterator[Any]:
    """What a task yields in a child process, until one result takes more than `patience()` seconds."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_serve, args=(cloudpickle.dumps(task), sender))
    child.start()
    sender.close()
    try:
        receiver.recv()
        while receiver.poll(patience()) and (message := receiver.recv()):
            yield message[0]
    except EOFError:
        raise ChildProcessError("A peer failed. That must not pass for slowness.") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.join()


def _serve(task: bytes, sender: Any) -> None:
    os.setpgid(0, 0)  # So that its own workers are stopped with it.
    warnings.simplefilter("ignore")
    results = pickle.loads(task)()
    sender.send(None)
    for result in results:
        sender.send([result])
    sender.send([])
