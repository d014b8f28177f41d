"""A forked child has only the thread that forked. No lock that it needs may be left held by one of the others."""

from __future__ import annotations

import os
import sys
import threading
import time
from functools import cached_property
from types import ModuleType

_MAX_IMPORT_SECONDS = 10.0
_POLL_SECONDS = 0.005


def guard_forks(*locks: threading.RLock) -> None:
    """Make every fork wait for these locks, in this order, and for the package's imports. Call it once."""
    if not hasattr(os, "register_at_fork"):
        return
    for lock in reversed(locks):  # Python runs the hooks before a fork in the reverse of their order.
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    os.register_at_fork(before=_wait_for_imports)
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_unlock_cached_properties)


def _own_modules() -> list[ModuleType]:
    return [module for name, module in sys.modules.copy().items() if name.startswith("separatrix.")]


def _wait_for_imports() -> None:
    """A first fit imports its solver, and each module has a lock while it is imported."""
    deadline = time.monotonic() + _MAX_IMPORT_SECONDS
    while time.monotonic() < deadline and any(
        getattr(each.__spec__, "_initializing", False) for each in _own_modules()
    ):
        time.sleep(_POLL_SECONDS)


def _unlock_cached_properties() -> None:
    """Python 3.11 computes a cached property under one lock for all instances of its class."""
    for kind in {value for module in _own_modules() for value in vars(module).values() if isinstance(value, type)}:
        for member in vars(kind).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()
