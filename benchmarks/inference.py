"""A maximum-likelihood fit and its summary, beside statsmodels.

Both sides get the same columns, without those that separate the classes or depend on others, and both
format their table. statsmodels uses Newton's method, and gets its column of ones for free.
"""

import warnings
from collections.abc import Callable
from typing import Any

import generated
import harness
import numpy as np
import statsmodels.api as sm
from linear import identified

from separatrix import BayesianLogisticRegression, LogisticRegression, ProbitRegression

MODELS = {"logistic": LogisticRegression, "probit": ProbitRegression}
HEADLINE = [f"logistic: {table}{rows}" for table in ("spam", "letter", "adult") for rows in (" 3000", "")]
FURTHER = ["probit: spam", "probit: adult", "logistic: flights", "logistic: noisy-waves", "logistic: noisy-waves 300"]


def load(table: str) -> tuple[np.ndarray, np.ndarray]:
    name, _, count = table.partition(" ")
    rows = int(count) if count else None
    X, y = (generated.load(name) if name in generated.TABLES else harness.datasets().load(name, rows=rows))[:2]
    return identified(X[:rows], y[:rows])


def ours(model: str, X: np.ndarray, y: np.ndarray) -> Any:
    summary = MODELS[model](C=np.inf).fit(X, y).summary(X, y)
    str(summary)
    return summary


def theirs(model: str, Z: np.ndarray, y: np.ndarray) -> Any:
    peer = sm.Probit if model == "probit" else sm.Logit if y.max() == 1 else sm.MNLogit
    with warnings.catch_warnings(action="ignore"):
        problem, start = peer(y, Z), None
        if peer is sm.MNLogit:  # From zero, its Newton steps diverge on letter.
            start = problem.fit(method="lbfgs", disp=0, maxiter=20, skip_hessian=True).params.ravel("F")
        result = problem.fit(start, disp=0, maxiter=100)
        str(result.summary())
    return result


def compare(figures: harness.Figures, heading: str, cases: list[str]) -> None:
    figures.table(heading, "Case", "Shape", "separatrix", "statsmodels", "Ratio", "Standard errors differ by")
    ratios = []
    for case in cases:
        model, table = case.split(": ")
        X, y = load(table)
        Z = sm.add_constant(X)
        ours(model, X, y)  # It may compile.
        own_time, summary = harness.best_time(lambda: ours(model, X, y), patience=0.5)  # noqa: B023
        peer_time, result = harness.best_time(lambda: theirs(model, Z, y), patience=0.5)  # noqa: B023
        ratios.append(peer_time / own_time)
        difference = np.abs(summary.std_err / result.bse.T - 1).max()
        times = map(harness.duration, (own_time, peer_time))
        figures.row(case, "{:,} × {}".format(*X.shape), *times, f"{ratios[-1]:.1f}×", f"{difference:.0e}")
    figures.summarise(ratios)


def time_extras(figures: harness.Figures, tables: list[str]) -> None:
    figures.table(
        "The rest, logistic", "Table", "HC0", "HC3", "Cluster", "Marginal effects", "Firth fit", "Bayesian fit"
    )
    for table in tables:
        calls = extras(*load(table))
        figures.row(table, *(harness.duration(harness.best_time(call, patience=0.2)[0]) for call in calls))


def extras(X: np.ndarray, y: np.ndarray) -> list[Callable[[], Any]]:
    model = LogisticRegression(C=np.inf).fit(X, y)
    return [
        lambda: model.summary(X, y, cov="HC0"),
        lambda: model.summary(X, y, cov="HC3"),
        lambda: model.summary(X, y, cov="cluster", groups=np.arange(len(y)) // 5),
        lambda: model.summary(X, y).marginal_effects,
        lambda: LogisticRegression(C=np.inf, firth=True).fit(X, y),
        lambda: BayesianLogisticRegression().fit(X, y),
    ]


def main() -> None:
    options = harness.arguments(__doc__).parse_args()
    figures = harness.Figures("inference", "Fit and summary", "python benchmarks/inference.py --write")
    for heading, cases in [("Beside statsmodels", HEADLINE), ("Other models and tables", FURTHER)]:
        if chosen := [case for case in cases if harness.is_chosen(case, options.words)]:
            compare(figures, heading, chosen)
    if tables := [name for name in ("spam", "letter", "adult") if harness.is_chosen(f"rest: {name}", options.words)]:
        time_extras(figures, tables)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
