"""Every estimator and method beside the fastest peer, on inputs of many shapes and forms.

A case is named "model: table". Each peer runs in a child process, which is stopped once it is slower than the
best peer so far, or far slower than we are. Where no peer finishes, the ratio is a lower bound.
"""

import json
import math
import os
import re
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import everything_models as models
import joblib
import numpy as np
from children import results_of
from everything_inputs import INPUTS, Input, table
from harness import Figures, added_megabytes, arguments, best_time, duration, geometric_mean, is_chosen
from linear_peers import objective

import separatrix

USUAL = "6,000 rows"
EVERY_METHOD = "100 rows", USUAL, "10 classes", "CSR"
MOST_PREDICTED = 200_000
LEAD = 25
LONGEST = 1.5  # Seconds that a peer may take beyond our own.
ONLY_ON_USUAL = "NuSVC", "BinaryRegression", "NaiveBayes"  # Each runs the code of another model.

Times = dict[str, float]


class Cell(NamedTuple):
    model: str
    table: str
    method: str
    ours: float
    peer: float
    is_bound: bool

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    def __str__(self) -> str:
        return f"{'>' * self.is_bound}{self.ratio:.1f}"


def quickest(call: Callable[[], Any]) -> float:
    call()  # It may compile.
    return best_time(call, repeats=15, patience=0.02, pause=0)[0]


def fit_time(model: Any, data: Input) -> float:
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    return best_time(partial(model.fit, data.X, data.y, **weights), repeats=15, patience=0.04, pause=0)[0]


