"""What each route of the Newton engine is worth: fits that take it, timed with it and without it.

A route stays if a promise needs it, or if without it some fit of 50 ms or more is a third slower. The clock is the
CPU time of one thread. With --suite, each route is also switched off on every raw table of the suite.
"""

import signal
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import harness
import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import separatrix as sx
from separatrix._solvers.newton import run
from separatrix._solvers.newton.plan import Route, plan_newton

LONGEST = 3  # Times as long as with the route. Then a fit without it is stopped.
NOTICED = 0.05  # Seconds.

MODELS: dict[str, Callable[[Any, Any], Any]] = {
    "logistic": lambda X, y: sx.LogisticRegression().fit(X, y),
    "logistic, C = 100": lambda X, y: sx.LogisticRegression(C=100).fit(X, y),
    "lasso": lambda X, y: sx.LogisticRegression(l1_ratio=1).fit(X, y),
    "squared hinge": lambda X, y: sx.LinearSVC().fit(X, y),
    "hinge": lambda X, y: sx.LinearSVC(loss="hinge").fit(X, y),
    "lasso path": lambda X, y: sx.logistic_path(X, y, 30),
}
CASES = {
    Route.DUAL_ASCENT: ["hinge: reuters"],
    Route.ROW_SPACE: ["logistic: genes"],
    Route.SAMPLE: ["logistic: tall", "logistic: flights"],
    Route.CONTINUATION: ["squared hinge: clean2"],
    Route.SPIKED: ["logistic: factors"],
    Route.NEWTON_CG: ["logistic: banking", "logistic, C = 100: banking"],
    Route.CLASS_BLOCKS: ["logistic: narrow banking"],
    Route.WOODBURY: ["hinge: wide factors"],
    Route.HESSIAN: ["logistic: adult"],
    Route.THIN_HESSIAN: ["logistic: small raw images", "logistic: more small raw images"],
    Route.EXACT: ["lasso: timestamps"],
    Route.HUGE_COLUMNS: ["logistic: timestamps and words"],
    Route.COMPENSATED: ["logistic: timestamps"],
    Route.SCREENING: ["lasso path: genes"],
    Route.SINGLE_PRECISION: ["lasso: GAMETES_Epistasis_2-Way_1000atts_0.4H_EDM-1_EDM-1_1"],
    Route.RESISTANCES: ["logistic: letter"],
}


@cache
def load(name: str) -> tuple[Any, Any]:
    datasets, random = harness.datasets(), np.random.default_rng(0)
    if name == "genes":
        return datasets.genes()
    if name == "tall":
        X = random.standard_normal((500_000, 40))
        return X, X @ random.standard_normal(40) + random.logistic(size=len(X)) > 0
    if name == "factors":  # Many columns that share a few causes.
        causes = random.normal(size=(3000, 5))
        X = causes @ random.normal(size=(5, 2500)) + random.normal(size=(3000, 2500))
        return X, causes[:, 0] > random.normal(size=3000)
    if name == "wide factors":
        X, y = load("factors")
        return X[:600] + 30, y[:600]
    if name.endswith("small raw images"):
        X, y = datasets.load("fashion", scaled=False, rows=12_000 if name.startswith("more") else 6000)[:2]
        return X.reshape(-1, 28, 28)[:, 3:25:2, 3:25:2].reshape(len(X), -1), y
    if name == "narrow banking":
        X, y = load("banking")
        return 20 * X[:, :100], y
    if name == "timestamps and words":
        X, y = load("timestamps")
        return sp.hstack([X, sp.random_array((len(y), 8000), density=0.002, rng=0)], format="csr"), y
    if name == "timestamps":  # In microseconds. Only the difference tells the label.
        start, length = np.round(1e6 * random.uniform(1.7e9, 1.73e9, 20_000)), random.exponential(1, 20_000)
        return np.column_stack([start, start + np.round(100 * length)]), 4 * length + random.logistic(size=20_000) > 3
    return datasets.load(name)[:2] if name in datasets.NAMES else datasets.suite_table(name, scaled=False, rows=20_000)


def stop(*_: Any) -> None:
    raise TimeoutError


def seconds(case: str, *off: Route, limit: float = 0.0) -> float | str:
    """The lesser of two runs if they are short, or why there is none."""
    model, name = case.split(": ")
    X, y = load(name)
    run.plan_newton = lambda *arguments: plan_newton(*arguments).without(*off)
    times: list[float] = []
    while len(times) < 2 and sum(times) < 1:
        start = time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, limit)
        try:
            MODELS[model](X, y)
        except TimeoutError:
            return f"over {harness.duration(limit)}"
        except UserWarning:
            return "no certificate"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--suite", action="store_true", help="also search the suite for each route's best case")
    options = parser.parse_args()
    signal.signal(signal.SIGVTALRM, stop)
    warnings.simplefilter("error", UserWarning)
    threadpool_limits(1)
    suite = [
        f"{model}: {name}" for name in harness.datasets().suite_names() for model in ("logistic", "hinge", "lasso")
    ]
    figures = harness.Figures(
        "routes-newton", "The Newton engine's routes", "python benchmarks/routes_newton.py --write"
    )
    figures.table("CPU time on one thread", "Route", "Fit", "With it", "Without it", "Ratio")
    for route, cases in CASES.items():
        for case in cases + suite * options.suite if harness.is_chosen(route.name.lower(), options.words) else ():
            seconds(case)  # It may compile.
            on = float(seconds(case))
            off = seconds(case, route, limit=LONGEST * on + 0.5)
            if isinstance(off, str):
                figures.row(route, case, harness.duration(on), off, "")
            elif case in cases or off > max(NOTICED, 4 / 3 * on):
                figures.row(route, case, harness.duration(on), harness.duration(off), f"{off / on:.1f}×")
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
