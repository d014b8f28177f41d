import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.stats
import sklearn.linear_model
import statsmodels.api as sm
from linear.oracles import estimator, table
from sklearn.metrics import brier_score_loss

from separatrix import (
    BayesianLogisticRegression,
    BinaryRegression,
    LogisticRegression,
    LogisticRegressionCV,
    ProbitRegression,
    load,
    save,
)
from separatrix._math.losses import ComplementaryLogLog, Logistic, Probit

LINKS = sm.families.links


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_agrees_with_scikit_learn_and_has_its_zeros(n_classes, l1_ratio):
    X, y = table(0, 90, 8, n_classes, noise=2)
    settings = {"C": 0.1, "l1_ratio": l1_ratio, "class_weight": {0: 2.0, 1: 1.0}}
    ours = LogisticRegression(**settings).fit(X, y)
    theirs = sklearn.linear_model.LogisticRegression(solver="saga", tol=1e-12, max_iter=10**5, **settings).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize(
    ("link", "theirs"),
    [
        ("logit", LINKS.Logit()),
        ("probit", LINKS.Probit()),
        ("cloglog", LINKS.CLogLog()),
        ("cauchit", LINKS.Cauchy()),
        (scipy.stats.norm(), LINKS.Probit()),
        (scipy.stats.gumbel_r(), LINKS.LogLog()),
    ],
)
def test_maximum_likelihood_with_offsets_agrees_with_statsmodels(link, theirs):
    X, y = table(1, 200, noise=3)
    offset = np.random.default_rng(0).normal(size=len(y)) / 3
    model = BinaryRegression(link, C=np.inf).fit(X, y, offset=offset)
    fit = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(theirs), offset=offset).fit(tol=1e-14)
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), fit.params, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(X, offset=offset)[:, 1], fit.fittedvalues, atol=1e-6)
    np.testing.assert_array_equal(model.predict(X, offset=offset), fit.fittedvalues > 0.5)
    assert np.isnan(model.certificate_.gap) == (link not in ("logit", "probit", "cloglog"))


def test_a_softmax_offset_that_is_linear_moves_the_coefficients():
    X, y = table(1, 200, n_classes=3, noise=3)
    shift = np.array([[1.0, 0, 2], [-1, 1, 0], [0, -1, -2]])
    plain, offset = LogisticRegression(C=np.inf).fit(X, y), LogisticRegression(C=np.inf).fit(X, y, offset=X @ shift.T)
    np.testing.assert_allclose(offset.coef_ + shift, plain.coef_, atol=1e-8)


def test_an_offset_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match=r"offset has shape \(40,\)"):
        LogisticRegression().fit(*table(0, n_classes=3), offset=np.zeros(40))


def test_one_far_mislabelled_row_moves_probit_most_and_cauchit_least():
    x = np.linspace(-3, 3, 200)
    y = x + np.random.default_rng(0).logistic(size=200) / 2 > 0

    def kept(link):
        model = BinaryRegression(link, C=np.inf)
        clean = model.fit(x[:, None], y).coef_.item()
        return model.fit(np.append(x, 20)[:, None], np.append(y, False)).coef_.item() / clean

    assert kept("probit") < kept("logit") < kept("cauchit")


def test_a_distribution_with_bounded_support_gives_the_linear_probability_model():
    X, y = np.repeat([[0.0], [1.0]], 10, axis=0), np.repeat([0, 1, 0, 1], [8, 2, 3, 7])
    model = BinaryRegression(scipy.stats.uniform(), C=np.inf).fit(X, y)
    np.testing.assert_allclose(model.predict_proba([[0], [1], [5]])[:, 1], [0.2, 0.7, 1], atol=1e-7)


CDFS = {
    "logit": lambda z: 1 / (1 + mpmath.exp(-z)),
    "probit": mpmath.ncdf,
    "cloglog": lambda z: -mpmath.expm1(-mpmath.exp(z)),
    "cauchit": lambda z: 0.5 + mpmath.atan(z) / mpmath.pi,
}