def dump_durably(model: Any, path: Path) -> None:
    """Like `save`, it leaves the old file whole until the new one is on the disk."""
    with open(draft := path.with_suffix(".tmp"), "wb") as file:
        joblib.dump(model, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def method_times(model: Any, data: Input, every_method: bool) -> Times:
    X = data.X if data.X.shape[0] <= MOST_PREDICTED else data.X[:MOST_PREDICTED]
    names = ["predict", *["predict_proba", "decision_function", "transform"] * every_method]
    calls = {name: partial(getattr(model, name), X) for name in names if hasattr(model, name)}
    if not every_method or hasattr(model, "best_estimator_"):
        return {name: quickest(call) for name, call in calls.items()}
    if "predict" in calls:
        calls["predict, one row"] = partial(model.predict, X[:1])
    if hasattr(model, "summary") and getattr(model, "C", math.inf) == math.inf:
        calls["fit and summary"] = lambda: str(
            (model if isinstance(model, models.Statsmodels) else model.fit(X, data.y)).summary(X, data.y)
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        if type(model).__module__.startswith("separatrix"):
            calls |= {"save": partial(separatrix.save, model, path), "load": partial(separatrix.load, path)}
        else:
            calls |= {"save": partial(dump_durably, model, path), "load": partial(joblib.load, path)}
        if hasattr(model, "partial_fit") and "Ridge" not in type(model).__name__:
            calls["partial_fit"] = partial(model.partial_fit, X, data.y)
        return {name: quickest(call) for name, call in calls.items()}


def objective_of(contest: models.Contest, model: Any, data: Input) -> float:
    X = data.X if hasattr(data.X, "toarray") else np.asarray(data.X, float)
    weights = model.C * (1.0 if data.weights is None else data.weights)
    return objective(contest.loss, X, np.unique(data.y, return_inverse=True)[1], model.coef_, model.intercept_, weights)


def _run_peer(contest: models.Contest, build: Any, data: Input, target: float, every_method: bool) -> Iterator[Times]:
    with suppress(np.linalg.LinAlgError):
        for tol in 10.0 ** -np.arange(2, 11) if contest.loss else [None]:
            model = build(tol=tol) if tol else build()
            if contest.loss or data.X.shape[0] < 100_000:  # The first call starts threads and processes.
                model.fit(data.X, data.y, **({} if data.weights is None else {"sample_weight": data.weights}))
                yield {}
            if not contest.loss or objective_of(contest, model, data) <= target:
                yield {"fit": fit_time(model, data)}
                yield method_times(model, data, every_method)
                return


def peer_times(contest: models.Contest, data: Input, target: float, cap: float, every_method: bool) -> Times:
    best: Times = {}
    latest: Times = {}

    def patience() -> float:
        return 30 if "fit" in latest else min(cap, best.get("fit", cap)) + (8 if "CV" in contest.name else 0.4)

    for build in contest.peers:
        latest = {}
        for latest in results_of(partial(_run_peer, contest, build, data, target, every_method), patience):
            best |= {name: min(seconds, best.get(name, math.inf)) for name, seconds in latest.items()}
    return best


def measure(contest: models.Contest, name: str, data: Input, every_method: bool, known: dict[str, Times]) -> list[Cell]:
    data = data._replace(X=data.form(contest.prepare(data.X)))
    model = contest.ours()
    time.sleep(0.05)
    fit = min(fit_time(model, data), fit_time(model, data))
    target = objective_of(contest, model, data) * (1 + 1e-6) if contest.loss else 0.0
    ours = {"fit": fit} | method_times(model, data, every_method)
    cap = min(LONGEST + fit, LEAD * fit)
    if (case := f"{contest.name}: {name}") not in known:
        known[case] = peer_times(contest, data, target, cap, every_method)
    theirs = {"fit": cap if contest.peers else math.nan} | known[case]
    return [
        Cell(contest.name, name, method, ours[method], theirs[method], method not in known[case])
        for method in ours
        if method in theirs
    ]


def all_cells(words: list[str], known: dict[str, Times]) -> Iterator[Cell]:
    for name, make in INPUTS.items():
        data = make()
        further = list(models.further_contests()) if name == USUAL else []
        for contest in [*models.contests(data), *further]:
            if is_chosen(f"{contest.name}: {name}", words) and (name == USUAL or contest.name not in ONLY_ON_USUAL):
                every_method = name in EVERY_METHOD and (contest not in further or "inf" in contest.name)
                cells = measure(contest, name, data, every_method, known)
                shown = (f"{cell.method} {duration(cell.ours)} {cell}" for cell in cells)
                print(f"{contest.name}: {name}:", "; ".join(shown), file=sys.stderr)
                yield from cells


def short(model: str) -> str:
    return re.sub("Classifier|Regression$", "", re.sub(r"(.)[a-z]+DiscriminantAnalysis", r"\1DA", model))


def grid(figures: Figures, heading: str, cells: list[Cell], across: str) -> None:
    columns = list(dict.fromkeys(cell.model for cell in cells))
    figures.table(heading, "", *map(short, columns))
    for line in dict.fromkeys(getattr(cell, across) for cell in cells):
        found = {cell.model: cell for cell in cells if getattr(cell, across) == line}
        figures.row(line, *(found.get(model, "") for model in columns))


def report(figures: Figures, cells: list[Cell]) -> None:
    usual = {contest.name for contest in models.contests(table())}
    compared = [cell for cell in cells if not math.isnan(cell.peer)]
    figures.table("Summary", "Method", "Cells", "Geometric mean", "Least", "Slower than a peer")
    for method in dict.fromkeys(cell.method for cell in compared):
        ratios = [cell.ratio for cell in compared if cell.method == method]
        slower = sum(ratio < 1 for ratio in ratios)
        figures.row(method, len(ratios), f"{geometric_mean(ratios):.1f}×", f"{min(ratios):.1f}×", slower)
    plain = [cell for cell in cells if cell.model in usual]
    for method in "fit", "predict":
        grid(figures, f"Speed-up of {method}", [cell for cell in plain if cell.method == method], "table")
    others = [cell for cell in plain if cell.table == USUAL and cell.method not in ("fit", "predict")]
    grid(figures, f"Speed-up of the other methods, on {USUAL}", others, "method")
    figures.table(f"Other settings and the searches: fit on {USUAL}", "Model", "separatrix", "Speed-up")
    for cell in (cell for cell in cells if cell.model not in usual and cell.method == "fit"):
        figures.row(cell.model, duration(cell.ours), "no peer" if math.isnan(cell.peer) else cell)
    figures.table("Cells in which a peer is faster", "Model", "Table", "Method", "separatrix", "Peer")
    for cell in sorted((cell for cell in compared if cell.ratio < 1), key=lambda cell: cell.ratio):
        if cell.method not in ("save", "load"):
            figures.row(*cell[:3], duration(cell.ours), duration(cell.peer))


def _cost(contest: models.Contest, rows: int) -> tuple[float, float]:
    """The seconds of a fit, and the bytes that X and the fit take."""
    X, y, *_ = table(rows)
    X, model = contest.prepare(X), contest.ours()
    seconds = fit_time(model, Input(X, y))
    return seconds, X.nbytes + added_megabytes(partial(model.fit, X, y)) * 2**20


def growth(figures: Figures) -> None:
    figures.table(
        "Ten times the rows, of 30 columns", "Model", "Rows", "Times the time", "Times the memory, X included"
    )
    for contest in models.contests(table()):
        rows = 3000 if "SVC" in contest.name and "Linear" not in contest.name else 50_000
        (seconds, memory), (more_seconds, more_memory) = _cost(contest, rows), _cost(contest, 10 * rows)
        figures.row(contest.name, f"{rows:,}", f"{more_seconds / seconds:.1f}", f"{more_memory / memory:.1f}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--peers", type=Path, help="while tuning: a file that keeps the peers' times between runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    known = json.loads(options.peers.read_text()) if options.peers and options.peers.exists() else {}
    cells = []
    for cell in all_cells(options.words, known):
        cells.append(cell)
        if options.peers:
            options.peers.write_text(json.dumps(known))
    figures = Figures("everything", "Every estimator and method", "python benchmarks/everything.py --write")
    report(figures, cells)
    if is_chosen("growth", options.words):
        growth(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
