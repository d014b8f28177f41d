"""On a real cluster of worker processes: the same model, through lost workers, bad rows and Ctrl-C."""

import os
import signal
import threading
from contextlib import suppress

import dask
import dask.array as da
import distributed
import numpy as np
import polars as pl
import pytest
from cli.conftest import run  # noqa: F401
from numpy.testing import assert_allclose
from sklearn.base import clone
from svm.forcing import limit_gathered_sets
from svm.oracle import blobs

import separatrix as sx
from separatrix._runtime.dask.partitions import Partitions

X, y = blobs(2400, 4)
MODELS = [sx.LogisticRegression(tol=1e-11), sx.LinearSVC(loss="hinge", tol=1e-9), sx.SVC(tol=1e-6)]
every_engine = pytest.mark.parametrize("model", [*MODELS, sx.LinearDiscriminantAnalysis()], ids=str)


@pytest.fixture(autouse=True)
def _small_working_sets(monkeypatch):
    limit_gathered_sets(monkeypatch, 800)


def rows(values=X):
    return da.from_array(values, (400, -1))


def assert_as_in_memory(model):
    expected = clone(model).fit(X, y)
    assert_allclose(model.decision_function(rows()).compute(), expected.decision_function(X), atol=1e-3)
    if hasattr(model, "certificate_"):
        assert model.certificate_.converged
        assert model.certificate_.primal == pytest.approx(expected.certificate_.primal, rel=1e-6)


def before_round(monkeypatch, number, action):
    """Returns a list that has an entry for each round so far."""
    get, begun = Partitions._get, []

    def counting(*arguments):
        begun.append(None)
        if len(begun) == number:
            action()
        return get(*arguments)

    monkeypatch.setattr(Partitions, "_get", counting)
    return begun


@every_engine
def test_the_model_is_that_of_the_rows_in_memory(client, model):
    assert_as_in_memory(clone(model).fit(rows(), y))


@pytest.mark.parametrize("model", MODELS[1:], ids=str)
def test_a_killed_worker_changes_nothing(client, model, monkeypatch):
    def kill_the_fullest():
        held = client.has_what()
        os.kill(client.run(os.getpid)[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)

    begun = before_round(monkeypatch, 12, kill_the_fullest)
    fitted = clone(model).fit(rows(), y)
    assert len(begun) > 12
    assert_as_in_memory(fitted)


@every_engine
def test_a_bad_partition_is_named(client, model):
    spoilt = X.copy()
    spoilt[1300, 2] = np.nan
    with pytest.raises(ValueError, match=r"Partition 3.*NaN"):
        clone(model).fit(rows(spoilt), y)


def test_an_unreadable_partition_is_named(client):
    def read(block, block_id=None):
        if block_id[0] == 4:
            raise OSError("the disk is gone")
        return block

    with pytest.raises(ValueError, match=r"Partition 4 cannot be read.*the disk is gone"):
        sx.LogisticRegression().fit(rows().map_blocks(read, meta=X[:0]), y)


@pytest.mark.parametrize("model", MODELS[1:], ids=str)
def test_ctrl_c_leaves_the_cluster_usable(client, model, monkeypatch):
    interrupt = threading.Timer(0.005, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    before_round(monkeypatch, 8, interrupt.start)
    model = clone(model)
    with suppress(KeyboardInterrupt):
        model.fit(rows(), y)
    assert not hasattr(model, "classes_")
    assert_as_in_memory(model.fit(rows(), y))


def test_the_command_line_fits_on_a_running_cluster(client, run):  # noqa: F811
    pl.DataFrame(X).with_columns(y=y).write_parquet("all.parquet")
    run(f"fit all.parquet --target y --model lda --scheduler {client.scheduler.address} --out far")
    run("fit all.parquet --target y --model lda --out near")
    assert_allclose(sx.load("far")[-1].coef_, sx.load("near")[-1].coef_)


def test_the_users_retries_are_kept(client, tmp_path):
    def fail_once(block, block_id, job):
        mark = tmp_path / f"{job} {block_id}"
        if mark.exists():
            return block
        mark.touch()
        raise OSError("The storage is busy.")

    def flaky(job):
        """Each job has tasks of its own, since the scheduler may remember that a task has used up its retries."""
        with dask.annotate(retries=1):
            blocks = rows().map_blocks(fail_once, job=job, meta=X[:0])
        return blocks + 0

    model = sx.LinearDiscriminantAnalysis().fit(flaky("fit"), y)
    predicted = model.predict(flaky("predict")).compute(optimize_graph=False)  # Dask's own fusion would drop them.
    np.testing.assert_array_equal(predicted, clone(model).fit(X, y).predict(X))


def test_the_users_resources_are_kept(client):
    licensed = min(client.nthreads())

    async def grant(dask_worker):
        await dask_worker.set_resources(licence=1)

    def require_licence(block):
        assert distributed.get_worker().address == licensed
        return block

    client.run(grant, workers=[licensed])
    with dask.annotate(resources={"licence": 1}):
        restricted = rows().map_blocks(require_licence, meta=X[:0])
    assert_as_in_memory(clone(MODELS[0]).fit(restricted + 0, y))


def test_an_adaptive_cluster_may_have_no_worker_yet(run):  # noqa: F811
    pl.DataFrame(X).with_columns(y=y).write_parquet("all.parquet")
    with distributed.LocalCluster(
        0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        run(f"fit all.parquet --target y --model lda --scheduler {cluster.scheduler_address} --out far")
    assert list(sx.load("far").classes_) == sorted(set(y))
