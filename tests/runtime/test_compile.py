"""The disk cache, seen from fresh processes."""

import os
import subprocess
import sys

import pytest

LOOP = """
from separatrix._runtime.compile import compiled

@compiled
def apply(definition, x):
    return definition.value(x)
"""
DEFINITION = """
from typing import NamedTuple
from separatrix._runtime.compile import inlined

class Scale(NamedTuple):
    @inlined
    def value(self, x):
        return {} * x
"""
PROGRAM = "import loop, definition; print(loop.apply(definition.Scale(), 1), len(loop.apply.stats.cache_hits))"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)

    def run(factor, **environment):
        (tmp_path / "definition.py").write_text(DEFINITION.format(factor))
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment, text=True).split()

    return run


def test_a_later_process_reuses_the_code_until_a_callee_in_another_file_changes(run):
    assert [run(2), run(2), run(3)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_loops_run_where_no_cache_can_be_written(run, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.write_text("A file in the folder's place stops even the superuser.")
    assert run(2, NUMBA_CACHE_DIR=str(blocked), XDG_CACHE_HOME=str(blocked), HOME=str(blocked)) == ["2", "0"]


def test_code_for_another_processor_is_built_once_for_each_target(tmp_path):
    (tmp_path / "formula.py").write_text("def value(x):\n    return x\n")
    program = (
        "import sys, formula; from separatrix._runtime.compile import built_once;"
        "print(built_once(formula.value, (), sys.argv[1], lambda: sys.argv[2]))"
    )
    runs = ("a", "first"), ("a", "second"), ("b", "third")
    found = [subprocess.check_output([sys.executable, "-c", program, *run], cwd=tmp_path, text=True) for run in runs]
    assert found == ["first\n", "first\n", "third\n"]
