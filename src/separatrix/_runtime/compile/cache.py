"""The disk cache: one checksummed file for each loop and signature.

Numba's own cache misses edits to a callee in another file, lets two processes claim the same file, runs damaged
code, and is not read where it cannot be written.
"""

import hashlib
import os
import pickle
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import config
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[2]
PRECOMPILED = _PACKAGE / "_precompiled"  # Filled only in a wheel.
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folders() -> list[Path]:
    """All are read, and the first that can be written takes new code."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "separatrix")]
    personal = Path(user_cache_dir("separatrix", appauthor=False))  # Relative, for a user who has no home.
    return [_PACKAGE / "__pycache__" / "loops", *([personal] if personal.is_absolute() else [])]


def load(name: str) -> Any:
    """What was saved under this name, or None if there is no sound copy of it."""
    for folder in PRECOMPILED, *folders():
        with suppress(OSError):
            contents = (folder / name).read_bytes()
            payload = contents[_CHECKSUM_BYTES:]
            if contents[:_CHECKSUM_BYTES] == _checksum(name, payload):
                return pickle.loads(payload)
    return None


def export(names: Iterable[str], folder: Path) -> None:
    """Copy these entries to a new folder, as for a wheel."""
    folder.mkdir(parents=True)
    for name in names:
        if (value := load(name)) is None:
            raise FileNotFoundError(f"The cache has not kept {name}. Can {folders()[0]} be written?")
        (folder / name).write_bytes(_encode(name, value))


def save(name: str, value: object) -> None:
    """A full or read-only disk costs the next process a compilation, not this one its fit."""
    for folder in folders():
        # Not `tempfile`: on Windows it takes an unwritable folder for a clash of names, and tries for hours.
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_encode(name, value))
            os.replace(draft, folder / name)
        except OSError:
            with suppress(OSError):
                draft.unlink()
        else:
            return


def _encode(name: str, value: object) -> bytes:
    payload = pickle.dumps(value)
    return _checksum(name, payload) + payload


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()
