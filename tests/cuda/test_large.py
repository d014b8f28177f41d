"""What only a real GPU shows: the paths that large tables take, memory, and the same result in every run."""

import numpy as np
import pytest
import scipy.sparse as sp
from cuda_simulator import SIMULATED
from sklearn.base import clone
from svm.oracle import blobs, one_hot

import separatrix as sx
from separatrix._runtime.devices import on_device, to_device, to_host

pytestmark = pytest.mark.skipif(SIMULATED, reason="needs a GPU")


def assert_same_optimum(model, X, y):
    on_cpu, on_gpu, again = (clone(model).set_params(device=device).fit(X, y) for device in ("cpu", "cuda", "cuda"))
    ours, theirs = on_gpu.certificate_, on_cpu.certificate_
    assert ours.converged
    slack = 1e-3 if hasattr(model, "nu") else 1e-10  # Each ν-SVM is certified for the C that it arrives at.
    assert max(ours.dual, theirs.dual) <= min(ours.primal, theirs.primal) * (1 + slack)
    values = on_gpu.decision_function(X[:2000])
    np.testing.assert_allclose(values, on_cpu.decision_function(X[:2000]), atol=0.02)
    np.testing.assert_array_equal(values, again.decision_function(X[:2000]))


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (sx.SVC(), lambda: blobs(40_000, 30)),
        (sx.SVC(decision_function_shape="ovo"), lambda: blobs(54_000, 12, 3)),
        (sx.NuSVC(nu=0.7), lambda: blobs(36_000, 12)),
        (sx.SVC(decision_function_shape="ovo"), lambda: blobs(6000, 301, 20)),
        (sx.SVC(), lambda: one_hot(40_000)),
    ],
    ids=["two classes", "three classes", "nu", "wide, many classes", "one-hot"],
)
def test_a_large_kernel_svm_is_that_of_the_cpu(model, table):
    assert_same_optimum(model, *table())


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("model", "columns", "classes"),
    [
        (sx.LogisticRegression(tol=1e-10), 450, 2),
        (sx.LogisticRegression(tol=1e-10, fit_intercept=False), 120, 6),
        (sx.LogisticRegression(C=np.inf, tol=1e-10), 220, 3),
        (sx.LinearSVC(tol=1e-10), 450, 2),
    ],
    ids=str,
)
def test_a_hessian_that_is_factored_on_the_gpu_leads_to_the_same_optimum(model, columns, classes, container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, columns)) + 2 * rng.normal(size=(8000, 1))
    X[:, -1] = X[:, -2]
    assert_same_optimum(model, container(X), (X[:, :classes] + rng.gumbel(size=(8000, classes))).argmax(axis=1))


@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, lambda X: X[::-1, ::2], np.ravel])
def test_a_large_array_arrives_whole(arrange):
    X = arrange(np.random.default_rng(0).random((50_001, 101)))
    with on_device():
        np.testing.assert_array_equal(to_host(to_device(X)), X)
        np.testing.assert_array_equal(to_host(to_device(X, np.float32)), X.astype(np.float32))


MODELS = [sx.SVC(), sx.LogisticRegression(), sx.LinearDiscriminantAnalysis()]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_few_times_the_data_is_enough_memory(model, limit_memory):
    X, y = blobs(30_000, 60, 3)
    expected = clone(model).fit(X, y).predict(X)
    limit_memory(80)
    assert (clone(model).set_params(device="cuda").fit(X, y).predict(X) == expected).mean() > 0.998


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_exhausted_memory_is_named(model, limit_memory):
    X, y = blobs(30_000, 60, 3)
    limit_memory(4)
    with pytest.raises(MemoryError, match="GPU's memory is exhausted"):
        clone(model).set_params(device="cuda").fit(X, y)
