"""Rows that Dask holds in partitions. This file is safe to import without Dask; the others need it."""

from typing import Any


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask.")


def refuse_dask(X: Any, what: str) -> None:
    if is_dask(X):
        raise ValueError(
            f"{what} has no distributed form, so it cannot take a Dask collection. "
            "If the rows fit in memory, gather them with X.compute()."
        )
