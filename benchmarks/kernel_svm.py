"""SVC beside scikit-learn (LIBSVM) and scikit-learn-intelex: fit, predict and the dual objective.

Each peer gets a 2,000 MB cache and its faster precision. All sides get the same numeric gamma.
LIBSVM is stopped once it cannot be the faster peer. Our dual objective is evaluated independently, and
compared with an upper bound on the optimum, which no peer can exceed.
"""

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import generated
import numpy as np
import scipy.sparse as sp
import sklearn.svm
from children import results_of
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from sklearn.metrics.pairwise import pairwise_kernels

import separatrix

TEST_ROWS = 4000
REAL = {
    "spam": ("spam", None, 1),
    "letter": ("letter", None, 1),
    "adult": ("adult", None, 1),
    "adult, C=10": ("adult", None, 10),
    "adult, C=100": ("adult", None, 100),
    "flights": ("flights", 50_000, 1),
    "reuters": ("reuters", None, 1),
    "fashion": ("fashion", 20_000, 1),
}


class Case(NamedTuple):
    name: str
    X: Any
    y: np.ndarray
    X_test: Any
    parameters: dict[str, Any]


class Timing(NamedTuple):
    fit: float = math.inf
    predict: float = math.inf


def make_case(name: str, split: Any, kernel: str, C: float) -> Case:
    X, y, X_test, _ = split
    variance = X.power(2).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
    parameters = {"kernel": kernel, "C": C, "gamma": float(1 / (X.shape[1] * variance))}
    return Case(name, X, y, X_test[:TEST_ROWS], parameters)


def real_cases(kernel: str, words: list[str]) -> Iterator[Case]:
    for name, (table, rows, C) in REAL.items():
        if is_chosen(f"{kernel} {name}", words) and (kernel == "rbf" or C == 1):
            yield make_case(name, datasets().load(table, rows=rows), kernel, C)


def other_cases(kernel: str, words: list[str]) -> Iterator[Case]:
    for name in generated.TABLES:
        if is_chosen(f"{kernel} {name}", words):
            yield make_case(name, generated.load(name), kernel, 1)


def dual_objective(case: Case, model: Any) -> float:
    """Summed over the pairs of classes, in double precision, with none of our code."""
    coef = np.abs(model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_)
    support, total = model.support_.astype(int), 0.0
    options = {"metric": case.parameters["kernel"], "gamma": case.parameters["gamma"], "coef0": 0}
    for a, b in itertools.combinations(range(len(coef) + 1), 2):
        beta = np.where(case.y[support] == a, coef[b - 1], 0) - np.where(case.y[support] == b, coef[a], 0)
        vectors, beta = case.X[support[beta != 0]], beta[beta != 0].astype(np.float64)
        total += np.abs(beta).sum()
        for first in range(0, len(beta), 500):
            block = pairwise_kernels(vectors[first : first + 500], vectors, filter_params=True, **options)
            total -= beta[first : first + 500] @ block @ beta / 2
    return total


def measure(build: Callable[..., Any], case: Case, dtypes: tuple[type, ...] = (np.float64,)) -> Timing:
    timings = []
    for dtype in dtypes:
        X, X_test = case.X.astype(dtype, copy=False), case.X_test.astype(dtype, copy=False)
        fit, model = best_time(partial(build(**case.parameters).fit, X, case.y))
        timings.append((fit, best_time(partial(model.predict, X_test), patience=0.5)[0]))
    return Timing(*np.min(timings, axis=0))


def shortfall(case: Case) -> float:
    """How far our dual objective is below the optimum, relatively and at most."""
    model = separatrix.SVC(**case.parameters).fit(case.X, case.y)
    model.predict(case.X_test)  # So that all is compiled before the timing.
    bound = separatrix.SVC(tol=1e-5, **case.parameters).fit(case.X, case.y).certificate_.primal
    return 1 - dual_objective(case, model) / bound


def measure_peers(case: Case) -> tuple[Timing, Timing]:
    from sklearnex.svm import SVC as IntelSVC

    intel = measure(partial(IntelSVC, cache_size=2000), case, (np.float32, np.float64))
    libsvm = list(results_of(partial(_measure_libsvm, case), lambda: 1.1 * intel.fit + 0.5))
    return Timing(*libsvm[-1] if libsvm else ()), intel


def _measure_libsvm(case: Case) -> Iterator[tuple[float, ...]]:
    """Each step has the time limit to itself."""
    model, fit = sklearn.svm.SVC(cache_size=2000, **case.parameters), math.inf
    for _ in range(3):
        fit = min(fit, best_time(partial(model.fit, case.X, case.y), repeats=1)[0])
        yield (fit,)
    yield fit, best_time(partial(model.predict, case.X_test), repeats=1)[0]


def compare(figures: Figures, heading: str, cases: Iterator[Case]) -> None:
    contestants = "LIBSVM", "intelex", "separatrix", "Speed-up"
    columns = [f"{stage}: {name}" for stage in ("Fit", "Predict") for name in contestants]
    figures.table(heading, "Table", "Shape", *columns, "Dual objective short of the optimum by at most")
    ratios: tuple[list[float], list[float]] = [], []
    for case in cases:
        short, ours = shortfall(case), measure(separatrix.SVC, case)
        peers, cells = measure_peers(case), []
        for stage in 0, 1:
            ratios[stage].append(min(peer[stage] for peer in peers) / ours[stage])
            cells += [duration(timing[stage]) for timing in (*peers, ours)] + [f"{ratios[stage][-1]:.1f}×"]
        figures.row(case.name, "{:,} × {:,}".format(*case.X.shape), *cells, f"{short:.0e}")
    figures.summarise(ratios[0], "Fit")
    figures.summarise(ratios[1], "Predict")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--name", default="kernel-svm", help="of the page in docs/figures")
    options = parser.parse_args()
    figures = Figures(options.name, "Kernel SVM", " ".join(["python", *sys.argv]))
    for heading, cases in (
        ("RBF kernel, real tables", real_cases("rbf", options.words)),
        ("RBF kernel, other tables", other_cases("rbf", options.words)),
        ("Cubic kernel, real tables", real_cases("poly", options.words)),
    ):
        if (first := next(cases, None)) is not None:
            compare(figures, heading, itertools.chain([first], cases))
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
