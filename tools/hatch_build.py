"""Adds to the wheel what build_wheel.py has compiled. Any other build is plain Python, and quick."""

import os
import platform
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompiledLoops(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if contents := os.environ.get("SEPARATRIX_WHEEL_CONTENTS"):
            python = f"cp{sys.version_info.major}{sys.version_info.minor}"
            build_data["tag"] = f"{python}-{python}-{_platform_tag()}"
            build_data["pure_python"] = False
            build_data["force_include"][str(Path(contents, "loops"))] = "separatrix/_precompiled"
            build_data["dependencies"] += Path(contents, "pins.txt").read_text().split()


def _platform_tag() -> str:
    """The loops are linked only when they are loaded, so they ask no more of the system than Numba does."""
    system = {"linux": "manylinux_2_28", "darwin": "macosx_11_0", "win32": "win"}[sys.platform]
    return f"{system}_{platform.machine().lower()}"
