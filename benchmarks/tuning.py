"""The searches beside their peers: five folds, then the refit.

SVCCV meets GridSearchCV over scikit-learn-intelex on the same 5 x 5 grid. The peer needs very long for a
whole table, so it gets at most `--peer-rows` rows and runs `--peer-folds` of the folds. Its time is then
scaled to all five. Where the rows are cut, both sides are timed on those, and ours on the whole as well.

LogisticRegressionCV meets scikit-learn's with its fastest solver, at the loosest power of ten for `tol`
at which its paths come within 1e-6 of the optimum, as ours do.
"""

import itertools
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn.linear_model
from harness import Figures, arguments, best_time, datasets, duration, is_chosen
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import separatrix

TABLES = "spam", "letter", "adult"
FEW_ROWS = 3000
FOLDS = 5
PEER_TOL = {"spam": 1e-6, "letter": 1e-6, "adult": 1e-6}


def cases(model: str, words: list[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for rows, table in itertools.product((FEW_ROWS, None), TABLES):
        if is_chosen(f"{model} {table} {rows or 'whole'}", words):
            yield table, *datasets().load(table, rows=rows)[:2]


def time_ours(X: np.ndarray, y: np.ndarray) -> tuple[float, Any]:
    separatrix.SVCCV(cv=FOLDS).fit(X[:3000], y[:3000])  # It may compile.
    return best_time(partial(separatrix.SVCCV(cv=FOLDS).fit, X, y), repeats=3)


def time_grid_search(X: np.ndarray, y: np.ndarray, ours: Any, n_folds: int) -> tuple[float, float, float]:
    """The time measured, that for all the folds, and the largest difference from one of our scores."""
    from sklearnex.svm import SVC

    SVC().fit(X[:500], y[:500])
    grid = {key: np.unique(ours.cv_results_[f"param_{key}"]) for key in ("C", "gamma")}
    folds = list(StratifiedKFold(FOLDS).split(X, y))[:n_folds]
    measured, peer = best_time(partial(GridSearchCV(SVC(cache_size=2000), grid, cv=folds).fit, X, y), repeats=1)
    keys = [f"split{number}_test_score" for number in range(n_folds)]
    difference = max(np.abs(ours.cv_results_[key] - peer.cv_results_[key]).max() for key in keys)
    return measured, (measured - peer.refit_time_) * FOLDS / n_folds + peer.refit_time_, difference


def kernel_search(figures: Figures, words: list[str], peer_rows: int, peer_folds: int) -> None:
    peer = f"Peer, measured on {peer_folds} of {FOLDS} folds", f"Peer, scaled to {FOLDS}"
    columns = "Table", "Rows", "Ours", *peer, "Speed-up", "Largest difference in accuracy"
    figures.table("SVCCV and GridSearchCV over scikit-learn-intelex, 5 × 5 grid", *columns)
    ratios = []
    for name, X, y in cases("svc", words):
        some = X[:peer_rows], y[:peer_rows]
        ours, model = time_ours(*some)
        measured, scaled, difference = time_grid_search(*some, model, peer_folds)
        ratios.append(scaled / ours)
        times = map(duration, (ours, measured, scaled))
        figures.row(name, f"{len(some[1]):,}", *times, f"{ratios[-1]:.1f}×", f"{difference:.4f}")
        if len(y) > peer_rows:
            figures.row(name, f"{len(y):,}", duration(time_ours(X, y)[0]), *["–"] * 4)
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


def logistic_search(figures: Figures, words: list[str]) -> None:
    columns = "Table", "Rows", "Ours", "Peer", "Its tol", "Speed-up", "Worst excess of objective: ours", "The peer's"
    figures.table("LogisticRegressionCV and scikit-learn's with newton-cholesky, 10 values", *columns)
    ratios = []
    for name, X, y in cases("logistic", words):
        peer = sklearn.linear_model.LogisticRegressionCV(
            solver="newton-cholesky", tol=PEER_TOL[name], l1_ratios=(0.0,), scoring=None, use_legacy_attributes=False
        )
        ours, model = best_time(partial(separatrix.LogisticRegressionCV().fit, X, y))
        theirs, peer = best_time(partial(peer.fit, X, y), patience=1)
        objectives = np.array([path_objectives(one, X, y) for one in (model, peer)])
        excesses = (f"{excess:.0e}" for excess in (objectives / objectives.min(axis=0) - 1).max(axis=(1, 2)))
        ratios.append(theirs / ours)
        times = duration(ours), duration(theirs)
        figures.row(name, f"{len(y):,}", *times, f"{peer.tol:g}", f"{ratios[-1]:.1f}×", *excesses)
    figures.summarise(ratios)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--peer-rows", type=int, default=6000, help="the most rows that GridSearchCV is given")
    parser.add_argument("--peer-folds", type=int, default=1, help="the folds that it runs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = Figures("tuning", "Tuning", "python benchmarks/tuning.py --write")
    kernel_search(figures, options.words, options.peer_rows, options.peer_folds)
    logistic_search(figures, options.words)
    if options.write:
        figures.write()
