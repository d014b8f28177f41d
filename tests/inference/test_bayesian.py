import numpy as np
import pytest
import scipy.sparse as sp
from inference.problems import draw, log_likelihood, row_hessians, scores_of, with_ones
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import check_estimator

from separatrix import BayesianLogisticRegression, LogisticRegression


def mode(model):
    coef = np.column_stack([model.intercept_, model.coef_])
    return (coef if len(coef) == 1 else coef[1:] - coef[0]).ravel()


def prior(model):
    """Of the differences from the first class."""
    n_leads = len(model.classes_) - 1
    return model.C_ * np.kron(np.eye(n_leads) + (n_leads > 1), np.eye(model.n_features_in_))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_posterior_and_the_evidence_are_close_to_the_true_ones(n_classes):
    X, y = draw(n_classes)
    model, Z = BayesianLogisticRegression(C=0.7).fit(X, y), with_ones(X)
    assert_allclose(model.coef_, LogisticRegression(C=0.7).fit(X, y).coef_, rtol=1e-6)
    hessian, penalised = row_hessians(mode(model), Z).sum(axis=0), np.arange(mode(model).size) % 6 > 0
    hessian[np.ix_(penalised, penalised)] += np.linalg.inv(prior(model))
    assert_allclose(model.covariance_, np.linalg.inv(hessian), rtol=1e-6)
    assert_allclose(model.summary(X, y).covariance, model.covariance_, rtol=1e-6)

    laplace = multivariate_normal(mode(model), model.covariance_)
    draws = laplace.rvs(2000, random_state=0)
    joint = [log_likelihood(coef, Z, y) for coef in draws] + multivariate_normal(cov=prior(model)).logpdf(
        draws[:, penalised]
    )
    assert model.log_evidence_ == pytest.approx(logsumexp(joint - laplace.logpdf(draws), b=1 / 2000), abs=0.15)

    far = X[:30] * [4, 1, 30, 1, 1]
    averaged = np.mean([softmax(scores_of(coef, with_ones(far)), axis=1) for coef in draws], axis=0)
    plugged_in = softmax(scores_of(mode(model), with_ones(far)), axis=1)
    assert np.abs(model.predict_proba(far) - averaged).max() < min(0.05, np.abs(plugged_in - averaged).max() / 3)


def test_two_class_probabilities_are_bishops():
    (X, y), offset = draw(), np.linspace(-1, 1, 300)
    model, Z = BayesianLogisticRegression().fit(X, y, offset=offset), with_ones(X)
    log_odds = (Z @ mode(model) + offset) / np.sqrt(1 + np.pi / 8 * (Z @ model.covariance_ * Z).sum(axis=1))
    assert_allclose(model.decision_function(X, offset), log_odds, rtol=1e-8)
    assert_allclose(model.predict_proba(sp.csr_array(X), offset)[:, 1], expit(log_odds), rtol=1e-8)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_chosen_prior_has_the_most_evidence(n_classes, fit_intercept):
    X, y = draw(n_classes)
    X = np.column_stack([X, 1e4 * np.random.default_rng(1).normal(size=300)])  # Its own peak is at a tiny C.
    model = BayesianLogisticRegression(fit_intercept=fit_intercept).fit(X, y)
    for C in [model.C_ * 0.999, model.C_ * 1.001, *np.logspace(-12, 4, 17)]:
        other = BayesianLogisticRegression(C=C, fit_intercept=fit_intercept).fit(X, y)
        assert other.log_evidence_ <= model.log_evidence_


def test_separated_classes_and_pure_noise_get_sensible_priors():
    X, y = load_iris(return_X_y=True)
    for A in (X, X[:, 2:3]):
        assert BayesianLogisticRegression().fit(A, y == 0).predict_proba(A)[np.arange(150), (y == 0) * 1].mean() > 0.9
    for useless in (X[:, :1] * 0, np.arange(150.0)[:, None] % 5):
        assert_allclose(BayesianLogisticRegression().fit(useless, y).predict_proba(useless), 1 / 3, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_origin_changes_nothing_and_huge_rows_get_probabilities(n_classes):
    X, y = draw(n_classes)
    model, shift = BayesianLogisticRegression().fit(X, y), [0, 1e9, 0, 0, 0]
    moved = BayesianLogisticRegression().fit(X + shift, y)
    assert_allclose(moved.predict_proba(X + shift), model.predict_proba(X), atol=1e-6)
    assert_allclose(model.predict_proba(X * 1e250), model.predict_proba(X * 1e50), rtol=1e-9)


def test_it_is_a_scikit_learn_estimator():
    check_estimator(BayesianLogisticRegression(C=1.0), on_skip=None)
