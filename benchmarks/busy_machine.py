"""Fits beside four busy processes, with the default threads and with one. The default should never be much slower."""

import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np
from harness import Figures, arguments, duration, is_chosen
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import separatrix as sx

N_BUSY = 4
REPEATS = 5
CASES: dict[str, tuple[Any, int, int, int]] = {  # The model, and the rows, columns and classes.
    "LDA": (sx.LinearDiscriminantAnalysis(), 20_000, 200, 10),
    "LDA, many columns": (sx.LinearDiscriminantAnalysis(), 3_000, 1_200, 3),
    "QDA": (sx.QuadraticDiscriminantAnalysis(), 20_000, 200, 5),
    "RidgeClassifier": (sx.RidgeClassifier(), 20_000, 300, 3),
    "RidgeClassifierCV": (sx.RidgeClassifierCV(), 10_000, 200, 3),
    "RidgeClassifierCV, wide": (sx.RidgeClassifierCV(), 1_000, 1_500, 3),
    "GaussianNB": (sx.GaussianNB(), 400_000, 50, 3),
    "LogisticRegression": (sx.LogisticRegression(), 100_000, 50, 2),
    "LogisticRegression, softmax": (sx.LogisticRegression(), 10_000, 100, 8),
    "LogisticRegressionCV": (sx.LogisticRegressionCV(), 5_000, 30, 2),
    "LinearSVC": (sx.LinearSVC(loss="hinge"), 20_000, 50, 2),
    "SVC": (sx.SVC(), 8_000, 30, 2),
    "SVC, many classes": (sx.SVC(), 4_000, 30, 8),
    "GridSearchCV of LDA, 2 jobs": (
        GridSearchCV(sx.LinearDiscriminantAnalysis(), {"shrinkage": [0.1, 0.2]}, cv=2, n_jobs=2),
        *(10_000, 200, 3),
    ),
}


def median_times(model: Any, n_rows: int, n_columns: int, n_classes: int) -> list[float]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = (X[:, :n_classes] + rng.normal(size=(n_rows, n_classes))).argmax(axis=1)
    model.fit(X, y)
    times: dict[int | None, list[float]] = {1: [], None: []}
    for limit in [*times] * REPEATS:
        with threadpool_limits(limit):
            start = time.perf_counter()
            model.fit(X, y)
            times[limit].append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in times.values()]


if __name__ == "__main__":
    options = arguments(__doc__).parse_args()
    figures = Figures("busy-machine", "A busy machine", "python benchmarks/busy_machine.py --write")
    figures.table(f"Median time beside {N_BUSY} busy processes", "Fit", "One thread", "Default", "Ratio")
    busy = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(N_BUSY)]
    try:
        for name, case in CASES.items():
            if is_chosen(name, options.words):
                alone, default = median_times(*case)
                figures.row(name, duration(alone), duration(default), f"{default / alone:.2f}")
    finally:
        for process in busy:
            process.kill()
    if options.write:
        figures.write()
