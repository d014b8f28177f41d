import json

import numpy as np
import onnxruntime
import pytest
import scipy.sparse as sp
import scipy.stats
import sklearn.svm
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import separatrix as sx
from separatrix._models.base import Classifier

CLASSIFIERS = [
    name for name in sx.__all__ if isinstance(kind := getattr(sx, name), type) and issubclass(kind, Classifier)
]
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 90, 4))
COUNTS, NEW_COUNTS = RNG.poisson([1.0, 2.0, 0.5, 3.0], size=(2, 90, 4)).astype(float)


def labels(rows, n_classes):
    noisy = rows @ [1.0, -0.7, 0.3, 0.1] + np.random.default_rng(1).normal(size=len(rows))
    return noisy.argsort().argsort() * n_classes // len(rows)


@pytest.mark.filterwarnings("ignore:Perceptron")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_classifier_agrees(assert_agrees, name, n_classes):
    model = getattr(sx, name)()
    tags = model.__sklearn_tags__()
    rows, new = (COUNTS, NEW_COUNTS) if tags.input_tags.positive_only else (X, NEW)
    assert_agrees(model.fit(rows, labels(rows, n_classes if tags.classifier_tags.multi_class else 2)), new)


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "chi2", "poly", "sigmoid", "linear"])
def test_every_kernel_agrees(assert_agrees, kernel, is_sparse, n_classes):
    rows, new = (np.hstack([some * (some > 0), np.eye(90)[:, :40]]) for some in (X, NEW))
    model = sx.SVC(kernel=kernel, coef0=0.3, gamma=0.2)
    assert_agrees(model.fit(sp.csr_array(rows) if is_sparse else rows, labels(X, n_classes)), new)


@pytest.mark.parametrize(
    "model", [sx.SVR(), sx.SVR(epsilon=99), sx.NuSVR(kernel="linear"), sx.LinearSVR(), sx.OneClassSVM()], ids=str
)
def test_regression_and_one_class_agree(run_onnx, model):
    outputs = run_onnx(sx.to_onnx(model.fit(X, X[:, 0] ** 2)), NEW)
    np.testing.assert_allclose(outputs[0], model.predict(NEW), atol=1e-11, strict=True)
    if hasattr(model, "decision_function"):
        np.testing.assert_allclose(outputs[1], model.decision_function(NEW), atol=1e-11)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_model_that_was_fitted_with_an_offset_takes_one(n_classes):
    offset = X[:, 0] if n_classes == 2 else X[:, :3]
    model = sx.LogisticRegression().fit(X, labels(X, n_classes), offset=offset)
    session = onnxruntime.InferenceSession(sx.to_onnx(model).SerializeToString())
    probabilities = session.run(None, {"X": X, "offset": np.array(offset)})[1]
    np.testing.assert_allclose(probabilities, model.predict_proba(X, offset=offset), atol=1e-11)
    with pytest.raises(ValueError, match="offset"):
        session.run(None, {"X": X})


@pytest.mark.filterwarnings("ignore:Only the class")
@pytest.mark.parametrize("first_with_weight", [1, 2, 3])
def test_a_kernel_svm_agrees_on_classes_without_weight(assert_agrees, first_with_weight):
    y = labels(X, 4)
    assert_agrees(sx.SVC(probability=True).fit(X, y, y >= first_with_weight), NEW)


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize(
    "settings",
    [{"probability": True}, {"break_ties": True}, {"decision_function_shape": "ovo"}, {"kernel": "poly", "degree": 0}],
    ids=str,
)
def test_every_way_of_combining_pairs_agrees(assert_agrees, settings, n_classes):
    y = labels(X**3, n_classes).clip(0, n_classes - 1 - (settings.get("degree") == 0 and n_classes > 2))
    y[:3] = 0
    assert_agrees(sx.SVC(**settings).fit(X, y), np.vstack([NEW, 5 * NEW]))


def test_many_support_vectors_agree(assert_agrees):
    rows = np.random.default_rng(2).normal(size=(1400, 4))
    model = sx.SVC().fit(rows, labels(rows, 2))
    assert model.n_support_.min() > 256
    assert_agrees(model, NEW)


