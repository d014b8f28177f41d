"""Passes over partitions, as Dask graphs. Dask schedules them, and makes again whatever a lost worker held."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.core import get_dependencies
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, KilledWorker

Key = Any
Step = Callable[[Any], Any]
Merge = Callable[[Any, Any], Any]

_FAN_IN = 16  # Results that one task merges.
_MOST_KEPT_LOCALLY = 2**27  # Bytes.
_SHARE_OF_CLUSTER = 0.55  # Dask's workers begin to spill to disk at 0.6 of their limit.


class Annotated(NamedTuple):
    """A task of the user's, with what they told the scheduler about it, such as `retries` or `resources`."""

    task: Any
    annotations: Mapping[str, Any]


def tasks_of(graph: Mapping[Key, Any]) -> dict[Key, Any]:
    """A collection's graph as one dictionary, in which each task keeps its layer's annotations."""
    tasks = dict(graph)
    for layer in graph.layers.values() if isinstance(graph, HighLevelGraph) else ():
        if layer.annotations:
            tasks.update({key: Annotated(tasks[key], layer.annotations) for key in layer})
    return tasks


def _as_dask_graph(tasks: Mapping[Key, Any], name: str = "separatrix") -> Mapping[Key, Any]:
    """The inverse of `tasks_of`. The tasks without annotations make the last layer, which has this name."""
    plain = {key: task for key, task in tasks.items() if not isinstance(task, Annotated)}
    if len(plain) == len(tasks):
        return plain
    groups: dict[int, dict[Key, Annotated]] = defaultdict(dict)
    for key, task in tasks.items():
        if isinstance(task, Annotated):
            groups[id(task.annotations)][key] = task
    layers = {
        f"{name}-{number}": MaterializedLayer(
            {key: each.task for key, each in group.items()}, annotations=next(iter(group.values())).annotations
        )
        for number, group in enumerate(groups.values())
    }
    dependencies: dict[str, set[str]] = {layer: set() for layer in layers}
    return HighLevelGraph({**layers, name: MaterializedLayer(plain)}, {**dependencies, name: set(layers)})


