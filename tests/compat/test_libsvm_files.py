"""`load_libsvm` and `save_libsvm`."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

import separatrix as sx

MODEL = """svm_type c_svc
kernel_type polynomial
degree 2
gamma 0.5
coef0 1
nr_class 3
total_sv 4
rho 0.25 -0.5 1
label 5 1 3
probA -1 -2 -3
probB 0.1 0.2 0.3
nr_sv 2 1 1
SV
0.5 1 1:1 3:2
0.5 0 2:-1
-1 0.25 1:-1 2:1
-1 -0.25 3:-1
"""


def rows(name, width=4):
    X, y = load_svmlight_file(name, zero_based=False)
    return X[:, :width].toarray(), y


@pytest.mark.parametrize("job", ["-b 1 many", "-b 1 -t 0 two", "-s 1 -t 1 many", "-s 2 two", "-s 3 -t 0 numbers"])
def test_a_loaded_model_predicts_as_libsvm_does(theirs, job):
    X = np.random.default_rng(0).normal(size=(500, 4)) * 2
    Path("test").write_text("".join(f"0 1:{a} 2:{b} 3:{c} 4:{d}\n" for a, b, c, d in X))
    theirs(f"train {job} model")
    theirs("predict test model expected")
    model = sx.load_libsvm("model")
    sx.save(model, "native")
    sx.save_libsvm(model, "again")
    theirs("predict test again found")
    assert Path("found").read_text() == Path("expected").read_text()
    for loaded in model, sx.load("native"):
        assert loaded.predict(X) == pytest.approx(np.loadtxt("expected"), abs=1e-9)
    if "-b 1" in job:
        theirs("predict -b 1 test model expected")
        labels = np.loadtxt("expected", max_rows=1, dtype=str)[1:].astype(int)
        assert model.classes_.tolist() == sorted(labels)
        expected = np.loadtxt("expected", skiprows=1)[:, 1:][:, labels.argsort()]
        assert model.predict_proba(X) == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (sx.SVC(probability=True), "many"),
        (sx.SVC(kernel="linear", class_weight={7: 0}), "many"),
        (sx.NuSVC(kernel="poly"), "two"),
        (sx.SVCCV(Cs=[1.0], gammas=[0.5], cv=2), "two"),
    ],
)
def test_libsvm_predicts_from_a_saved_model(theirs, model, data):
    X, y = rows(data)
    X = np.column_stack([X, np.zeros(len(X))])
    sx.save_libsvm(model.fit(X, y), "model")
    theirs(f"predict {data} model found")
    assert np.loadtxt("found") == pytest.approx(model.predict(X))
    loaded = sx.load_libsvm("model")
    for method in filter(lambda method: hasattr(model, method), ["predict", "decision_function", "predict_proba"]):
        assert getattr(loaded, method)(X) == pytest.approx(getattr(model, method)(X))


def test_the_columns_that_the_file_leaves_open(files):
    X, y = rows("two")
    model, gram = sx.SVC().fit(X, y), sx.SVC(kernel="precomputed").fit(X @ X.T, y)
    sx.save_libsvm(model, "model", zero_based=True)
    sx.save_libsvm(gram, "gram")
    assert sx.load_libsvm("model").decision_function(X) == pytest.approx(model.decision_function(X))
    assert sx.load_libsvm("model", n_features=9).n_features_in_ == 9
    loaded = sx.load_libsvm("gram", n_features=len(X))
    assert loaded.decision_function(X @ X.T) == pytest.approx(gram.decision_function(X @ X.T))
    with pytest.raises(ValueError, match="uses 4 columns"):
        sx.load_libsvm("model", n_features=3)
    with pytest.raises(ValueError, match="column 0"):
        sx.load_libsvm("model", zero_based=False)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (sx.SVC(), ["a", "b"], "whole numbers"),
        (sx.SVC(kernel="laplacian"), [0, 1], "not 'laplacian'"),
        (sx.GaussianNB(), [0, 1], "GaussianNB"),
    ],
)
def test_what_libsvm_cannot_hold(tmp_path, model, labels, message):
    with pytest.raises(ValueError, match=message):
        sx.save_libsvm(model.fit(np.eye(4), labels * 2), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nr_sv 2 1 1", "nr_sv 2 1 9", "adds up to 12"),
        ("nr_sv 2 1 1", "nr_sv 6 -1 -1", "nr_sv is not a whole number"),
        ("nr_class 3", "nr_class 2000000000", "nr_class is not"),
        ("rho 0.25", "rho", "rho has 2 values"),
        ("label 5", "label 1", "repeated"),
        ("probB 0.1 0.2 0.3\n", "", "no line of probB"),
        ("gamma 0.5", "gamma nan", "not finite"),
        ("0.5 0 2:-1\n", "", "3 support vectors follow"),
        ("0.5 0 2:-1", "0.5 2:-1", "coefficient is not a number"),
        ("1:1 3:2", "3:1 1:2", "sorted"),
        ("3:-1\n", "3:-1", "cut short"),
        ("polynomial", "precomputed", "serial number"),
    ],
)
def test_damage_is_named(tmp_path, old, new, message):
    (tmp_path / "model").write_text(MODEL.replace(old, new))
    with pytest.raises(ValueError, match=f"not a valid LIBSVM model: .*{message}"):
        sx.load_libsvm(tmp_path / "model")


def test_a_damaged_file_is_refused_or_is_a_whole_model(tmp_path):
    """Whatever loads must pass the separate checks of our own model file before it predicts."""
    rng, path, n_loaded = np.random.default_rng(0), tmp_path / "model", 0
    words = re.split(r"([ :\n])", MODEL)
    odd = [*words, "", "-1", "0", "1e308", "nan", "inf", "2147483648", "1e-400", "\0", "é", "#", "linear", "nu_svc"]
    for _ in range(400):
        damaged = list(words)
        for place in rng.integers(len(words), size=rng.integers(1, 3)):
            damaged[place] = odd[rng.integers(len(odd))]
        path.write_text("".join(damaged), "utf-8")
        try:
            model = sx.load_libsvm(path)
        except ValueError as error:
            assert str(path) in str(error)  # noqa: PT017
            continue
        sx.save(model, tmp_path / "native")
        n_loaded += 1
        assert set(model.predict(np.zeros((2, model.n_features_in_)))) <= set(model.classes_)
    assert n_loaded > 10
    for length in range(len(MODEL)):
        path.write_text(MODEL[:length])
        with pytest.raises(ValueError, match="not a valid LIBSVM model"):
            sx.load_libsvm(path)
