import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from separatrix._runtime import parallel, pool, work_queue
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.parallel import Chunking, parallel_map, run_chunks


@compiled_without_allocation
def visit(chunk, values, visits, owners):
    if chunk.queue:
        return run_chunks(chunk)
    total = 0.0
    for item in range(chunk.first, chunk.last):
        if values[item] < 0:
            raise ValueError("negative")
        visits[item] += 1
        owners[item] = chunk.number
        total += np.sqrt(values[item])
    return total


def run(chunking, values):
    visits, owners = np.zeros((2, chunking.length), int)
    total = chunking.run(visit, values, visits, owners)
    assert (visits == 1).all()
    np.testing.assert_array_equal(owners, np.arange(chunking.length) // chunking.size)
    return total


VALUES = np.random.default_rng(0).random(20_003)


@pytest.mark.parametrize("nanoseconds", [0, 2e4, 1e6, 3e9, 1e11])
@pytest.mark.parametrize("make", [partial(Chunking.of, multiple=8), Chunking.recurring])
def test_each_item_is_visited_once_and_the_sum_ignores_the_threads(nanoseconds, make):
    chunking = make(len(VALUES), nanoseconds)
    totals = {run(chunking, VALUES) for _ in range(100)}
    with threadpool_limits(1):
        totals.add(run(chunking, VALUES))
    assert len(totals) == 1
    assert totals.pop() == pytest.approx(np.sqrt(VALUES).sum())


def test_many_workers_share_one_queue(monkeypatch):
    monkeypatch.setattr(parallel, "thread_count", lambda: 8)
    chunking = Chunking.of(len(VALUES), 1e8)
    assert len({run(chunking, VALUES) for _ in range(300)}) == 1


def test_calls_may_come_from_several_threads_and_from_parallel_tasks():
    chunking = Chunking.of(len(VALUES), 1e6)
    expected = [run(chunking, VALUES * k) for k in range(200)]
    assert parallel_map(lambda k: run(chunking, VALUES * k), range(200)) == expected
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(lambda k: run(chunking, VALUES * k), range(200))) == expected


def test_parallel_tasks_get_equal_shares_of_the_spare_threads(monkeypatch):
    woken, together = [], threading.Barrier(4)
    for module in parallel, pool:
        monkeypatch.setattr(module, "thread_count", lambda: 12)
    monkeypatch.setattr(parallel._recent_limit, "expires", 0.0)
    monkeypatch.setattr(parallel, "start_worker", lambda *task: woken.append(threading.get_ident()) or True)

    def task(_):
        together.wait()
        run(Chunking.recurring(len(VALUES), 1e8), VALUES)
        together.wait()

    parallel_map(task, range(4))
    assert [woken.count(thread) for thread in set(woken)] == [2] * 4


def test_an_error_in_any_piece_reaches_the_caller():
    chunking = Chunking.of(len(VALUES), 1e6)
    for place in 0, -1:
        values = VALUES.copy()
        values[place] = -1
        with pytest.raises(RuntimeError, match="chunk"):
            run(chunking, values)
    assert run(chunking, VALUES) == pytest.approx(np.sqrt(VALUES).sum())


def test_no_worker_is_woken_under_a_limit_of_one_thread(monkeypatch):
    woken = []
    monkeypatch.setattr(parallel, "start_worker", lambda *task: woken.append(task))
    with threadpool_limits(1):
        run(Chunking.of(len(VALUES), 1e8), VALUES)
    assert not woken


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_a_worker_spins_finishes():
    chunking = Chunking.of(len(VALUES), 1e6)
    expected = run(chunking, VALUES)
    if not (child := os.fork()):
        os._exit(int(run(chunking, VALUES) != expected))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("seconds_per_poll", [0.5e-9, 40e-9], ids=["Arm", "x86"])
def test_a_round_of_waiting_lasts_as_long_however_quick_a_pause_is(monkeypatch, seconds_per_poll):
    polls = []
    clock = SimpleNamespace(perf_counter=lambda: sum(polls) * seconds_per_poll, get_clock_info=time.get_clock_info)
    monkeypatch.setattr(work_queue, "time", clock)
    monkeypatch.setattr(work_queue, "_poll", lambda queue, count: polls.append(count))
    seconds = work_queue._polls_in_a_round.__wrapped__() * seconds_per_poll
    assert seconds == pytest.approx(work_queue.ROUND_SECONDS, rel=0.01)
