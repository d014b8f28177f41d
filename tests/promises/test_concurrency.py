"""Fits repeat exactly, wherever they run."""

import multiprocessing
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from numpy.testing import assert_array_equal
from promises.models import MODELS, every_model, make, outputs, table
from threadpoolctl import threadpool_limits

pytestmark = pytest.mark.filterwarnings("ignore:Perceptron")


def answers(name):
    X, y = table(name, count=600, width=10)
    return outputs(make(name).fit(X, y), X)


@pytest.fixture(scope="module")
def expected():
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Perceptron")
        return [answers(name) for name in MODELS]


def assert_same(found, expected):
    for name, one, other in zip(MODELS, found, expected, strict=True):
        assert_array_equal(one, other, err_msg=name)


def test_in_threads(expected):
    with ThreadPoolExecutor(4) as pool:
        twice = list(pool.map(answers, [name for name in MODELS for _ in range(2)]))
    assert_same(twice[::2], expected)
    assert_same(twice[1::2], expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork(expected):
    answers("SVCCV")  # The parent's threads are started.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.map_async(answers, MODELS).get(timeout=300), expected)


def test_under_joblib(expected):
    tables = [table(name, count=600, width=10) for name in MODELS]
    jobs = (joblib.delayed(make(name).fit)(*data) for name, data in zip(MODELS, tables, strict=True))
    models = joblib.Parallel(2, max_nbytes=0)(jobs)  # The workers get read-only maps of the rows.
    assert_same([outputs(model, X) for model, (X, _) in zip(models, tables, strict=True)], expected)


@every_model()
def test_threads_may_share_a_model_and_leave_it_as_it_was(name):
    X, y = table(name)
    model = make(name).fit(X, y)
    before, batches = pickle.dumps(model), [X[:size] for size in (1, 90, 5, 40) * 3]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda rows: outputs(model, rows), batches))
    copy = pickle.loads(before)
    assert vars(model).keys() == vars(copy).keys()
    for rows, answer in zip(batches, found, strict=True):
        assert_array_equal(answer, outputs(copy, rows))
