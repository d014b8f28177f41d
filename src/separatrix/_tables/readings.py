"""How an encoder reads each column, in words."""

from separatrix._tables.columns import Column, TextColumn, WordColumn
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.text import counted

_NOTATIONS: dict[str | None, str] = {
    "comma": ", decimal comma",
    "day-first": ", day first",
    "month-first": ", month first",
}


def readings_of(encoder: TableEncoder) -> dict[str, list[str]]:
    """The names of the columns that are read in each way."""
    readings = {column.name: _reading(column) for column in encoder.columns_}
    readings |= {name: f"left out: {reason}" for name, reason in encoder.left_out_.items()}
    alike: dict[str, list[str]] = {}
    for name in encoder.feature_names_in_:
        alike.setdefault(readings[name], []).append(name)
    return alike


def _reading(column: Column) -> str:
    if isinstance(column, WordColumn):
        return f"free text, {counted(len(column.words), 'word')}"
    if isinstance(column, TextColumn):
        reading = f"text, {len(column.levels):,} {'category' if len(column.levels) == 1 else 'categories'}"
        reading += " and one for the rare" if column.pooled else ""
    else:
        signs = [sign for sign in column.reading.signs if sign]
        reading = column.kind + f" in {' and '.join(signs)}" * bool(signs)
        reading += _NOTATIONS.get(column.reading.notation, "")
    return reading + (", some missing" if column.flagged else "")
