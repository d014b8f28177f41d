"""Fits repeat exactly, keep to their memory, and are safe in threads, after a fork and under Ctrl-C."""

import multiprocessing
import os
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from svm.oracle import blobs
from threadpoolctl import threadpool_limits

from separatrix import SVC
from separatrix._runtime import pool, progress

CASES = [(blobs(3000, 4, 3), 1), (blobs(1800, 70, 4), 2)]


def coefficients(case):
    (X, y), cache_size = CASES[case]
    return SVC(cache_size=cache_size).fit(X, y).dual_coef_


def test_coefficients_are_the_same_on_one_thread_and_in_concurrent_fits():
    with threadpool_limits(1):
        alone = [coefficients(case) for case in (0, 1)]
    with ThreadPoolExecutor(4) as pool:
        for expected, found in zip(alone * 2, pool.map(coefficients, (0, 1, 0, 1)), strict=True):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_the_same_model():
    expected = coefficients(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(coefficients, (0,)).get(timeout=120), expected)


def test_ctrl_c_abandons_the_remaining_pairs_and_leaves_the_threads_usable():
    X, y = blobs(9000, 4, 12)
    finished = []

    def interrupt_once(update):
        if update.done:
            finished.append(update.done)
        if update.done and len(finished) == 1:
            signal.raise_signal(signal.SIGINT)

    model = SVC()
    with progress.listening(interrupt_once), pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert max(finished) < 66
    assert not hasattr(model, "classes_")
    assert model.fit(X[:900], y[:900]).certificate_.converged


@pytest.mark.parametrize("width", [4, 70])
def test_kernel_values_are_never_all_allocated(width):
    X, y = blobs(6000, width)
    SVC(cache_size=8).fit(X[:1500], y[:1500])  # Compiling allocates too.
    tracemalloc.start()
    SVC(cache_size=8).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 2**20 + 3 * X.nbytes  # The matrix would take 137 MB.


def test_many_threads_give_the_model_of_few(monkeypatch):
    X, y = blobs(7000, 30)
    expected = SVC().fit(X, y)
    monkeypatch.setattr(pool, "thread_count", lambda: 16)
    np.testing.assert_array_equal(SVC().fit(X, y).dual_coef_, expected.dual_coef_)
