"""One table in many files: a folder, or a pattern."""

import glob
import os
from pathlib import Path
from urllib.parse import unquote

_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".csv.gz", ".tsv.gz")


def is_many(source: str | os.PathLike[str]) -> bool:
    name = os.fspath(source)
    return os.path.isdir(name) or (not os.path.exists(name) and any(mark in name for mark in "*?["))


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
    """The columns that a partitioned data set keeps in its folders' names, as in year=2024."""
    folders = Path(file).relative_to(source).parts[:-1] if os.path.isdir(source) else ()
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
