"""One table in many files: a folder, or a pattern."""

import glob
import os
import re
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

_DOCUMENT = re.compile(r"(?i)^(?:readme|licen[cs]e|copying)\b|\.(?:md|rst|pdf|png|jpe?g|model|crc)$|^~\$")


def is_many(source: str | os.PathLike[str]) -> bool:
    name = os.fspath(source)
    return os.path.isdir(name) or (not os.path.exists(name) and _is_pattern(name))


def _is_pattern(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def files_of(source: str | os.PathLike[str], note: Callable[[str], None] | None = None) -> list[str]:
    """In order of name. In a folder, names that start with . or _ are a writer's own records."""
    name = os.fspath(source)
    if not is_many(name):
        return [name]
    if os.path.isdir(name):
        paths = [path for path in Path(name).rglob("*") if not any(p[0] in "._" for p in path.relative_to(name).parts)]
        documents = sorted(path.name for path in paths if path.is_file() and _DOCUMENT.search(path.name))
        if documents and note:
            note(f"Skipped what is no table in {name}: {', '.join(documents)}.")
        found = [str(path) for path in paths if not _DOCUMENT.search(path.name)]
    else:
        found = glob.glob(name, recursive=True)
    if not (files := sorted(filter(os.path.isfile, found))):
        raise ValueError(f"{name}: There is no CSV or Parquet file there, nor any other table.")
    return files


def columns_in_path(file: str, source: str | os.PathLike[str]) -> dict[str, str | None]:
    """The columns that a data set keeps in its folders' names, as in year=2024, below the source's own."""
    fixed = Path(source).parts
    if not os.path.isdir(source):
        fixed = tuple(takewhile(lambda part: not _is_pattern(part), fixed))
    folders = Path(file).parts[len(fixed) : -1]
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
