"""One table in many files: a folder, or a pattern."""

import glob
import os
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".csv.gz", ".tsv.gz")


def is_many(source: str | os.PathLike[str]) -> bool:
    name = os.fspath(source)
    return os.path.isdir(name) or (not os.path.exists(name) and _is_pattern(name))


def _is_pattern(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def files_of(source: str | os.PathLike[str]) -> list[str]:
    """In order of name. In a folder, names that start with . or _ are a writer's own records."""
    name = os.fspath(source)
    if not is_many(name):
        return [name]
    if os.path.isdir(name):
        found = [
            str(path)
            for path in Path(name).rglob("*")
            if path.name.lower().endswith(_SUFFIXES) and not any(p[0] in "._" for p in path.relative_to(name).parts)
        ]
    else:
        found = glob.glob(name, recursive=True)
    if not (files := sorted(filter(os.path.isfile, found))):
        raise ValueError(f"{name}: There is no CSV or Parquet file there.")
    return files


def columns_in_path(file: str, source: str | os.PathLike[str]) -> dict[str, str | None]:
    """The columns that a data set keeps in its folders' names, as in year=2024, below the source's own."""
    fixed = Path(source).parts
    if not os.path.isdir(source):
        fixed = tuple(takewhile(lambda part: not _is_pattern(part), fixed))
    folders = Path(file).parts[len(fixed) : -1]
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
