"""SVR, NuSVR and OneClassSVM beside scikit-learn (LIBSVM) and scikit-learn-intelex, which has no one-class SVM.

kernel_peers.py says how they are run. Our duality gap is proved, and no peer can be further ahead.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Figures, arguments, datasets, is_chosen
from kernel_peers import Case, compare, make_case
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import scale


def friedman(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = make_friedman1(rows, columns, noise=1.0, random_state=0)
    return scale(X), scale(y)


TABLES = {
    "cpu-activity": lambda: datasets().regression("cpu-activity"),
    "houses": lambda: datasets().regression("houses"),
    "friedman, narrow": partial(friedman, 10_000, 10),
    "friedman, wide": partial(friedman, 5_000, 200),
}


def cases(models: list[str], words: list[str]) -> Iterator[Case]:
    for table, load in TABLES.items():
        X, y = load()
        for model in models:
            if is_chosen(name := f"{model}, {table}", words):
                yield make_case(name, (X, y, X))._replace(model=model)


def main() -> None:
    options = arguments(__doc__).parse_args()
    command = "python benchmarks/kernel_regression.py --write"
    figures = Figures("kernel-regression", "Kernel regression and outliers", command)
    figures.say("\nThe kernel is RBF. scikit-learn-intelex predicts in single precision, and we do in double.")
    compare(figures, "Regression", cases(["SVR", "NuSVR"], options.words))
    compare(figures, "Outliers", (case._replace(peers=("LIBSVM",)) for case in cases(["OneClassSVM"], options.words)))
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
