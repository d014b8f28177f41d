"""How a loop is compiled. This package and the vector primitives hold all use of Numba's internals.

A loop's first call with new argument types looks in the disk cache (`cache`), under a digest of everything that
goes into it (`fingerprint`). Failing that, Numba translates the loop and its callees to LLVM (`translation`), and
LLVM optimises them together for a named level of processor (`machine_code`, `levels`).
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from separatrix._runtime.compile.loop import (
    Loop,
    Signature,
    built_once,
    clock_without_compilation,
    watching_compilations,
)
from separatrix._runtime.compile.translation import register_inlined

__all__ = [
    "Signature",
    "built_once",
    "clock_without_compilation",
    "compiled",
    "compiled_brief",
    "compiled_in_order",
    "compiled_without_allocation",
    "inlined",
    "watching_compilations",
]

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """Compile a serial loop that Python calls. It releases the GIL and is cached on disk."""
    return cast(Function, Loop(function, _OPTIONS | {"_nrt": True}))


def compiled_in_order(function: Function) -> Function:
    """Like `compiled`, for a loop whose sums must be taken in the order written."""
    return cast(Function, Loop(function, _OPTIONS | {"_nrt": True, "fastmath": False}))


def compiled_without_allocation(function: Function) -> Function:
    """Like `compiled`, for a loop that makes no array. It counts no references, so it can pass arrays freely."""
    return cast(Function, Loop(function, _OPTIONS | {"_nrt": False}))


def compiled_brief(function: Function) -> Function:
    """Like `compiled_without_allocation`, for a loop so short that handing over the GIL would cost more."""
    return cast(Function, Loop(function, _OPTIONS | {"_nrt": False}, release_gil=False))


def inlined(function: Function) -> Function:
    """Let compiled loops call a function, which stays plain Python for every other caller.

    It may be a method of a NamedTuple. That is how a loop takes a loss or a kernel: unlike a
    function passed as an argument, the tuple's type hits the disk cache.
    """
    register_inlined(function, _OPTIONS)
    return function
