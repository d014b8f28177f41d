"""What the dual solver may ask of its examples."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from separatrix._rows.kernel.exact import ExactValues
from separatrix._rows.kernel.tiles import SUM_ROUNDING, LazyBlock, Terms, mirror_rows, weigh_rows
from separatrix._runtime.arrays import Array, aligned_empty
from separatrix._runtime.parallel import (
    MIN_TASK_NANOSECONDS,
    Item,
    Result,
    parallel_map,
    parallel_ranges,
    pieces,
)
from separatrix._runtime.simd import WIDE_BYTES

if TYPE_CHECKING:
    from separatrix._rows.linear.storage import Storage

DOUBLE_ROUNDOFF = 2.0**-53  # The largest relative error of one rounding.
MOST_LANES = 64  # A panel holds this many examples, or a divisor of it.
_WHOLE = np.zeros((1, 1), np.intp)
_STRIP = 192  # Rows of a square that are computed together: whole tiles, and whole panels.
_PIECE_VALUES = 2**17  # Kernel values that are stored at a time on their way into a sum.
_LEAST_TASKS = 3  # Fewer would be unequal shares of the threads.


class KernelColumns(NamedTuple):
    """Examples made ready to be the columns of kernel blocks. Rows of a block have the padded `length`."""

    length: int
    prepared: Any


class Traits(NamedTuple):
    """What a plan may know of the examples and of where they are."""

    nanoseconds: float  # For one kernel value.
    padding: int  # Rows of kernel values are a multiple of this long.
    width: int = 0  # The columns that go into panels.
    is_cheap: bool = False  # Whether a kernel value is computed sooner than it is fetched from memory.
    has_many_supports: bool = False  # Whether most examples are likely to be support vectors, as in text.
    is_packable: bool = False  # Whether a compiled loop can compute a kernel row by itself.
    is_correctable: bool = False  # Whether it can compute `exact_values`, to correct those of a rough block.
    is_linear: bool = False  # Whether the kernel is, and the rows can be handed to the Newton engine.
    is_on_gpu: bool = False
    has_fast_doubles: bool = False  # Whether a matrix product is as fast in double precision as in single.


class KernelRows(ABC):
    """Examples with a kernel. Passes take example numbers, and compute in `dtype`."""

    dtype: np.dtype[Any] = np.dtype(np.float64)
    diagonal: Array
    magnitudes: Array  # No kernel value of examples i and j exceeds `magnitudes[i] * magnitudes[j]`.
    rounding: Array  # That value is computed with an error of at most `rounding[i] * magnitudes[j]`.
    convex: bool  # Whether the kernel is positive semidefinite.
    nanoseconds: float  # For one kernel value.
    device = "cpu"
    is_thread_safe = True
    is_fixed_point = False
    noise = 5e-7  # The typical relative error of a term of a sum, if that is not in double precision.
    origin_size = 0.0  # ‖shift‖, if the rows are shifted and a linear model's intercept must make up for that.

    @property
    def traits(self) -> Traits:
        return Traits(self.nanoseconds, self.padded(1))

    @abstractmethod
    def columns(self, members: Array) -> KernelColumns: ...

    @abstractmethod
    def store(self, which: Array, columns: KernelColumns, out: Array, targets: Array) -> None:
        """Write the kernel row of example `which[r]` from `out[targets[r]]` on, as far as `columns.length`."""

    @abstractmethod
    def extended_product(self, which: Array, weights: Array, members: Array) -> Array:
        """`product` in extended precision. Its errors are `extended.ERROR_RATIO` times those of double."""

    def sum_rounding(self, n_terms: int) -> float:
        """The most by which summing so many weighted kernel values errs, relative to the sum of their sizes."""
        in_double = n_terms / 4 * DOUBLE_ROUNDOFF  # Partial sums are doubles, and there are at least four side by side.
        return SUM_ROUNDING * float(np.finfo(self.dtype).epsneg) + in_double

    def product_errors(self, which: Array, weights: Array, members: Array) -> Array:
        """A bound on the error of each sum of `product`."""
        mass = np.einsum("i,i", np.abs(weights), self.magnitudes[which])
        return np.asarray((self.rounding[members] + self.sum_rounding(len(which)) * self.magnitudes[members]) * mass)

    @property
    def precise(self) -> "KernelRows":
        """The same examples in double precision."""
        return self

    def working(self, tolerated_error: float, mass: float = math.inf) -> "KernelRows":
        """The same examples in the fastest precision whose kernel values typically err by less than this.

        `mass` is the likely Σ |β| × magnitude of a sum, if that is known. A small one allows a wider worst case.
        """
        return self

    def distinct(self, which: Array, labels: Array) -> tuple[Array, Array]:
        """Examples that stand for all of `which`, sorted by label, and where each of `which` is among them."""
        order = np.argsort(labels[which], kind="stable")
        return which[order], np.argsort(order)

    def shuffled(self, members: Array, random: np.random.RandomState) -> Array:
        """A random permutation of positions in `members`."""
        return random.permutation(len(members))

    def lazy_block(self, members: Array) -> LazyBlock:
        raise NotImplementedError("Only cheap kernel values are computed one row at a time.")

    def exact_values(self) -> ExactValues:
        raise NotImplementedError("Only rows whose traits say so can correct single values.")

    def linear_storage(self) -> "Storage":
        raise NotImplementedError("Only rows whose traits say so can be handed to the Newton engine.")

    def product(self, which: Array, weights: Array, members: Array) -> Array:
        """`weights @ K(which, members)`."""
        sums: Array = self.sums_of_stored_rows(self.columns(which), single_sum(weights), members)[0]
        return sums

    def own_product(self, members: Array, weights: Array) -> Array:
        """`product`, where the weighted examples are the first of `members`."""
        return self.product(members[: len(weights)], weights, members)

    def square(self, members: Array, memory: Array) -> Array:
        """`K(members, members)`, stored in `memory`. Only a triangle is computed."""
        columns = self.columns(members)
        count = len(members)
        square = memory[: count * columns.length].reshape(count, -1)

        def compute(first: int) -> None:
            last = min(first + _STRIP, count)
            left = columns._replace(length=self.padded(last))
            self.store(members[first:last], left, memory, np.arange(first, last) * columns.length)
            mirror_rows(square, first, last)

        # A few strips would be unequal shares. `store` shares out each of them instead.
        nanoseconds = count**2 * self.nanoseconds / 2 if count > _LEAST_TASKS * _STRIP else 0
        self.map(compute, reversed(range(0, count, _STRIP)), nanoseconds)
        return square[:, :count]

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], nanoseconds: float, at_once: float = math.inf
    ) -> list[Result]:
        """Run tasks that use these examples, side by side if that is safe and worth while."""
        if self.is_thread_safe and nanoseconds > _LEAST_TASKS * MIN_TASK_NANOSECONDS:
            return parallel_map(task, items, at_once)
        return [task(item) for item in items]

    def sums_of_stored_rows(self, columns: KernelColumns, terms: Terms, members: Array) -> Array:
        """The weighted sums over `columns` at each of `members`, one line for each output."""
        out = np.zeros((terms.outputs.max() + 1, len(members)))
        step = max(8, _PIECE_VALUES // max(1, columns.length))

        def compute(first: int, last: int) -> None:
            block = aligned_empty((min(step, last - first), columns.length), self.dtype)
            for start, stop in pieces(first, last, step):
                targets = np.arange(stop - start) * columns.length
                self.store(members[start:stop], columns, block.reshape(-1), targets)
                weigh_rows(block[: stop - start], terms, out, start)

        if self.is_thread_safe:
            parallel_ranges(compute, len(members), len(members) * columns.length * self.nanoseconds)
        else:
            compute(0, len(members))
        return out

    def padded(self, count: int) -> int:
        """The next multiple of a wide Vector's lanes."""
        lanes = WIDE_BYTES // self.dtype.itemsize
        return -(-count // lanes) * lanes


def single_sum(weights: Array) -> Terms:
    return Terms(weights[None], np.array([0, len(weights)]), _WHOLE)
