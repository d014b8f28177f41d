"""Every model at its defaults, beside scikit-learn's at its own, on the suite of public tables, raw and scaled.

scikit-learn's defaults often stop short of the optimum, so this is the time that a user gives up by changing.
Only the fits that take either side over 20 ms count. Words choose models.
"""

import importlib
import warnings
from functools import partial

from harness import Figures, arguments, best_time, datasets, duration, geometric_mean, is_chosen

import separatrix

MODELS = {
    "LogisticRegression": "linear_model",
    "LinearSVC": "svm",
    "SVC": "svm",
    "RidgeClassifier": "linear_model",
    "LinearDiscriminantAnalysis": "discriminant_analysis",
    "GaussianNB": "naive_bayes",
    "Perceptron": "linear_model",
    "SGDClassifier": "linear_model",
}
NOTICEABLE = 0.02
PATIENCE = 0.1


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="the most rows of a table")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {
        f"{name}{'' if scaled else ', raw'}": datasets().suite_table(name, scaled=scaled, rows=options.rows)
        for name in datasets().suite_names()
        for scaled in (True, False)
    }
    figures = Figures("defaults", "Defaults against defaults", "python benchmarks/defaults.py --write")
    columns = "Model", "Fits over 20 ms", "Speed-up, geometric mean", "Slower fits", "Worst: ours, scikit-learn's"
    figures.table(f"Fit, on at most {options.rows:,} rows", *columns)
    for name, module in MODELS.items():
        if not is_chosen(name, options.words):
            continue
        kinds = getattr(separatrix, name), getattr(importlib.import_module(f"sklearn.{module}"), name)
        times = {}
        for table, (X, y) in tables.items():
            ours, theirs = (partial(kind().fit, X, y) for kind in kinds)
            ours()  # Compiles.
            pair = [best_time(fit, 3, PATIENCE, pause=0.01)[0] for fit in (ours, theirs)]
            if max(pair) > NOTICEABLE:
                times[table] = pair
        ratios = {table: theirs / ours for table, (ours, theirs) in times.items()}
        if ratios:
            worst = min(ratios, key=ratios.get)
            mean = f"{geometric_mean(ratios.values()):.1f}×"
            n_slower = sum(ratio < 1 for ratio in ratios.values())
            figures.row(name, len(ratios), mean, n_slower, f"{worst}: {', '.join(map(duration, times[worst]))}")
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
