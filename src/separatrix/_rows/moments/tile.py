"""The pieces that the dense loops are made of."""

from typing import Any

from separatrix._runtime.arrays import Array
from separatrix._runtime.compile import inlined
from separatrix._runtime.simd import at, fma, lanes, load, load_first, wide

TILE_ROWS = 6  # As many sums as `six_products` keeps in registers.


@inlined
def read(like: Any, array: Array, index: int, left: int) -> Any:
    """`load`, from a row that has only `left` entries to go."""
    return load(like, array, index) if left >= lanes(like) else load_first(like, array, index, left)


@inlined
def six_products(A: Array, a: int, across: int, along: int, B: Array, b: int, step: int, depth: int) -> Any:
    """For r below 6, the sum over t below `depth` of A[a + r across + t along] times the Vector B[b + t step]."""
    s0 = s1 = s2 = s3 = s4 = s5 = wide(B)
    for _ in range(depth):
        row = load(s0, B, b)
        s0 = fma(row, at(A, a), s0)
        s1 = fma(row, at(A, a + across), s1)
        s2 = fma(row, at(A, a + 2 * across), s2)
        s3 = fma(row, at(A, a + 3 * across), s3)
        s4 = fma(row, at(A, a + 4 * across), s4)
        s5 = fma(row, at(A, a + 5 * across), s5)
        a += along
        b += step
    return s0, s1, s2, s3, s4, s5
