"""The heavy jobs of the linear models: softmax on embeddings, a wide lasso path, regression, and awkward columns.

adelie needs an environment of its own. Set SEPARATRIX_ADELIE to its Python to include it.
"""

import os
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import scipy.sparse as sp
import sklearn.linear_model
import sklearn.svm
from linear_peers import MANY, objective

import separatrix as sx

PATIENCE = 2.0  # Seconds after which a peer is not given a tighter tolerance.
ADELIE = """
import os, sys, time
import adelie, numpy as np
given = np.load(sys.argv[1])
X, y, lambdas = np.asfortranarray(given["X"]), given["y"].astype(float), 1 / (given["Cs"] * len(given["y"]))
seconds = []
for n_threads in (1, os.cpu_count()):
    start = time.perf_counter()
    fit = adelie.grpnet(X, adelie.glm.binomial(y), lmda_path=lambdas, tol=float(sys.argv[2]), early_exit=False,
                        irls_tol=float(sys.argv[2]), n_threads=n_threads, progress_bar=False)
    seconds.append(time.perf_counter() - start)
np.savez(sys.argv[1] + ".out", coefs=fit.betas.toarray(), intercepts=fit.intercepts, seconds=min(seconds))
"""


def first_to_reach(fit: Callable[[float], tuple[float, bool]], tolerances: Iterable[float]) -> tuple[float, bool]:
    """The seconds of the loosest tolerance that reaches our objective, or else of the last that was tried."""
    for tol in tolerances:
        seconds, has_reached = fit(tol)
        if has_reached or seconds > PATIENCE:
            break
    return seconds, has_reached


def report(figures: harness.Figures, case: str, ours: float, theirs: float, has_reached: bool = True) -> float:
    more = "" if has_reached else "> "
    figures.row(case, harness.duration(ours), more + harness.duration(theirs), f"{more}{theirs / ours:.1f}×")
    return theirs / ours


def embeddings(figures: harness.Figures) -> None:
    figures.table("Softmax on embeddings", "banking", "separatrix", "scikit-learn newton-cg", "Ratio")
    X, y = harness.datasets().load("banking")[:2]
    for C in (1, 100):
        seconds, ours = harness.best_time(lambda C=C: sx.LogisticRegression(C=C).fit(X, y), repeats=3, patience=5)

        def fit(tol: float, C: float = C, target: float = ours.certificate_.primal * (1 + 1e-6)) -> tuple[float, bool]:
            peer = sklearn.linear_model.LogisticRegression(C=C, solver="newton-cg", tol=tol, max_iter=MANY)
            seconds = harness.best_time(lambda: peer.fit(X, y), repeats=1)[0]
            return seconds, objective("logistic", X, y, peer.coef_, peer.intercept_, C) <= target

        report(figures, f"C = {C}", seconds, *first_to_reach(fit, np.array([1e-5, 1e-6, 1e-7]) / C**0.5))


def lasso_path(figures: harness.Figures) -> None:
    figures.table("A lasso path of 100 steps", "Table", "separatrix", "adelie", "Ratio")
    X, y = harness.datasets().genes()
    seconds, path = harness.best_time(lambda: sx.logistic_path(X, y))
    if "SEPARATRIX_ADELIE" not in os.environ:
        figures.row("genes", harness.duration(seconds), "not run", "")
        return
    with tempfile.TemporaryDirectory() as folder:
        given = str(Path(folder) / "given.npz")
        np.savez(given, X=X, y=y, Cs=path.Cs)

        def fit(tol: float) -> tuple[float, bool]:
            subprocess.run([os.environ["SEPARATRIX_ADELIE"], "-c", ADELIE, given, str(tol)], check=True)
            found = np.load(given + ".out.npz")
            steps = zip(found["coefs"], found["intercepts"], path.Cs, path.certificates, strict=True)
            worst = max(objective("lasso", X, y, w[None], b, C) / proof.primal for w, b, C, proof in steps)
            return float(found["seconds"]), worst <= 1 + 1e-6

        report(figures, "genes, at adelie's default tolerance", seconds, fit(1e-7)[0])
        report(figures, "genes, to the same objective", seconds, *first_to_reach(fit, [1e-9, 1e-10, 1e-11, 1e-12]))


