"""A class without weight stays in `classes_`, is never predicted, and has probability zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from promises.models import MODELS, every_model, make, table
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import roc_auc_score

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore:Perceptron")
TWO_CLASSES_ONLY = "BinaryRegression", "ProbitRegression"


def reloaded(model, folder):
    sx.save(model, folder / "a.model")
    return sx.load(folder / "a.model")


@every_model(but=TWO_CLASSES_ONLY)
@pytest.mark.parametrize(("classes", "weightless"), [(3, [0]), (5, [1, 4])])
def test_the_other_classes_get_the_model_of_their_own_rows(name, classes, weightless, tmp_path):
    X, y = table(name, classes)
    kept = ~np.isin(y, weightless)
    model = reloaded(make(name).fit(X, y, sample_weight=kept), tmp_path)
    assert model.classes_.tolist() == list(range(classes))
    assert not np.isin(model.predict(np.vstack([X, 1e4 * X])), weightless).any()
    if hasattr(model, "predict_proba"):
        assert not model.predict_proba(X)[:, weightless].any()
    if name.endswith("CV") or name == "SGDClassifier-softmax":  # Folds and steps depend on the rows and classes given.
        return
    without = make(name).fit(X[kept], y[kept])
    assert_array_equal(model.predict(X), without.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X)[:, without.classes_], without.predict_proba(X), atol=1e-5)


@every_model()
@pytest.mark.parametrize(("classes", "only"), [(2, 0), (2, 1), (3, 1)])
def test_the_only_class_with_weight_is_always_predicted(name, classes, only, tmp_path):
    X, y = table(name, classes)
    with pytest.warns(UserWarning, match=f"Only the class {only} has weight"):
        model = reloaded(make(name).fit(X, y, sample_weight=y == only), tmp_path)
    assert_array_equal(model.classes_, np.unique(y))
    assert (model.predict(np.vstack([X, 1e4 * X])) == only).all()
    if hasattr(model, "predict_proba"):
        assert_array_equal(model.predict_proba(X), np.tile(model.classes_ == only, (len(X), 1)))


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if "class_weight" in model.get_params()])
def test_a_class_weight_of_zero_keeps_the_class(name):
    X, y = table(name, 2)
    with pytest.warns(UserWarning, match="Only the class 1"):
        assert make(name, class_weight={0: 0, 1: 2}).fit(X, y).predict(X).all()


@pytest.mark.parametrize("name", ["LogisticRegression", "SGDClassifier", "Perceptron"])
def test_a_warm_start_can_learn_a_class_that_had_no_weight(name):
    y = np.arange(90) % 3
    X = np.eye(3)[y]
    model = make(name, warm_start=True).fit(X, y, sample_weight=y > 0)
    assert model.fit(X, y).score(X, y) == 1


def test_offsets_have_a_column_for_every_class():
    X, y = table("LogisticRegression")
    offset = np.random.default_rng(0).normal(size=(len(y), 3))
    model = sx.LogisticRegression().fit(X, y, y > 0, offset)
    difference = offset[:, 2] - offset[:, 1]
    expected = sx.LogisticRegression().fit(X[y > 0], y[y > 0], offset=difference[y > 0]).predict_proba(X, difference)
    assert_allclose(model.predict_proba(X, offset)[:, 1:], expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Only the class")
@pytest.mark.parametrize("name", ["LogisticRegression", "LinearDiscriminantAnalysis", "SVC"])
def test_bagging_ranks_a_rare_class_by_its_mean_score(name):
    y = np.arange(100) < 2
    X = np.random.default_rng(0).normal(size=(100, 3)) + 6 * y[:, None]
    bag = BaggingClassifier(make(name), n_estimators=20, random_state=0).fit(X, y)
    assert roc_auc_score(y, bag.decision_function(X)) == 1
