"""Writing a file so that nothing is ever lost."""

import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from separatrix._tables.files import files_of

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended and the bytes are on disk.

    A `private` one is readable by its owner alone, from the moment it exists.
    """
    mode = None
    with suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
    if mode is not None and not stat.S_ISREG(mode):  # A device or a pipe must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    final = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    draft = os.path.join(os.path.dirname(final), f".{secrets.token_hex()}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
            if mode is not None and not private:
                os.chmod(draft, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, final)
    except BaseException as error:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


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
        written = os.stat(path)
        read = os.stat(sys.stdin.fileno() if source == "-" else source)
    except OSError:
        return False
    if not written.st_ino:  # Some of Windows's network and cloud drives give every file the number 0.
        return os.path.normcase(os.path.realpath(path)) == os.path.normcase(os.path.realpath(source))
    return os.path.isfile(path) and os.path.samestat(written, read)
