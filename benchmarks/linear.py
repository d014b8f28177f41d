"""Fit time of the Newton engine's models beside the fastest peer, and batch prediction beside scikit-learn.

A case is named "model: table". Peers are slow, so every timing is kept in a file and reused:
--again times separatrix anew on the chosen cases, and --peers does so for the peers.
"""

import json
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
LONGEST = 10.0  # Seconds that a peer may take,
LEAD = 12.0  # or this many times ours, if that is less.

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
WITHOUT_PEERS = ["logistic: fashion", "logistic: fashion raw", "squared hinge: fashion"]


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


def measure(case: str, entry: dict[str, Any]) -> None:
    """Fill in what the entry lacks."""
    model, table = case.split(": ")
    X, y = load(table)
    X, y = identified(X, y) if model == "probit" else (X, y)
    if "ours" not in entry:
        entry["ours"], fitted = harness.best_time(lambda: MODELS[model]().fit(X, y), patience=0.3)
        if 0.3 < entry["ours"] < 4:  # Its one run may have loaded or compiled some loops.
            entry["ours"], fitted = harness.best_time(lambda: MODELS[model]().fit(X, y), patience=0.3)
        entry["gap"] = fitted.certificate_.gap
        entry["objective"] = linear_peers.objective(model, X, y, fitted.coef_, fitted.intercept_)
    if "peer" not in entry and case not in WITHOUT_PEERS:
        target = entry["objective"] * (1 + (1e-4 if model.endswith("hinge") else 1e-6))
        entry["peer"] = linear_peers.fastest(model, X, y, target, min(LONGEST, max(0.3, LEAD * entry["ours"])))


def report_fits(figures: harness.Figures, record: dict[str, Any], words: list[str]) -> None:
    for model in MODELS:
        cases = [case for table in TABLES if (case := f"{model}: {table}") in record and harness.is_chosen(case, words)]
        if not cases:
            continue
        figures.table(f"Fit: {model}", "Table", "separatrix", "Gap", "Fastest peer", "Its time", "Ratio")
        ratios = []
        for case in cases:
            ours, (peer, seconds) = record[case]["ours"], record[case]["peer"]
            ratios.append(seconds / ours)
            more = "" if peer else "> "
            cells = harness.duration(ours), f"{record[case]['gap']:.0e}", peer or "none reached the objective"
            figures.row(case.split(": ")[1], *cells, more + harness.duration(seconds), f"{more}{ratios[-1]:.1f}×")
        figures.summarise(ratios)
    if cases := [case for case in WITHOUT_PEERS if case in record and harness.is_chosen(case, words)]:
        figures.table("All 60,000 rows of fashion", "Case", "separatrix", "Gap")
        for case in cases:
            figures.row(case, harness.duration(record[case]["ours"]), f"{record[case]['gap']:.0e}")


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
    parser.add_argument("--again", action="store_true", help="time separatrix again")
    parser.add_argument("--peers", action="store_true", help="time the peers again")
    parser.add_argument("--recorded", action="store_true", help="time no fit that is not on record")
    options = parser.parse_args()
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    cases = [f"{model}: {table}" for table in TABLES for model in MODELS if model != "probit" or table in TWO_CLASSES]
    RECORD.parent.mkdir(parents=True, exist_ok=True)
    for case in cases + WITHOUT_PEERS:
        if harness.is_chosen(case, options.words) and (case in record or not options.recorded):
            stale = ["ours"] * options.again + ["peer"] * options.peers
            entry = {key: value for key, value in record.get(case, {}).items() if key not in stale}
            if "ours" not in entry or ("peer" not in entry and case not in WITHOUT_PEERS):
                measure(case, entry)
                record[case] = entry
                RECORD.write_text(json.dumps(record))
    figures = harness.Figures("linear", "Logistic, probit and linear SVMs", "python benchmarks/linear.py --write")
    figures.say(
        f"\nC is 1, but infinite for probit. A peer is stopped after {LONGEST:.0f} s, or once it has taken {LEAD:.0f} "
        "times as long as separatrix did, so ratios marked > and the means are lower bounds."
    )
    report_fits(figures, record, options.words)
    if missing := [case for case in cases + WITHOUT_PEERS if case not in record]:
        figures.say(f"\nNot measured: {'; '.join(missing)}.")
    if harness.is_chosen("predict", options.words):
        report_predictions(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
