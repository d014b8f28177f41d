"""Seeded tables of the kinds that strain floating point. Each is `X, y, weights`."""

import numpy as np


def paired_timestamps(rng, hidden):
    """Only the difference of two large columns tells the class."""
    start = np.round(10.0 ** rng.choice([0, 3]) * (1.7e9 + rng.uniform(0, 3e7, len(hidden))))
    return np.c_[start, start + np.round(30 * np.exp(hidden[:, 0] / 2)), hidden[:, 1:]]


def totals(rng, hidden):
    amounts = np.round(np.exp(hidden) * 10.0 ** rng.integers(2, 7), 2)
    return np.c_[amounts, amounts[:, :2].sum(axis=1), np.round(1.19 * amounts.sum(axis=1), 2)]


def heavy_tails(rng, hidden):
    return np.c_[np.exp(3 * hidden[:, :2]), hidden[:, 2:] / np.abs(rng.normal(size=hidden[:, 2:].shape))]


def mixed_units(rng, hidden):
    return hidden * 10.0 ** rng.uniform(-6, 8, hidden.shape[1]) + rng.choice([0, 2000], hidden.shape[1])


def rare_large_values(rng, hidden):
    width = 40
    rare = np.zeros((len(hidden), width))
    columns = rng.integers(width, size=len(hidden))
    rare[np.arange(len(hidden)), columns] = np.round(1e8 * rng.uniform(0.5, 1, width))[columns]
    return np.c_[hidden, rare]


def conflicting_duplicates(rng, hidden):
    return np.round(hidden[:, :3]) * [1, 10, 1000]


def skewed_weights(rng, hidden):
    return hidden * [1, 5, 50, 0.1]


KINDS = {
    kind.__name__: kind
    for kind in (
        paired_timestamps,
        totals,
        heavy_tails,
        mixed_units,
        rare_large_values,
        conflicting_duplicates,
        skewed_weights,
    )
}


def hard_table(kind, n_rows, n_classes, seed):
    rng = np.random.default_rng([seed, n_rows])
    hidden = rng.normal(size=(n_rows, 4))
    scores = 1.5 * hidden @ rng.normal(size=(4, n_classes)) + 2 * hidden[:, :1] * np.arange(n_classes)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[: 10 * n_classes] = np.arange(10 * n_classes) % n_classes
    weights = np.exp(3 * rng.normal(size=n_rows)) if kind == "skewed_weights" else np.ones(n_rows)
    return KINDS[kind](rng, hidden), y, weights
