"""A converted model answers as ours does, is wholly scikit-learn's, and opens its tools."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from store import examples

import separatrix as sx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:divide by zero")

X, y = scale(load_wine().data), load_wine().target
METHODS = "predict", "predict_proba", "decision_function", "transform"
REASONS = {
    "table": "encoders",
    "Probit": "probit",
    "Bayesian": "posterior",
    "Ordinal": "ordered",
    "link": "logit",
    "NaiveBayes discrete": "one family",
    "NaiveBayes positive": "one family",
}


def assert_converts(model, rows):
    before = pickle.dumps(model)
    theirs = pickle.loads(pickled := pickle.dumps(sx.to_sklearn(model)))
    assert b"separatrix" not in pickled
    assert pickle.dumps(model) == before
    for method in (method for method in METHODS if hasattr(model, method)):
        expected, found = getattr(model, method)(rows), getattr(theirs, method)(rows)
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(found, expected)
        else:  # LIBSVM couples probabilities by an iteration that stops early.
            is_rough = method == "predict_proba" and getattr(model, "probability", False)
            np.testing.assert_allclose(found, expected, rtol=1e-7, atol=5e-3 if is_rough else 1e-7)
    return theirs


@pytest.mark.parametrize("name", examples.VARIANTS)
def test_every_kind_of_model_converts_or_says_why_not(name):
    model, rows = examples.fitted(name)
    if reason := next((reason for word, reason in REASONS.items() if word in name), None):
        with pytest.raises(ValueError, match=f"no equivalent.*{reason}"):
            sx.to_sklearn(model)
    else:
        assert_converts(model, rows)


@pytest.mark.parametrize(
    "model",
    [
        sx.SVC(kernel="laplacian"),
        sx.SVC(kernel=rbf_kernel, decision_function_shape="ovo"),
        sx.LogisticRegression("l1", solver="liblinear"),
        sx.SGDClassifier("softmax", random_state=0),
        sx.LinearSVC(loss="smoothed_hinge"),
        sx.LinearDiscriminantAnalysis("eigen", "auto"),
        make_pipeline(StandardScaler(), SelectFromModel(sx.LinearSVC("l1")), sx.SVC()),
        GridSearchCV(make_pipeline(sx.SVC()), {"svc": [sx.SVC(), sx.GaussianNB()]}, cv=2),
        make_pipeline(FrozenEstimator(sx.LinearDiscriminantAnalysis().fit(X, y)), sx.GaussianNB()),
        OneVsRestClassifier(sx.LogisticRegression()),
        CalibratedClassifierCV(sx.LinearSVC(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_converted_model_can_be_fitted_again(model):
    labels = np.array(["c", "a", "b"])[y]
    assert clone(assert_converts(model.fit(X, labels), X + 0.3)).fit(X, labels).score(X, labels) > 0.9


@pytest.mark.parametrize("model", [sx.QuadraticDiscriminantAnalysis(), sx.GaussianNB()], ids=repr)
def test_columns_in_very_different_units_and_a_constant_one(model):
    rows = np.column_stack([X[:, :4] * [1e-8, 1, 1e8, 1], np.ones(len(X))])
    assert_converts(model.fit(rows, y == 1), rows)


@pytest.mark.parametrize("model", [sx.MultinomialNB(alpha=0), sx.BernoulliNB(alpha=0)], ids=repr)
def test_probabilities_of_zero_and_one(model):
    rows = np.column_stack([X[:, :3] > 0, y == 0]).astype(float)
    assert_converts(model.fit(rows, y), rows)


def test_several_labels_a_row_and_sparse_rows():
    assert_converts(sx.RidgeClassifier().fit(X, X[:, :3] > 0), X)
    assert_converts(sx.SVC().fit(sp.csr_array(X), y == 1), sp.csr_array(X))


def test_a_cut_off_is_kept():
    assert_converts(FixedThresholdClassifier(sx.LogisticRegression(), threshold=0.01).fit(X, y == 1), X)


def test_what_cannot_be_converted():
    class Cautious(sx.GaussianNB):
        pass

    with pytest.raises(NotFittedError):
        sx.to_sklearn(make_pipeline(sx.SVC()))
    with pytest.raises(ValueError, match="subclass"):
        sx.to_sklearn(Cautious().fit(X, y))


def test_conversion_while_scikit_learn_is_patched():
    sx.patch_sklearn()
    try:
        theirs = sx.to_sklearn(sx.GaussianNB().fit(X, y))
    finally:
        sx.unpatch_sklearn()
    assert type(theirs).__module__ == "sklearn.naive_bayes"


@pytest.mark.parametrize(
    "model",
    [sx.SVC(probability=True), sx.LogisticRegression(), sx.QuadraticDiscriminantAnalysis(), sx.RidgeClassifier()],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_skl2onnx(model):
    skl2onnx, onnxruntime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    pipeline, rows = make_pipeline(StandardScaler(), model).fit(X, y), X.astype(np.float32)
    graph = skl2onnx.to_onnx(sx.to_sklearn(pipeline), rows[:1])
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})[0]
    np.testing.assert_array_equal(found.ravel(), pipeline.predict(rows))


def test_skops_trusts_it_and_it_serves_without_numba(tmp_path):
    """skops is the format that MLflow saves in by default."""
    skops = pytest.importorskip("skops.io")
    model = make_pipeline(StandardScaler(), sx.LinearDiscriminantAnalysis(), sx.SVC()).fit(X, y)
    theirs = skops.loads(skops.dumps(sx.to_sklearn(model)))
    serve = (
        "import pickle, sys; sys.modules.update(numba=None, separatrix=None);"
        "model, X = pickle.load(sys.stdin.buffer); print(model.predict(X).tolist())"
    )
    served = subprocess.run([sys.executable, "-c", serve], input=pickle.dumps((theirs, X)), capture_output=True)
    assert served.stdout.decode().strip() == str(model.predict(X).tolist()), served.stderr
