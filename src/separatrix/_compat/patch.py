"""`patch_sklearn` and `unpatch_sklearn`."""

from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator

from separatrix._compat.modules import MODULES, replacements

_originals: dict[tuple[str, str], type] = {}  # By module and name, while patched.


def patch_sklearn() -> None:
    """Put separatrix's estimators in the place of scikit-learn's, for code that cannot be edited.

    Call it before that code imports them. It holds for this process, until `unpatch_sklearn`.
    """
    for module in MODULES:
        theirs = import_module(f"sklearn.{module}")
        for name, ours in replacements(module).items():
            original = _originals.setdefault((module, name), getattr(theirs, name))
            setattr(theirs, name, ours)
            if original.__module__ == theirs.__name__:
                _unpickle_as(original, ours)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that were imported meanwhile, and models already made, stay separatrix's."""
    while _originals:
        (module, name), original = _originals.popitem()
        setattr(import_module(f"sklearn.{module}"), name, original)


def sklearn_class(module: str, name: str) -> Any:
    """scikit-learn's own class, patched or not."""
    return _originals.get((module, name)) or getattr(import_module(f"sklearn.{module}"), name)


def _unpickle_as(original: type, ours: Any) -> None:
    """A pickle names the module that defines its class. Where that is the patched one, it finds ours instead."""

    def set_state(model: BaseEstimator, state: dict[str, Any]) -> None:
        if "_sklearn_version" in state:  # Only scikit-learn's own classes write this.
            model.__class__ = original
        BaseEstimator.__setstate__(model, state)

    ours.__setstate__ = set_state
