"""A child never inherits a lock that another thread held. test_compile.py has the compiler's."""

import importlib
import os
import signal
import sys
import threading
from functools import cached_property

import pytest

import separatrix
from separatrix._runtime import parallel

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def exit_status_of_child(compute):
    if not (child := os.fork()):
        signal.alarm(10)
        try:
            os._exit(compute())
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_module_that_another_thread_is_importing(tmp_path, monkeypatch):
    (tmp_path / "slow.py").write_text("import time, separatrix\nseparatrix.inside.set()\ntime.sleep(0.2)\nVALUE = 3\n")
    monkeypatch.setattr(separatrix, "__path__", [*separatrix.__path__, str(tmp_path)])
    monkeypatch.setattr(separatrix, "inside", threading.Event(), raising=False)
    thread = threading.Thread(target=importlib.import_module, args=["separatrix.slow"])
    thread.start()
    separatrix.inside.wait()
    status = exit_status_of_child(lambda: importlib.import_module("separatrix.slow").VALUE)
    thread.join()
    del sys.modules["separatrix.slow"], separatrix.slow
    assert status == 3


def test_a_cached_property_that_another_thread_is_computing(monkeypatch):
    class Rows:
        def __init__(self, compute):
            self.compute = compute

        @cached_property
        def total(self):
            return self.compute()

    monkeypatch.setattr(parallel, "Rows", Rows, raising=False)  # It stands for a class of the package.
    inside, may_leave = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: Rows(lambda: (inside.set(), may_leave.wait())).total)
    thread.start()
    inside.wait()
    status = exit_status_of_child(lambda: Rows(lambda: 3).total)
    may_leave.set()
    thread.join()
    assert status == 3
