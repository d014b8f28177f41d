"""Parquet files, a slice at a time."""

import io
import json
import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import IO

import numpy as np
import polars as pl

from separatrix._tables.cells import Origin
from separatrix._tables.description import Layout
from separatrix._tables.frames import with_plain_types
from separatrix._tables.limits import check_width
from separatrix._tables.options import ReadOptions
from separatrix._tables.spellings import key
from separatrix._tables.table import Table

BATCH_CELLS = 1_000_000
_FEWEST_ROWS = 1_000

# Polars panics on a time zone such as +05:30 unless told not to check. The stored moments are in UTC anyway.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


class ParquetFile:
    def __init__(self, source: str | IO[bytes], labels: Collection[str] = ()) -> None:
        """The order of the categories is looked up only for the columns of `labels`."""
        if not isinstance(source, str | io.BufferedReader | io.BufferedRandom):  # Polars cannot seek in a packed file.
            source = io.BytesIO(source.read())
        self._scan = pl.scan_parquet(source, glob=False)
        self.width = len(self._scan.collect_schema())
        check_width(self.width)
        self.n_rows: int = self._scan.select(pl.len()).collect().item()
        metadata = pl.read_parquet_metadata(source)
        self._index = _pandas_index(metadata)
        self._categoricals = _pandas_categoricals(metadata)
        wanted = set(map(key, labels))
        ordered = [name for name, is_ordered in self._categoricals.items() if is_ordered and key(name) in wanted]
        self._orders = {name: _stored_order(source, name) for name in ordered}

    def slices(self, n_cells: int) -> list[range]:
        """At least one."""
        size = max(_FEWEST_ROWS, n_cells // max(self.width, 1))
        return [range(first, min(first + size, self.n_rows)) for first in range(0, max(self.n_rows, 1), size)]

    def table(self, rows: range, options: ReadOptions, source: str) -> Table:
        cells = with_plain_types(self._scan.slice(rows.start, len(rows)).collect())
        # pandas stores an unnamed index only where it is not 0, 1, 2, so one file of several may have it.
        cells = cells.drop(name for name in self._index if name.startswith("__index_level_") and name in cells)
        zoned = [column for column in cells if str(getattr(column.dtype, "time_zone", None))[0] in "+-"]
        cells = cells.with_columns(column.dt.convert_time_zone("UTC") for column in zoned)
        # Parquet itself stores categories that are numbers as plain numbers.
        numbered = [column for column in cells if column.name in self._categoricals and column.dtype.is_numeric()]
        cells = cells.with_columns(column.cast(pl.String).cast(pl.Categorical) for column in numbered)
        origin = Origin.of(cells, "typed", options, Layout(missing=options.missing))
        origin.numbered = {column.name: column.dtype for column in numbered}
        origin.orders = self._orders
        origin.index = tuple(name for name in self._index if name in cells)
        return Table(cells, np.arange(rows.start, rows.stop) + 1, origin, source)

    def tables(self, options: ReadOptions, source: str) -> Iterator[Table]:
        origin = None
        for rows in self.slices(BATCH_CELLS):
            table = self.table(rows, options, source)
            origin = origin or table.origin
            yield replace(table, origin=origin)


def _pandas_index(metadata: dict[str, str]) -> tuple[str, ...]:
    try:
        return tuple(name for name in json.loads(metadata["pandas"])["index_columns"] if isinstance(name, str))
    except (LookupError, TypeError, ValueError):
        return ()


def _pandas_categoricals(metadata: dict[str, str]) -> dict[str, bool]:
    """Whether each is ordered."""
    try:
        columns = json.loads(metadata["pandas"])["columns"]
        return {
            column["field_name"]: bool((column.get("metadata") or {}).get("ordered"))
            for column in columns
            if column["pandas_type"] == "categorical"
        }
    except (LookupError, TypeError, ValueError):
        return {}


def _stored_order(source: str | IO[bytes], name: str) -> list[str] | None:
    """That of the column's dictionary, which Polars does not keep. PyArrow is no dependency, and may be absent."""
    if find_spec("pyarrow") is None:
        return None
    import pyarrow.parquet

    batch = next(pyarrow.parquet.ParquetFile(source).iter_batches(1, columns=[name]), None)
    categories = getattr(batch and batch[name], "dictionary", None)  # Numbers are stored without one.
    return None if categories is None else list(map(str, categories.to_pylist()))
