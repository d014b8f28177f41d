import numpy as np
import pytest
from sklearn.datasets import make_classification


@pytest.fixture
def draw():
    """Overlapping classes of unequal sizes, with some rows repeated, and labels that are words."""

    def draw(n_classes, n_rows=240, seed=0):
        shares = np.arange(2, n_classes + 2) / np.arange(2, n_classes + 2).sum()
        X, y = make_classification(
            n_rows, 6, n_informative=5, n_redundant=0, n_classes=n_classes, weights=list(shares), random_state=seed
        )
        X[-20:], y[-15:] = X[:20], y[5:20]
        return X, np.array(list("dcbaefgh"))[y]

    return draw
