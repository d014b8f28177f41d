"""The modules that carry scikit-learn's names: `separatrix.svm` and its kin."""

from importlib import import_module
from typing import Any

MODULES = "svm", "linear_model", "naive_bayes", "discriminant_analysis"


def from_sklearn(module: str, name: str) -> Any:
    """What scikit-learn's module of the same name offers, so that an import line may take that beside our classes."""
    if name.startswith("_") and name != "__all__":  # Tools probe for such names, and scikit-learn is slow to import.
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    theirs = import_module(module.replace("separatrix", "sklearn", 1))
    if name != "__all__" and name not in theirs.__all__:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(theirs, name)


def replacements(module: str) -> dict[str, type]:
    """Our classes for one of `MODULES`, by name."""
    members = vars(import_module(f"separatrix.{module}"))
    return {name: member for name, member in members.items() if isinstance(member, type)}
