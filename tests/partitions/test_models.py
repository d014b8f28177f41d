"""A Dask collection gives the model of the same rows in memory. The local scheduler runs these."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear.oracles import calls
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from svm.forcing import limit_gathered_sets
from svm.oracle import assert_certified, blobs, documents

import separatrix as sx
from separatrix._runtime.dask import partitions

TIGHT = {"tol": 1e-11}
MODELS = [
    (sx.LogisticRegression(**TIGHT), 2),
    (sx.LogisticRegression(class_weight="balanced", **TIGHT), 3),
    (sx.LogisticRegression(C=np.inf, **TIGHT), 2),
    (sx.LogisticRegression(C=np.inf, firth=True, **TIGHT), 2),
    (sx.LogisticRegression(l1_ratio=1, C=0.1, **TIGHT), 2),
    (sx.BayesianLogisticRegression(C=2.0, **TIGHT), 2),
    (sx.ProbitRegression(**TIGHT), 2),
    (sx.BinaryRegression("cloglog", **TIGHT), 2),
    (sx.LinearSVC(class_weight={0: 2}, **TIGHT), 3),
    (sx.LinearSVC(loss="hinge", tol=1e-10), 2),
    (sx.RidgeClassifier(), 3),
    (sx.LinearDiscriminantAnalysis(), 3),
    (sx.LinearDiscriminantAnalysis(shrinkage="auto"), 3),
    (sx.QuadraticDiscriminantAnalysis(), 3),
    (sx.NaiveBayes(), 3),
    (sx.GaussianNB(), 3),
    (sx.MultinomialNB(), 3),
    (sx.ComplementNB(), 3),
    (sx.BernoulliNB(), 3),
    (sx.CategoricalNB(), 3),
    (sx.SVC(tol=1e-7), 3),
    (sx.SVC(kernel="poly", coef0=1, tol=1e-7, class_weight="balanced"), 2),
]
CHUNKS = (150, 0, 1, 249, 200)


def awkward(classes):
    """Sorted by class, so that partitions lack some. One partition is empty, and one has no weight."""
    X, y = blobs(sum(CHUNKS), 4, classes, noise=1.5)
    weights = np.random.default_rng(0).choice([0, 1, 2.5], len(y))
    weights[150] = 0
    return np.round(np.maximum(3 * X[y.argsort()] + 1, 0)), np.sort(y), weights


def chunked(X, container=np.asarray, chunks=CHUNKS):
    return da.from_array(X, (chunks, -1)).map_blocks(container, meta=container(X[:0]))


def scores(model, X):
    return getattr(model, "decision_function", getattr(model, "predict_log_proba", None))(X)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("model", "classes"), MODELS, ids=str)
def test_the_model_is_that_of_the_rows_in_memory(model, classes, container):
    X, y, weights = awkward(classes)
    expected = clone(model).fit(X, y, weights)
    found = clone(model).fit(chunked(X, container), da.from_array(y, 77), weights)
    lazy = scores(found, chunked(X, container))
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), scores(expected, X), atol=2e-4)
    assert_array_equal(found.predict(chunked(X)).compute(), found.predict(X))
    assert found.score(chunked(X), y, weights) == pytest.approx(found.score(X, y, weights))
    if hasattr(expected, "certificate_"):
        assert found.certificate_.converged
        assert found.certificate_.primal == pytest.approx(expected.certificate_.primal, rel=1e-6)


@pytest.mark.parametrize("model", [sx.LogisticRegression(l1_ratio=1), sx.LinearSVC(loss="hinge")], ids=str)
def test_a_small_difference_of_timestamps_is_certified(model, monkeypatch):
    monkeypatch.setattr(partitions, "_MOST_KEPT_LOCALLY", 0)  # Each pass must then replay the corrections.
    X, _, y = calls(1e3, 100)
    proof = clone(model).fit(chunked(X, chunks=300), y).certificate_
    assert proof.converged
    assert proof.primal == pytest.approx(model.fit(X, y).certificate_.primal, rel=1e-4)


def test_rows_that_are_read_anew_in_each_pass_give_the_same_model(monkeypatch):
    monkeypatch.setattr(partitions, "_MOST_KEPT_LOCALLY", 0)
    X, y, _ = awkward(2)
    for model in sx.LogisticRegression(**TIGHT), sx.LinearSVC(loss="hinge", tol=1e-10), sx.SVC(tol=1e-7):
        assert_allclose(scores(clone(model).fit(chunked(X), y), X), scores(model.fit(X, y), X), atol=2e-4)


def test_rows_that_are_read_anew_are_read_once_a_step_and_the_proof_holds(monkeypatch):
    monkeypatch.setattr(partitions, "_MOST_KEPT_LOCALLY", 0)
    (X, y), reads = blobs(6000, 4), []
    rows = chunked(X, chunks=3000).map_blocks(lambda block: reads.append(None) or block, meta=X[:0])
    model = sx.LogisticRegression(tol=1e-2).fit(rows, y)
    expected = clone(model).fit(X, y)
    assert model.certificate_.gap == pytest.approx(expected.certificate_.gap, rel=1e-4)
    model.set_params(tol=1e-6).fit(rows, y)
    reads.clear()
    assert_allclose(model.summary(rows, y).std_err, model.summary(X, y).std_err)
    assert len(reads) == 1 + 2 * 2  # One partition for its size, then a survey and an evaluation.
    assert_allclose(sx.summary(model, rows, y).std_err, model.summary(X, y).std_err)


REORDERINGS = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort": lambda frame: frame.sort_values("key"),
    "index": lambda frame: frame.set_index("key"),
    "join": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"key": range(50)}), npartitions=4), on="key"),
}


def keyed():
    X, y = blobs(4000, 2)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "key": np.arange(4000) % 50})


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_labels_stay_with_their_rows_when_a_frame_is_reordered(reordering):
    frame = keyed()
    lazy = REORDERINGS[reordering](dd.from_pandas(frame, npartitions=8))
    model = make_pipeline(sx.TableEncoder(), sx.GaussianNB())
    found, expected = (clone(model).fit(rows[["a", "b"]], rows["y"]) for rows in (lazy, frame))
    assert_allclose(found[-1].theta_, expected[-1].theta_)


def test_rows_whose_order_is_left_to_chance_are_refused():
    lazy = dd.from_pandas(keyed(), npartitions=8).shuffle("key")
    with pytest.raises(ValueError, match="may not line up"):
        sx.GaussianNB().fit(lazy[["a", "b"]].values, lazy["y"].values)
    lazy = lazy.persist()
    found = sx.GaussianNB().fit(lazy[["a", "b"]].values, lazy["y"].values)
    assert_allclose(found.theta_, keyed().groupby("y")[["a", "b"]].mean())


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_a_shuffle_or_join_that_is_told_to_ignore_order_is_refused(method):
    lazy, keys = dd.from_pandas(keyed(), 4), dd.from_pandas(pd.DataFrame({"key": range(50)}), 4)
    for rows in lazy.shuffle("key", shuffle_method=method), lazy.merge(keys, on="key", shuffle_method=method):
        with pytest.raises(ValueError, match="may not line up"):
            sx.GaussianNB().fit(rows[["a", "b"]], rows["y"])


def test_graphs_that_only_resemble_a_shuffle_are_accepted():
    frame = keyed()
    lazy = dd.from_pandas(frame[["a", "b"]], 4)
    centre = dask.delayed(lambda parts: 0.0 * len(parts))(lazy.to_delayed())
    expected = frame.groupby("y")[["a", "b"]].mean()
    for X in (
        lazy.repartition(npartitions=1).repartition(npartitions=3),
        lazy.map_partitions(lambda part, centre: part - centre, centre, meta=frame[["a", "b"]]),
        dd.from_delayed([dask.delayed(pd.DataFrame.copy)(part) for part in lazy.to_delayed()], frame[["a", "b"]]),
    ):
        assert_allclose(sx.GaussianNB().fit(X, frame["y"]).theta_, expected)


def test_a_frame_of_labels_may_be_partitioned_in_another_way():
    frame = keyed().assign(y=lambda frame: frame["y"].map({0: "no", 1: "yes"}))
    found = sx.GaussianNB().fit(dd.from_pandas(frame[["a", "b"]], 3), dd.from_pandas(frame["y"], 5))
    assert_allclose(found.theta_, frame.groupby("y")[["a", "b"]].mean())


def test_a_missing_label_is_named():
    lazy = dd.from_pandas(pd.DataFrame({"a": range(4), "y": pd.array(["no", "yes", "no", None], "string")}), 2)
    with pytest.raises(ValueError, match=r"Partition 1.*missing"):
        sx.GaussianNB().fit(lazy[["a"]], lazy["y"])


def test_a_search_scores_partitions_by_accuracy_alone():
    X, y, weights = awkward(2)
    model = sx.LogisticRegressionCV(Cs=2).fit(X, y)
    assert model.score(chunked(X), y, weights) == pytest.approx(np.average(model.predict(X) == y, weights=weights))
    with pytest.raises(ValueError, match="'f1' has no distributed form"):
        model.set_params(scoring="f1").score(chunked(X), y)


def test_what_would_gather_the_rows_refuses_by_name():
    frame = keyed()
    lazy = dd.from_pandas(frame, npartitions=2)
    for transformer in sx.TableEncoder(), sx.LinearDiscriminantAnalysis():
        transformer.set_output(transform="pandas").fit(frame, frame["y"])
        with pytest.raises(ValueError, match=r"set_output.* has no distributed form"):
            transformer.transform(lazy)
    with pytest.raises(ValueError, match="compare has no distributed form"):
        sx.compare(lazy, "y")


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cov": "cluster", "groups": np.arange(600) % 40}], ids=len)
def test_the_summary_is_that_of_the_rows_in_memory(options):
    X, y, weights = awkward(3)
    model = sx.LogisticRegression(C=np.inf).fit(X, y, weights)
    found, expected = (model.summary(rows, y, weights, **options) for rows in (chunked(X), X))
    assert_allclose(found.std_err, expected.std_err, rtol=1e-8)
    assert found.aic == pytest.approx(expected.aic)


def test_fishers_projection_is_lazy():
    X, y, _ = awkward(3)
    model = sx.LinearDiscriminantAnalysis().fit(chunked(X), y)
    assert_allclose(model.transform(chunked(X)).compute(), model.transform(X))


SVMS = {
    "rbf": (sx.SVC(), blobs(3000, 4)),
    "many classes": (sx.SVC(), blobs(2000, 4, 4)),
    "laplacian": (sx.SVC(kernel="laplacian"), blobs(1500, 3)),
    "sparse": (sx.SVC(), documents(1500, 2)),
    "large C": (sx.SVC(C=1e4), blobs(1000, 2, noise=0.1)),
    "linear, raw columns": (sx.SVC(kernel="linear"), (blobs(1000, 3)[0] * [1, 30, 300] + 1000, blobs(1000, 3)[1])),
    "linear, sparse": (sx.SVC(kernel="linear"), documents(600, 3)),
}


@pytest.mark.parametrize("kernel", ["rbf", "chi2"])
def test_the_kernel_svm_proves_a_gap_that_double_precision_cannot_vouch_for(kernel):
    X, y = blobs(60, 3)
    model = sx.SVC(kernel=kernel, C=1e4, tol=1e-10).fit(chunked(np.abs(X), chunks=30), y)
    assert model.certificate_.converged
    assert model.certificate_.primal == pytest.approx(clone(model).fit(np.abs(X), y).certificate_.dual, rel=1e-9)


@pytest.mark.parametrize("case", SVMS)
def test_the_kernel_svm_is_certified_from_small_working_sets(case, monkeypatch):
    limit_gathered_sets(monkeypatch, 400)
    model, (X, y) = SVMS[case]
    rows = chunked(X.toarray(), sp.csr_array, 400) if sp.issparse(X) else chunked(X, chunks=400)
    assert model.fit(rows, y).certificate_.converged
    assert_certified(model, X, y, rtol=1e-6 if "raw" in case else 1e-9)
    assert model.gamma_ == pytest.approx(clone(model).fit(X, y).gamma_)
    assert model.score(X, y) == pytest.approx(clone(model).fit(X, y).score(X, y), abs=3e-3)


def test_hard_margins_and_separation_are_as_in_memory():
    X, y = blobs(600, 3)
    apart = X[:, 0] > 0
    found, expected = (sx.SVC(C=np.inf, kernel="linear").fit(rows, apart) for rows in (chunked(X), X))
    assert found.margin_ == pytest.approx(expected.margin_, rel=2e-3)
    for model, labels, cause in [
        (sx.SVC(C=np.inf, kernel="linear"), y, "not separable"),
        (sx.LinearSVC(C=np.inf), y, "separable"),
        (sx.LogisticRegression(C=np.inf), apart, "separated by column 0"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(chunked(X), labels)


def test_a_C_at_which_rounding_error_exceeds_tol_is_not_called_converged():
    X, y = blobs(60, 2, noise=2)
    with pytest.warns(UserWarning, match="rounding error"):
        assert not sx.SVC(C=1e14, gamma=1e-7).fit(chunked(X, chunks=20), y).certificate_.converged


def test_a_fit_that_is_cut_short_says_so_and_its_certificate_holds():
    X, y = blobs(600, 3)
    with pytest.warns(Warning, match="max_iter"):
        model = sx.SVC(max_iter=20).fit(chunked(X), y)
    assert_certified(model, X, y)


@pytest.mark.parametrize(
    "model",
    [
        *(sx.SVR(), sx.NuSVR(), sx.LinearSVR(), sx.OneClassSVM()),
        *(sx.NuSVC(), sx.SVC(probability=True), sx.SVC(kernel="precomputed"), sx.SVCCV()),
        *(sx.Perceptron(), sx.SGDClassifier(), sx.LogisticRegressionCV(), sx.LinearSVCCV(), sx.RidgeClassifierCV()),
    ],
    ids=str,
)
def test_a_model_with_no_distributed_form_refuses_by_name_and_reads_nothing(model):
    X = da.ones((10, 2)).map_blocks(lambda block: pytest.fail("The rows were read."), meta=np.empty((0, 2)))
    with pytest.raises(ValueError, match=f"{type(model).__name__}.* has no distributed form"):
        model.fit(X, np.arange(10) % 2)


@pytest.mark.parametrize("encoding", ["one-hot", "reference"])
def test_the_encoder_learns_from_a_frame(encoding):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(300) < 110, None, rng.normal(size=300).round(3).astype(str)),
            "city": np.sort(rng.choice(["Oslo", "Rome", "rome ", "Lima"], 300, p=[0.2, 0.4, 0.1, 0.3])),
            "day": pd.date_range("2020-01-01", periods=300),
            "y": rng.choice(["no", "yes"], 300),
        }
    )
    lazy = dd.from_pandas(frame, npartitions=3)
    model = make_pipeline(sx.TableEncoder(encoding=encoding), sx.LogisticRegression(**TIGHT))
    found, expected = (clone(model).fit(rows.drop(columns="y"), rows["y"]) for rows in (lazy, frame))
    assert_array_equal(found[0].get_feature_names_out(), expected[0].get_feature_names_out())
    assert_allclose(found.predict_proba(lazy).compute(), expected.predict_proba(frame), atol=1e-6)