@pytest.mark.parametrize("link", CDFS)
def test_log_probabilities_are_accurate_in_the_tails(link):
    model = BinaryRegression(link).fit(*table(0, n_columns=1))
    model.coef_, model.intercept_ = np.ones((1, 1)), np.zeros(1)
    scores = np.array([-2000, -40, -6, -0.5, 0, 0.5, 3, 5] + [30] * (link != "cloglog"))
    with mpmath.workdps(300):
        expected = [[float(mpmath.log1p(-p)), float(mpmath.log(p))] for p in map(CDFS[link], map(mpmath.mpf, scores))]
    np.testing.assert_allclose(model.predict_log_proba(scores[:, None]), expected, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize("sign", [-1.0, 1.0])
@pytest.mark.parametrize(
    ("link", "loss"), [("logit", Logistic()), ("probit", Probit()), ("cloglog", ComplementaryLogLog())]
)
def test_derivatives_are_accurate_and_slopes_log_concave(link, loss, sign):
    def exact(score):
        return -mpmath.log(CDFS[link](score) if sign > 0 else 1 - CDFS[link](score))

    scores = np.array([-20, -5, -1.4, -1.3, 0, 0.7, 3, 4.5])
    with mpmath.workdps(200):
        expected = np.array([list(mpmath.diffs(exact, mpmath.mpf(score), 2)) for score in scores], float).T
    values, slopes, bends = loss.derivatives(scores, sign)
    np.testing.assert_allclose([values, slopes, bends], expected, rtol=1e-9)
    assert (np.diff(bends / slopes) <= 1e-12).all()  # The certificate relies on it.


def test_more_than_two_classes_point_to_one_against_the_rest():
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        ProbitRegression().fit(*table(0, n_classes=3))


def test_a_warm_start_needs_fewer_steps():
    X, y = table(0, 3000, 20, noise=3)
    cold = LogisticRegression(C=2).fit(X, y)
    warm = LogisticRegression(warm_start=True).fit(X, y).set_params(C=2).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    assert warm.certificate_.primal == pytest.approx(cold.certificate_.primal, rel=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation_names_the_column(link):
    X, y = table(0, noise=5)
    X[:, 1] = y * 3 + np.linspace(0, 1, len(y))
    with pytest.raises(ValueError, match=r"separated by column 'b'.*finite C"):
        BinaryRegression(link, C=np.inf).fit(pd.DataFrame(X, columns=list("abc")), y)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["logistic", "probit", "cloglog", "softmax"])
def test_quasi_separation_names_every_level_that_has_one_class(loss, convert):
    X, y = table(0, 600, 2, 3 if loss == "softmax" else 2, noise=3)
    level = np.random.default_rng(0).integers(3, size=len(y))
    level[np.flatnonzero(y == 0)[:3]], level[np.flatnonzero(y == 1)[:1]] = 3, 4
    with pytest.raises(ValueError, match="separated by columns 5, 6,"):
        estimator(loss, C=np.inf).fit(convert(np.column_stack([X * 1e4, np.eye(5)[level]])), y)


@pytest.mark.parametrize("difference", [1, 1e-2, 1e-4])
@pytest.mark.parametrize("link", ["logit", "probit", "cauchit"])
def test_separation_by_a_copied_column_that_differs_in_one_row(link, difference):
    X, y = table(0, 4000, noise=2)
    copy = X[:, 0] + difference * (np.arange(len(y)) == 1)
    with pytest.raises(ValueError, match="separated by columns 0, 3,"):
        BinaryRegression(link, C=np.inf).fit(np.column_stack([X, copy]), y)


def test_separation_is_found_when_a_warm_start_has_hidden_it():
    X, y = table(0, 200, 2, noise=3)
    X = np.column_stack([X, np.arange(len(y)) != 1])
    model = LogisticRegression(warm_start=True).fit(X, y).set_params(C=np.inf)
    model.coef_[0, 2], model.intercept_[0] = -80, 80
    with pytest.raises(ValueError, match="separated by column 2,"):
        model.fit(X, y)


@pytest.mark.parametrize("shape", [(50, 400), (3000, 320)])
def test_separation_among_many_columns_is_found_despite_a_contradiction(shape):
    X, y = table(0, *shape, noise=30)
    X[1], X[:, 7] = X[0], np.arange(len(y)) == 5
    with pytest.raises(ValueError, match="separated by column"):
        LogisticRegression(C=np.inf).fit(X, y)


def test_nearly_separated_classes_have_an_optimum():
    x = np.concatenate([-np.arange(1, 16), np.arange(1, 16), [0.003, -0.002]])
    model = LogisticRegression(C=np.inf).fit(x[:, None], np.repeat([0, 1, 0, 1], [15, 15, 1, 1]))
    np.testing.assert_allclose(model.decision_function([[-1], [0.6]]), [-6.6808898967, 4.00321861662], atol=1e-6)


@pytest.mark.parametrize("far", [1e4, 1e9])
def test_one_far_row_on_its_own_side_is_not_separation(far):
    X, y = table(0, 100, 1, noise=0.5)
    plain = LogisticRegression(C=np.inf).fit(X, y)
    model = LogisticRegression(C=np.inf).fit(np.vstack([X, far * np.sign(plain.coef_)]), np.append(y, 1))
    np.testing.assert_allclose(model.coef_, plain.coef_, rtol=1e-6)


def test_dependent_columns_do_not_change_the_likelihood():
    X, y = table(0, 90, noise=3)
    X = np.column_stack([X, np.eye(3)[np.arange(90) % 3]])
    full, reduced = (LogisticRegression(C=np.inf).fit(A, y).decision_function(A) for A in (X, X[:, :-1]))
    np.testing.assert_allclose(full, reduced, atol=1e-8)


@pytest.mark.parametrize("decimals", [8, 9])
@pytest.mark.parametrize("link", ["logit", "cauchit"])
def test_a_rounded_sum_of_columns_is_fitted_promptly(link, decimals):
    X, y = table(0, 2000, noise=2)
    with_sum = np.column_stack([X, X.sum(axis=1).round(decimals)])
    model = BinaryRegression(link, C=np.inf, max_iter=5000).fit(with_sum, y)
    assert model.n_iter_.max() < 1000
    plain = BinaryRegression(link, C=np.inf).fit(X, y)
    assert 0 <= plain.certificate_.primal - model.certificate_.primal < 5  # Its rounding error is one more column.


def test_one_huge_column_in_a_wide_table_is_as_good_as_unpenalised():
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(100, 800)), rng.integers(5, size=100)
    large, huge = (LogisticRegression().fit(X * np.where(np.arange(800) == 5, unit, 1), y) for unit in (1e4, 1e10))
    assert huge.certificate_.converged
    assert huge.certificate_.primal == pytest.approx(large.certificate_.primal, rel=2e-6)


