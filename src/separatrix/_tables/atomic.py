"""Writing a file so that nothing is ever lost."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from separatrix._tables.files import files_of

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended and the bytes are on disk."""
    if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)


def check_destination(path: FilePath, inputs: Iterable[FilePath]) -> None:
    """Refuse, before any work is done, a path that cannot be written or is one of the inputs."""
    if os.path.isdir(path):
        raise ValueError(f"{path} is a folder. Name a file to write.")
    if not Path(path).resolve().parent.is_dir():
        raise ValueError(f"{path} cannot be written, because its folder does not exist.")
    if any(_is_same_file(path, file) for source in inputs for file in files_of(source)):
        raise ValueError(f"{path} is an input of this command, so it will not be overwritten.")


def _is_same_file(path: FilePath, source: FilePath) -> bool:
    try:
        return os.path.isfile(path) and os.path.samestat(
            os.stat(path), os.stat(sys.stdin.fileno() if source == "-" else source)
        )
    except OSError:
        return False
