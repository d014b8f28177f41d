"""SVC beside scikit-learn (LIBSVM) and scikit-learn-intelex: fit, predict and the dual objective.

kernel_peers.py says how they are run. Our dual objective is evaluated independently, and compared with an upper
bound on the optimum, which no peer can exceed.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import generated
import numpy as np
import scipy.sparse as sp
from harness import Figures, arguments, datasets, is_chosen
from kernel_peers import Case, compare, make_case
from sklearn.metrics.pairwise import pairwise_kernels

import separatrix

CUBIC = "spam", "letter", "adult", "reuters"
REAL = {
    "spam": ("spam", None, 1),
    "letter": ("letter", None, 1),
    "adult": ("adult", None, 1),
    "adult, C=10": ("adult", None, 10),
    "flights": ("flights", 50_000, 1),
    "reuters": ("reuters", None, 1),
    "fashion": ("fashion", 20_000, 1),
}


def real_cases(kernel: str, words: list[str]) -> Iterator[Case]:
    for name, (table, rows, C) in REAL.items():
        if is_chosen(f"{kernel} {name}", words) and (kernel == "rbf" or name in CUBIC):
            yield make_case(name, datasets().load(table, rows=rows), kernel=kernel, C=C)


def other_cases(kernel: str, words: list[str]) -> Iterator[Case]:
    for name in generated.TABLES:
        if is_chosen(f"{kernel} {name}", words):
            yield make_case(name, generated.load(name), kernel=kernel)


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


def shortfall(case: Case, model: Any) -> float:
    """How far our dual objective is below the optimum, relatively and at most."""
    bound = separatrix.SVC(tol=1e-5, **case.parameters).fit(case.X, case.y).certificate_.primal
    return 1 - dual_objective(case, model) / bound


def main() -> None:
    options = arguments(__doc__).parse_args()
    figures = Figures("kernel-svm", "Kernel SVM", "python benchmarks/kernel_svm.py --write")
    for heading, cases in (
        ("RBF kernel, real tables", real_cases("rbf", options.words)),
        ("RBF kernel, other tables", other_cases("rbf", options.words)),
        ("Cubic kernel, real tables", real_cases("poly", options.words)),
    ):
        compare(figures, heading, cases, ("Dual objective short of the optimum by at most", shortfall))
    if options.write:
        figures.write()


if __name__ == "__main__":
    main()
