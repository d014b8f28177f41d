"""Many solves that share their expensive calls, such as the rounds of a GPU or of a cluster.

Each solve runs the ordinary outer loop in a thread of its own. When all of them are waiting for an answer,
the caller's thread serves their requests as one batch.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from separatrix._runtime.parallel import INTERRUPT_SECONDS, Item, Result

RoundRequest = TypeVar("RoundRequest")
Answer = TypeVar("Answer")


class Rendezvous(Generic[RoundRequest, Answer]):
    """`serve` gets the requests in the order of their `key`, so that results do not depend on timing."""

    def __init__(
        self, serve: Callable[[list[RoundRequest]], Sequence[Answer]], key: Callable[[RoundRequest], tuple[int, ...]]
    ):
        self._serve = serve
        self._key = key
        # None says that a task is done.
        self._inbox: SimpleQueue[tuple[RoundRequest, Future[Answer]] | None] = SimpleQueue()
        self._waiting: list[tuple[RoundRequest, Future[Answer]]] = []
        self._n_running = 0
        self._is_abandoned = False

    def ask(self, request: RoundRequest) -> Answer:
        if not self._n_running:
            return self._serve([request])[0]
        if self._is_abandoned:
            raise CancelledError
        answer: Future[Answer] = Future()
        self._inbox.put((request, answer))
        return answer.result()  # Only the serving thread can be the main one, which hears of Ctrl-C.

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run tasks that call `ask`."""
        if len(items) == 1:
            return [task(items[0])]
        self._n_running = len(items)
        self._is_abandoned = False
        with ThreadPoolExecutor(len(items)) as pool:
            futures = [pool.submit(copy_context().run, task, item) for item in items]
            for future in futures:
                future.add_done_callback(lambda _: self._inbox.put(None))
            try:
                while batch := self._next_batch():
                    for (_, answer), result in zip(batch, self._serve([request for request, _ in batch]), strict=True):
                        answer.set_result(result)
                    self._waiting = []
            finally:
                self._is_abandoned = True
                while batch := self._next_batch():
                    for _, answer in batch:
                        answer.cancel()
                    self._waiting = []
        return [future.result() for future in futures]

    def _next_batch(self) -> list[tuple[RoundRequest, Future[Answer]]]:
        while len(self._waiting) < self._n_running:
            with suppress(Empty):
                if message := self._inbox.get(timeout=INTERRUPT_SECONDS):
                    self._waiting.append(message)
                else:
                    self._n_running -= 1
        return sorted(self._waiting, key=lambda message: self._key(message[0]))
