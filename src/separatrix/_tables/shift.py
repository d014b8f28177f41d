"""A last guard against a column whose units have changed since training."""

import numpy as np

from separatrix._tables.columns import NumberColumn
from separatrix._tables.drift import FEWEST_SHIFTED
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.table import Table

_EXAMINED = 1_000  # Rows.


def refuse_shift(encoder: TableEncoder, table: Table) -> None:
    """Stop if most of a column's values lie many of training's ranges away from it."""
    if table.origin.options.allow_shift or len(table) < FEWEST_SHIFTED:
        return
    table = table.filter(np.arange(len(table)) % (len(table) // _EXAMINED + 1) == 0)
    for column, name in encoder.columns_in(table):
        if not isinstance(column, NumberColumn) or column.extent is None or column.extent.moves:
            continue
        values = column.values(table, name)
        if column.extent.share_far_away(values) > 0.5:
            raise table.column(name).error(
                f"is typically {np.nanmedian(values):.6g}, but in training it ran from {column.extent.least:.6g} to "
                f"{column.extent.greatest:.6g}. Have its units changed? If not, use --allow-shift."
            )
