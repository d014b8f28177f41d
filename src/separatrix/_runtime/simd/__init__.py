"""Vector primitives for compiled loops. They emit portable LLVM, at the register width of the processor's level.

A Vector is one Numba value of several lanes. `narrow` and `wide` make one, `load` and `store` move it, and Python's
arithmetic and comparison operators work on it lane by lane, broadcasting numbers.
"""

from separatrix._runtime.compile.fingerprint import fingerprint_by_files
from separatrix._runtime.simd.across import from_bits, lane, lane_max, lane_sum, lane_sums, lowest_bit, to_bits
from separatrix._runtime.simd.lanewise import exp, exp2, floor, fma, log, log1p, maximum, minimum, sqrt, where
from separatrix._runtime.simd.memory import add_to, at, held, load, load_first, prefetch, put, store, store_first
from separatrix._runtime.simd.vector import REGISTER_BYTES, WIDE_BYTES, Lanes, Vector, lanes, narrow, splat, wide
from separatrix._runtime.simd.whole import add_pair_products, from_whole

__all__ = [
    "REGISTER_BYTES",
    "WIDE_BYTES",
    "Lanes",
    "Vector",
    "add_pair_products",
    "add_to",
    "at",
    "exp",
    "exp2",
    "floor",
    "fma",
    "from_bits",
    "from_whole",
    "held",
    "lane",
    "lane_max",
    "lane_sum",
    "lane_sums",
    "lanes",
    "load",
    "load_first",
    "log",
    "log1p",
    "lowest_bit",
    "maximum",
    "minimum",
    "narrow",
    "prefetch",
    "put",
    "splat",
    "sqrt",
    "store",
    "store_first",
    "to_bits",
    "where",
    "wide",
]

fingerprint_by_files(__name__)
