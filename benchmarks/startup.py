"""Whole-process time of a short script, beside scikit-learn's: from source, from a wheel, and in later runs.

Give the wheel that `make wheel` built with --wheel. Each run is a new process, and Python's own bytecode is cached.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from pathlib import Path

from harness import ROOT, Figures, arguments, duration

REPEATS = 7
COLD_REPEATS = 2
SCRIPT = """
import numpy as np
from {0}.linear_model import LogisticRegression
from {0}.svm import SVC
rng = np.random.default_rng(0)
X = rng.normal(size=(500, 20))
y = X[:, 0] + rng.normal(size=500) > 0
print(LogisticRegression().fit(X, y).score(X, y), SVC().fit(X, y).score(X, y))
"""
SAVING = """
import numpy as np, separatrix
X = np.random.default_rng(0).normal(size=(500, 20))
separatrix.save(separatrix.{0}().fit(X, X[:, 0] > 0), "model")
separatrix.load("model").predict(X[:1])
"""
LOADING = """
import time, numba, numpy as np, sklearn.base
start = time.perf_counter()
import separatrix
separatrix.load("model").predict(np.ones((1, 20)))
print(time.perf_counter() - start)
"""


def run(package: Path, cache: Path, *words: str) -> tuple[float, str]:
    environment = os.environ | {"PYTHONPATH": str(package), "NUMBA_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *words], cwd=package, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start, done.stdout.decode()


def measure(figures: Figures, folder: Path, wheel: str | None) -> None:
    source = folder / "source"
    unpacked = folder / "wheel"
    cache = folder / "cache"
    unused = folder / "unused"  # A cache that stays empty, since the wheel has every loop.
    shutil.copytree(ROOT / "src", source, ignore=shutil.ignore_patterns("__pycache__"))
    if wheel:
        zipfile.ZipFile(wheel).extractall(unpacked)
    compileall.compile_dir(folder, quiet=1)

    ours = "-c", SCRIPT.format("separatrix")
    times: dict[str, list[float]] = defaultdict(list)
    for repeat in range(REPEATS):  # In turns, so that a change in the machine's load touches all alike.
        times["scikit-learn"].append(run(source, cache, "-c", SCRIPT.format("sklearn"))[0])
        if repeat < COLD_REPEATS:
            shutil.rmtree(cache, ignore_errors=True)
            times["First run, from source"].append(run(source, cache, *ours)[0])
        if wheel:
            times["First run, from the wheel"].append(run(unpacked, unused, *ours)[0])
            if unused.exists():
                raise SystemExit(f"{wheel} lacks loops for this Python, Numba or processor. Run `make wheel`.")
        times["Later runs"].append(run(source, cache, *ours)[0])
    figures.table("One logistic fit and one SVM, on 500 rows of 20 columns", "Run", "Time", "Over scikit-learn's")
    for name, seconds in times.items():
        figures.row(name, duration(min(seconds)), f"{min(seconds) / min(times['scikit-learn']):.2f}")

    figures.table("Loading a model and predicting one row, beyond importing scikit-learn and Numba", "Model", "Time")
    for model in "LogisticRegression", "SVC":
        run(source, cache, "-c", SAVING.format(model))
        figures.row(model, duration(min(float(run(source, cache, "-c", LOADING)[1]) for _ in range(REPEATS))))

    figures.table("`separatrix compare sample:breast-cancer`", "Run", "Time")
    demo = "-m", "separatrix", "compare", "sample:breast-cancer"
    figures.row("First run, from source", duration(run(source, folder / "demo", *demo)[0]))
    if wheel:
        figures.row("First run, from the wheel", duration(run(unpacked, unused, *demo)[0]))
    figures.row("Later runs", duration(run(source, folder / "demo", *demo)[0]))


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--wheel", help="a wheel with the compiled loops")
    options = parser.parse_args()
    page = Figures("startup", "Start-up", "python benchmarks/startup.py --wheel dist/*.whl --write")
    with tempfile.TemporaryDirectory() as scratch:
        measure(page, Path(scratch), options.wheel)
    if options.write:
        page.write()
