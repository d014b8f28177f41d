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
from sklearn.utils.validation import has_fit_parameter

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
METHODS = [
    *("predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba"),
    *("decision_function", "score_samples", "transform", "distance"),
]
BATCH_SIZES = 1, 2, 17, 5000
# Each parameter is given every one of these that it allows.
VALUES = [
    *(True, False, np.True_, 0, 1, np.int32(2), np.float32(0.5), 1e-9, None),
    *("auto", "balanced", "l1", "elasticnet", "constant", "invscaling", "adaptive", "pa1", "eigen", "ovo"),
]
LEFT_ALONE = "verbose", "max_iter", "tol"  # They would print, or take long.


def table(model, dtype, shape, rng):
    n_rows, n_columns, n_classes = shape
    y = np.arange(n_rows) % n_classes
    X = rng.poisson(rng.choice([0.1, 2]) * (1 + (y[:, None] == np.arange(n_columns) % n_classes))).astype(dtype)
    if model.__sklearn_tags__().input_tags.pairwise:
        X = (X.astype(float) @ X.T).astype(dtype)
    return X, y.astype(str) if rng.random() < 0.5 and n_classes < 10 else y


def use(model, dtype, layout, shape, rng):
    X, y = table(model, dtype, shape, rng)
    columns = {
        name: rng.integers(1, 4, 2 * len(y)).astype(rng.choice([np.float64, np.float32, np.int32]))[::2]
        for name in ("sample_weight", "offset")
        if has_fit_parameter(model, name) and rng.random() < 0.5 and (name != "offset" or shape[2] == 2)
    }
    model.fit(layout(X), y, **columns)
    for copy, name, size in itertools.product([model, pickle.loads(pickle.dumps(model))], METHODS, BATCH_SIZES):
        with suppress(ValueError):  # Not every kernel has a distance.
            getattr(copy, name, np.shape)(layout(X[:size]))
    if hasattr(model, "partial_fit"):
        model.partial_fit(layout(X[:1]), model.classes_[:1])
    if hasattr(model, "summary") and shape[1] < 10:
        with suppress(ValueError):  # Not every penalty has one.
            model.summary(layout(X), y, **columns, **({"groups": np.arange(len(y)) % 9} if rng.random() < 0.5 else {}))


def cases(name, rng):
    """A model, and the type, layout and shape of its table."""
    kind = getattr(separatrix, name)
    variants = rehearsals.SETTINGS.get(name, [{}])
    for (dtype, layout), settings in zip(itertools.product(TYPES, LAYOUTS), itertools.cycle(variants)):
        yield kind(**settings), dtype, layout, SHAPES[rng.integers(len(SHAPES))]
    for (parameter, rule), value in itertools.product(kind._rules.items(), VALUES):
        if parameter not in LEFT_ALONE and rule.allows(value):
            model = kind(**variants[rng.integers(len(variants))]).set_params(**{parameter: value})
            yield model, rng.choice(TYPES[:2]), rng.choice([np.asarray, sp.csr_array]), (90, 6, rng.integers(2, 4))


def main(names):
    for rehearsal in rehearsals.rehearsals(names):
        rehearsals.rehearse(rehearsal)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(1)
    n_used = 0
    for case in (case for name in names for case in cases(name, rng)):
        missing = watching_compilations(lambda signature, _, case=case: print("Missing:", signature, "for", *case))
        with missing, suppress(ValueError, TypeError):  # A model may refuse three classes, or sparse rows.
            use(*case, rng)
            n_used += 1
    print(n_used)


if __name__ == "__main__":
    main(sys.argv[1:])
