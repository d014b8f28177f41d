"""Opening a file that may be compressed."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from os import PathLike
from typing import IO, Any

from separatrix._tables.text import listing

DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile)

_OPENERS = {rb"\x1f\x8b": gzip.open, rb"BZh\d(?:1AY&SY|\x17rE8)": bz2.open, rb"\xfd7zXZ\0": lzma.open}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


def open_unpacked(source: str | PathLike[str], stack: ExitStack) -> IO[bytes]:
    """The uncompressed bytes, in a stream that can be rewound."""
    stream: Any = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))  # noqa: SIM115
    if source == "-" or not stream.seekable():
        stream = _spooled(stream, stack)
    start = stream.read(10)
    stream.seek(0)
    for signature, opener in _OPENERS.items():
        if re.match(signature, start):
            return stack.enter_context(opener(stream))  # type: ignore[operator]
    if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(stream):
        archive = stack.enter_context(zipfile.ZipFile(stream))
        if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            return stack.enter_context(_only_member(archive))
    stream.seek(0)
    return stream


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    """Folders, and the hidden files that macOS adds, do not count."""
    names = [name for name in archive.namelist() if not re.search(r"/$|(?:^|/)(?:\.[^./]|__MACOSX/)", name)]
    if len(names) != 1:
        raise ValueError(f"The archive holds {listing(names) or 'no file'}, not one table. Unpack it first.")
    try:
        return archive.open(names[0])
    except RuntimeError:
        raise ValueError("The archive is encrypted, or compressed in an unknown way. Unpack it first.") from None


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy
