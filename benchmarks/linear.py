"""Fit time of the Newton engine's models beside the fastest peer, and batch prediction beside scikit-learn.

A case is named "model: table". Peers are slow, so each timing is kept in a file, from which --resume goes on.
"""

import json
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import generated
import harness
import linear_peers
import numpy as np
import scipy.linalg
import sklearn.linear_model

from separatrix import LinearSVC, LogisticRegression, ProbitRegression

RECORD = Path.home() / ".cache" / "separatrix-benchmarks" / "linear.json"
LONGEST = 6.0  # Seconds that a peer may take,
MOST_LEAD, LEAST_LEAD = 16.0, 2.5  # but between so many times ours.

MODELS: dict[str, Callable[[], Any]] = {
    "logistic": LogisticRegression,
    "squared hinge": LinearSVC,
    "hinge": lambda: LinearSVC(loss="hinge"),
    "probit": lambda: ProbitRegression(C=np.inf),
    "lasso": lambda: LogisticRegression(l1_ratio=1),
}
REAL = [name + kind for name in ("spam", "adult", "letter", "flights", "fashion-10k") for kind in ("", " raw")]
TABLES = [*REAL, "reuters", "tall", *generated.TABLES]
TWO_CLASSES = [name for name in TABLES if name.startswith(("spam", "adult", "flights", "tall", "noisy"))]
WITHOUT_PEERS = ["lasso: fashion-10k raw", "logistic: fashion", "squared hinge: fashion", "logistic: fashion raw"]


@lru_cache(maxsize=1)
def load(table: str) -> tuple[Any, np.ndarray]:
    if table == "tall":
        random = np.random.default_rng(0)
        X = random.standard_normal((500_000, 100))
        return X, (X @ random.standard_normal(100) / 5 + 0.5 + random.logistic(size=len(X)) > 0).astype(int)
    if table in generated.TABLES:
        return generated.load(table)[:2]
    name, _, raw = table.partition(" ")
    return harness.datasets().load(name.removesuffix("-10k"), scaled=not raw, rows=10_000 if "10k" in name else None)[
        :2
    ]


def identified(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without the levels that hold one class and without dependent columns, so that the maximum is unique."""
    mixed = (X[y == 0] != 0).any(axis=0) & (X[y == 1] != 0).any(axis=0)
    kept = ~X[:, ~mixed].any(axis=1)
    X, y = X[kept][:, mixed], y[kept]
    triangle, order = scipy.linalg.qr(np.corrcoef(X.T), mode="r", pivoting=True)
    return np.ascontiguousarray(X[:, np.sort(order[np.abs(triangle.diagonal()) > 1e-9])]), y


def measure(case: str) -> dict[str, Any]:
    model, table = case.split(": ")
    X, y = load(table)
    X, y = identified(X, y) if model == "probit" else (X, y)
    fitted, start = MODELS[model](), time.perf_counter()
    memory, seconds = harness.added_megabytes(lambda: fitted.fit(X, y)), time.perf_counter() - start
    if seconds < 6:  # That run may have compiled some loops.
        seconds = harness.best_time(lambda: fitted.fit(X, y), patience=0.3)[0]
    entry = {"ours": seconds, "gap": fitted.certificate_.gap, "memory": memory, "X": getattr(X, "nbytes", 0) / 2**20}
    if case not in WITHOUT_PEERS:
        objective = linear_peers.objective(model, X, y, fitted.coef_, fitted.intercept_)
        target = objective * (1 + (1e-4 if model.endswith("hinge") else 1e-6))
        cap = max(0.3, LEAST_LEAD * seconds, min(LONGEST, MOST_LEAD * seconds))
        entry["peer"] = linear_peers.fastest(model, X, y, target, cap)
    return entry


def report_fits(figures: harness.Figures, record: dict[str, Any], words: list[str]) -> None:
    for model in MODELS:
        cases = [f"{model}: {table}" for table in TABLES]
        cases = [case for case in cases if "peer" in record.get(case, {}) and harness.is_chosen(case, words)]
        if not cases:
            continue
        figures.table(f"Fit: {model}", "Table", "separatrix", "Gap", "Fastest peer", "Its time", "Ratio")
        ratios = []
        for case in cases:
            ours, (peer, seconds) = record[case]["ours"], record[case]["peer"]
            ratios.append(seconds / ours)
            more = "" if peer else "> "
            cells = harness.duration(ours), f"{record[case]['gap']:.0e}", peer or "none reached the objective"
            figures.row(case.split(": ")[1], *cells, more + harness.duration(seconds), f"{more}{seconds / ours:.1f}×")
        figures.summarise(ratios)
    largest = [case for case, entry in record.items() if entry["X"] > 100 or case in WITHOUT_PEERS]
    if cases := [case for case in largest if harness.is_chosen(case, words)]:
        figures.table("The largest and the longest fits", "Case", "separatrix", "Gap", "X", "Peak memory added")
        for case in cases:
            seconds, gap, size, added = (record[case][key] for key in ("ours", "gap", "X", "memory"))
            figures.row(case, harness.duration(seconds), f"{gap:.0e}", f"{size:.0f} MB", f"{added:.0f} MB")


def report_predictions(figures: harness.Figures) -> None:
    figures.table("Predict, logistic", "Table", "separatrix", "scikit-learn", "Ratio", "One row")
    for table in ("spam", "letter", "flights", "reuters", "fashion-10k"):
        X, y = load(table)
        ours, theirs, row = LogisticRegression(tol=1e-2).fit(X, y), sklearn.linear_model.LogisticRegression(), X[:1]
        theirs.coef_, theirs.intercept_, theirs.classes_ = ours.coef_, ours.intercept_, ours.classes_
        times = [harness.best_time(lambda m=m, A=A: m.predict(A))[0] for m, A in ((ours, X), (theirs, X), (ours, row))]
        first, second, single = map(harness.duration, times)
        figures.row(table, first, second, f"{times[1] / times[0]:.1f}×", single)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--resume", action="store_true", help="keep the timings of the last run")
    options = parser.parse_args()
    record = json.loads(RECORD.read_text()) if options.resume else {}
    cases = [f"{model}: {table}" for table in TABLES for model in MODELS if model != "probit" or table in TWO_CLASSES]
    cases += [case for case in WITHOUT_PEERS if case not in cases]
    RECORD.parent.mkdir(parents=True, exist_ok=True)
    for case in cases:
        if harness.is_chosen(case, options.words) and case not in record:
            record[case] = measure(case)
            RECORD.write_text(json.dumps(record))
    figures = harness.Figures("linear", "Logistic, probit and linear SVMs", "python benchmarks/linear.py --write")
    figures.say(
        f"\nC is 1, but infinite for probit. A peer is stopped after {LONGEST:.0f} s, but given between {LEAST_LEAD} "
        f"and {MOST_LEAD:.0f} times as long as separatrix took, so ratios marked > and the means are lower bounds. "
        "Fashion has 60,000 rows and fashion-10k has 10,000. No peer is run on the former, nor on the lasso with raw "
        "pixels."
    )
    report_fits(figures, record, options.words)
    if missing := [case for case in cases if case not in record]:
        figures.say(f"\nNot measured: {'; '.join(missing)}.")
    if harness.is_chosen("predict", options.words):
        report_predictions(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
