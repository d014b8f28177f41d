import numpy as np
import pytest
import scipy.sparse as sp
from linear.oracles import objective, table

import separatrix as sx
from separatrix._solvers.newton import path as paths


@pytest.mark.parametrize(
    ("shape", "l1_ratio", "convert"),
    [
        ((200, 6, 2), 1, np.asarray),
        ((200, 6, 3), 0, np.asarray),
        ((60, 2500, 2), 1, np.asarray),
        ((45, 2500, 3), 0.5, sp.csr_array),
    ],
)
def test_each_step_is_the_fit_at_its_C(shape, l1_ratio, convert, monkeypatch):
    monkeypatch.setattr(paths, "_LEAST_CANDIDATES", 1)  # So that screening misses columns, and has to go back.
    X, y = table(0, *shape, noise=6)
    weights = np.arange(len(y)) % 5
    path = sx.logistic_path(convert(X), y, 14, l1_ratio, sample_weight=weights)
    loss = "logistic" if shape[2] == 2 else "softmax"
    for k in (1, 6, 13):
        proof, C = path.certificates[k], path.Cs[k]
        alone = sx.LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y, weights).certificate_
        assert proof.primal == pytest.approx(
            objective(loss, X, y, path.coefs[k], path.intercepts[k], C, l1_ratio, weights)
        )
        assert max(proof.dual, alone.dual) <= min(proof.primal, alone.primal) * (1 + 1e-12)
    assert all(proof.gap <= 1e-6 for proof in path.certificates)


@pytest.mark.parametrize("n_columns", [6, 2500])
def test_a_counted_path_starts_where_the_first_penalised_column_enters(n_columns):
    X, y = table(0, 80, n_columns, noise=6)
    weights = np.append(0, np.linspace(0.5, 2, n_columns - 1))
    first = sx.logistic_path(X, y, 1, penalty_weights=weights).Cs[0]
    path = sx.logistic_path(X, y, [1.001 * first, 0.999 * first], penalty_weights=weights)
    assert np.count_nonzero(path.coefs, axis=(1, 2)).tolist() == [2, 1]


def test_the_picture_names_the_columns_in_the_order_in_which_they_enter():
    from separatrix import plot

    X, y = table(0, 200, 12, noise=3)
    path = sx.logistic_path(X, y, 30)
    ax = plot.coefficient_path(path)
    assert len(ax.lines) == np.count_nonzero(path.coefs.any(axis=0))
    assert ax.get_legend().get_texts()[0].get_text() == f"x{np.abs(path.coefs[1]).argmax()}"


@pytest.mark.parametrize("Cs", [0, [], [1, -1], "many"])
def test_bad_Cs_are_refused(Cs):
    with pytest.raises(ValueError, match="'Cs' must be"):
        sx.logistic_path(*table(0), Cs)
