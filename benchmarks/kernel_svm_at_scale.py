"""Start-up times, the rate of the kernel tile, and the kernel SVM's time and memory on the largest tables."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numba
import numpy as np
from harness import Figures, arguments, best_time, duration, is_chosen
from threadpoolctl import threadpool_limits

from separatrix._math.kernels import KERNELS
from separatrix._rows.kernel.builtin import BuiltInRows
from separatrix._runtime.simd import WIDE_BYTES, fma, lane_sum, load, wide

FIRST_FIT = """
import json, time, warnings
from harness import datasets
import separatrix
warnings.simplefilter("ignore")
X, y, _, _ = datasets().load({table!r}, rows=3000)
X, build, seconds = abs(X), separatrix.{model}, []
for _ in range(2):
    start = time.perf_counter()
    build().fit(X, y)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds[0] - seconds[1]))
"""
FIRST_FITS = {
    "spam": "SVC", "letter": "SVC LogisticRegression LinearSVC SGDClassifier", "reuters": "SVC LinearSVC",
    "adult": "SVC LogisticRegression ProbitRegression LinearDiscriminantAnalysis",
}  # fmt: skip

WHOLE_TABLE = """
import json, time
from harness import added_megabytes, datasets
from separatrix import SVC

X, y, X_test, y_test = datasets().load({table!r})
model = SVC().fit(X[:10_000], y[:10_000])
start = time.perf_counter()
added = added_megabytes(lambda: model.fit(X, y))
seconds = time.perf_counter() - start
print(json.dumps([X.shape, X.nbytes / 2**20, seconds, added, model.certificate_.gap, model.score(X_test, y_test)]))
"""


def run(script: str, **environment: str):
    command = [sys.executable, "-c", script]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent, env=os.environ | environment))


@numba.njit
def only_fmas(values: np.ndarray, count: int) -> float:
    """Enough independent chains to keep every arithmetic unit busy."""
    x = load(wide(values), values, 0)
    a, b, c, d = x, x + 1, x + 2, x + 3
    for _ in range(count):
        a, b, c, d = fma(x, x, a), fma(x, x, b), fma(x, x, c), fma(x, x, d)
    return lane_sum(a + b + c + d)


def tile_rates(figures: Figures) -> None:
    """Only the products count as work, so the exponential lowers the share of narrow rows."""
    columns = "Columns", "Kernel values a second", "GFLOP/s", "A loop of bare multiply-adds", "Share of that peak"
    figures.table("The RBF tile on one core, in single precision", *columns)
    values, members = np.full(64, 1e-3, np.float32), np.arange(6000)
    for width in 16, 64, 256, 784:
        X = np.random.default_rng(0).normal(size=(6000, width))
        rows = BuiltInRows(X, KERNELS["rbf"](1 / width, 0.0, 0)).in_single_precision()
        with threadpool_limits(1):
            seconds = best_time(partial(rows.product, members[:3000], np.ones(3000), members), 9, 3)[0]
        peak = 2 * WIDE_BYTES * 10**7 / best_time(partial(only_fmas, values, 10**7), 9, 3)[0] / 1e9
        rate = 2 * 18e6 * width / seconds / 1e9
        figures.row(width, f"{18e6 / seconds / 1e9:.2f} billion", f"{rate:.0f}", f"{peak:.0f}", f"{rate / peak:.0%}")


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("kernel-svm-at-scale", "Start-up, the tile and whole tables", " ".join(["python", *sys.argv]))
    if is_chosen("first", options.words):
        columns = "Model", "3,000 rows of", "With nothing compiled", "In a later process"
        figures.table("What a process's first fit adds", *columns)
        for table, model in ((table, model) for table, models in FIRST_FITS.items() for model in models.split()):
            with tempfile.TemporaryDirectory() as cache:
                added = [run(FIRST_FIT.format(table=table, model=model), NUMBA_CACHE_DIR=cache) for _ in range(2)]
            figures.row(model, table, *map(duration, added))
    if is_chosen("tile", options.words):
        tile_rates(figures)
    if is_chosen("whole", options.words):
        figures.table("RBF fit on all rows", "Table", "Shape", "X", "Time", "Peak memory added", "Gap", "Test accuracy")
        for table in "fashion", "flights":
            shape, size, seconds, added, gap, accuracy = run(WHOLE_TABLE.format(table=table))
            cells = f"{size:.0f} MB", duration(seconds), f"{added:.0f} MB", f"{gap:.0e}", f"{accuracy:.3f}"
            figures.row(table, "{:,} × {:,}".format(*shape), *cells)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
