"""After `warmup`, nothing compiles. SEPARATRIX_WARMUP=whole checks every estimator, which takes minutes."""

import io
import os
import subprocess
import sys
from pathlib import Path

from separatrix._cli.screen import showing_progress
from separatrix._workflow.warmup import processes, rehearsals

IS_WHOLE = os.environ.get("SEPARATRIX_WARMUP") == "whole"
NAMES = rehearsals.estimator_names() if IS_WHOLE else ["GaussianNB", "RidgeClassifier"]


def test_no_input_needs_a_signature_that_warmup_leaves_out():
    command = [sys.executable, Path(__file__).with_name("after_warmup.py"), *NAMES]
    *missing, n_used = subprocess.check_output(command, text=True).splitlines()
    assert not missing
    assert int(n_used) > 30 * len(NAMES)


def test_settings_are_declared_only_for_estimators_that_exist():
    assert set(rehearsals.SETTINGS) <= set(rehearsals.estimator_names())


def test_a_terminal_shows_a_bar_that_counts_the_tasks(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress("Compiling", with_bar=True):
        assert processes._map_in_processes(abs, [-1, -2, -3], "stage") == [1, 2, 3]
    assert "Compiling: stage, 2 of 3" in terminal.getvalue()
    assert "━" in terminal.getvalue()
