"""Kernels that the user supplies, as a Gram matrix or as a function."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix._rows.kernel.base import KernelColumns, KernelRows
from separatrix._rows.sparsity import is_numeric_matrix
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.compile import compiled_without_allocation
from separatrix._runtime.devices import to_host
from separatrix._runtime.linalg import try_cholesky
from separatrix._runtime.parallel import Chunk, Chunking, parallel_ranges, pieces, run_chunks
from separatrix._runtime.simd import at, put

Examples = Any  # A Matrix or, for a kernel function, a sequence of any objects.
KernelFunction = Callable[[Examples, Examples], Matrix]

_COPIED_ENTRIES = 2**17  # At a time, so that they stay in the cache.
_SAMPLE = 384  # Examples whose Gram matrix is tested for symmetry and negative eigenvalues, in about a millisecond.
_SLACK = 1e-5  # Of its largest value, since the user's values may have been computed in single precision.
_BLOCK_VALUES = 2**20  # Asked of the kernel at a time,
_EXTENDED_VALUES = 2**18  # or so many, if they are summed in extended precision.
_DIAGONAL_BLOCK = 32  # Examples whose whole square is computed, for the sake of its diagonal.


class _GivenRows(KernelRows):
    count: int

    @abstractmethod
    def block(self, which: Array, members: Examples) -> Array: ...

    def prepare(self, members: Array) -> Examples:
        return members

    def columns(self, members: Array) -> KernelColumns:
        return KernelColumns(self.padded(len(members)), self.prepare(members))

    def store(self, which: Array, columns: KernelColumns, out: Array, targets: Array) -> None:
        rows = np.lib.stride_tricks.sliding_window_view(out, columns.length, writeable=True)
        for first, last in pieces(0, len(which), max(1, _BLOCK_VALUES // max(1, columns.length))):
            block = self.block(which[first:last], columns.prepared)[:, : columns.length]
            rows[targets[first:last], : block.shape[1]] = block
            rows[targets[first:last], block.shape[1] :] = 0

    def extended_product(self, which: Array, weights: Array, members: Array) -> Array:
        columns = self.prepare(which)
        step = _EXTENDED_VALUES // len(which) + 1
        blocks = (self.block(members[a:b], columns) for a, b in pieces(0, len(members), step))
        return np.concatenate([block.astype(np.longdouble) @ weights for block in blocks])

    @cached_property
    def magnitudes(self) -> Array:  # type: ignore[override]
        return np.sqrt(np.abs(self.diagonal))

    @cached_property
    def rounding(self) -> Array:  # type: ignore[override]
        """The values as given are the kernel, by definition."""
        return np.zeros(self.count)

    @cached_property
    def convex(self) -> bool:  # type: ignore[override]
        """False if the diagonal or a sample shows a negative eigenvalue. A proof would cost the cube of the count."""
        sample = np.arange(0, self.count, -(-self.count // _SAMPLE))
        gram = self.block(sample, self.prepare(sample))
        slack = _SLACK * np.abs(gram).max()
        if np.abs(gram - gram.T).max() > slack:
            raise ValueError("The kernel is not symmetric: k(a, b) differs from k(b, a) on the training set.")
        ridge = slack * len(sample) ** 0.5 + 1e-300
        has_failed = try_cholesky(gram + ridge * np.eye(len(sample))) is None
        return bool(self.diagonal.min() >= -slack and not has_failed)


class PrecomputedRows(_GivenRows):
    """`gram[i, j]` is the kernel of example i with training example j."""

    nanoseconds = 2.0

    def __init__(self, gram: Array) -> None:
        self.gram = gram
        self.count = len(gram)
        self.diagonal = gram.diagonal().astype(np.float64)

    def block(self, which: Array, members: Array) -> Array:
        return self.gram[which].take(members, axis=1).astype(np.float64, copy=False)

    def store(self, which: Array, columns: KernelColumns, out: Array, targets: Array) -> None:
        if not self.gram.flags.c_contiguous:
            return super().store(which, columns, out, targets)
        members = columns.prepared[: columns.length]
        chunking = Chunking.of(len(which), len(which) * columns.length)
        chunking.run(_gather, self.gram, which, members, columns.length, out, targets)
        return None


@compiled_without_allocation
def _gather(chunk: Chunk, gram: Array, which: Array, members: Array, length: int, out: Array, targets: Array) -> float:
    if chunk.queue:
        return run_chunks(chunk)
    for r in range(chunk.first, chunk.last):
        start = which[r] * gram.shape[1]
        target = targets[r]
        for t in range(length):
            put(out, target + t, at(gram, start + at(members, t)) if t < len(members) else 0.0)
    return 0.0


class CallableRows(_GivenRows):
    """`function(A, B)` gives the kernel between two collections of examples, which may be any objects."""

    nanoseconds = 20.0
    is_thread_safe = False

    def __init__(self, function: KernelFunction, examples: Examples) -> None:
        self.function = function
        self.examples = examples
        self.count = count_examples(examples)

    @cached_property
    def diagonal(self) -> Array:  # type: ignore[override]
        groups = (np.arange(*piece) for piece in pieces(0, self.count, _DIAGONAL_BLOCK))
        return np.concatenate([self.block(group, self.prepare(group)).diagonal() for group in groups])

    def prepare(self, members: Array) -> Examples:
        return take_examples(self.examples, members)

    def block(self, which: Array, members: Examples) -> Array:
        values = self.function(take_examples(self.examples, which), members)
        block = np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
        if block.shape != (shape := (len(which), count_examples(members))):
            raise ValueError(f"The kernel function must return a matrix of shape {shape}, not {block.shape}.")
        if not np.isfinite(block).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return block


def count_examples(examples: Examples) -> int:
    return int(examples.shape[0]) if hasattr(examples, "shape") else len(examples)


def take_in_double(examples: Examples, which: Array) -> Examples:
    """`take_examples`, in main memory. Numbers become doubles, with no further copy of them all on the way."""
    if type(examples) is not np.ndarray or examples.dtype != np.float32 or examples.ndim != 2:
        taken = to_host(take_examples(examples, which))
        return taken.astype(np.float64, copy=False) if is_numeric_matrix(taken) else taken
    out = np.empty((len(which), examples.shape[1]))

    def convert(first: int, last: int) -> None:
        for start, stop in pieces(first, last, _COPIED_ENTRIES // examples.shape[1] + 1):
            out[start:stop] = examples[which[start:stop]]

    parallel_ranges(convert, len(which), nanoseconds=out.size)
    return out


def take_examples(examples: Examples, which: Array | slice) -> Examples:
    if isinstance(examples, list | tuple) and not isinstance(which, slice):
        return [examples[number] for number in which]
    if type(examples) is np.ndarray and not isinstance(which, slice) and examples.flags.c_contiguous:
        out = np.empty((len(which), *examples.shape[1:]), examples.dtype)
        parallel_ranges(lambda a, b: examples.take(which[a:b], 0, out[a:b], "clip"), len(which), out.nbytes / 8)
        return out
    return examples.iloc[which] if hasattr(examples, "iloc") else examples[which]
