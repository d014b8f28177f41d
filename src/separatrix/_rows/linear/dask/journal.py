"""How a partition comes to remember the right scores, wherever and however often it is made again.

The driver notes each call that changes what the rows remember, and every pass carries those notes. A
partition that was kept follows only the newest. One that was lost, moved or read anew follows them all.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from separatrix._rows.inference.local import LocalInferenceRows
from separatrix._rows.linear.storage import training_storage
from separatrix._rows.part import Part
from separatrix._runtime.arrays import Array


class Entry(NamedTuple):
    number: int
    method: str  # Of the rows.
    arguments: tuple[Any, ...]


class Setup(NamedTuple):
    """How to make a `Part` into rows. Its class k becomes `labels[k]`, with `factors[k]` times its weights."""

    labels: Array
    factors: Array
    centre: Array
    has_intercept: bool

    def rows_of(self, part: Part) -> LocalInferenceRows:
        is_plain = (self.labels == np.arange(len(self.labels))).all() and (self.factors == 1).all()
        rows = LocalInferenceRows(
            training_storage(part.X),
            part.labels if is_plain else self.labels[part.labels],
            part.weights if is_plain else part.weights * self.factors[part.labels],
            has_intercept=self.has_intercept,
            offsets=part.offsets,
            n_classes=self.labels.max() + 1,
        )
        rows.centre = self.centre
        return rows


@dataclass
class Replica:
    """One partition's rows, as of a numbered entry of a journal."""

    journal: str
    rows: LocalInferenceRows
    number: int = -1
    result: Any = None  # Of that entry.


class Journal(NamedTuple):
    setup: Setup
    name: str
    entries: tuple[Entry, ...] = ()

    @classmethod
    def begin(cls, setup: Setup) -> "Journal":
        return cls(setup, uuid.uuid4().hex)

    def noting(self, method: str, *arguments: Any) -> "Journal":
        entries = (*self.entries, Entry(self.entries[-1].number + 1 if self.entries else 0, method, arguments))
        return self._replace(entries=_needed(entries) if method == "evaluate" else entries)

    def run(self, task: Callable[[Replica], Any], part: Part) -> Any:
        # If this fails halfway, the next pass starts afresh.
        replica = part.memo
        part.memo = None
        if replica is None or replica.journal != self.name:
            replica = Replica(self.name, self.setup.rows_of(part))
        for entry in self.entries:
            if entry.number > replica.number:
                replica.number = entry.number
                replica.result = getattr(replica.rows, entry.method)(*entry.arguments)
        result = task(replica)
        part.memo = replica
        return result


def _needed(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
    """The last two evaluations, and each update of the multipliers since they were zero, with the slopes it used."""
    updates = [place for place, entry in enumerate(entries) if entry.method == "update_multipliers"]
    evaluations = [place for place, entry in enumerate(entries) if entry.method == "evaluate"]
    reset = max((place for place in updates if not entries[place].arguments[0]), default=0)
    places = set(evaluations[-2:])
    for update in updates:
        source = max((place for place in evaluations if place < update), default=0)
        places.update(range(max(source, reset), update + 1))
    return tuple(entries[place] for place in sorted(places))
