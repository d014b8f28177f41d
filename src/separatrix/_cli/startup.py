"""Starting and ending the process quickly. For most tables that takes longer than the fit."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Importing scikit-learn imports these, which doubles its time, though few commands come to use them.
_RARELY_USED = ("pandas", "scipy.stats")


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Spare the garbage collector its searches through every imported module, the one at exit included."""
    gc.set_threshold(2_000, 20, 1_000_000)
    try:
        yield
    finally:
        gc.freeze()


class _Deferred(ModuleType):
    """Stands for a module until one of its attributes is needed."""

    def __getattr__(self, name: str) -> Any:
        self.step_aside()
        return getattr(import_module(self.__name__), name)

    def step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_scikit_learn() -> None:
    """Import the parts that every model needs, and leave the rarely used libraries until they are used."""
    import_module("polars")  # First, since it takes any pandas that it finds for the real one.
    deferred = [_Deferred(name) for name in _RARELY_USED if name not in sys.modules and find_spec(name)]
    sys.modules.update({module.__name__: module for module in deferred})
    try:
        import_module("sklearn.pipeline")
    finally:
        for module in deferred:
            module.step_aside()
