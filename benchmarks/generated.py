"""Seeded tables of shapes that the real ones lack. `load(name)` gives X, y, X_test, y_test."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer


def binary_columns(rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Like DNA splice sites: 80 positions of four letters, one-hot, with a motif for each class."""
    y = rng.choice(3, 4000, p=[0.25, 0.25, 0.5])
    odds = np.exp(rng.normal(size=(3, 80, 4)) * rng.choice([0.05, 0.9], size=(1, 80, 1), p=[0.8, 0.2]))
    letters = (np.log(odds)[y] + rng.gumbel(size=(len(y), 80, 4))).argmax(axis=2)
    return np.eye(4)[letters][:, :, :3].reshape(len(y), -1), y


def long_documents(rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """tf-idf rows of long texts with Zipfian words, on four topics."""
    words, y = 40_000, rng.integers(4, size=2000)
    topics = np.exp(0.35 * rng.normal(size=(4, words))) / (np.arange(words) + 10)
    cumulative = np.cumsum(topics, axis=1) / topics.sum(axis=1, keepdims=True)
    lengths = np.clip(rng.lognormal(6.5, 0.6, len(y)), 50, 6000).astype(int)
    columns = np.concatenate([np.searchsorted(cumulative[k], rng.random(n)) for k, n in zip(y, lengths, strict=True)])
    counts = sp.csr_matrix((np.ones(len(columns)), (np.repeat(np.arange(len(y)), lengths), columns)), (len(y), words))
    return TfidfTransformer().fit_transform(counts), y


def rare_classes(rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Seven classes, the smallest of about ten rows, in nine standardised heavy-tailed columns."""
    y = rng.permutation(np.repeat(np.arange(7), [45_000, 9000, 3300, 170, 50, 14, 13]))
    X = 2.5 * rng.normal(size=(7, 9))[y] + rng.standard_t(2.2, size=(len(y), 9))
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def wide_dense(rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """5,000 correlated columns."""
    hidden = rng.normal(size=(5000, 40))
    X = (hidden @ rng.normal(size=(40, 5000)) / 6 + rng.normal(size=(5000, 5000))) / 1.45
    return X, (hidden[:, 0] + hidden[:, 1] * hidden[:, 2] / 2 + rng.logistic(size=5000) / 4 > 0).astype(int)


def noisy_waves(rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Twenty dense columns, a curved boundary and noisy labels."""
    X = rng.normal(size=(12_500, 20))
    score = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3:].sum(axis=1) / 4
    return X, (score + rng.logistic(size=len(X)) / 3 > 0).astype(int)


def digits(rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Real, and comes with scikit-learn."""
    X, y = load_digits(return_X_y=True)
    order = rng.permutation(len(y))
    return X[order] / 16, y[order]


def embeddings(rows: int, columns: int, classes: int, is_normalised: bool) -> tuple[np.ndarray, ...]:
    """X, y and X_test. Like a network's: a shared offset, and overlapping classes in directions of falling spread."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(rows) % classes)
    labels = np.append(y, y[:300])
    hidden = rng.normal(size=(classes, 64))[labels] + 1.5 * rng.normal(size=(len(labels), 64))
    hidden /= np.sqrt(4 + np.arange(64))
    X = hidden @ rng.normal(size=(64, columns)) / 3 + 0.4 * rng.normal(size=(len(labels), columns))
    X += rng.normal(size=columns)
    X = (X / np.linalg.norm(X, axis=1, keepdims=True) if is_normalised else X).astype(np.float32)
    return X[:rows], y, X[rows:]


# Rows, columns, classes, and whether the rows have unit length.
EMBEDDINGS = [(8000, 768, 10, True), (6000, 1536, 50, False), (4000, 4096, 20, True), (3000, 768, 1000, False)]


def all_embeddings() -> Iterator[tuple[str, tuple[np.ndarray, ...]]]:
    for rows, columns, classes, is_normalised in EMBEDDINGS:
        name = f"{rows:,} × {columns:,}, {classes:,} classes, {'normalised' if is_normalised else 'raw'}"
        yield name, embeddings(rows, columns, classes, is_normalised)


TABLES = {
    table.__name__.replace("_", "-"): table
    for table in (binary_columns, long_documents, rare_classes, wide_dense, noisy_waves, digits)
}


def load(name: str) -> tuple[Any, np.ndarray, Any, np.ndarray]:
    X, y = TABLES[name](np.random.default_rng(0))
    cut = len(y) // 5
    return X[cut:], y[cut:], X[:cut], y[:cut]
