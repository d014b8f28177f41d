"""Rows that Dask holds in partitions. This file is safe to import without Dask; the others need it."""


def is_dask(X: object) -> bool:
    return type(X).__module__.startswith("dask.")


def refuse_dask(X: object, what: str, cure: str = "If the rows fit in memory, gather them with X.compute().") -> None:
    if is_dask(X):
        raise ValueError(f"{what} has no distributed form, so it cannot take a Dask collection. {cure}")