@dataclass(frozen=True)
class Partitions:
    """A lazy sequence of values. Value i is the `steps` applied in turn to the results of `inputs[i]`.

    None stands for a partition without rows. No step, task or merge is given one.
    """

    graph: Mapping[Key, Any]
    inputs: Sequence[Sequence[Key]]
    names: Sequence[str]  # For errors.
    steps: tuple[Step, ...] = ()
    lengths: Sequence[int] = ()  # The rows that each began with, once they are known.
    is_kept: bool = False  # Otherwise each pass reads the source anew.

    @classmethod
    def of_values(cls, values: Sequence[Any], names: Sequence[str]) -> Self:
        keys = _new_keys("value", len(values))
        graph = {key: DataNode(key, value) for key, value in zip(keys, values, strict=True)}
        return cls(graph, [[key] for key in keys], names)

    def __len__(self) -> int:
        return len(self.inputs)

    def dependencies(self) -> dict[Key, set[Key]]:
        """The tasks whose results each task of the graph takes."""
        tasks = {key: task.task if isinstance(task, Annotated) else task for key, task in self.graph.items()}
        return {key: get_dependencies(tasks, key) for key in tasks}

    def map(self, step: Step) -> Self:
        return replace(self, steps=(*self.steps, step))

    def beside(self, other: "Partitions") -> Self:
        """Each value paired with that of `other`, which has no steps."""
        inputs = [[*own, key] for own, (key,) in zip(self.inputs, other.inputs, strict=True)]
        return replace(self, graph={**self.graph, **other.graph}, inputs=inputs, steps=(partial(_paired, self.steps),))

    def beside_values(self, values: Sequence[Any]) -> Self:
        return self.beside(self.of_values(values, self.names))

    def beside_value(self, value: Any) -> Self:
        """One value for all, which travels only once to each worker."""
        one = self.of_values([value], self.names)
        return self.beside(replace(one, inputs=list(one.inputs) * len(self)))

    def shared(self) -> Self:
        """The same values as tasks of their own, so that several results in one graph compute them once."""
        layer = self._layer(_itself)
        return replace(self, graph={**self.graph, **layer}, inputs=[[key] for key in layer], steps=())

    def only(self, numbers: Sequence[int]) -> Self:
        return replace(self, inputs=[self.inputs[i] for i in numbers], names=[self.names[i] for i in numbers])

    def each(self, task: Step) -> list[Any]:
        """The task's result for each partition."""
        layer = self._layer(task)
        return self._compute(layer, list(layer))

    def first(self, task: Step) -> Any:
        """The result for the first partition that has rows."""
        results = (self.only([number]).each(task)[0] for number in range(len(self)))
        return next((result for result in results if result is not None), None)

    def reduce(self, task: Step, merge: Merge) -> Any:
        """The results, merged in a tree whose shape does not depend on the workers. `merge` must not alter them."""
        layers = self._layer(task)
        keys = list(layers)
        while len(keys) > _FAN_IN:
            groups = [keys[first : first + _FAN_IN] for first in range(0, len(keys), _FAN_IN)]
            keys = _new_keys("merge", len(groups))
            for key, group in zip(keys, groups, strict=True):
                layers[key] = Task(key, partial(_merged, merge), *map(TaskRef, group))
        return _merged(merge, *self._compute(layers, keys))

    def kept(self) -> Self:
        """The same values, computed once and held for as long as the result is."""
        if (client := _client()) is None:
            return replace(self.of_values(self.each(_itself), self.names), lengths=self.lengths, is_kept=True)
        layer = self._layer(_itself)
        futures = client.get(_as_dask_graph({**self.graph, **layer}), list(layer), sync=False)
        graph = {future.key: future for future in futures}
        return replace(self, graph=graph, inputs=[[key] for key in layer], steps=(), is_kept=True)

    def kept_if_they_fit(self, n_bytes: float | None = None) -> Self:
        """If their size is not given, the longest partition shows what a row takes."""
        if n_bytes is None:
            longest = int(np.argmax(self.lengths))
            n_bytes = (self.only([longest]).each(sizeof)[0] or 0) * sum(self.lengths) / self.lengths[longest]
        return self.kept() if n_bytes <= _room() else self

    def to_array(self, task: Step, lengths: Sequence[float], meta: Any) -> da.Array:
        """The results as the chunks of a lazy array. `meta` is the result for no rows."""
        name = f"separatrix-{uuid.uuid4().hex}"
        (shared,) = _new_keys("model", 1)
        graph = {**self.graph, shared: DataNode(shared, (*self.steps, task))}  # A model may be too large to repeat.
        for number, (inputs, label) in enumerate(zip(self.inputs, self.names, strict=True)):
            key = (name, number, *[0] * (meta.ndim - 1))
            graph[key] = Task(key, partial(_run_or, meta, label), TaskRef(shared), *map(TaskRef, inputs))
        return da.Array(
            _as_dask_graph(graph, name), name, (tuple(lengths), *((size,) for size in meta.shape[1:])), meta=meta
        )

    def _layer(self, task: Step) -> dict[Key, Task]:
        return {
            key: Task(key, partial(_run, name, (*self.steps, task)), *map(TaskRef, inputs))
            for key, name, inputs in zip(_new_keys("pass", len(self)), self.names, self.inputs, strict=True)
        }

    def _compute(self, layers: Mapping[Key, Task], keys: list[Key]) -> list[Any]:
        try:
            return self._get(layers, keys)
        except (CancelledError, KilledWorker, MemoryError):
            raise
        except Exception as error:
            if not hasattr(error, "partition") and (name := self._first_unreadable()):
                raise ValueError(f"{name} cannot be read: {type(error).__name__}: {error}") from error
            raise

    def _get(self, layers: Mapping[Key, Task], keys: list[Key]) -> list[Any]:
        """One round: the only place where the driver waits for the partitions."""
        return list((get_scheduler() or dask.threaded.get)(_as_dask_graph({**self.graph, **layers}), keys))

    def _first_unreadable(self) -> str | None:
        """The user's own tasks do not know which partition they make, so it is found by bisection."""
        layer = replace(self, steps=())._layer(_nothing)

        def fails(keys: list[Key]) -> bool:
            try:
                self._get({key: layer[key] for key in keys}, keys)
            except (CancelledError, KilledWorker):
                raise
            except Exception:
                return True
            return False

        keys = list(layer)
        while len(keys) > 1:
            half = keys[: len(keys) // 2]
            keys = half if fails(half) else keys[len(half) :]
        return self.names[keys[0][1]] if fails(keys) else None


def sending_rows() -> AbstractContextManager[Any]:
    """Rows that are sent within a graph outlive any worker, so Dask's advice to scatter them does not apply."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def _run(name: str, steps: Sequence[Step], *inputs: Any) -> Any:
    try:
        with np.errstate(all="ignore"):  # Trial steps may overflow. The driver checks what comes back.
            return _apply(steps, inputs)
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        named = kind(str(error) if str(error).startswith(name) else f"{name}: {error}")
        vars(named)["partition"] = name
        raise named from error


def _apply(steps: Sequence[Step], inputs: Sequence[Any]) -> Any:
    value = inputs[0] if len(inputs) == 1 else inputs
    for step in steps:
        value = None if value is None else step(value)
    return value


def _paired(steps: Sequence[Step], inputs: Sequence[Any]) -> tuple[Any, Any] | None:
    value = _apply(steps, inputs[:-1])
    return None if value is None else (value, inputs[-1])


def _run_or(empty: Any, name: str, steps: Sequence[Step], *inputs: Any) -> Any:
    result = _run(name, steps, *inputs)
    return empty if result is None else result


def _merged(merge: Merge, *results: Any) -> Any:
    present = [result for result in results if result is not None]
    with np.errstate(all="ignore"):
        return reduce(merge, present) if present else None


def _itself(value: Any) -> Any:
    return value


def _nothing(value: Any) -> None:
    return None


def _new_keys(purpose: str, count: int) -> list[Key]:
    name = f"separatrix-{purpose}-{uuid.uuid4().hex}"
    return [(name, number) for number in range(count)]


def _client() -> Client | None:
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if isinstance(owner, Client) else None


def _room() -> float:
    """The bytes that may be kept without making a worker spill."""
    if (client := _client()) is None:
        return _MOST_KEPT_LOCALLY
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return sum(
        _SHARE_OF_CLUSTER * (worker["memory_limit"] or np.inf) - worker["metrics"]["managed_bytes"]
        for worker in workers
    )
