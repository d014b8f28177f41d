"""SVR, NuSVR and OneClassSVM beside scikit-learn (LIBSVM) and scikit-learn-intelex, which has no one-class SVM.

Each peer gets a 2,000 MB cache and its faster precision. All sides get the same numeric gamma, and `tol=1e-3`.
LIBSVM is stopped once it cannot be the faster peer. Our duality gap is proved, and no peer can be further ahead.
"""

import math
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.svm
from children import results_of
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from kernel_svm import TEST_ROWS, Case, Timing, measure
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import scale

import separatrix

MODELS = "SVR", "NuSVR", "OneClassSVM"
LIBSVM_SECONDS = 60  # Where it is the only peer.


def friedman(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = make_friedman1(rows, columns, noise=1.0, random_state=0)
    return scale(X), scale(y)


TABLES = {
    "cpu-activity": lambda: datasets().regression("cpu-activity"),
    "houses": lambda: datasets().regression("houses"),
    "friedman, narrow": partial(friedman, 10_000, 10),
    "friedman, wide": partial(friedman, 5_000, 200),
}


def measure_libsvm(model: str, case: Case) -> Iterator[tuple[float, ...]]:
    peer: Any = getattr(sklearn.svm, model)(cache_size=2000, **case.parameters)
    fit = best_time(partial(peer.fit, case.X, case.y), repeats=1)[0]
    yield (fit,)
    yield fit, best_time(partial(peer.predict, case.X_test), repeats=1)[0]


def measure_peers(model: str, case: Case) -> tuple[Timing, Timing]:
    import sklearnex.svm

    intel = Timing()
    if hasattr(sklearnex.svm, model):
        intel = measure(partial(getattr(sklearnex.svm, model), cache_size=2000), case, (np.float32, np.float64))
    limit = 1.1 * intel.fit + 0.5 if intel.fit < math.inf else LIBSVM_SECONDS
    libsvm = list(results_of(partial(measure_libsvm, model, case), lambda: limit))
    return Timing(*libsvm[-1] if libsvm else ()), intel


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("kernel-regression", "Kernel regression and outliers", " ".join(["python", *sys.argv]))
    contestants = "LIBSVM", "intelex", "separatrix", "Speed-up"
    columns = [f"{stage}: {name}" for stage in ("Fit", "Predict") for name in contestants]
    figures.table("RBF kernel", "Model", "Table", "Shape", *columns, "Gap")
    ratios: tuple[list[float], list[float]] = [], []
    for table, load in TABLES.items():
        X, y = load()
        case = Case(table, X, y, X[:TEST_ROWS], {"gamma": float(1 / (X.shape[1] * X.var()))})
        for model in (model for model in MODELS if is_chosen(f"{model} {table}", options.words)):
            fitted = getattr(separatrix, model)(**case.parameters).fit(X, y)
            fitted.predict(case.X_test)  # So that all is compiled before the timing.
            ours, peers, cells = measure(getattr(separatrix, model), case), measure_peers(model, case), []
            for stage in 0, 1:
                ratios[stage].append(min(peer[stage] for peer in peers) / ours[stage])
                cells += [duration(timing[stage]) for timing in (*peers, ours)] + [f"{ratios[stage][-1]:.1f}×"]
            figures.row(model, table, "{:,} × {:,}".format(*X.shape), *cells, f"{fitted.certificate_.gap:.0e}")
    figures.summarise(ratios[0], "Fit")
    figures.summarise(ratios[1], "Predict")
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