def regression_objective(model: Any, X: Any, y: np.ndarray) -> float:
    excess = np.maximum(np.abs(X @ model.coef_ + model.intercept_ - y) - model.epsilon, 0)
    return float((excess ** (2 if model.loss.startswith("squared") else 1)).sum() + model.coef_ @ model.coef_ / 2)


def liblinear_regression(X: Any, y: Any, loss: str, target: float, scaling: float, tol: float) -> tuple[float, bool]:
    peer = sklearn.svm.LinearSVR(loss=loss, epsilon=0.1, tol=tol, max_iter=20_000, intercept_scaling=scaling)
    seconds = harness.best_time(lambda: peer.fit(X, y), patience=0.1, pause=0)[0]
    return seconds, regression_objective(peer, X, y) <= target


def regression(figures: harness.Figures) -> None:
    figures.table("LinearSVR, with epsilon = 0.1", "Table and loss", "separatrix", "LIBLINEAR in scikit-learn", "Ratio")
    datasets, ratios = harness.datasets(), []
    words = datasets.load("reuters").X
    random = np.random.default_rng(0)
    noisy = words @ random.normal(size=words.shape[1]) + 0.3 * random.normal(size=words.shape[0])
    tables = {name: datasets.regression(name) for name in ("houses", "cpu-activity")} | {"reuters": (words, noisy)}
    for name, (X, y) in tables.items():
        for loss, tolerance in ("epsilon_insensitive", 1e-4), ("squared_epsilon_insensitive", 1e-6):
            model = sx.LinearSVR(loss=loss, epsilon=0.1)
            seconds = harness.best_time(lambda model=model, X=X, y=y: model.fit(X, y), patience=0.3)[0]
            target = regression_objective(model, X, y) * (1 + tolerance)

            # A larger intercept_scaling frees the peer's intercept, but slows its solver.
            fits = (partial(liblinear_regression, X, y, loss, target, scaling) for scaling in (1, 10))
            tries = [first_to_reach(fit, 10.0 ** -np.arange(1, 8)) for fit in fits]
            case = f"{name}, {'squared' if loss.startswith('squared') else 'plain'}"
            ratios.append(report(figures, case, seconds, *min(tries, key=lambda each: (not each[1], each[0]))))
    figures.summarise(ratios)


def awkward_columns(figures: harness.Figures) -> None:
    figures.table("LinearSVC on awkward columns", "Table", "separatrix", "scikit-learn's defaults", "Ratio")
    datasets = harness.datasets()
    tables = {f"{name}, raw": datasets.suite_table(name, scaled=False) for name in ("clean2", "mfeat-factors")}
    words, labels = datasets.load("reuters")[:2]
    places = np.sort(np.random.default_rng(0).choice(2**20, words.shape[1], replace=False)).astype(np.int32)
    hashed = sp.csr_matrix((words.data, places[words.indices], words.indptr), (words.shape[0], 2**20))
    for name, (X, y) in (tables | {"reuters, hashed into 2²⁰ columns": (hashed, labels)}).items():
        models = sx.LinearSVC(), sklearn.svm.LinearSVC()
        report(figures, name, *(harness.best_time(lambda m=m, X=X, y=y: m.fit(X, y), patience=0.5)[0] for m in models))


def main() -> None:
    options = harness.arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")
    figures = harness.Figures("linear-heavy", "Heavy linear jobs", "python benchmarks/linear_heavy.py --write")
    figures.say("\nA time marked > is that of a peer which had not yet reached our objective.")
    for job in (embeddings, lasso_path, regression, awkward_columns):
        if harness.is_chosen(job.__name__, options.words):
            job(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
