"""Writing a file so that nothing is ever lost."""

import os
import re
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

_MOST_LINKS = 8


@contextmanager
def replacing(path: FilePath, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended and the bytes are on disk.

    A `private` one is readable by its owner alone, from the moment it exists.
    """
    mode = None
    with suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
    descriptor = _descriptor_named(path)
    if descriptor is not None or (mode is not None and not stat.S_ISREG(mode)):  # These must not be replaced.
        with _naming(path), open(path if descriptor is None else os.dup(descriptor), "wb") as file:
            yield file
        return
    final = os.path.realpath(path) if os.path.islink(path) else os.fspath(path)
    draft = os.path.join(os.path.dirname(final), f".{secrets.token_hex()}.tmp")
    try:
        with _naming(path, draft), open(draft, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
            if mode is not None and not private:
                os.chmod(draft, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        with _naming(path, draft):
            os.replace(draft, final)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        raise


@contextmanager
def _naming(path: FilePath, draft: str | None = None) -> Iterator[None]:
    """An error such as a full disk names the file that the user asked for."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def _descriptor_named(path: FilePath) -> int | None:
    """The open file behind a name such as /dev/stdout. Opening that anew would erase what `>>` appends to."""
    name = os.path.abspath(path)
    for _ in range(_MOST_LINKS):
        if found := re.fullmatch(rf"/(?:dev|proc/self|proc/{os.getpid()})/fd/(\d+)", name):
            return int(found[1])
        if not os.path.islink(name):
            break
        name = os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(name)))
    return None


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
