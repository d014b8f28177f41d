"""The dataclasses that a model file may hold. Each is imported only when met, since most of them need Polars."""

from importlib import import_module
from typing import Any

_MODULES = {
    "Certificate": "_solvers.certificate",
    **dict.fromkeys(["NumberColumn", "TextColumn", "WordColumn"], "_tables.columns"),
    **dict.fromkeys(["Layout", "Reading"], "_tables.description"),
    **dict.fromkeys(["Extent", "Histogram"], "_tables.drift"),
    **dict.fromkeys(["Basis", "Expression", "Factor", "Term"], "_tables.formulas.design"),
}


def record_named(name: str) -> Any:
    """The class, or None if no record has this name."""
    return getattr(import_module(f"separatrix.{_MODULES[name]}"), name) if name in _MODULES else None


def is_record(value: Any) -> bool:
    return type(value) is record_named(type(value).__name__)
