"""A model comes back as it was saved, and a file that is not right never becomes a model."""

import copy
import errno
import hashlib
import os
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC as ForeignSVC
from store.examples import CLASSIFIERS, VARIANTS, X, fitted, labels, outputs

import separatrix
from separatrix import SVC, TableEncoder, load, save
from separatrix._store.container import FORMAT, read_verified, unpack, write_container
from separatrix._store.declarations import DECLARATIONS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.model"


def assert_same(loaded, model):
    if sp.issparse(model):
        assert type(loaded) is type(model)
        loaded, model = loaded.toarray(), model.toarray()
    if isinstance(model, np.ndarray):
        assert loaded.dtype.kind == model.dtype.kind
    np.testing.assert_equal(
        *((repr(loaded), repr(model)) if isinstance(model, separatrix.Certificate) else (loaded, model))
    )


def test_every_public_classifier_can_be_saved():
    public = {name: getattr(separatrix, name) for name in separatrix.__all__}
    assert {
        name for name, kind in public.items() if isinstance(kind, type) and issubclass(kind, ClassifierMixin)
    } == set(CLASSIFIERS)


@pytest.mark.parametrize("name", VARIANTS)
def test_round_trip_keeps_every_public_attribute_and_answer(path, name):
    model, rows = fitted(name)
    save(model, path)
    loaded = load(path)
    assert type(loaded) is type(model)
    for attribute, value in vars(model).items():
        if not attribute.startswith("_") and attribute not in ("link", "steps"):
            assert_same(getattr(loaded, attribute), value)
    for method, answer in outputs(model, rows).items():
        np.testing.assert_allclose(outputs(loaded, rows)[method], answer, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "classes", [["b", "é"], np.array(["b", "a"], object), [True, False], [2.0, -1.0], np.uint8([3, 9])]
)
def test_labels_keep_their_type(path, classes):
    weights = dict.fromkeys(classes, 2.0)
    model = SVC(class_weight=weights, random_state=np.random.RandomState(0)).fit(X, np.asarray(classes)[labels(2)])
    save(model, path)
    assert_same(load(path).predict(X), model.predict(X))
    assert load(path).class_weight == weights


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), StandardScaler(with_std=False), StandardScaler(with_mean=False, with_std=False)]
)
def test_pipeline(path, scaler):
    frame = pl.DataFrame(X).with_columns(kind=pl.Series(["u", None, "v"] * 20))
    model = make_pipeline(TableEncoder(), scaler, SVC()).fit(frame, labels(3))
    save(model, path)
    assert list(load(path).named_steps) == list(model.named_steps)
    assert load(path)[0].columns_ == model[0].columns_
    assert_same(load(path).decision_function(frame), model.decision_function(frame))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(PCA(2), SVC()), "PCA cannot be saved"),
        (ForeignSVC(), r"sklearn\..*SVC cannot be saved"),
        (make_pipeline("passthrough", SVC()), "'passthrough' cannot be saved"),
        (SVC(kernel=lambda a, b: a @ b.T), "kernel is a callable"),
    ],
)
def test_what_only_code_could_describe_is_refused_by_name(path, model, message):
    with pytest.raises(ValueError, match=message):
        save(model.fit(X, labels(2)), path)
    assert not path.exists()


