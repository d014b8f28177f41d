"""What Windows does differently, with stand-ins for it."""

import gc
import io
import os
import sys
import threading
from concurrent.futures import Future
from types import SimpleNamespace

import click
import pytest

from separatrix._cli.main import main
from separatrix._runtime.parallel import result_of
from separatrix._tables.atomic import check_destination


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Starts the program as the shell does, with a pipe in a Western code page. Returns what came through."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gc, "set_threshold", lambda *thresholds: None)
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def start(*words):
        pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["separatrix", *words])
            patch.setattr(sys, "stdout", pipe)
            patch.setattr(sys, "stderr", pipe)
            with pytest.raises(SystemExit) as end:
                main()
        output = pipe.buffer.getvalue().decode()
        assert end.value.code == 0, output
        return output

    return start


def write_table(path, labels=("a", "b")):
    path.write_text("x,y\n" + "".join(f"{row + 0.5},{labels[row // 10]}\n" for row in range(20)), encoding="utf-8")


def test_redirected_output_spells_any_label(start, tmp_path):
    write_table(tmp_path / "pets.csv", ("猫", "σκύλος"))
    start("fit", "pets.csv", "--target", "y", "--out", "pets.model")
    output = start("evaluate", "pets.model", "pets.csv")
    assert "猫" in output
    assert "σκύλος" in output


def test_a_quoted_pattern_stays_one_table(start, tmp_path, monkeypatch):
    for name in "one.csv", "two.csv":
        write_table(tmp_path / name)
    start("fit", "one.csv", "--target", "y", "--out", "one.model")
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    start("predict", "one.model", "*.csv", "--out", "predicted.tsv")
    assert len((tmp_path / "predicted.tsv").read_text().splitlines()) == 1 + 40


def test_files_without_numbers_are_told_apart_by_name(tmp_path, monkeypatch):
    for name in "in.csv", "out.csv":
        write_table(tmp_path / name)
    stat = os.stat

    def stat_without_number(*args, **options):
        mode, _, *rest = stat(*args, **options)
        return os.stat_result([mode, 0, *rest])

    monkeypatch.setattr(os, "stat", stat_without_number)
    check_destination(tmp_path / "out.csv", [str(tmp_path / "in.csv")])
    with pytest.raises(ValueError, match="is an input"):
        check_destination(tmp_path / "." / "in.csv", [str(tmp_path / "in.csv")])


def test_no_wait_for_another_thread_is_untimed(monkeypatch):
    """On Windows, Ctrl-C cannot end such a wait."""
    timeouts = []
    wait = threading.Condition.wait
    future = Future()

    def recorded_wait(condition, timeout=None):
        if threading.current_thread() is threading.main_thread():
            timeouts.append(timeout)
        return wait(condition, timeout)

    threading.Timer(0.05, future.set_result, [7]).start()
    monkeypatch.setattr(threading.Condition, "wait", recorded_wait)
    assert result_of(future) == 7
    assert None not in timeouts
