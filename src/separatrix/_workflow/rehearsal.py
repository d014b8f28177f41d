"""Fits to made-up tables, which leave a model's compiled loops in the cache."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import scipy.sparse as sp

from separatrix._tables.frames import as_table
from separatrix._tables.labels import Examples, examples_of
from separatrix._tables.svmlight import SparseTable
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.recipes import begin_fitting, new_estimator

_QUICK_SETTINGS: dict[str, dict[str, float]] = {"perceptron": {"max_iter": 2}, "nu-svm": {"nu": 0.25}}


def rehearse(name: str) -> None:
    takes_many = new_estimator(name, {}).__sklearn_tags__().classifier_tags.multi_class
    settings = _QUICK_SETTINGS.get(name, {})
    for n_classes in (2, 3) if takes_many else (2,):
        for examples in _tables(n_classes):
            predictor = Predictor(begin_fitting(name, examples, settings).finish())
            predictor.predict(examples.X, scores=not predictor.has_probabilities())
            predictor.predict(examples.X, probabilities=predictor.has_probabilities())


def _tables(n_classes: int) -> Iterator[Examples]:
    """The engines choose their loops by a table's length, its width and its share of zeros."""
    rng = np.random.default_rng(0)
    for n_rows, n_numbers, n_levels in [(60, 4, 1), (600, 80, 1), (30_000 if n_classes == 2 else 3_000, 4, 60)]:
        y = np.arange(n_rows) % n_classes
        numbers = rng.normal(size=(n_rows, n_numbers)) + 2 * y[:, None]
        kinds = pl.Series("kind", rng.integers(n_levels, size=n_rows).astype(str), pl.Categorical)
        yield examples_of(as_table(pl.DataFrame(numbers, orient="row").with_columns(kinds, y=y)), "y")
    for n_rows, n_columns in [(60, 8), (1_500, 300)]:
        y = np.arange(n_rows) % n_classes
        counts = rng.poisson(4 / n_columns + 6 * (np.arange(n_columns) == y[:, None]))
        yield examples_of(SparseTable(sp.csr_matrix(counts, dtype=np.float64), y, 1), None)
