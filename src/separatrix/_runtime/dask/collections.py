"""A user's Dask array or data frame as `Partitions`, beside the values that go with its rows."""

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from separatrix._runtime.dask import is_dask
from separatrix._runtime.dask.partitions import Key, Partitions, tasks_of

Block = dict[str, Any]  # One partition of X and of its companions, by name.


class Collection:
    """Rows of X, and companions such as y. Those may be in memory, or partitioned in another way."""

    def __init__(self, X: Any, **companions: Any) -> None:
        if not hasattr(X, "ndim") or X.ndim != 2 or math.isnan(_width(X)):
            raise ValueError("X must be a Dask data frame, or a 2D Dask array whose number of columns is known.")
        self.width = _width(X)
        self.no_rows = np.empty((0, self.width), X.dtype) if isinstance(X, da.Array) else X._meta
        self._X = _by_rows(X)
        self.known_lengths = _known_lengths(X, len(self._X))  # NaN where only a pass can tell.
        self._constants = {name: value for name, value in companions.items() if value is None or np.isscalar(value)}
        self._companions = {
            name: self._aligned(name, value) for name, value in companions.items() if name not in self._constants
        }
        if self._companions:
            _require_same_order(self._X, self._companions)

    def blocks(self) -> Partitions:
        return self._zipped({"X": self._X, **self._companions})

    def companions(self, *names: str) -> Partitions:
        """Blocks without X, which is then not read."""
        return self._zipped({name: self._companions[name] for name in names if name in self._companions})

    def _zipped(self, sources: Mapping[str, Partitions]) -> Partitions:
        graph = {key: task for source in sources.values() for key, task in source.graph.items()}
        inputs = list(zip(*([key for (key,) in source.inputs] for source in sources.values()), strict=True))
        return Partitions(graph, inputs, self._X.names).map(partial(_block, list(sources), self._constants))

    def _aligned(self, name: str, values: Any) -> Partitions:
        if is_dask(values):
            parts = _by_rows(values)
            lengths = _known_lengths(values, len(parts))
            if len(parts) == len(self._X) and not (np.abs(np.subtract(lengths, self.known_lengths)) > 0).any():
                return parts
            with dask.config.set(_AS_PARTITIONED), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Dask currently has limited support")  # Text becomes objects.
                values = (values if isinstance(values, da.Array) else values.values)[:].compute_chunk_sizes()
        else:
            values = da.from_array(np.atleast_1d(np.asarray(values)), chunks=-1, name=False)
        if len(values) != sum(self._lengths):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {sum(self._lengths)} and {len(values)}."
            )
        return _by_rows(values.rechunk({0: self._lengths}))

    @cached_property
    def _lengths(self) -> tuple[int, ...]:
        is_known = not math.isnan(sum(self.known_lengths))
        return tuple(map(int, self.known_lengths if is_known else self._X.each(_length)))


# X and y are computed apart, and must line up. Dask would merge the partitions of a narrow selection from a
# table, and its default ways to shuffle, sort and join leave a partition's rows in the order that they arrive.
_AS_PARTITIONED = {"optimization.tune.active": False, "dataframe.shuffle.method": "tasks"}


def _require_same_order(X: Partitions, companions: Mapping[str, Partitions]) -> None:
    shuffles = _unordered_shuffles(X)
    for name, companion in companions.items():
        if _unordered_shuffles(companion) != shuffles:
            raise ValueError(
                f"The rows of X may not line up with those of {name}: they come from a shuffle, sort or join that "
                "gives another order each time. Persist the frame before you take them from it, or build it with "
                "shuffle_method='tasks'."
            )


def _unordered_shuffles(parts: Partitions) -> set[Key]:
    """The barriers of the shuffles that leave the order of rows to chance, found by the graph's shape.

    Such a shuffle passes rows outside the graph, by disk or from worker to worker. So a partition that it makes
    takes no rows from any task. It only waits for a barrier, which in turn waits for the frame's partitions.
    """
    inputs = parts.dependencies()
    awaited = {
        source
        for key, sources in inputs.items()
        if _n_axes(key) and not any(map(_n_axes, sources))
        for source in sources
    }
    return {key for key in awaited if len(inputs[key]) > 1 and all(_n_axes(source) == 1 for source in inputs[key])}


def _n_axes(key: Key) -> int:
    """A frame's partition has the key (name, i), and an array's chunk (name, i, j, ...). Other tasks have no axes."""
    return len(key) - 1 if isinstance(key, tuple) else 0


def _by_rows(values: Any) -> Partitions:
    if isinstance(values, da.Array):
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
        layers = values.dask.layers.values()
        # A single layer is one of ours, whose tasks X and y may share. Fusing tasks would drop their annotations.
        if len(layers) > 1 and not any(layer.annotations for layer in layers):
            (values,) = dask.optimize(values)
        keys = [(values.name, number, *[0] * (values.ndim - 1)) for number in range(values.numblocks[0])]
    else:
        with dask.config.set(_AS_PARTITIONED):
            values = values.optimize()
        keys = values.__dask_keys__()
    names = [f"Partition {number}" for number in range(len(keys))]
    return Partitions(tasks_of(values.__dask_graph__()), [[key] for key in keys], names)


def _width(X: Any) -> Any:
    return X.shape[1] if isinstance(X, da.Array) else len(X.columns)


def _known_lengths(values: Any, count: int) -> Sequence[float]:
    return values.chunks[0] if isinstance(values, da.Array) else [math.nan] * count


def _length(values: Any) -> int:
    return int(values.shape[0])


def _block(names: Sequence[str], constants: Block, values: Any) -> Block | None:
    block = dict(zip(names, values if len(names) > 1 else [values], strict=True))
    first, *others = names
    for name in others:
        if (count := _length(block[name])) != _length(block[first]):
            raise ValueError(
                f"{first} has {_length(block[first])} rows here, but {name} has {count}. Partition them alike."
            )
    if not _length(block[first]):
        return None
    if first == "X" and hasattr(type(block["X"]), "tocsr") and not sp.issparse(block["X"]):
        block["X"] = block["X"].tocsr()  # A chunk of the `sparse` package.
    return block | constants
