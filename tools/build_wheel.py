"""Build into dist/ a wheel for this platform and this Python, with the compiled loops inside.

Run it with the Python of an environment that has the package installed from this folder.
"""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "wheel"


def run(*arguments: str, **environment: str) -> None:
    subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, env=os.environ | environment, check=True)


if __name__ == "__main__":
    shutil.rmtree(WORK, ignore_errors=True)  # The wheel gets nothing that an older source left.
    run("separatrix", "warmup", "--all-levels", NUMBA_CACHE_DIR=str(WORK))
    # The loops serve only the compiler that made them.
    (WORK / "pins.txt").write_text("".join(f"{name}=={version(name)}\n" for name in ("numba", "llvmlite")))
    run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", ".", SEPARATRIX_WHEEL_CONTENTS=str(WORK))
