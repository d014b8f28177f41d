"""Warnings that point to the user's own line, however deep in the library they arise."""

import sys
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "separatrix":
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
