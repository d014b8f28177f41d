"""Finding the header among the first rows of a file."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, islice

from separatrix._tables import text
from separatrix._tables.limits import check_width

Row = Sequence[str | None]


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> tuple[int, list[str]]:
    """The position and names of the row that holds the wanted names, or else of the first full row."""
    check_width(max(map(len, rows), default=0))
    filled = [[place for place, cell in enumerate(row) if cell and cell.strip()] for row in rows]
    extents = Counter(places[-1] + 1 for places in filled if places)
    if not extents:
        raise ValueError("The table is empty.")
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    used = [number for number, places in enumerate(filled) if places]
    full = [n for n in used if filled[n][-1] + 1 >= usual and 2 * len(filled[n]) >= usual] or used
    position = _row_with_names(rows, wanted, full) if wanted else full[0]
    return position, _names(rows[position])


def _row_with_names(rows: Sequence[Row], wanted: Collection[str], full: list[int]) -> int:
    wanted_keys = set(text.keys(text.as_text(wanted)))
    if wanted_keys <= set(text.keys(text.as_text(cell or "" for cell in rows[full[0]]))):
        return full[0]
    cells = iter(text.keys(text.as_text(cell or "" for cell in chain.from_iterable(rows))))
    matches = [
        {(place, key) for place, key in enumerate(islice(cells, len(row))) if key in wanted_keys} for row in rows
    ]
    # A name that recurs down a column is one of its values.
    recurrences = Counter(chain.from_iterable(matches))
    scores = [sum(recurrences[match] == 1 for match in found) for found in matches]
    scores[full[0]] = len(matches[full[0]])
    return max(range(len(rows)), key=lambda number: (scores[number], number in full))


def _names(row: Row) -> list[str]:
    tidied = text.tidy(text.as_text(cell or "" for cell in row))
    names = [name or f"unnamed {place}" for place, name in enumerate(tidied, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The header names {text.listing(repeated)} more than once.")
    return names
