import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut

from separatrix import LinearSVC, LinearSVCCV, LogisticRegression, LogisticRegressionCV

CS = [1.0, 0.01, 100.0, 0.1]
WEIGHTS = np.arange(240) % 3 + 0.5


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"scoring": "accuracy"},
        {"scoring": "neg_log_loss", "class_weight": "balanced"},
        {"scoring": "roc_auc_ovr", "fit_intercept": False},
        {"scoring": "neg_log_loss", "refit": False},
    ],
    ids=str,
)
def test_logistic_paths_are_those_of_scikit_learn(draw, n_classes, options):
    X, y = draw(n_classes)
    y = np.unique(y, return_inverse=True)[1]
    options = {"Cs": CS, "l1_ratios": (0.0,), "use_legacy_attributes": False, "tol": 1e-10, "cv": 3} | options
    ours = LogisticRegressionCV(**options).fit(X, y, WEIGHTS)
    theirs = sklearn.linear_model.LogisticRegressionCV(solver="newton-cg", **options).fit(X, y, WEIGHTS)
    for name in "scores_", "coefs_paths_", "coef_", "intercept_", "C_", "Cs_", "l1_ratio_", "l1_ratios_":
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-4, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)


def assert_same_scores(ours, theirs, atol=1e-5):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=atol)


def spread_of_scores(model, X, y, sample_weight=None):
    return -model.decision_function(X).std()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_elastic_net_grid_agrees_with_cold_fits(draw, n_classes):
    X, y = draw(n_classes)
    search, groups = {"cv": GroupKFold(3), "scoring": "neg_log_loss"}, np.arange(len(y)) % 7
    ours = LogisticRegressionCV(Cs=CS, l1_ratios=[0.0, 0.5, 1.0], **search).fit(sp.csr_array(X), y, groups=groups)
    theirs = GridSearchCV(LogisticRegression(), {"C": CS, "l1_ratio": [0.0, 0.5, 1.0]}, **search)
    assert_same_scores(ours, theirs.fit(X, y, groups=groups), atol=2e-4)
    assert {"C": ours.C_, "l1_ratio": ours.l1_ratio_} == theirs.best_params_
    assert ours.certificate_.converged


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_weight": "balanced"},
        {"loss": "hinge"},
        {"penalty": "l1", "fit_intercept": False},
        {"multi_class": "crammer_singer"},
    ],
    ids=str,
)
def test_linear_svm_paths_agree_with_cold_fits(draw, n_classes, options):
    X, y = draw(n_classes)
    search, options = {"cv": 3, "scoring": spread_of_scores}, options | {"tol": 1e-9}
    ours = LinearSVCCV(Cs=CS, **search, **options).fit(X, y, WEIGHTS)
    theirs = GridSearchCV(LinearSVC(**options), {"C": CS}, **search).fit(X, y, sample_weight=WEIGHTS)
    assert_same_scores(ours, theirs, atol=2e-3)
    assert_allclose(ours.coef_, theirs.best_estimator_.coef_, atol=1e-4)


@pytest.mark.parametrize(("search", "plain"), [(LogisticRegressionCV, LogisticRegression), (LinearSVCCV, LinearSVC)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fold_may_lack_a_class(draw, search, plain, n_classes):
    X, y = draw(n_classes, 40)
    y[0] = "A"
    ours = search(Cs=[0.1, 10], cv=LeaveOneOut(), scoring="accuracy").fit(X, y)
    theirs = GridSearchCV(plain(), {"C": [0.1, 10]}, cv=LeaveOneOut()).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_allclose(ours.coef_, theirs.best_estimator_.coef_, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*stopped")  # In huge units rounding can defeat the proof, but not the fit.
@pytest.mark.parametrize(("n_classes", "unit"), [(2, 1.0), (2, 1e9), (2, 1e20), (3, 1.0)])
def test_every_fit_on_a_long_path_is_within_the_tolerance(draw, n_classes, unit):
    X, y = draw(n_classes, 3000)
    labels = np.unique(y, return_inverse=True)[1]
    separating = (labels == 0) & (np.arange(len(y)) < 12)
    X = np.column_stack([X * np.logspace(-2, 3, 6) + 50, X[:, 0] ** 2 * unit, separating, separating])
    folds = [(np.flatnonzero(np.arange(len(y)) % 3 != k), np.arange(k, len(y), 3)) for k in range(3)]
    model = LogisticRegressionCV(cv=folds).fit(X, y)
    for (train, _), path in zip(folds, model.coefs_paths_[:, 0], strict=True):
        for C, coef in zip(model.Cs_, path, strict=True):
            scores = X[train] @ coef[:, :-1].T + coef[:, -1]
            scores = np.hstack([0 * scores, scores]) if n_classes == 2 else scores
            losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(train)), labels[train]]
            best = LogisticRegression(C=C, tol=1e-10).fit(X[train], y[train]).certificate_.primal
            assert C * losses.sum() + np.square(coef[:, :-1]).sum() / 2 == pytest.approx(best, rel=1e-6)


def test_the_summary_is_that_of_the_chosen_model(draw):
    X, y = draw(2)
    model = LogisticRegressionCV(scoring="neg_log_loss").fit(X, y)
    assert_allclose(model.summary(X, y).std_err, LogisticRegression(C=model.C_).fit(X, y).summary(X, y).std_err, 1e-5)
