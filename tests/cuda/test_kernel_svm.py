"""The kernel SVM with device="cuda", against the same oracle as on the CPU."""

import numpy as np
import pytest
import scipy.sparse as sp
from cuda_simulator import SIMULATED
from sklearn.base import clone
from svm import test_classless as classless
from svm.forcing import stop_at_tol
from svm.oracle import assert_certified, blobs, documents, one_hot

import separatrix
from separatrix import SVC, SVCCV, NuSVC
from separatrix._runtime.devices import is_on_device, to_device, to_host

ROWS = 40 if SIMULATED else 5000


@pytest.fixture(autouse=True)
def _no_polish(monkeypatch):
    stop_at_tol(monkeypatch)


def far_apart():
    X, y = blobs(ROWS, 3)
    return X + 1e8 * (np.arange(ROWS) % 2)[:, None], y


CASES = {
    "dense": (SVC(), blobs(2 * ROWS, 4)),
    "three classes": (SVC(), blobs(ROWS, 20, 3)),
    "nu": (NuSVC(nu=0.6), blobs(ROWS, 4)),
    "sparse": (SVC(), documents(ROWS // 2, 2)),
    "mostly zero": (SVC(), (np.pad(one_hot(ROWS)[0], ((0, 0), (0, 40))), one_hot(ROWS)[1])),
    "laplacian": (SVC(kernel="laplacian"), blobs(ROWS, 3)),
    "chi2": (SVC(kernel="chi2"), (np.maximum(blobs(ROWS, 3)[0], 0), blobs(ROWS, 3)[1])),
    "polynomial": (SVC(kernel="poly", coef0=1, C=0.1), blobs(ROWS, 3)),
    "linear": (SVC(kernel="linear", C=0.1), blobs(ROWS, 3)),
    "far apart": (SVC(gamma=0.5), far_apart()),
}


@pytest.mark.parametrize("case", CASES)
def test_the_model_is_certified_and_predicts_as_on_the_cpu(case):
    model, (X, y) = CASES[case]
    model.set_params(device="cuda", decision_function_shape="ovo").fit(X, y)
    assert model.certificate_.converged
    assert_certified(model, X, y, rtol=1e-7 if case == "far apart" else 1e-10)
    on_gpu = model.decision_function(X[:300])
    np.testing.assert_allclose(on_gpu, model.set_params(device="cpu").decision_function(X[:300]), atol=1e-6)


@classless.every_model
def test_regression_and_one_class_are_certified(model):
    X, y = classless.wave(ROWS // 2)
    model = clone(model).set_params(device="cuda").fit(X, y)
    assert model.certificate_.converged
    classless.assert_certified(model, X, y)


def test_a_model_fitted_on_a_gpu_loads_for_the_cpu(tmp_path):
    X, y = blobs(ROWS, 3)
    model = SVC(device="cuda").fit(X, y)
    separatrix.save(model, tmp_path / "model")
    loaded = separatrix.load(tmp_path / "model")
    assert loaded.device == "cpu"
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_the_search_scores_as_on_the_cpu():
    X, y = blobs(ROWS // 2, 3, 2 if SIMULATED else 3)
    on_gpu, on_cpu = (SVCCV(Cs=[1, 4], gammas=[0.2], cv=2, device=device).fit(X, y) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu.cv_results_["mean_test_score"], on_cpu.cv_results_["mean_test_score"], atol=3e-3)
    assert on_gpu.certificate_.converged


def test_a_kernel_of_the_users_own_is_refused():
    with pytest.raises(ValueError, match="built-in kernel"):
        SVC(kernel="precomputed", device="cuda").fit(np.eye(2), [0, 1])


@pytest.mark.skipif(SIMULATED, reason="needs a GPU")
class TestOnHardware:
    @pytest.mark.parametrize("kernel", ["rbf", "linear"])
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_device_arrays_give_the_same_model_and_answers_stay_there(self, kernel, dtype):
        X, y = blobs(ROWS, 5, 3)
        X = X.astype(dtype)
        expected = SVC(kernel=kernel, gamma=0.2, device="cuda").fit(X, y)
        model = SVC(kernel=kernel, gamma=0.2, device="cuda").fit(to_device(X), to_device(y))
        np.testing.assert_array_equal(model.dual_coef_, expected.dual_coef_)
        labels = model.predict(to_device(X))
        assert is_on_device(labels)
        np.testing.assert_array_equal(to_host(labels), expected.predict(X))

    def test_a_sparse_device_matrix_is_taken(self):
        import cupyx.scipy.sparse

        X, y = documents(600)
        assert_certified(SVC(device="cuda").fit(cupyx.scipy.sparse.csr_matrix(sp.csr_matrix(X)), y), X, y)

    def test_bad_device_input_is_named(self):
        X, y = blobs(50, 3)
        with pytest.raises(ValueError, match="device='cuda'"):
            SVC().fit(to_device(X), y)
        X[3, 1] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            SVC(device="cuda").fit(to_device(X), y)

    def test_probabilities_and_hard_problems(self):
        X, y = blobs(1200, 3, 3)
        on_gpu, on_cpu = (SVC(probability=True, device=device).fit(X, y) for device in ("cuda", "cpu"))
        np.testing.assert_allclose(on_gpu.predict_proba(X), on_cpu.predict_proba(X), atol=5e-3)
        assert SVC(C=1e6, device="cuda").fit(X, y).certificate_.converged
