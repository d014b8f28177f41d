import numpy as np
import pytest


@pytest.fixture
def blobs():
    """Overlapping classes of unequal size, in correlated columns."""

    def make(n=240, d=5, classes=3, seed=0):
        rng = np.random.default_rng(seed)
        y = np.concatenate([np.arange(classes), rng.choice(classes, n - classes, p=rng.dirichlet([9] * classes))])
        mixing = np.eye(d) + rng.normal(size=(d, d)) / (2 * np.sqrt(d))
        return (rng.normal(size=(n, d)) * (1 + y[:, None] / 4) + rng.normal(size=(classes, d))[y]) @ mixing, y

    return make
