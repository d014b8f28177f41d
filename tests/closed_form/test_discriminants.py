import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn import discriminant_analysis as peer
from sklearn.covariance import OAS
from sklearn.datasets import load_breast_cancer, load_iris

from separatrix import LinearDiscriminantAnalysis as LDA
from separatrix import QuadraticDiscriminantAnalysis as QDA


def scatters(X, y):
    within = sum(np.cov(X[y == k].T, bias=True) * np.sum(y == k) for k in np.unique(y))
    return within, np.cov(X.T, bias=True) * len(y) - within


def unit(vector):
    return np.ravel(vector) / np.linalg.norm(vector)


@pytest.mark.parametrize("kind", [LDA, QDA])
@pytest.mark.parametrize(("d", "classes"), [(3, 2), (13, 4)])
def test_the_posterior_is_bayes_rule(kind, d, classes, blobs):
    X, y = blobs(d=d, classes=classes)
    priors, pooled = softmax(np.arange(classes)), scatters(X, y)[0] / len(y)
    covariances = [pooled if kind is LDA else np.cov(X[y == k].T, bias=True) for k in range(classes)]
    densities = [multivariate_normal(X[y == k].mean(axis=0), c).logpdf(X) for k, c in enumerate(covariances)]
    joint, model = np.transpose(densities) + np.log(priors), kind(priors=priors).fit(X, y)
    assert_allclose(model.predict_proba(X), softmax(joint, axis=1), atol=1e-10)
    assert_allclose(model.score_samples(X), logsumexp(joint, axis=1))


def test_priors_move_the_intercepts_and_nothing_else(blobs):
    X, y = blobs()
    plain, skewed = LDA().fit(X, y), LDA(priors=[0.7, 0.2, 0.1]).fit(X, y)
    assert_array_equal(skewed.coef_, plain.coef_)
    assert_array_equal(skewed.transform(X), plain.transform(X))
    assert_allclose(skewed.intercept_ - plain.intercept_, np.log(skewed.priors_ / plain.priors_))


def test_fishers_direction_is_that_of_least_squares(blobs):
    X, y = blobs(classes=2)
    model, (n1, n2) = LDA().fit(X, y), np.bincount(y)
    direction = unit(np.linalg.solve(scatters(X, y)[0], X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)))
    *w, b = np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), np.where(y == 0, len(y) / n1, -len(y) / n2))[0]
    assert_allclose(unit(model.coef_), direction)
    assert_allclose(abs(unit(model.scalings_) @ direction), 1)
    assert_allclose(unit(w), -direction)
    assert_allclose(b, -X.mean(axis=0) @ w)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_no_projection_has_a_larger_criterion(rank, blobs):
    X, y = blobs(classes=4)
    (within, between), rng = scatters(X, y), np.random.default_rng(0)

    def criterion(W):
        return np.trace(np.linalg.solve(W.T @ within @ W, W.T @ between @ W))

    model = LDA(n_components=rank).fit(X, y)
    W = model.scalings_[:, :rank]
    assert_allclose(model.transform(X), (X - X.mean(axis=0)) @ W, atol=1e-12)
    assert_allclose(W.T @ within @ W / len(y), np.eye(rank), atol=1e-12)
    assert all(criterion(W + size * rng.normal(size=W.shape)) < criterion(W) for size in np.logspace(-3, 1, 200))


def test_iris_gives_fishers_result():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = LDA().set_output(transform="pandas").fit(X, y)
    assert_allclose(model.explained_variance_ratio_, [0.991212605, 0.008787395], atol=1e-8)
    assert model.score(X, y) == 0.98
    assert list(model.transform(X)) == ["lineardiscriminantanalysis0", "lineardiscriminantanalysis1"]


def test_moving_by_the_distance_lands_on_the_boundary(blobs):
    X, y = blobs(classes=2)
    model = LDA().fit(X, y)
    assert_allclose(model.decision_function(X - model.distance(X)[:, None] * unit(model.coef_)), 0, atol=1e-10)


@pytest.mark.parametrize("kind", [LDA, QDA])
@pytest.mark.parametrize("parameters", [{"shrinkage": 0.2}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()}])
def test_shrinkage_is_that_of_scikit_learn(kind, parameters, blobs):
    X, y = blobs(60, 9)
    theirs = getattr(peer, kind.__name__)(solver="eigen", **parameters).fit(X, y)
    assert_allclose(kind(**parameters).fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-10)


def test_a_covariance_estimator_needs_only_fit_and_covariance(blobs):
    class Plain:
        def fit(self, X):
            self.covariance_ = np.cov(X.T, bias=True)

    X, y = blobs()
    assert_allclose(QDA(covariance_estimator=Plain()).fit(X, y).predict_proba(X), QDA().fit(X, y).predict_proba(X))


def test_reg_param_is_that_of_scikit_learn(blobs):
    X, y = blobs()
    ours, theirs = QDA(reg_param=0.3).fit(X, y), peer.QuadraticDiscriminantAnalysis(reg_param=0.3).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert_allclose(ours.scalings_, theirs.scalings_)


@pytest.mark.parametrize("shrinkage", [None, 0.3, "auto"])
def test_more_columns_than_rows_need_no_covariance(shrinkage, blobs):
    X, y = blobs(60, 210)
    weights = np.arange(40) % 3 + 1
    wide, full = (LDA(shrinkage=shrinkage, store_covariance=s).fit(X[:40], y[:40], weights) for s in (False, True))
    assert not hasattr(wide, "covariance_")
    assert_allclose(wide.decision_function(X), full.decision_function(X), rtol=1e-6)
    assert_allclose(wide.transform(X), full.transform(X), rtol=1e-6)


def test_a_column_that_is_constant_within_each_class_decides(blobs):
    X, y = blobs(d=2, classes=2)
    X[:, 0] = 1e-6 * y
    assert LDA().fit(X, y).score(X, y) == QDA().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_dependent_columns_change_nothing(kind, blobs):
    X, y = blobs()
    padded = np.column_stack([X, X[:, 0] - 2 * X[:, 3], X[:, 1]])
    assert_allclose(kind().fit(padded, y).predict_proba(padded), kind().fit(X, y).predict_proba(X), atol=1e-6)


def test_qda_fits_breast_cancer_and_classes_of_one_row():
    X, y = load_breast_cancer(return_X_y=True)
    assert QDA().fit(X, y).score(X, y) > 0.97
    y[0] = 2
    assert QDA().fit(X, y).predict(X[:1]) == [2]


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_refusals_name_their_cause(kind, blobs):
    with pytest.raises(ValueError, match="limit is 2 GiB"):
        kind().fit(sp.eye_array(4, 100_000, format="csr"), [0, 0, 1, 1])
    with pytest.raises(ValueError, match="Ledoit-Wolf"):
        kind(shrinkage="auto").partial_fit(*blobs(), classes=[0, 1, 2])
