"""The Newton and moments models give the same answers with device="cuda" as on the CPU."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from svm.oracle import blobs

import separatrix as sx
from separatrix._runtime.devices import SIMULATED, is_on_device, to_device, to_host

ROWS = 60 if SIMULATED else 3000
TIGHT = {"tol": 1e-11}
MODELS = [
    (sx.LogisticRegression(**TIGHT), 2),
    (sx.LogisticRegression(**TIGHT), 3),
    (sx.LogisticRegression(C=np.inf, **TIGHT), 2),
    (sx.LogisticRegression(l1_ratio=1, C=0.3, **TIGHT), 2),
    (sx.ProbitRegression(**TIGHT), 2),
    (sx.BinaryRegression("cloglog", **TIGHT), 2),
    (sx.LinearSVC(**TIGHT), 3),
    (sx.LinearSVC(loss="hinge", **TIGHT), 2),
    (sx.LinearSVC(multi_class="crammer_singer", tol=1e-10), 3),
    (sx.LogisticRegression(C=np.inf, firth=True, **TIGHT), 2),
    (sx.BayesianLogisticRegression(**TIGHT), 2),
    (sx.LinearDiscriminantAnalysis(shrinkage="auto"), 3),
    (sx.RidgeClassifier(), 3),
    (sx.LinearDiscriminantAnalysis(), 3),
    (sx.QuadraticDiscriminantAnalysis(), 3),
    (sx.GaussianNB(), 3),
    (sx.MultinomialNB(), 3),
    (sx.ComplementNB(), 3),
    (sx.BernoulliNB(), 3),
]


def data(classes):
    X, y = blobs(ROWS, 4, classes, noise=1.5)
    return np.maximum(X + 0.5, 0), y, np.random.default_rng(0).choice([0, 1, 2.5], ROWS)


def scores(model, X):
    return getattr(model, "decision_function", getattr(model, "predict_log_proba", None))(X)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("model", "classes"), MODELS, ids=str)
def test_the_model_is_that_of_the_cpu(model, classes, container):
    X, y, weights = data(classes)
    on_cpu, on_gpu = (
        clone(model).set_params(device=device).fit(container(X), y, weights) for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(scores(on_gpu, X), scores(on_cpu, X), atol=1e-4)
    if hasattr(on_cpu, "certificate_"):
        assert on_gpu.certificate_.converged
        is_searched = model.C == "auto"
        assert on_gpu.certificate_.primal == pytest.approx(on_cpu.certificate_.primal, 1e-3 if is_searched else 1e-9)


def test_separation_is_named():
    X, _, _ = data(2)
    with pytest.raises(ValueError, match="separated by column 0"):
        sx.LogisticRegression(C=np.inf, device="cuda").fit(X, X[:, 0] > 0.5)


@pytest.mark.skipif(SIMULATED, reason="needs a GPU")
@pytest.mark.parametrize(("model", "classes"), MODELS, ids=str)
def test_device_arrays_are_taken_and_answers_stay_there(model, classes):
    X, y, weights = data(classes)
    X = X.astype(np.float32)
    fitted = clone(model).set_params(device="cuda").fit(*map(to_device, (X, y, weights)))
    found = scores(fitted, to_device(X))
    assert is_on_device(found)
    assert is_on_device(fitted.predict(to_device(X)))
    np.testing.assert_allclose(to_host(found), scores(clone(model).fit(X, y, weights), X), atol=1e-4)
    X[5, 1] = np.nan
    for call in fitted.predict, lambda X: fitted.fit(X, y):
        with pytest.raises(ValueError, match="NaN"):
            call(to_device(X))


@pytest.mark.skipif(SIMULATED, reason="needs a GPU")
def test_a_summary_takes_device_arrays():
    X, y, _ = data(2)
    model = sx.LogisticRegression(C=np.inf, device="cuda", **TIGHT).fit(X, y)
    for options in {"cov": "HC3"}, {"cov": "cluster", "groups": np.arange(ROWS) % 50}:
        found, expected = (model.summary(rows, y, **options) for rows in (to_device(X), X))
        np.testing.assert_allclose(found.std_err, expected.std_err, rtol=1e-6)
