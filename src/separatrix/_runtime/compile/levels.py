"""The named levels of processor that loops are compiled for, so that code built on one machine serves another."""

import os
import platform
from functools import cache
from typing import NamedTuple

from llvmlite import binding
from numba import config

LEVEL_VARIABLE = "SEPARATRIX_CPU_LEVEL"
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")

_REGISTER_BYTES = {"+avx512f": 64, "+avx": 32}
_LEAST_BYTES = 16  # Of SSE and NEON.


class Level(NamedTuple):
    """A processor and its features, by LLVM's names."""

    name: str
    cpu: str
    features: tuple[str, ...]

    @property
    def register_bytes(self) -> int:
        return next((size for feature, size in _REGISTER_BYTES.items() if feature in self.features), _LEAST_BYTES)

    @property
    def has_masked_moves(self) -> bool:
        """Whether one instruction loads or stores some of a register's lanes."""
        return "+avx" in self.features


# As the x86-64 psABI defines them.
_V2 = "+cx16", "+popcnt", "+sahf", "+sse3", "+sse4.1", "+sse4.2", "+ssse3"
_V3 = *_V2, "+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"
_V4 = *_V3, "+avx512bw", "+avx512cd", "+avx512dq", "+avx512f", "+avx512vl"

# This architecture's levels, the most capable first.
if IS_X86:
    LEVELS = [Level("x86-64-v4", "x86-64-v4", _V4), Level("x86-64-v3", "x86-64-v3", _V3), Level("x86-64", "x86-64", ())]
else:
    LEVELS = [Level("arm64" if IS_ARM else "generic", "generic", ())]
# What a wheel holds. An x86 processor without AVX2 compiles on first use.
COMMON_LEVELS = LEVELS[:2]


def supported_levels() -> list[Level]:
    """Those that this processor can run."""
    if len(LEVELS) == 1:
        return LEVELS
    features = set(binding.get_host_cpu_features().flatten().split(","))
    if not config.ENABLE_AVX:
        features.discard("+avx")
    return [level for level in LEVELS if features.issuperset(level.features)]


@cache
def require_supported(level: Level) -> None:
    """Any level can be compiled for, but running one that the processor lacks would end the process."""
    if level in LEVELS and level not in supported_levels():
        raise ValueError(
            f"{LEVEL_VARIABLE} is {level.name}, but this processor runs at most {supported_levels()[0].name}."
        )


def _chosen_level() -> Level:
    if name := os.environ.get(LEVEL_VARIABLE):
        by_name = {level.name: level for level in LEVELS}
        if name not in by_name:
            raise ValueError(f"{LEVEL_VARIABLE} is {name!r}, but must be one of: {', '.join(by_name)}.")
        return by_name[name]
    if config.CPU_NAME is not None or config.CPU_FEATURES is not None:  # The user has told Numba what to assume.
        features = tuple(filter(None, (config.CPU_FEATURES or "").split(",")))
        return Level("custom", config.CPU_NAME or "generic", features)
    return supported_levels()[0]


LEVEL = _chosen_level()
