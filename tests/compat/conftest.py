import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import dump_svmlight_file

from separatrix._cli import libsvm


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A folder of data in LIBSVM's format. The classes overlap, so that votes tie, and do not come sorted."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(240, 4)) * (rng.random((240, 4)) < 0.8)).round(3)
    score = X @ [1, -1, 0.5, 0] + rng.normal(size=240)
    labels = {
        "many": np.array([7, -2, 3, 10])[np.digitize(score, [-1, 0, 1])],
        "two": np.where(score > 0, 1, -1),
        "numbers": score,
    }
    for name, y in labels.items():
        dump_svmlight_file(X[:120], y[:120], name, zero_based=False)
        wider = np.column_stack([2 * X[120:], X[120:, 0]])  # With a column that training never saw.
        dump_svmlight_file(wider, y[120:], f"{name}.test", zero_based=False)
        serials = rng.permutation(120)
        rows = np.column_stack([np.arange(240) % 120 + 1, X @ X[:120].T + 1])
        dump_svmlight_file(rows[serials], y[serials], f"{name}-gram")
        dump_svmlight_file(rows[120:], y[120:], f"{name}-gram.test")


@pytest.fixture
def ours(files):
    def run(line, status=0):
        program, *words = line.split()
        result = CliRunner().invoke(getattr(libsvm, program), words, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result.stderr if status else result.stdout

    return run


@pytest.fixture
def theirs(files):
    if not shutil.which("svm-train"):
        pytest.skip("LIBSVM's programs are not installed.")
    return lambda line: subprocess.run(f"svm-{line}".split(), capture_output=True, text=True, check=True).stdout
