"""From a text file's bytes to its characters."""

import codecs
import io
import re
from typing import IO

import chardet

from separatrix._tables.options import ReadOptions
from separatrix._tables.text import quote

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = ["cp1252", "cp1251", "gb18030"]  # Given more to choose from, chardet misreads German.
_BLOCK = 1 << 16
_FOREIGN_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][\x40-\xff]*")
# One that mixes accents with plain letters, or is a lone sign such as £, € or °, or the word à.
_WESTERN_WORD = re.compile(rb"[A-Za-z]|^\xa0?[\x80-\xbf\xd7\xe0]\xa0?$")


def as_text_stream(stream: IO[bytes], options: ReadOptions) -> io.TextIOWrapper:
    if options.encoding:
        return io.TextIOWrapper(stream, options.encoding)
    sample = _sample(stream)
    code_pages = _candidates(sample, options.trained.encoding)
    found = chardet.detect(sample, include_encodings=[*_UNICODE, *code_pages], no_match_encoding=code_pages[0])
    if found["encoding"] is None:
        raise ValueError("This is not a table in a format that can be read, such as CSV, xlsx or Parquet.")
    name = codecs.lookup(found["encoding"]).name
    if name in ("utf-8", "utf-8-sig"):
        return io.TextIOWrapper(stream, "utf-8-sig")
    example = "" if name in _UNICODE else f", in which it holds {quote(sample.split()[0].decode(name, 'replace'))}"
    options.note(f"Read the text as {name}{example}. If that is wrong, name the encoding with --encoding.")
    return io.TextIOWrapper(stream, name)


def _candidates(sample: bytes, trained: str | None) -> list[str]:
    """A model's new tables have the code page of its first. Western words leave chardet nothing to choose."""
    if trained and not trained.lower().startswith("utf"):
        return [trained]
    return _CODE_PAGES[:1] if all(map(_WESTERN_WORD.search, sample.split())) else _CODE_PAGES


def _sample(stream: IO[bytes]) -> bytes:
    """The first words that are not ASCII. Among a table's digits, chardet would hardly notice them."""
    blocks = iter(lambda: stream.read(_BLOCK) + stream.readline(_BLOCK), b"")
    block = next((block for block in blocks if not block.isascii() or b"\0" in block[:8]), b"")
    stream.seek(0)
    return block if b"\0" in block else b" ".join(dict.fromkeys(_FOREIGN_WORD.findall(block)))
