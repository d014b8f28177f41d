"""The Newton and moments models give the same answers with device="cuda" as on the CPU."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from click.testing import CliRunner
from cuda_simulator import SIMULATED
from linear.oracles import calls
from sklearn.base import clone
from svm.oracle import blobs

import separatrix as sx
from separatrix._cli.main import main
from separatrix._rows.device_matrix import DeviceMatrix
from separatrix._rows.device_scores import binarized, categories
from separatrix._rows.device_sparse import SparseLines
from separatrix._rows.moments.cuda import exact_terms
from separatrix._runtime.devices import is_on_device, on_device, to_device, to_host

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
    (sx.NaiveBayes(), 3),
    (sx.NaiveBayes(["gaussian", "exponential", "multinomial", "multinomial"]), 3),
    (sx.RidgeClassifierCV(), 3),
    (sx.RidgeClassifierCV(cv=2), 3),
    (sx.LogisticRegressionCV(Cs=[1e-3, 1], cv=2, scoring="neg_log_loss", **TIGHT), 2),
    (sx.LinearSVCCV(Cs=[1e-4, 1], cv=2, scoring="f1_macro", **TIGHT), 3),
]


def data(classes):
    X, y = blobs(ROWS, 4, classes, noise=1.5)
    return np.maximum(X + 0.5, 0), y, np.random.default_rng(0).choice([0, 1, 2.5], ROWS)


def scores(model, X):
    return getattr(model, "decision_function", getattr(model, "predict_log_proba", None))(X)


def times_by_scipy(lines, factors, values=None):
    parts = lines.values if values is None else values, lines.indices, lines.starts
    return (sp.csr_array(parts, (lines.count, factors.shape[1])) @ factors.T).T.copy()


@pytest.mark.parametrize(("shape", "density"), [((7, 30), 0.05), ((7, 30), 0.2), ((5, 3000), 0.5), ((3, 4), 0)])
def test_sparse_products_are_those_of_scipy(shape, density):
    X = sp.random_array(shape, density=density, format="csr", rng=0)
    factors = np.random.default_rng(0).normal(size=(2, sum(shape)))
    with on_device():
        matrix = DeviceMatrix(X)
        found = matrix.scores(to_device(factors)[:, : shape[1]])
        np.testing.assert_allclose(to_host(found), factors[:, : shape[1]] @ X.T, atol=1e-12)
        if not SIMULATED or shape[1] < 100:
            found = matrix.sums(to_device(factors)[:, : shape[0]])
            np.testing.assert_allclose(to_host(found), factors[:, : shape[0]] @ X, atol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("model", "classes"), MODELS, ids=str)
def test_the_model_is_that_of_the_cpu(model, classes, container, monkeypatch):
    if SIMULATED:  # Its kernels are slow, and this one has a test of its own.
        monkeypatch.setattr(SparseLines, "times", times_by_scipy)
    X, y, weights = data(classes)
    on_cpu, on_gpu = (
        clone(model).set_params(device=device).fit(container(X), y, weights) for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(scores(on_gpu, X), scores(on_cpu, X), atol=1e-4)
    if hasattr(on_cpu, "certificate_"):
        assert on_gpu.certificate_.converged
        is_searched = getattr(model, "C", None) == "auto"
        assert on_gpu.certificate_.primal == pytest.approx(on_cpu.certificate_.primal, 1e-3 if is_searched else 1e-9)


@pytest.mark.parametrize("model", [sx.LogisticRegression(l1_ratio=1), sx.LinearSVC(loss="hinge")], ids=str)
def test_a_small_difference_of_timestamps_is_certified(model):
    X, _, y = calls(1e3, 100)
    proof = clone(model).set_params(device="cuda").fit(X, y).certificate_
    assert proof.converged
    assert proof.primal == pytest.approx(model.fit(X, y).certificate_.primal, rel=1e-4)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_categories_are_counted_as_by_hand(container):
    X, y, weights = data(3)
    X = np.floor(X)
    model = sx.CategoricalNB(device="cuda").fit(container(X), y, weights)
    for j, counts in enumerate(model.category_count_):
        expected = [[weights[(y == k) & (X[:, j] == c)].sum() for c in range(counts.shape[1])] for k in range(3)]
        np.testing.assert_allclose(counts, expected)
        assert counts.shape[1] == X[weights > 0, j].max() + 1


@pytest.mark.parametrize("decades", [0, 3, 300])
def test_weights_are_split_into_terms_whose_sums_do_not_depend_on_the_order(decades):
    rng = np.random.default_rng(0)
    weights = rng.random(1000) * 10.0 ** rng.uniform(-decades, decades, 1000)
    terms = np.array(list(exact_terms(weights)))
    np.testing.assert_array_equal([math.fsum(parts) for parts in terms.T], weights)
    for term in terms:
        assert term.cumsum()[-1] == rng.permutation(term).cumsum()[-1] == math.fsum(term)


def test_single_precision_values_meet_a_threshold_in_double_precision():
    X = np.array([[0.1, 0.05], [0, 2]], np.float32)  # The first rounds to just above 0.1.
    with on_device():
        bits, is_plain = binarized(lambda block: (to_host(block).T, True), to_device(X), 0.1, 2)
    np.testing.assert_array_equal(bits, np.eye(2))
    assert is_plain


def test_categories_are_looked_up_and_unknown_ones_add_nothing():
    starts, table = np.array([0, 2, 5]), np.append(np.log([0.1, 0.9, 0.2, 0.3, 0.5]), 0)[:, None]
    with on_device():
        found, all_known = categories(to_device(np.array([[1.0, 2], [0, 3], [2, 0]])), starts, table, np.ones(1))
    np.testing.assert_allclose(found, 1 + np.log([[0.45, 0.1, 0.2]]))
    assert not all_known


def test_text_and_missing_values_give_the_model_of_the_cpu():
    X, y, weights = data(3)
    X[::7, 0] = np.nan
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 1, "c": np.where(X[:, 2] > 1, "high", "low")})
    on_cpu, on_gpu = (sx.NaiveBayes(device=device).fit(frame, y, weights) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu.predict_log_proba(frame), on_cpu.predict_log_proba(frame), atol=1e-9)


def test_a_model_from_the_gpu_loads_for_the_cpu(tmp_path):
    X, y, _ = data(2)
    fitted = sx.LogisticRegression(device="cuda").fit(X, y)
    sx.save(fitted, tmp_path / "model")
    loaded = sx.load(tmp_path / "model")
    assert loaded.device == "cpu"
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("name", ["logistic", "least-squares", "naive-bayes"])
def test_the_command_line_takes_a_device(name, tmp_path):
    for device in "cpu", "cuda":
        arguments = ["fit", "sample:iris", "--model", name, "--device", device, "--out", str(tmp_path / device)]
        assert CliRunner().invoke(main, arguments).exit_code == 0
    iris = sx.read_table("sample:iris")
    np.testing.assert_allclose(*(scores(sx.load(tmp_path / device), iris) for device in ("cpu", "cuda")), atol=1e-2)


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
    X[5, 1], cause = (np.inf, "inf") if isinstance(model, sx.NaiveBayes) else (np.nan, "NaN")
    for call in fitted.predict, lambda X: fitted.fit(X, y):
        with pytest.raises(ValueError, match=cause):
            call(to_device(X))


@pytest.mark.skipif(SIMULATED, reason="needs a GPU")
def test_a_summary_takes_device_arrays():
    X, y, _ = data(2)
    model = sx.LogisticRegression(C=np.inf, device="cuda", **TIGHT).fit(X, y)
    for cov, groups in ("HC3", None), ("cluster", np.arange(ROWS) % 50):
        found = model.summary(to_device(X), y, cov=cov, groups=None if groups is None else to_device(groups))
        np.testing.assert_allclose(found.std_err, model.summary(X, y, cov=cov, groups=groups).std_err, rtol=1e-6)


@pytest.mark.skipif(SIMULATED, reason="needs a GPU")
@pytest.mark.parametrize(
    "search",
    [
        sx.RidgeClassifierCV(cv=2),
        sx.LogisticRegressionCV(Cs=[1], cv=2, scoring="neg_log_loss", **TIGHT),
        sx.LinearSVCCV(Cs=[1], cv=2, **TIGHT),
        sx.SVCCV(Cs=[0.1], cv=2, kernel="linear"),
    ],
    ids=str,
)
def test_a_search_takes_device_arrays_for_its_groups_and_its_score(search):
    X, y, _ = data(2)
    groups = np.arange(ROWS) % 10
    on_cpu = clone(search).fit(X, y, groups=groups)
    on_gpu = clone(search).set_params(device="cuda").fit(to_device(X), to_device(y), groups=to_device(groups))
    assert on_gpu.best_score_ == pytest.approx(on_cpu.best_score_, abs=3e-3)
    assert on_gpu.score(to_device(X), to_device(y)) == pytest.approx(on_cpu.score(X, y), abs=3e-3)


@pytest.mark.skipif(SIMULATED, reason="needs a GPU")
def test_several_labels_a_row_may_be_on_the_device():
    X, y, _ = data(3)
    labels = np.column_stack([y > 0, y == 1]).astype(int)
    on_gpu = sx.RidgeClassifier(device="cuda").fit(to_device(X), to_device(labels))
    np.testing.assert_allclose(on_gpu.coef_, sx.RidgeClassifier().fit(X, labels).coef_, atol=1e-9)
