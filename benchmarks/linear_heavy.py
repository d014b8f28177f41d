"""The heavy jobs of the linear models: softmax on embeddings, a wide lasso path, regression, and awkward columns.

adelie needs an environment of its own. Set SEPARATRIX_ADELIE to its Python to include it.
"""

import os
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import generated
import harness
import numpy as np
import scipy.sparse as sp
import sklearn.linear_model
import sklearn.svm
from linear_peers import objective

import separatrix as sx

PATIENCE = 2.0  # Seconds after which a peer is not given a tighter tolerance,
LEAD = 8  # or on embeddings, so many times ours.
MOST_ITERATIONS = 1000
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


def first_to_reach(
    fit: Callable[[float], tuple[float, bool]], tolerances: Iterable[float], patience: float = PATIENCE
) -> tuple[float, bool]:
    """The seconds of the loosest tolerance that reaches our objective, or else of the last that was tried."""
    for tol in tolerances:
        seconds, has_reached = fit(tol)
        if has_reached or seconds > patience:
            break
    return seconds, has_reached


def fastest(tries: list[tuple[float, bool]]) -> tuple[float, bool]:
    return min(tries, key=lambda each: (not each[1], each[0]))


def fit_times(models: Sequence[Any], X: Any, y: np.ndarray) -> list[float]:
    """Ours, which comes first, and the peer's."""
    models[0].fit(X, y)  # Compiles.
    return [harness.best_time(partial(model.fit, X, y), patience=0.5)[0] for model in models]


def report(figures: harness.Figures, case: str, ours: float, theirs: float, has_reached: bool = True) -> float:
    more = "" if has_reached else "> "
    figures.row(case, harness.duration(ours), more + harness.duration(theirs), f"{more}{theirs / ours:.1f}×")
    return theirs / ours


def softmax_times(X: np.ndarray, y: np.ndarray, C: float) -> tuple[float, float, bool]:
    """Ours, the faster of scikit-learn's two solvers in X's own precision, and whether that reached our objective."""
    model = sx.LogisticRegression(C=C).fit(X, y)
    seconds = harness.best_time(lambda: model.fit(X, y), repeats=3)[0]
    target = model.certificate_.primal * (1 + 1e-6)

    def fit(solver: str, tol: float) -> tuple[float, bool]:
        peer = sklearn.linear_model.LogisticRegression(C=C, solver=solver, tol=tol, max_iter=MOST_ITERATIONS)
        seconds = harness.best_time(lambda: peer.fit(X, y), repeats=1)[0]
        return seconds, objective("logistic", X, y, peer.coef_, peer.intercept_, C) <= target

    tolerances = 10.0 ** -np.arange(4, 9)
    tries = [first_to_reach(partial(fit, solver), tolerances, LEAD * seconds) for solver in ("newton-cg", "lbfgs")]
    return seconds, *fastest(tries)


def banking(figures: harness.Figures) -> None:
    figures.table("Softmax on the banking embeddings, in 77 classes", "C", "separatrix", "scikit-learn", "Ratio")
    X, y = harness.datasets().load("banking")[:2]
    figures.summarise([report(figures, str(C), *softmax_times(X, y, C)) for C in (1, 100)])


def other_embeddings(figures: harness.Figures) -> None:
    tables = {name: split[:2] for name, split in generated.all_embeddings()}
    figures.table("Softmax on generated embeddings", "Table", "separatrix", "scikit-learn", "Ratio")
    figures.summarise([report(figures, name, *softmax_times(X, y, 1)) for name, (X, y) in tables.items()])

    figures.table("Other models on embeddings", "Model and table", "separatrix", "scikit-learn's defaults", "Ratio")
    tables = {"banking": harness.datasets().load("banking")[:2]} | dict(list(tables.items())[:2])
    pairs = (
        (sx.LinearSVC(), sklearn.svm.LinearSVC()),
        (sx.LogisticRegressionCV(), sklearn.linear_model.LogisticRegressionCV(scoring="neg_log_loss")),
    )
    for models in pairs:
        for name, (X, y) in tables.items():
            report(figures, f"{type(models[0]).__name__}, {name}", *fit_times(models, X, y))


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
        tolerances = 10.0 ** -np.arange(8, 13)
        report(figures, "genes, to the same objective", seconds, *first_to_reach(fit, tolerances))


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
            model = sx.LinearSVR(loss=loss, epsilon=0.1).fit(X, y)
            seconds = harness.best_time(lambda model=model, X=X, y=y: model.fit(X, y), patience=0.3)[0]
            target = regression_objective(model, X, y) * (1 + tolerance)

            # A larger intercept_scaling frees the peer's intercept, but slows its solver.
            fits = (partial(liblinear_regression, X, y, loss, target, scaling) for scaling in (1, 10))
            tries = [first_to_reach(fit, 10.0 ** -np.arange(1, 8)) for fit in fits]
            case = f"{name}, {'squared' if loss.startswith('squared') else 'plain'}"
            ratios.append(report(figures, case, seconds, *fastest(tries)))
    figures.summarise(ratios)


def awkward_columns(figures: harness.Figures) -> None:
    figures.table("LinearSVC on awkward columns", "Table", "separatrix", "scikit-learn's defaults", "Ratio")
    datasets = harness.datasets()
    tables = {f"{name}, raw": datasets.suite_table(name, scaled=False) for name in ("clean2", "mfeat-factors")}
    words, labels = datasets.load("reuters")[:2]
    places = np.sort(np.random.default_rng(0).choice(2**20, words.shape[1], replace=False)).astype(np.int32)
    hashed = sp.csr_matrix((words.data, places[words.indices], words.indptr), (words.shape[0], 2**20))
    for name, (X, y) in (tables | {"reuters, hashed into 2²⁰ columns": (hashed, labels)}).items():
        report(figures, name, *fit_times((sx.LinearSVC(), sklearn.svm.LinearSVC()), X, y))


def main() -> None:
    options = harness.arguments(__doc__).parse_args()
    warnings.simplefilter("ignore")
    figures = harness.Figures("linear-heavy", "Heavy linear jobs", "python benchmarks/linear_heavy.py --write")
    figures.say("\nA time marked > is that of a peer which had not yet reached our objective.")
    for job in (banking, other_embeddings, lasso_path, regression, awkward_columns):
        if harness.is_chosen(job.__name__, options.words):
            job(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
