import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from separatrix._runtime import sharing, threads
from separatrix._runtime.board import shared
from separatrix._runtime.sharing import Cut
from separatrix._runtime.threads import parallel_map


@numba.njit(nogil=True)
def visit(piece, values, visits, owners):
    if piece.board:
        return shared(piece)
    total = 0.0
    for item in range(piece.first, piece.last):
        if values[item] < 0:
            raise ValueError("negative")
        visits[item] += 1
        owners[item] = piece.number
        total += np.sqrt(values[item])
    return total


def run(cut, values):
    visits, owners = np.zeros((2, cut.length), int)
    total = cut.run(visit, values, visits, owners)
    assert (visits == 1).all()
    np.testing.assert_array_equal(owners, np.arange(cut.length) // cut.size)
    return total


VALUES = np.random.default_rng(0).random(20_003)


@pytest.mark.parametrize("nanoseconds", [0, 2e4, 1e6, 3e9, 1e11])
@pytest.mark.parametrize("make", [partial(Cut.of, multiple=8), Cut.recurring])
def test_each_item_is_visited_once_and_the_sum_ignores_the_threads(nanoseconds, make):
    cut = make(len(VALUES), nanoseconds)
    totals = {run(cut, VALUES) for _ in range(100)}
    with threadpool_limits(1):
        totals.add(run(cut, VALUES))
    assert len(totals) == 1
    assert totals.pop() == pytest.approx(np.sqrt(VALUES).sum())


def test_many_helpers_share_one_board(monkeypatch):
    monkeypatch.setattr(sharing, "thread_count", lambda: 8)
    cut = Cut.of(len(VALUES), 1e8)
    assert len({run(cut, VALUES) for _ in range(300)}) == 1


def test_calls_may_come_from_several_threads_and_from_parallel_tasks():
    cut = Cut.of(len(VALUES), 1e6)
    expected = [run(cut, VALUES * k) for k in range(200)]
    assert parallel_map(lambda k: run(cut, VALUES * k), range(200)) == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: run(cut, VALUES * k), range(200))) == expected


def test_parallel_tasks_get_equal_shares_of_the_spare_threads(monkeypatch):
    woken, together = [], threading.Barrier(4)
    for module in sharing, threads:
        monkeypatch.setattr(module, "thread_count", lambda: 12)
    monkeypatch.setattr(sharing._crews, "limit_expires", 0.0)
    monkeypatch.setattr(sharing, "start_helper", lambda *task: woken.append(threading.get_ident()) or True)

    def task(_):
        together.wait()
        run(Cut.recurring(len(VALUES), 1e8), VALUES)
        together.wait()

    parallel_map(task, range(4))
    assert [woken.count(thread) for thread in set(woken)] == [2] * 4


def test_an_error_in_any_piece_reaches_the_caller():
    cut = Cut.of(len(VALUES), 1e6)
    for place in 0, -1:
        values = VALUES.copy()
        values[place] = -1
        with pytest.raises(RuntimeError, match="piece"):
            run(cut, values)
    assert run(cut, VALUES) == pytest.approx(np.sqrt(VALUES).sum())


def test_no_helper_is_woken_under_a_limit_of_one_thread(monkeypatch):
    woken = []
    monkeypatch.setattr(sharing, "start_helper", lambda *task: woken.append(task))
    with threadpool_limits(1):
        run(Cut.of(len(VALUES), 1e8), VALUES)
    assert not woken


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_a_helper_lingers_finishes():
    cut = Cut.of(len(VALUES), 1e6)
    expected = run(cut, VALUES)
    if not (child := os.fork()):
        os._exit(int(run(cut, VALUES) != expected))
    assert os.waitpid(child, 0)[1] == 0
