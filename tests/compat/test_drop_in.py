"""Code that was written for scikit-learn runs with nothing changed but its imports."""

import importlib
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.discriminant_analysis
import sklearn.linear_model
import sklearn.svm
from onnxruntime import InferenceSession
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import separatrix as sx

X, y = scale(load_wine().data), load_wine().target
LINEAR = [
    sx.LogisticRegression(),
    sx.LogisticRegressionCV(Cs=2, cv=2),
    sx.BayesianLogisticRegression(C=1.0),
    sx.ProbitRegression(),
    sx.LinearSVC(),
    sx.RidgeClassifier(),
    sx.RidgeClassifierCV(),
    sx.LinearDiscriminantAnalysis(),
    sx.Perceptron(),
    sx.SGDClassifier(random_state=0),
]


@pytest.mark.parametrize(
    ("named", "plain"),
    [
        ({"penalty": "l2"}, {}),
        ({"penalty": "l1", "solver": "liblinear", "n_jobs": -1}, {"l1_ratio": 1}),
        ({"penalty": "l1", "l1_ratio": None}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": None, "firth": True}, {"C": np.inf, "firth": True}),
    ],
)
def test_a_named_penalty_is_the_one_in_numbers(named, plain):
    rows, labels = X[:, :2], y == 0
    with warnings.catch_warnings(action="error"):
        model = clone(sx.LogisticRegression(**named)).fit(rows, labels)
    expected = sx.LogisticRegression(**plain).fit(rows, labels)
    np.testing.assert_array_equal(model.coef_, expected.coef_)
    if not plain.get("l1_ratio"):
        assert str(model.summary(rows, labels)) == str(expected.summary(rows, labels))


@pytest.mark.parametrize(
    ("named", "plain"),
    [
        ({"penalty": "l2", "l1_ratio": 1}, {}),
        ({"penalty": "l1", "l1_ratio": 0.0}, {"l1_ratio": 1}),
        ({"penalty": None, "C": 0.1}, {"C": np.inf}),
    ],
)
def test_a_named_penalty_overrides_the_numbers_with_a_warning(named, plain):
    with pytest.warns(UserWarning, match="ignore"):
        model = sx.LogisticRegression(**named).fit(X[:, :2], y)
    np.testing.assert_array_equal(model.coef_, sx.LogisticRegression(**plain).fit(X[:, :2], y).coef_)


@pytest.mark.parametrize("labels", [y, y == 1], ids=["three", "two"])
def test_the_old_layout_of_a_searchs_attributes(labels, tmp_path):
    options = {"Cs": [0.01, 0.1, 1], "cv": 2, "scoring": "neg_log_loss", "tol": 1e-10, "use_legacy_attributes": True}
    model = sx.LogisticRegressionCV(**options).fit(X, labels)
    path = sx.LogisticRegressionCV(**options | {"use_legacy_attributes": False}).fit(X, labels)
    expected = {"C_": np.full(len(model.coef_), path.C_), "l1_ratio_": np.zeros(len(model.coef_))}
    sx.save(model, tmp_path / "model")
    for found in model, sx.load(tmp_path / "model"):
        for name, value in expected.items():
            np.testing.assert_array_equal(getattr(found, name), value, strict=True)
        assert found.n_iter_.shape == (1, 2, 3)
        assert found.best_estimator_.C == path.C_
        for k, label in enumerate(model.classes_[-len(model.coef_) :]):
            np.testing.assert_array_equal(found.scores_[label], path.scores_[:, 0])
            np.testing.assert_array_equal(found.coefs_paths_[label], path.coefs_paths_[:, 0, :, k])
    assert model.set_params(l1_ratios=[0]).fit(X, labels).scores_[1].shape == (2, 3, 1)


def test_a_sparsified_model_predicts_the_same():
    model = sx.LogisticRegression("l1").fit(X, y)
    coef, expected = model.coef_, model.predict_proba(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef)
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    np.testing.assert_array_equal(model.densify().coef_, coef)


def test_penalties_in_searches():
    grid = GridSearchCV(sx.LogisticRegression(C=0.02), {"penalty": ["l1", "l2"]}, cv=2).fit(X, y)
    assert grid.best_params_ == {"penalty": "l2"}
    expected = sx.LogisticRegressionCV(Cs=[0.1, 1], cv=2, l1_ratios=[1]).fit(X, y)
    with pytest.warns(UserWarning, match="ignores l1_ratios"):
        search = sx.LogisticRegressionCV(Cs=[0.1, 1], cv=2, l1_ratios=[0.5], penalty="l1").fit(X, y)
    np.testing.assert_array_equal(search.coef_, expected.coef_)
    assert np.inf == sx.LogisticRegressionCV(penalty=None, cv=2).fit(X[:, :1], y).C_


@pytest.mark.parametrize("kind", LINEAR, ids=lambda model: type(model).__name__)
def test_coefficients_set_by_hand(kind):
    model = clone(kind)
    model.coef_, model.intercept_, model.classes_ = [[2, -1]], 1, ["no", "yes"]
    assert model.decision_function([[1.0, 1.0], [0.0, 3.0]]) == pytest.approx([2, -2])
    assert model.predict(np.array([[1.0, 1.0], [0.0, 3.0]])).tolist() == ["yes", "no"]
    with pytest.raises(ValueError, match="2 columns"):
        model.predict(np.ones((1, 3)))
    model.classes_ = np.arange(3)
    with pytest.raises(ValueError, match="3 classes"):
        model.predict(np.ones((1, 2)))


@pytest.mark.parametrize("kind", [*LINEAR, sx.SVC(kernel="linear")], ids=lambda model: type(model).__name__)
def test_coefficients_changed_in_place(kind):
    model = clone(kind).fit(X, y == 0)
    before = model.predict(X)
    model.coef_[:] *= -1
    model.intercept_[:] *= -1
    np.testing.assert_array_equal(model.predict(X), ~before)
    model.classes_ = np.array(["a", "b"])
    np.testing.assert_array_equal(model.predict(X), np.where(before, "a", "b"))


def test_probabilities_and_further_fits_from_coefficients_set_by_hand():
    start = np.random.default_rng(0).normal(size=(3, 13))
    ours = sx.LogisticRegression(warm_start=True), sx.Perceptron(shuffle=False)
    theirs = sklearn.linear_model.Perceptron(shuffle=False)
    for model in (*ours, theirs):
        model.coef_, model.intercept_, model.classes_ = start.copy(), np.zeros(3), np.arange(3)
    session = InferenceSession(sx.to_onnx(ours[0]).SerializeToString())
    assert session.run(["probabilities"], {"X": X})[0] == pytest.approx(softmax(X @ start.T, axis=1))
    ours[0].coef_ = sp.csr_matrix(start)
    assert ours[0].predict_proba(X) == pytest.approx(softmax(X @ start.T, axis=1))
    assert ours[0].fit(X, y).certificate_.converged
    assert ours[1].partial_fit(X, y).coef_ == pytest.approx(theirs.partial_fit(X, y).coef_)


@pytest.mark.parametrize(
    "lasso",
    [
        sx.LogisticRegression(l1_ratio=1),
        sx.LogisticRegression("l1"),
        sx.LogisticRegressionCV(Cs=[1.0], cv=2, l1_ratios=[1]),
        sx.ProbitRegression(l1_ratio=1),
        sx.BinaryRegression("cloglog", l1_ratio=1),
        sx.LinearSVC("l1"),
    ],
    ids=repr,
)
def test_selection_keeps_every_column_that_a_lasso_uses(lasso):
    selector = SelectFromModel(lasso).fit(X, y == 1)
    np.testing.assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)