def test_the_lasso_is_the_same_in_units_too_small_for_single_precision():
    X, y = table(0, 2000, 60, noise=10)
    plain = LogisticRegression(l1_ratio=1, tol=1e-10).fit(X, y)
    tiny = LogisticRegression(l1_ratio=1, tol=1e-10, C=1e25).fit(X * 1e-25, y)
    np.testing.assert_allclose(tiny.coef_ * 1e-25, plain.coef_, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_brier_score_takes_held_out_rows_that_lack_a_class(n_classes):
    X, y = table(0, 60, 3, n_classes, noise=2)
    test = np.flatnonzero(y == 1)[:5]
    train = np.setdiff1d(np.arange(len(y)), test)
    search = LogisticRegressionCV(Cs=[1.0], cv=[(train, test)], scoring="neg_brier_score").fit(X, y)
    chances = LogisticRegression().fit(X[train], y[train]).predict_proba(X[test])
    expected = brier_score_loss(y[test], chances, labels=range(n_classes))
    np.testing.assert_allclose(-search.scores_.item(), expected, rtol=1e-3)


def test_the_information_of_very_many_columns_is_exact():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 1100)), np.arange(300) % 2
    model = BayesianLogisticRegression(C=0.01).fit(X, y)
    Z = np.column_stack([np.ones(300), X])
    chances = 1 / (1 + np.exp(-Z @ np.append(model.intercept_, model.coef_)))
    precision = Z.T * (chances * (1 - chances)) @ Z + np.diag(np.append(0, np.full(1100, 100)))
    np.testing.assert_allclose(model.covariance_ @ precision, np.eye(1101), atol=1e-8)


@pytest.mark.parametrize("kind", [LogisticRegression, ProbitRegression, BayesianLogisticRegression])
def test_a_model_that_was_fitted_with_an_offset_needs_one(kind, tmp_path):
    X, y = table(0)
    offset = np.linspace(-1, 1, len(y))
    save(kind().fit(X, y, offset=offset), tmp_path / "offset.model")
    model = load(tmp_path / "offset.model")
    for method in (model.predict, model.predict_proba, model.decision_function, model.distance):
        assert len(method(X, offset=offset)) == len(y)
        with pytest.raises(ValueError, match="fitted with an offset"):
            method(X)
    assert len(model.fit(X, y).predict(X)) == len(y)


def test_a_median_that_misses_zero_by_rounding_error_counts_as_zero():
    X, y = table(0)
    model = BinaryRegression(scipy.stats.t(4, loc=1e-16)).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)


def test_a_rare_word_of_one_class_is_found_among_many_sparse_columns():
    rng = np.random.default_rng(0)
    X, y = (rng.random((4000, 330)) < 0.03) * 1.0, rng.integers(2, size=4000)
    LogisticRegression(C=np.inf).fit(sp.csr_array(X), y)
    X[y == 0, 17] = 0
    with pytest.raises(ValueError, match="separated by column 17,"):
        LogisticRegression(C=np.inf).fit(sp.csr_array(X), y)
