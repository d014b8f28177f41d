"""Least squares, the discriminants and naive Bayes, beside scikit-learn's fastest solver.

scikit-learn-intelex has none of these models.
"""

import sys
import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import generated
import numpy as np
import scipy.sparse as sp
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from sklearn import discriminant_analysis, linear_model, naive_bayes

import separatrix

SLOW_FOR_SVD = 2e7  # Entries of X. Beyond this the peer's SVD takes many times longer than its other solvers.


class Case(NamedTuple):
    """A model, its parameters, the peer's solvers that are worth trying, and how X is made to suit it."""

    model: str
    parameters: dict[str, Any]
    solvers: tuple[str, ...] = ()
    prepare: Any = None


def cases(X: Any) -> Iterator[Case]:
    if sp.issparse(X):
        yield Case("RidgeClassifier", {}, ("sparse_cg", "lsqr"))
        yield from (Case(model, {}) for model in ("BernoulliNB", "MultinomialNB", "ComplementNB"))
        return
    svd = ("svd",) * (X.size < SLOW_FOR_SVD)
    least, spread = X.min(axis=0), np.ptp(X, axis=0) + 1e-9
    yield Case("RidgeClassifier", {}, ("cholesky",))
    yield Case("LinearDiscriminantAnalysis", {}, ("lsqr", "eigen", *svd))
    yield Case("QuadraticDiscriminantAnalysis", {"shrinkage": 0.1}, ("eigen",))  # Singular ones make the peer fail.
    yield Case("GaussianNB", {})
    yield Case("BernoulliNB", {})
    yield from (Case(model, {}, (), lambda X: np.abs(X - least)) for model in ("MultinomialNB", "ComplementNB"))
    yield Case(
        "CategoricalNB", {"min_categories": 8}, (), lambda X: np.clip((X - least) / spread * 8, 0, 7).astype(int)
    )


def peers(case: Case) -> list[Any]:
    module = next(m for m in (linear_model, discriminant_analysis, naive_bayes) if hasattr(m, case.model))
    settings = [{"solver": solver} for solver in case.solvers] or [{}]
    return [getattr(module, case.model)(**case.parameters, **setting) for setting in settings]


def fastest_fit(models: list[Any], X: Any, y: Any) -> tuple[float, Any]:
    results = []
    for model in models:
        try:
            results.append(best_time(partial(model.fit, X, y), 15, 0.3))
        except np.linalg.LinAlgError as error:
            refusal = error
    if not results:
        raise refusal
    return min(results, key=lambda result: result[0])


def peak_bytes(call: Any) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


class Measurement(NamedTuple):
    table: str
    model: str
    fit: tuple[float, float]  # Ours, and the peer's.
    predict: tuple[float, float]
    agreement: float
    memory: float


def measure(table: str, case: Case, X: Any, y: Any, X_test: Any) -> Measurement:
    if case.prepare:
        X, X_test = case.prepare(X), case.prepare(X_test)
    ours = getattr(separatrix, case.model)(**case.parameters)
    ours.fit(X, y).predict(X_test)  # Compiles.
    size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
    memory = peak_bytes(partial(ours.fit, X, y)) / size
    (our_fit, _), (peer_fit, peer) = fastest_fit([ours], X, y), fastest_fit(peers(case), X, y)
    times, predictions = zip(*(best_time(partial(m.predict, X_test), 15, 0.2) for m in (ours, peer)), strict=True)
    return Measurement(table, case.model, (our_fit, peer_fit), times, np.mean(np.equal(*predictions)), memory)


def tabulate(figures: Figures, results: list[Measurement]) -> None:
    for action, extra in (("fit", "Peak memory / X"), ("predict", "Same predictions")):
        figures.table(action.capitalize(), "Table", "Model", "separatrix", "scikit-learn", "Speed-up", extra)
        ratios = []
        for result in results:
            ours, peer = getattr(result, action)
            ratios.append(peer / ours)
            note = f"{result.memory:.2f}" if action == "fit" else f"{result.agreement:.2%}"
            figures.row(result.table, result.model, duration(ours), duration(peer), f"{ratios[-1]:.1f}×", note)
        figures.summarise(ratios)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--generated", action="store_true", help="use the generated tables, not the real ones")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    source, names = (generated, generated.TABLES) if options.generated else (datasets(), datasets().NAMES)
    results = []
    for name in (name for name in names if is_chosen(name, options.words)):
        X, y, X_test, _ = source.load(name)
        for case in cases(X):
            try:
                results.append(measure(name, case, X, y, X_test))
            except np.linalg.LinAlgError as error:
                print(f"Left out: {case.model} on {name}: {error}", file=sys.stderr)
    figures = Figures("closed-form", "Closed-form models", "python benchmarks/closed_form.py --write")
    tabulate(figures, results)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