@pytest.mark.parametrize("module", ["svm", "linear_model", "naive_bayes", "discriminant_analysis"])
def test_a_module_has_our_class_if_there_is_one_and_else_scikit_learns(module):
    theirs, names = importlib.import_module(f"sklearn.{module}"), {}
    exec(f"from separatrix.{module} import *", names)
    for name in theirs.__all__:
        assert names[name] is getattr(sx if name in sx.__all__ else theirs, name)
    assert not hasattr(getattr(sx, module), "np")


def test_patching_is_undone_and_leaves_old_pickles_working():
    original = sklearn.svm.SVC
    old = sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis().fit(X, y)
    pickled = pickle.dumps(old)
    sx.patch_sklearn()
    try:
        sx.patch_sklearn()
        assert sklearn.svm.SVC is sx.SVC
        np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(X), old.predict_proba(X))
        new = sklearn.discriminant_analysis.QuadraticDiscriminantAnalysis()
        assert type(pickle.loads(pickle.dumps(new))) is sx.QuadraticDiscriminantAnalysis
    finally:
        sx.unpatch_sklearn()
    assert sklearn.svm.SVC is original


@pytest.mark.parametrize("kind", [sx.GaussianNB, sx.BernoulliNB, sx.ComplementNB, sx.CategoricalNB, sx.NaiveBayes])
def test_naive_bayes_fits_one_class_with_a_warning(kind, tmp_path):
    rows = 1.0 * (X > 0)
    with pytest.warns(UserWarning, match="always predicts it"):
        models = kind().fit(rows, ["a"] * len(X)), kind().partial_fit(rows, ["a"] * len(X), classes=["a"])
    sx.save(models[0], tmp_path / "model")
    for model in (*models, sx.load(tmp_path / "model")):
        assert model.predict(rows[:2]).tolist() == ["a", "a"]
        assert model.predict_proba(rows[:2]).tolist() == [[1], [1]]


@pytest.mark.parametrize("alpha", [1e-10, 1e-16, 1e-24])
def test_a_tiny_ridge_penalty_on_wide_rows_gives_the_solution_of_least_norm(alpha):
    rows, labels = np.random.default_rng(0).normal(size=(20, 40)), np.arange(20) % 2
    expected = np.linalg.pinv(rows) @ (2 * labels - 1)
    assert sx.RidgeClassifier(alpha, fit_intercept=False).fit(rows, labels).coef_ == pytest.approx(expected, abs=1e-9)
