"""The searches beside their peers: five folds, then the refit.

SVCCV meets GridSearchCV over scikit-learn-intelex on the same 5 x 5 grid. On a whole table that takes
the peer very long, so it runs only `--peer-folds` of the folds there, and its time is scaled up.

LogisticRegressionCV meets scikit-learn's, with the solver and the loosest tolerance that are fastest
while every fit on its path comes within 1e-6 of the optimum, as ours do.
"""

import itertools
import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.linear_model
import sklearn.svm
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import separatrix

TABLES = "spam", "letter", "adult"
FEW_ROWS = 3000
FOLDS = 5
GAP = 1e-6


def cases(model: str, words: list[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for rows, table in itertools.product((FEW_ROWS, None), TABLES):
        name = f"{table}, {f'{rows} rows' if rows else 'whole'}"
        if is_chosen(f"{model} {name}", words):
            yield name, *datasets().load(table, rows=rows)[:2]


def kernel_search(figures: Figures, words: list[str], peer_folds: int) -> None:
    from sklearnex.svm import SVC

    columns = "Ours", "Peer, measured", "Peer's folds", "Peer, for all folds", "Speed-up", "Largest score difference"
    figures.table("SVCCV and GridSearchCV over scikit-learn-intelex", "Table", *columns)
    ratios = []
    for name, X, y in cases("svc", words):
        ours, model = best_time(partial(separatrix.SVCCV(cv=FOLDS).fit, X, y), repeats=3)
        grid = {key: np.unique(model.cv_results_[f"param_{key}"]) for key in ("C", "gamma")}
        folds = list(StratifiedKFold(FOLDS).split(X, y))[: FOLDS if len(y) <= 2 * FEW_ROWS else peer_folds]
        measured, peer = best_time(partial(GridSearchCV(SVC(cache_size=2000), grid, cv=folds).fit, X, y), repeats=1)
        whole = (measured - peer.refit_time_) * FOLDS / len(folds) + peer.refit_time_
        keys = [f"split{number}_test_score" for number in range(len(folds))]
        difference = max(np.abs(model.cv_results_[key] - peer.cv_results_[key]).max() for key in keys)
        ratios.append(whole / ours)
        times = duration(ours), duration(measured), f"{len(folds)} of {FOLDS}", duration(whole)
        figures.row(name, *times, f"{ratios[-1]:.1f}×", f"{difference:.4f}")
    figures.summarise(ratios)


def path_objectives(model: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By fold and C, with none of our code."""
    objectives = np.empty((FOLDS, len(model.Cs_)))
    for (number, (train, _)), k in itertools.product(
        enumerate(StratifiedKFold(FOLDS).split(X, y)), range(len(model.Cs_))
    ):
        coef = model.coefs_paths_[number, 0, k]
        scores = (X @ coef[:, :-1].T + coef[:, -1])[train]
        scores = np.hstack([np.zeros_like(scores), scores]) if len(coef) == 1 else scores
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(train)), y[train]]
        objectives[number, k] = model.Cs_[k] * losses.sum() + np.square(coef[:, :-1]).sum() / 2
    return objectives


def logistic_peer(X: np.ndarray, y: np.ndarray, best: np.ndarray, solvers: list[str]) -> tuple[float, str]:
    fastest = math.inf, "–"
    for solver in solvers:
        for tol in 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10:
            peer = sklearn.linear_model.LogisticRegressionCV(
                solver=solver, tol=tol, max_iter=10_000, l1_ratios=(0.0,), scoring=None, use_legacy_attributes=False
            )
            seconds, peer = best_time(partial(peer.fit, X, y), repeats=2, patience=1)
            if seconds > fastest[0]:
                break
            if (path_objectives(peer, X, y) / best).max() <= 1 + GAP:
                fastest = seconds, f"{solver}, tol={tol:g}"
                break
    return fastest


def logistic_search(figures: Figures, words: list[str], solvers: list[str]) -> None:
    figures.table("LogisticRegressionCV, 10 values", "Table", "Ours", "scikit-learn", "Its settings", "Speed-up")
    ratios = []
    for name, X, y in cases("logistic", words):
        ours, model = best_time(partial(separatrix.LogisticRegressionCV().fit, X, y))
        theirs, settings = logistic_peer(X, y, path_objectives(model, X, y), solvers)
        ratios.append(theirs / ours)
        figures.row(name, duration(ours), duration(theirs), settings, f"{ratios[-1]:.1f}×")
    figures.summarise(ratios)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--peer-folds", type=int, default=1, help="the folds that GridSearchCV runs on a large table")
    parser.add_argument("--solvers", nargs="+", default=["newton-cholesky", "lbfgs"], help="scikit-learn's, to try")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = Figures("tuning", "Tuning", "python benchmarks/tuning.py --write")
    kernel_search(figures, options.words, options.peer_folds)
    logistic_search(figures, options.words, options.solvers)
    if options.write:
        figures.write()
