"""The kernel SVM's start-up time, and its time and memory on the largest tables. Each runs in a fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Figures, arguments, duration, is_chosen

FIRST_FIT = """
import json, time
from harness import datasets
X, y, _, _ = datasets().load({table!r}, rows={rows})
from separatrix import SVC
seconds = []
for _ in range(2):
    start = time.perf_counter()
    SVC().fit(X, y)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds[0] - seconds[1]))
"""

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


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("kernel-svm-at-scale", "Kernel SVM: start-up and whole tables", " ".join(["python", *sys.argv]))
    if is_chosen("first", options.words):
        figures.table("What a process's first fit adds", "Table", "With nothing compiled", "In a later process")
        for table, rows in ("spam", None), ("adult", None), ("reuters", None), ("fashion", 10_000):
            with tempfile.TemporaryDirectory() as cache:
                added = [run(FIRST_FIT.format(table=table, rows=rows), NUMBA_CACHE_DIR=cache) for _ in range(2)]
            figures.row(table, *map(duration, added))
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
