"""The small tables that come with scikit-learn."""

import polars as pl

PREFIX = "sample:"
TARGET = "target"
_NAMES = ("iris", "wine", "breast-cancer", "digits")


def read_sample(source: str) -> pl.DataFrame:
    from sklearn import datasets  # Slow to import, and most tables are files.

    name = source.removeprefix(PREFIX)
    if name not in _NAMES:
        raise ValueError(f"There is no such sample. The samples are {', '.join(PREFIX + name for name in _NAMES)}.")
    sample = getattr(datasets, "load_" + name.replace("-", "_"))()
    cells = pl.DataFrame(sample.data, [str(name) for name in sample.feature_names], orient="row")
    return cells.with_columns(pl.Series(TARGET, sample.target_names[sample.target]))