@pytest.mark.parametrize("spread", [0, 1e6])
def test_the_rbf_kernel_keeps_its_digits_on_timestamps(assert_agrees, spread):
    times = 1.7e9 + spread * (np.arange(90) % 3)[:, None]
    assert_agrees(sx.SVC(gamma=0.5).fit(X + times, labels(X, 2)), NEW + times, atol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_every_link_agrees_far_into_its_tails(assert_agrees, link):
    model = sx.BinaryRegression(link).fit(X, labels(X, 2))
    assert_agrees(model, NEW * np.geomspace(1e-3, 300, 90)[:, None], atol=1e-290)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("loss", ["log_loss", "softmax", "probit", "modified_huber"])
def test_every_online_probability_agrees(assert_agrees, loss, n_classes):
    model = sx.SGDClassifier(loss=loss, alpha=0.1, random_state=0).fit(X, labels(X, n_classes))
    assert_agrees(model, np.vstack([NEW, 30 * NEW]))


@pytest.mark.parametrize("alpha", [1.0, 0.0])
@pytest.mark.parametrize("family", sorted(sx._math.families.FAMILIES))
def test_every_family_agrees_with_missing_values(assert_agrees, family, alpha):
    rows, new = (some % 2 if family == "bernoulli" else some + ("g" in family) for some in (COUNTS, 2 * NEW_COUNTS))
    y = labels(COUNTS, 3)
    if family in ("bernoulli", "categorical", "multinomial"):  # Without alpha, some rows are then impossible.
        rows[y == 0, 2] = rows[y > 0, 1] = 0
    new[::3, 0] = new[::4, 2] = new[5] = np.nan
    assert_agrees(sx.NaiveBayes(family, alpha=alpha).fit(rows, y), new)


@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB", "CategoricalNB", "ComplementNB"])
def test_probabilities_of_zero_agree(assert_agrees, name):
    y = labels(COUNTS, 3)
    rows = COUNTS * (np.arange(4) != y[:, None])
    assert_agrees(getattr(sx, name)(alpha=0).fit(rows, y), 2 * NEW_COUNTS)


@pytest.mark.parametrize("model", [sx.GaussianNB(), sx.QuadraticDiscriminantAnalysis()], ids=str)
def test_a_far_value_in_a_constant_column_changes_nothing(assert_agrees, model):
    model.fit(np.column_stack([X, np.ones(90)]), labels(X, 3))
    assert_agrees(model, np.column_stack([NEW, np.full(90, 1e9)]))


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize(
    "step", [StandardScaler(), StandardScaler(with_mean=False), "passthrough", sx.LinearDiscriminantAnalysis()], ids=str
)
def test_leading_steps_agree(assert_agrees, step, width):
    model = make_pipeline(step, sx.LogisticRegression()).fit(3 * X[:, :width] + 7, labels(X, 3))
    assert_agrees(model, 3 * NEW[:, :width] + 7)


@pytest.mark.parametrize("classes", [["né", "oui"], [False, True], [-1.0, 1.0], np.array([3, 200], np.uint8)], ids=str)
def test_labels_keep_their_values(assert_agrees, classes):
    model = sx.LogisticRegression().fit(X, np.asarray(classes)[labels(X, 2)])
    assert_agrees(model, NEW)
    assert json.loads(sx.to_onnx(model).metadata_props[0].value) == list(classes)


def test_several_labels_a_row_agree(assert_agrees):
    assert_agrees(sx.RidgeClassifier().fit(X, (X[:, :3] > 0).astype(int)), NEW)


@pytest.mark.parametrize("n_rows", [0, 1])
@pytest.mark.parametrize("model", [sx.SVC(kernel="laplacian", probability=True), sx.GaussianNB()], ids=str)
def test_any_number_of_rows_runs(run_onnx, model, n_rows):
    label, probabilities = run_onnx(sx.to_onnx(model.fit(X, labels(X, 3))), NEW[:n_rows])
    assert (label.shape, probabilities.shape) == ((n_rows,), (n_rows, 3))


class Geometric(sx.Family):
    def fit(self, mean):
        return {"p": 1 / (1 + mean)}


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (sx.SVC(kernel=lambda a, b: a @ b.T), "kernel is a Python function"),
        (sx.SVC(kernel="precomputed"), "kernel is precomputed"),
        (sx.BinaryRegression(scipy.stats.t(3)), "link is a SciPy distribution"),
        (sx.NaiveBayes(Geometric()), "family Geometric"),
        (sklearn.svm.SVC(), "sklearn.svm"),
        (make_pipeline(MinMaxScaler(), sx.SVC()), "MinMaxScaler"),
        (sx.TableEncoder(), "does not end in a classifier"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(model, named):
    model.fit(COUNTS @ COUNTS.T if "precomputed" in named else COUNTS, labels(COUNTS, 2))
    with pytest.raises(ValueError, match=named):
        sx.to_onnx(model)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        sx.to_onnx(sx.SVC())
