import numpy as np
import pytest
import scipy.sparse as sp
from inference.problems import draw, firth_objective, log_likelihood, maximise, with_ones
from numpy.testing import assert_allclose
from scipy.stats import chi2
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning

from separatrix import LogisticRegression


def firth(**parameters):
    return LogisticRegression(C=np.inf, firth=True, **parameters)


def separated(n_classes):
    X = np.random.default_rng(0).normal(size=(24, 2))
    return X, np.argsort(np.argsort(X[:, 0])) * n_classes // 24


@pytest.mark.parametrize("counts", [[[5, 0], [2, 7]], [[1, 0], [0, 1]], [[900, 0], [0, 1]], [[4, 0, 1], [0, 3, 9]]])
def test_in_a_contingency_table_it_adds_a_half_to_each_cell(counts):
    counts = np.array(counts)
    x, y = np.indices(counts.shape).reshape(2, -1)
    model = firth().fit(x[:, None], y, counts.ravel())
    assert_allclose(model.predict_proba([[0], [1]]), (counts + 0.5) / (counts + 0.5).sum(1, keepdims=True), rtol=1e-8)
    assert model.certificate_.converged
    assert np.isnan([model.certificate_.gap, model.certificate_.dual]).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_maximises_the_penalised_likelihood_of_separated_classes(n_classes):
    X, y = separated(n_classes)
    offset = np.cos(np.arange(24.0 * n_classes)).reshape(24, -1) * (np.arange(n_classes) > 0)
    given, Z = offset[:, 1] if n_classes == 2 else offset, with_ones(X)
    model = firth().fit(X, y, offset=given)
    summary = model.summary(X, y, offset=given)
    coef, value = maximise(lambda coef: firth_objective(coef, Z, y, offset[:, 1:]), np.zeros(summary.coef.size))
    assert_allclose(summary.coef.ravel(), coef, atol=1e-5)
    assert model.certificate_.primal == pytest.approx(-value)
    null = maximise(lambda b: firth_objective(np.kron(b, [1, 0, 0]), Z, y, offset[:, 1:]), np.zeros(n_classes - 1))[1]
    assert summary.lr_statistic == pytest.approx(2 * (value - null))


@pytest.mark.parametrize(("penalised", "n_classes"), [(True, 2), (True, 3), (False, 2)])
def test_profile_limits_and_tests_are_where_the_likelihood_says(penalised, n_classes):
    X, y = separated(n_classes) if penalised else draw(n_rows=60)
    X, objective = X[:, :2] / X[:, :2].std(axis=0), firth_objective if penalised else log_likelihood
    summary = LogisticRegression(C=np.inf, firth=penalised).fit(X, y).summary(X, y, level=0.9, intervals="profile")
    Z, coef, limits = with_ones(X), summary.coef.ravel(), summary.conf_int.reshape(-1, 2)

    def statistic(j, value):
        # There may be several peaks. With three classes, the highest may sharpen only the first boundary.
        first_boundary = np.tile([*coef[:2], 0], n_classes - 1) / coef[1]
        starts = [
            coef,
            coef * np.insert([8, -4], j, 1) if n_classes == 2 else coef + (value - coef[j]) * first_boundary,
        ]
        peaks = (maximise(lambda rest: objective(np.insert(rest, j, value), Z, y), np.delete(s, j)) for s in starts)
        return 2 * (objective(coef, Z, y) - max(height for _, height in peaks))

    assert ((limits[:, 0] < coef) & (coef < limits[:, 1])).all()
    for j in range(3) if n_classes == 2 else [4]:
        assert [statistic(j, limit) for limit in limits[j]] == pytest.approx([chi2.ppf(0.9, 1)] * 2, rel=1e-5)
        assert summary.p_value.flat[j] == pytest.approx(chi2.sf(statistic(j, 0), 1), rel=1e-4)


def test_weights_storage_units_and_dependent_columns_change_no_probability():
    (X, y), weights = draw(3, 40), np.arange(40) % 3
    expected = firth().fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X)
    for A in (sp.csr_array(X), X * [1e-8, 1e8, 1e4, 1, 1] + [0, 0, 1e9, 0, 0], np.column_stack([X, 1 - X[:, 3]])):
        model = firth().fit(A, y, weights)
        assert_allclose(model.predict_proba(A), expected, atol=1e-7)
    assert np.isnan(model.summary(A, y, weights).coef[:, -1]).all()


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_real_separated_tables_converge(load):
    X, y = load(return_X_y=True)
    with pytest.raises(ValueError, match="firth=True"):
        LogisticRegression(C=np.inf).fit(X, y)
    model = firth().fit(X, y)
    assert model.score(X, y) > 0.97
    assert np.isfinite(model.summary(X, y).conf_int).all()


def test_more_columns_than_rows_fit_each_row_with_three_quarters():
    X, y = np.random.default_rng(0).normal(size=(6, 20)), np.arange(6) % 2
    assert_allclose(firth().fit(X, y).predict_proba(X)[:, 1], 0.25 + y / 2, rtol=1e-6)


def test_it_does_not_mix_with_a_finite_C_and_warns_when_stopped():
    with pytest.raises(ValueError, match="C=inf"):
        LogisticRegression(firth=True).fit(*separated(2))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        firth(max_iter=1).fit(*separated(2))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_jackknife_is_refused_where_one_row_determines_a_coefficient(n_classes):
    X, y = draw(n_classes, 50)
    X[:, 4] = np.arange(50) == 7
    with pytest.raises(ValueError, match="one row alone"):
        firth().fit(X, y).summary(X, y, cov="HC3")


def test_a_difference_that_the_information_cannot_hold_is_refused_only_if_it_matters():
    rng = np.random.default_rng(0)
    start, duration = np.round(1.7e12 + rng.uniform(0, 3e10, 400)), rng.integers(100, size=400)
    X = np.c_[start, start + duration]
    with pytest.raises(ValueError, match="difference between column 1"):
        firth().fit(X, duration + 20 * rng.logistic(size=400) > 50)
    assert firth().fit(X, rng.random(400) < 0.5).coef_[0, 1] == 0
