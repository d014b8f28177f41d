"""How an encoder reads each column, in words."""

from separatrix._tables.columns import Column, TextColumn
from separatrix._tables.encoder import TableEncoder


def readings_of(encoder: TableEncoder) -> dict[str, list[str]]:
    """The names of the columns that are read in each way."""
    readings = {column.name: _reading(column) for column in encoder.columns_}
    readings |= {name: f"left out: {reason}" for name, reason in encoder.left_out_.items()}
    alike: dict[str, list[str]] = {}
    for name in encoder.feature_names_in_:
        alike.setdefault(readings[name], []).append(name)
    return alike


def _reading(column: Column) -> str:
    reading = column.kind
    if isinstance(column, TextColumn):
        reading = f"text, {len(column.levels):,} {'category' if len(column.levels) == 1 else 'categories'}"
        reading += " and one for the rare" if column.pooled else ""
    return reading + (", some missing" if column.flagged else "")
