"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras, or say which extra to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"{error.name} is missing: install separatrix's {extra} extra (pip install '.[{extra}]')."
        raise ModuleNotFoundError(message, name=error.name) from None
