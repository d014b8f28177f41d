"""The classic classifiers, fitted to their certified optimum, fast."""

import lazy_loader

from separatrix._runtime import garbage as _garbage

# The names are listed in __init__.pyi and load on first use, so `separatrix --help` needs no NumPy.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name not in __all__:
        return _load(name)  # It raises the usual error.
    with _garbage.collection_paused():  # Collecting takes a tenth of the time to import scikit-learn.
        # First, and not from deep within our modules. Python maps its stack of calls in blocks, and at that depth
        # SciPy's import mapped and unmapped one 30,000 times.
        import sklearn.base  # noqa: F401

        value = globals()[name] = _load(name)
    return value
