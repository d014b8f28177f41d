import os
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from separatrix._runtime import cores
from separatrix._runtime.linalg import blas_threads, cholesky, try_cholesky
from separatrix._runtime.parallel import thread_count


def gram(n_rows, size, dtype=float, order="C"):
    rows = np.random.default_rng(0).normal(size=(n_rows, size))
    return np.array(rows.T @ rows, dtype, order=order)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-3)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("size", [1, 7, 150])
def test_the_factor_solves_and_inverts(size, order, dtype, tolerance):
    matrix = gram(400, size, dtype, order)
    right = np.arange(3.0 * size).reshape(size, 3) / size
    factor = cholesky(matrix.copy(order="K"))
    np.testing.assert_allclose(matrix @ factor.solve(right), right, atol=tolerance)
    np.testing.assert_allclose(matrix @ factor.solve(right[:, 1]), right[:, 1], atol=tolerance)
    inverse = factor.inverse_factor()
    np.testing.assert_allclose(inverse @ matrix @ inverse.T, np.eye(size), atol=tolerance)


def test_a_matrix_without_a_factor_is_left_as_it_was():
    matrix = gram(40, 9)
    matrix[6, 6] = 0
    original = matrix.copy()
    assert try_cholesky(matrix) is None
    np.testing.assert_array_equal(matrix, original)


def test_a_singular_matrix_is_inflated_by_little_more_than_rounding():
    matrix = gram(5, 60)
    lower = np.tril(cholesky(matrix.copy(), jitter=0).lower)
    np.testing.assert_allclose(lower @ lower.T, matrix, atol=1e-9)


@pytest.mark.parametrize("place", [(2, 2), (1, 2)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_is_refused(place, value):
    matrix = gram(40, 4)
    matrix[place] = matrix[place[::-1]] = value
    with pytest.raises(np.linalg.LinAlgError):
        cholesky(matrix)


needs_openblas = pytest.mark.skipif(not cores._openblas_setters(), reason="another BLAS is left as it is")


def blas_limits():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@needs_openblas
def test_blas_is_serial_for_small_work_and_our_own_threads_are_not(monkeypatch):
    monkeypatch.setattr(cores, "_cpu_allowance", lambda: 2)
    monkeypatch.setattr(cores, "_threads_running_elsewhere", lambda: 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    with threadpool_limits(2):
        before = thread_count()
        with blas_threads():
            assert (blas_limits(), thread_count()) == ({1}, before)
            with blas_threads(1e12):
                assert blas_limits() == {2}
            assert blas_limits() == {1}
        assert blas_limits() == {2}


@needs_openblas
def test_the_limit_returns_when_the_last_of_two_overlapping_threads_leaves():
    entered, may_leave = threading.Event(), threading.Event()

    def hold():
        with blas_threads():
            entered.set()
            may_leave.wait()

    other = threading.Thread(target=hold)
    with threadpool_limits(2):
        with blas_threads():
            other.start()
            entered.wait()
        while_held = blas_limits()
        may_leave.set()
        other.join()
        assert (while_held, blas_limits()) == ({1}, {2})


@needs_openblas
@pytest.mark.parametrize(("allowance", "busy", "expected"), [(4, 0, 4), (4, 1, 3), (4, 9, 1), (2, 0, 2)])
def test_large_work_gets_the_idle_cores_within_the_quota(monkeypatch, allowance, busy, expected):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(cores, "_cpu_allowance", lambda: allowance)
    monkeypatch.setattr(cores, "_threads_running_elsewhere", lambda: busy)
    with threadpool_limits(4), blas_threads(1e12):
        assert blas_limits() == {expected}


def test_a_library_built_without_threads_is_not_taken_for_a_limit(monkeypatch):
    serial, threaded = (SimpleNamespace(threading_layer=layer) for layer in ("disabled", "pthreads"))
    monkeypatch.setattr(cores, "ThreadpoolController", lambda: SimpleNamespace(lib_controllers=[serial, threaded]))
    assert cores._threaded_libraries.__wrapped__() == [threaded]
