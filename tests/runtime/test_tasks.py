import gc
import threading
import time
import weakref

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from separatrix._runtime.parallel import parallel_map, parallel_ranges


def test_nested_calls_return_their_results_in_order():
    table = parallel_map(lambda row: parallel_map(lambda column: row * column, range(5)), range(7))
    assert table == [[row * column for column in range(5)] for row in range(7)]


def test_pieces_cover_the_range_and_ignore_the_thread_count():
    pieces = parallel_ranges(range, 1000, 1e8, multiple=16)
    assert [index for piece in pieces for index in piece] == list(range(1000))
    assert len(pieces) > 1
    assert all(piece.start % 16 == 0 for piece in pieces)
    with threadpool_limits(1):
        assert parallel_ranges(range, 1000, 1e8, multiple=16) == pieces


def test_threadpoolctl_limits_the_threads():
    with threadpool_limits(1):
        assert set(parallel_map(lambda _: threading.get_ident(), range(1000))) == {threading.get_ident()}


def test_the_error_of_a_nested_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda row: parallel_map(lambda column: 1 / (row + column - 50), range(9)), range(60))


def test_what_a_task_holds_is_freed_without_the_garbage_collector():
    def use_an_array():
        array = np.zeros(10)
        parallel_map(lambda k: array[k], range(10))
        return weakref.ref(array)

    gc.disable()
    try:
        reference = use_an_array()
        for _ in range(500):  # The pool lets go of a finished or cancelled task a moment later.
            if reference() is not None:
                time.sleep(0.01)
        assert reference() is None
    finally:
        gc.enable()
