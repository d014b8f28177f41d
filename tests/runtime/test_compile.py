"""Compiling and the disk cache. A module that is executed again stands for a later process."""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest

from separatrix._runtime.compile import (
    built_once,
    cache,
    clock_without_compilation,
    compiled,
    machine_code,
    watching_compilations,
)
from separatrix._workflow.warmup import ahead

DEFINITION = """
from typing import NamedTuple
from separatrix._runtime.compile import inlined

OFFSET = {offset}

class Scale(NamedTuple):
    @inlined
    def value(self, x):
        {remark}
        return {factor} * x

    def for_python_only(self):
        return {remark}
"""
LOOP = """
from definition import OFFSET
from separatrix._runtime.compile import compiled

@compiled
def apply(nested, x):
    return nested[1].value(x) + OFFSET
"""


@pytest.fixture
def folders(tmp_path, monkeypatch):
    folders = [tmp_path / "first", tmp_path / "second"]
    monkeypatch.setattr(cache, "folders", lambda: folders)
    return folders


@pytest.fixture
def run(folders, monkeypatch):
    def execute(name, source):
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(source, vars(module))
        return module

    def run(factor=2, offset=0, remark="''"):
        """The answer, and whether its code came from the cache."""
        definition = execute("definition", DEFINITION.format(factor=factor, offset=offset, remark=remark))
        found = []
        with watching_compilations(lambda signature, is_cached: found.append(is_cached)):
            return execute("loop", LOOP).apply((0, definition.Scale()), 1), *found

    return run


def test_code_is_reused_until_a_callee_or_a_constant_in_another_module_changes(run):
    assert [run(), run(), run(factor=3), run(offset=5)] == [(2, False), (2, True), (3, False), (7, False)]


def test_an_edit_that_cannot_affect_a_loop_does_not_recompile_it(run):
    assert [run(), run(remark="'Another docstring.'")] == [(2, False), (2, True)]


@pytest.mark.parametrize("damage", [lambda data: data[:600] + bytes(64) + data[664:], lambda data: data[:20]])
def test_a_damaged_file_is_replaced(run, folders, damage):
    run()
    (file,) = folders[0].iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(2, False), (2, True)]


def test_a_folder_that_cannot_be_written_is_still_read_and_is_tried_only_once(run, folders, monkeypatch):
    run()
    refused = []
    write = Path.write_bytes

    def refuse_the_first(path, data):
        if path.parent == folders[0]:
            refused.append(path)
            raise PermissionError
        write(path, data)

    monkeypatch.setattr(Path, "write_bytes", refuse_the_first)
    assert [run(), run(factor=3), run(factor=3)] == [(2, True), (3, False), (3, True)]
    assert len(refused) == 1


def test_loops_run_where_no_cache_can_be_written(run, folders):
    for folder in folders:
        folder.write_text("A file in the folder's place stops even the superuser.")
    assert run() == (2, False)


def test_code_exported_for_a_wheel_serves_a_process_with_an_empty_cache(run, folders, tmp_path, monkeypatch):
    needed = []
    with watching_compilations(lambda signature, is_cached: needed.append((signature.file_name, is_cached))):
        run()
        [(name, _)] = needed
        cache.export([name], tmp_path / "wheel")
        monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "empty"])
        with pytest.raises(FileNotFoundError, match="has not kept"):
            cache.export([name], tmp_path / "incomplete")
        monkeypatch.setattr(cache, "PRECOMPILED", tmp_path / "wheel")
        run()
    assert needed == [(name, False), (name, True)]


def test_code_for_a_gpu_is_built_once_for_each_target_and_signature(folders):
    single, double = (numba.float32[:],), (numba.float64[:],)
    asked = [(single, "a"), (single, "a"), (single, "b"), (double, "a")]
    found = [built_once(halves.py_func, *key, lambda number=number: number) for number, key in enumerate(asked)]
    assert found == [0, 0, 2, 3]


