"""Prints each signature that the named estimators need, but that `warmup` does not compile.

A script, because a process notices a signature only the first time. Its inputs share nothing with the rehearsals'.
"""

import itertools
import pickle
import sys
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp

import separatrix
from separatrix._runtime.compile import watching_compilations
from separatrix._workflow.warmup import rehearsals


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def with_long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


TYPES = np.float64, np.float32, np.float16, np.int64, np.uint8, bool
LAYOUTS = [
    *(np.ascontiguousarray, np.asfortranarray, read_only, lambda X: X.repeat(2, axis=1)[:, ::2]),
    *(sp.csr_matrix, sp.csc_array, sp.coo_array, with_long_indices),
    *(pd.DataFrame, lambda X: pl.DataFrame(X, orient="row")),
]
SHAPES = (25, 1, 2), (200, 9, 5), (45, 700, 2), (1100, 33, 3), (5000, 12, 2), (400, 150, 12)
METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "distance"
BATCH_SIZES = 1, 2, 17, 5000


def use(model, dtype, layout, shape, rng):
    n_rows, n_columns, n_classes = shape
    y = np.arange(n_rows) % n_classes
    X = rng.poisson(rng.choice([0.1, 2]) * (1 + (y[:, None] == np.arange(n_columns) % n_classes))).astype(dtype)
    if model.__sklearn_tags__().input_tags.pairwise:
        X = (X.astype(float) @ X.T).astype(dtype)
    weights = rng.integers(1, 4, n_rows) if rng.random() < 0.5 else None
    model.fit(layout(X), y.astype(str) if rng.random() < 0.5 and n_classes < 10 else y, sample_weight=weights)
    for copy, name, size in itertools.product([model, pickle.loads(pickle.dumps(model))], METHODS, BATCH_SIZES):
        with suppress(ValueError):  # Not every kernel has a distance.
            getattr(copy, name, np.shape)(layout(X[:size]))
    if hasattr(model, "partial_fit"):
        model.partial_fit(layout(X[:1]), model.classes_[:1])


def main(names):
    for rehearsal in rehearsals.rehearsals(names):
        rehearsals.rehearse(rehearsal)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(1)
    n_used = 0
    for name in names:
        variants = rehearsals.SETTINGS.get(name, [{}])
        # Every pair of type and layout, each with the next shape and settings.
        for number, (dtype, layout) in enumerate(itertools.product(TYPES, LAYOUTS)):
            model = getattr(separatrix, name)(**variants[number % len(variants)])
            shape = SHAPES[rng.integers(len(SHAPES))]
            case = f"{model}, {dtype.__name__}, layout {LAYOUTS.index(layout)}, {shape}"
            missing = watching_compilations(lambda signature, _, case=case: print("Missing:", signature, "for", case))
            with missing, suppress(ValueError, TypeError):  # A model may refuse three classes, or sparse rows.
                use(model, dtype, layout, shape, rng)
                n_used += 1
    print(n_used)


if __name__ == "__main__":
    main(sys.argv[1:])
