import threading

import pytest
from threadpoolctl import threadpool_limits

from separatrix._runtime.threads import parallel_map, parallel_ranges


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