@compiled
def halves(count):
    if count < 0:
        raise ValueError("negative")
    return np.arange(count) / 2


def test_a_loop_may_return_an_array_raise_an_error_and_be_pickled():
    np.testing.assert_array_equal(halves(3), [0, 0.5, 1])
    with pytest.raises(ValueError, match="negative"):
        halves(-1)
    assert pickle.loads(pickle.dumps(halves)) is halves


@compiled
def first_of(pair):
    return pair[0][0] + pair[1][0]


@compiled
def sum_of_squares(x):
    def square(value):
        return value * value

    return square(x[0]) + sum([square(value) for value in x[1:]]) + (2 * x - x - x).sum()


def test_a_loop_may_hold_closures_and_expressions_of_arrays():
    assert sum_of_squares(np.arange(4.0)) == 14


def test_read_only_arrays_share_the_code_of_writable_ones():
    writable, read_only = np.ones(2), np.frombuffer(np.ones(2).tobytes())
    needed = []
    with watching_compilations(lambda signature, is_cached: needed.append(signature)):
        assert [first_of(pair) for pair in itertools.product([read_only, writable], repeat=2)] == [2] * 4
    assert len(needed) == 1


def test_only_a_compilation_starts_the_rehearsal_and_it_ends_with_the_block(run, monkeypatch):
    started = []
    popen = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *args, **kws: started.append(popen(*args, **kws)) or started[-1])
    monkeypatch.setattr(ahead, "idle_cores", lambda: 2)
    monkeypatch.setattr(ahead, "thread_count", lambda: 2)
    for _ in range(2):
        with ahead.compiling_ahead(partial(time.sleep, 60)):
            run()
            run(factor=3)
        assert len(started) == 1
        assert started[0].returncode not in (None, 0)


def test_the_clock_leaves_out_compilation(run, pause_in_llvm):
    pause_in_llvm.append(lambda: time.sleep(0.1))
    lag = time.perf_counter() - clock_without_compilation()
    run()
    assert time.perf_counter() - clock_without_compilation() - lag > 0.09


@pytest.fixture
def pause_in_llvm(monkeypatch):
    """Runs the function that is appended to it in the middle of the next compilation."""
    pending = []
    optimise = machine_code._optimise

    def paused(*args):
        while pending:
            pending.pop()()
        optimise(*args)

    monkeypatch.setattr(machine_code, "_optimise", paused)
    return pending


def test_ctrl_c_while_compiling_is_heard_at_once_and_spoils_nothing(run, pause_in_llvm):
    heard = threading.Event()
    pause_in_llvm.append(lambda: (signal.raise_signal(signal.SIGINT), heard.wait(20)))
    with pytest.raises(KeyboardInterrupt):
        run()
    heard.set()
    assert run() == (2, False)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_compilation_can_compile(run, pause_in_llvm):
    compiling = threading.Event()
    pause_in_llvm.append(lambda: (compiling.set(), time.sleep(0.2)))
    thread = threading.Thread(target=run)
    thread.start()
    compiling.wait()
    if not (child := os.fork()):
        signal.alarm(30)
        try:
            os._exit(run(factor=3)[0])
        finally:
            os._exit(1)
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


LATE_FIT = """
import sys, threading
import numpy as np
from separatrix._runtime.compile import compiled
from separatrix._runtime.parallel import parallel_map

@compiled
def ones(count):
    return np.ones(count)

def fit():
    threading.main_thread().join()
    print(*parallel_map(ones, [1, 2]))
    print("numba.np.linalg" in sys.modules)

threading.Thread(target=fit).start()
"""


def test_a_thread_may_outlive_the_script_numba_may_be_switched_off_and_cached_code_needs_no_registries(tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    for has_registries in True, False:
        output = subprocess.check_output([sys.executable, "-c", LATE_FIT], env=environment, text=True)
        assert output.splitlines() == ["[1.] [1. 1.]", str(has_registries)]
