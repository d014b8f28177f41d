"""The tables of benchmarks/everything.py: seeded, and of shapes and forms that users bring."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp


class Input(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    form: Callable[[Any], Any] = lambda X: X  # Applied last, after any change that suits X to a model.


def table(rows: int = 6000, columns: int = 30, classes: int = 2, shares: Any = None, signal: float = 1.0) -> Input:
    """Correlated columns, whose classes overlap and are not quite linear."""
    rng = np.random.default_rng(rows + columns + classes)
    y, rank = (
        rng.permutation(np.append(np.arange(2 * classes) % classes, rng.choice(classes, rows, p=shares))[:rows]),
        12,
    )
    hidden = rng.normal(size=(rows, rank)) + signal * rng.normal(size=(classes, rank))[y] * (0.3 + np.log(classes) / 6)
    hidden[:, 0] += signal * (y % 2) * (hidden[:, 1] ** 2 - 1) / 2
    X = hidden @ rng.normal(size=(rank, columns)) / 4
    X += 0.5 * rng.standard_normal(X.shape, np.float32)
    return Input(X, y)


def sparse() -> Input:
    rng = np.random.default_rng(0)
    chances = 1 / (np.arange(5000) + 20)
    entries = np.repeat(np.arange(6000), 40), rng.choice(5000, 240_000, p=chances / chances.sum())
    X = sp.csr_matrix((rng.random(240_000) / 3, entries), (6000, 5000))
    return Input(X, (X @ rng.normal(size=5000) * 2 + rng.logistic(size=6000) > 0).astype(int))


def duplicates() -> Input:
    X, y, *_ = table(400)
    copies = np.random.default_rng(0).integers(400, size=6000)
    return Input(X[copies], y[copies])


def frame() -> Input:
    """It is in column order, and its labels are text."""
    X, y, *_ = table()
    names = [f"column {j}" for j in range(X.shape[1])]
    return Input(X, np.array(["kept", "left"], object)[y], form=lambda X: pd.DataFrame(X, columns=names))


INPUTS: dict[str, Callable[[], Input]] = {
    "100 rows": lambda: table(100, 8),
    "6,000 rows": table,
    "200,000 rows": lambda: table(200_000, 20),
    "2 columns": lambda: table(columns=2),
    "200 × 10,000": lambda: table(200, 10_000),
    "10 classes": lambda: table(classes=10),
    "200 classes": lambda: table(classes=200),
    "rare classes": lambda: table(classes=4, shares=[0.9, 0.096, 0.002, 0.002]),
    "duplicate rows": duplicates,
    "pure noise": lambda: table(signal=0),
    "float32": lambda: table()._replace(form=lambda X: X.astype(np.float32)),
    "CSR": sparse,
    "pandas": frame,
    "weights": lambda: table()._replace(weights=np.random.default_rng(0).exponential(size=6000)),
}
