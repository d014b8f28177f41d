"""Build into dist/ a wheel for this platform and this Python, with the compiled loops inside.

Run it with the Python of an environment that has the package installed from this folder. Loops that are in the
cache already are not compiled again.
"""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from separatrix._cli.screen import showing_progress
from separatrix._runtime.compile import cache
from separatrix._workflow.warmup.processes import warm_up
from separatrix._workflow.warmup.rehearsals import estimator_names

ROOT = Path(__file__).resolve().parents[1]


def build(contents: Path) -> None:
    with showing_progress("Compiling", with_bar=True):
        cache.export(warm_up(estimator_names(), all_levels=True), contents / "loops")
    # The loops serve only the compiler that made them.
    (contents / "pins.txt").write_text("".join(f"{name}=={version(name)}\n" for name in ("numba", "llvmlite")))
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "."]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"SEPARATRIX_WHEEL_CONTENTS": str(contents)}, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