def test_an_unfitted_model_is_refused(path):
    with pytest.raises(NotFittedError):
        save(SVC(), path)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*a\.model"):
        save(fitted("SVC")[0], path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_process_killed_while_saving_leaves_the_old_file(path):
    script = """
import sys
from separatrix._store import model_file

def write_a_part_and_wait(file, content, arrays):
    file.write(bytes(100_000))
    file.flush()
    print("writing", flush=True)
    sys.stdin.read()

model_file.write_container = write_a_part_and_wait
model_file.save(model_file.load(sys.argv[1]), sys.argv[1])
"""
    save(fitted("GaussianNB")[0], path)
    old = path.read_bytes()
    with subprocess.Popen([sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as saver:
        assert saver.stdout.readline().strip() == b"writing"
        saver.kill()
    assert path.read_bytes() == old


def test_a_whole_number_too_large_for_a_float_is_refused(path):
    content, arrays = opened(path, "NaiveBayes table")
    content["steps"][0]["attributes"]["columns_"]["tuple"][0]["NumberColumn"]["scale"] = 10**400
    assert_invalid(path, content, arrays, "scale")


def test_any_truncation_or_changed_byte_is_noticed(path):
    save(fitted("SVC")[0], path)
    whole = path.read_bytes()
    for place in [*range(48), *range(48, len(whole), 37), len(whole) - 1]:
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"a\.model (is damaged|is not a separatrix|has the newer)"):
                load(path)


def test_a_newer_format_says_so(path):
    save(fitted("SVC")[0], path)
    body = path.read_bytes()[:-32]
    body = body[:16] + struct.pack("<Q", FORMAT + 1) + body[24:]
    path.write_bytes(body + hashlib.sha256(body).digest())
    with pytest.raises(ValueError, match=rf"newer format {FORMAT + 1}.*upgrade"):
        load(path)


def opened(path, name):
    save(fitted(name)[0], path)
    with path.open("rb") as file:
        return unpack(read_verified(file))[:2]


def assert_invalid(path, content, arrays, message=""):
    """The checksum is right, as it would be after another program had rewritten the file."""
    with path.open("wb") as file:
        write_container(file, content, arrays)
    with pytest.raises(ValueError, match="not a valid model file.*" + message):
        load(path)


@pytest.mark.parametrize("name", [*CLASSIFIERS, "SVC sparse", "NaiveBayes discrete"])
def test_an_array_of_the_wrong_length_is_refused(path, name):
    content, arrays = opened(path, name)
    for array in arrays:
        longer = np.pad(array, [(0, 5)] + [(0, 0)] * (array.ndim - 1))
        assert_invalid(path, content, [longer if one is array else one for one in arrays])


@pytest.mark.parametrize(
    ("name", "attribute", "part", "place", "value"),
    [
        ("SVC", "n_support_", None, 0, 10**6),
        ("SVC", "n_support_", None, 0, -1),
        ("SVC", "dual_coef_", None, 0, np.nan),
        ("CategoricalNB", "n_categories_", None, 0, 9),
        ("SVC precomputed", "support_", None, 0, 60),
        ("SVC sparse", "support_vectors_", 1, -1, 4),
        ("SVC sparse", "support_vectors_", 1, 0, -1),
        ("SVC sparse", "support_vectors_", 1, 0, 3),
        ("SVC sparse", "support_vectors_", 2, 1, 10**6),
        ("SVC sparse", "dual_coef_", 2, 0, 1),
    ],
)
def test_an_index_out_of_range_is_refused(path, name, attribute, part, place, value):
    content, arrays = opened(path, name)
    (node,) = content["steps"][0]["attributes"][attribute].values()
    arrays[node if part is None else node[part]["array"]][place] = value
    assert_invalid(path, content, arrays)


@pytest.mark.parametrize(
    ("section", "name", "value"),
    [
        ("parameters", "kernel", "other"),
        ("parameters", "kernel", "linear"),
        ("parameters", "unknown", 1),
        ("parameters", "C", {"distribution": ["describe", {"tuple": []}, {"dict": []}]}),
        ("attributes", "predict", 1),
        ("attributes", "n_features_in_", 10**12),
        ("attributes", "gamma_", "1"),
        ("attributes", "classes_", {"texts": ["a" * 10**5] + [""] * 10**4}),
        ("attributes", "intercept_", {"array": 99}),
        ("attributes", "certificate_", {"Certificate": {"gap": 0}}),
    ],
)
def test_a_wrong_value_is_refused_in_bounded_memory(path, section, name, value):
    content, arrays = opened(path, "SVC")
    content["steps"][0][section][name] = value
    tracemalloc.start()
    try:
        assert_invalid(path, content, arrays)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_every_attribute_that_prediction_needs_is_required(path):
    content, arrays = opened(path, "SVC")
    absent_from_libsvm = {"certificate_", "n_iter_", "margin_"}
    for name in content["steps"][0]["attributes"].keys() - absent_from_libsvm:
        lacking = copy.deepcopy(content)
        del lacking["steps"][0]["attributes"][name]
        assert_invalid(path, lacking, arrays, name)


def test_only_declared_classes_are_built(path):
    content, arrays = opened(path, "SVC")
    content["steps"][0]["class"] = "read_table"
    assert "read_table" not in DECLARATIONS
    assert_invalid(path, content, arrays, "has no 'read_table'")
