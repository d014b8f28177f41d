"""Every model at its defaults, beside scikit-learn's at its own, on the suite of public tables, raw and scaled.

scikit-learn's defaults often stop short of the optimum, so this is the time that a user gives up by changing.
Only the fits that take either side over 20 ms count. Where the classes are separable our perceptron goes on to
separate them, which scikit-learn's does not, so those fits are left out. Words choose models.
"""

import importlib
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness import Figures, arguments, best_time, datasets, duration, geometric_mean, is_chosen

import separatrix

MODELS = {
    "LogisticRegression": "linear_model",
    "LinearSVC": "svm",
    "SVC": "svm",
    "RidgeClassifier": "linear_model",
    "RidgeClassifierCV": "linear_model",
    "LinearDiscriminantAnalysis": "discriminant_analysis",
    "QuadraticDiscriminantAnalysis": "discriminant_analysis",
    "GaussianNB": "naive_bayes",
    "BernoulliNB": "naive_bayes",
    "Perceptron": "linear_model",
    "SGDClassifier": "linear_model",
}
ONLINE = "Perceptron", "SGDClassifier"
NOTICEABLE = 0.02
PATIENCE = 0.1
HASHED_COLUMNS = 2**20, 2**22
HASHED_PATIENCE = 3.0  # A first fit also waits for the system to find hundreds of megabytes.

Table = tuple[Any, np.ndarray]


def is_separable(X: Any, y: np.ndarray) -> bool:
    """Each class from the rest."""
    try:
        separatrix.LinearSVC(C=np.inf).fit(X, y)
    except ValueError:
        return False
    return True


def fit_times(name: str, X: Any, y: np.ndarray, patience: float = PATIENCE) -> list[float]:
    """Ours and scikit-learn's. It raises `LinAlgError` where theirs refuses a singular covariance."""
    modules = separatrix, importlib.import_module(f"sklearn.{MODELS[name]}")
    seed = {"random_state": 0} if name in ONLINE else {}
    fits = [partial(getattr(module, name)(**seed).fit, X, y) for module in modules]
    fits[0]()  # Compiles.
    return [best_time(fit, 3, patience, pause=0.01)[0] for fit in fits]


def noticeable_fits(name: str, tables: dict[str, Table]) -> Iterator[tuple[str, list[float]]]:
    for table, (X, y) in tables.items():
        try:
            ours, theirs = fit_times(name, X, y)
        except np.linalg.LinAlgError:
            continue
        if max(ours, theirs) > NOTICEABLE and not (name == "Perceptron" and is_separable(X, y)):
            if ours > theirs:
                print(f"Slower: {name} on {table}: {duration(ours)}, {duration(theirs)}", file=sys.stderr)
            yield table, [ours, theirs]


def suite(figures: Figures, words: list[str], most_rows: int) -> None:
    tables = {
        f"{name}{'' if scaled else ', raw'}": datasets().suite_table(name, scaled=scaled, rows=most_rows)
        for name in datasets().suite_names()
        for scaled in (True, False)
    }
    columns = "Model", "Fits over 20 ms", "Speed-up, geometric mean", "Slower fits", "Worst: ours, scikit-learn's"
    figures.table(f"Fit, on {len(tables)} tables of at most {most_rows:,} rows", *columns)
    all_ratios = []
    for name in (name for name in MODELS if is_chosen(name, words)):
        times = dict(noticeable_fits(name, tables))
        ratios = {table: theirs / ours for table, (ours, theirs) in times.items()}
        if not ratios:
            figures.row(name, 0, "–", 0, "–")
            continue
        worst = min(ratios, key=ratios.get)
        mean = f"{geometric_mean(ratios.values()):.1f}×"
        n_slower = sum(ratio < 1 for ratio in ratios.values())
        figures.row(name, len(ratios), mean, n_slower, f"{worst}: {', '.join(map(duration, times[worst]))}")
        all_ratios += [] if name in ONLINE else ratios.values()
    figures.summarise(all_ratios, "Speed-up over all those fits, but the online models'")


def hashed(X: sp.csr_matrix, width: int) -> sp.csr_matrix:
    places = np.random.default_rng(0).integers(width, size=X.shape[1], dtype=np.int32)
    entries = X.tocoo()
    return sp.csr_matrix((entries.data, (entries.row, places[entries.col])), (X.shape[0], width))


def hashed_text(figures: Figures) -> None:
    X, y = datasets().load("reuters")[:2]
    figures.table("Fit, on reuters hashed", "Model", "Columns", "Classes", "separatrix", "scikit-learn", "Speed-up")
    for name in "LinearSVC", *ONLINE:
        for width in HASHED_COLUMNS:
            for labels in y == np.bincount(y).argmax(), y:
                ours, theirs = fit_times(name, hashed(X, width), labels, HASHED_PATIENCE)
                shape = f"{width:,}", len(np.unique(labels))
                figures.row(name, *shape, duration(ours), duration(theirs), f"{theirs / ours:.1f}×")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="the most rows of a table")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = Figures("defaults", "Defaults against defaults", "python benchmarks/defaults.py --write")
    suite(figures, options.words, options.rows)
    if is_chosen("hashed", options.words):
        hashed_text(figures)
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
