"""Finding the header among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, pairwise, zip_longest
from typing import NamedTuple, Self

from separatrix._tables import text
from separatrix._tables.limits import check_width
from separatrix._tables.options import ReadOptions
from separatrix._tables.spellings import MISSING_QUANTITY, key, tidy

Row = Sequence[str]

# A code fence, or a rule such as Markdown and database clients draw below a header.
DECORATION = r"\s*(?:(?:```|~~~)\w*|[+|:\s,;]*(?:---|===)[-=+|:\s,;]*)\s*"
_FIGURE = re.compile(r"[-+−(]?\s?[$€£¥]?\s?[.,]?\d[-+\d\s.,:/'eETZ]*[%$€£)]?")
_QUESTION = re.compile(r"\w[?？]|^Response$|ImportId|(?:\S+\s+){3}")  # As surveys write them, or a statement.
_MISSING = frozenset(MISSING_QUANTITY)
_COLUMNS_EXAMINED = 50
_CHARACTERS_EXAMINED = 200
_ROW_LABEL = re.compile(r"\d+|\d{4}-\d\d.*")  # A number, or a date from pandas' index.
_SHORT_INTEGER = re.compile("[0-9]{1,6}")
_COUNTING_BY_CHANCE = 3  # A row of data may count up over this many cells.
_YEARS = range(1900, 2100)
_MOST_SUBHEADINGS = 3
_SENTENCE = 4  # Words. Beside a cell that recurs down its column, so many are a message rather than a name.
_FEWEST_REPEATING = 10  # Rows. Among fewer, a category need not have come twice.


class Header(NamedTuple):
    names: list[str]
    n_rows: int  # Above the first row of data.
    is_written: bool = True


class _Evidence(NamedTuple):
    """How many of a row's cells are like those below them, and how many are not."""

    like_figures: int
    unlike_figures: int
    like_categories: int
    unlike_categories: int

    @classmethod
    def of(cls, row: Row, body: Sequence[Row]) -> Self:
        """Columns of neither figures nor repeated categories say nothing, and nor do missing values."""
        counts: Counter[tuple[bool, bool]] = Counter()
        for place, cell in enumerate(_plain(cell) for cell in row[:_COLUMNS_EXAMINED]):
            below = (_plain(other[place]) for other in body if place < len(other))
            values = [value for value in below if value not in _MISSING]
            if cell in _MISSING or not values:
                continue
            if 2 * sum(map(_is_figure, values[:_FEWEST_REPEATING])) > len(values[:_FEWEST_REPEATING]):
                counts[True, _is_figure(cell)] += 1
            elif cell in values or (len(values) >= _FEWEST_REPEATING and 3 * len(set(values)) <= len(values)):
                counts[False, cell in values] += 1
        return cls(counts[True, True], counts[True, False], counts[False, True], counts[False, False])


def find_header(rows: Sequence[Row], wanted: Collection[str], options: ReadOptions) -> Header:
    """The header is the row that holds the wanted names, or else the first full row. A row of data is never one."""
    check_width(max(map(len, rows), default=0))
    full = _full_rows(rows)
    if options.header is False or (options.header is None and not options.trained.header):
        header = _numbered(rows, options)
        _note_skipped(rows[: header.n_rows], "above the table", options)
        return header
    position = _row_with_names(rows, wanted, full) if wanted else full[0]
    if position != full[0] and _is_data(rows[position], _below(rows, position)):
        position = full[0]
    body = _below(rows, position)
    if position and _has_row_names(rows[position - 1], [rows[position], *body]):
        position -= 1
        body = _below(rows, position)
    names = list(rows[position])
    if names[0] == "#" and body and all(len(row) == len(names) - 1 for row in body):  # As NumPy writes a header.
        del names[0]
    if _has_row_names(names, body):
        names.insert(0, "")
    elif options.header is None and _is_data(names, body) and not _is_named(names, body, wanted):
        raise ValueError(
            f"Row {position + 1} looks like data, so the table seems to have no header. Say --no-header to name its "
            "columns 1, 2 and so on, or --header if that row is the header."
        )
    end = position + 1
    while end <= position + _MOST_SUBHEADINGS and end + 1 < len(rows) and _is_subheading(rows[end], _below(rows, end)):
        end += 1
    _note_skipped(rows[:position], "above the header", options)
    _note_skipped(rows[position + 1 : end], "of units or questions below the header", options)
    return Header(_names(names, body), end)


def _full_rows(rows: Sequence[Row]) -> list[int]:
    filled = [[place for place, cell in enumerate(row) if cell.strip()] for row in rows]
    used = [number for number, places in enumerate(filled) if places and not _is_decoration(rows[number])]
    if not used:
        raise ValueError("The table is empty.")
    extents = Counter(filled[number][-1] + 1 for number in used)
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    return [number for number in used if filled[number][-1] + 1 >= usual and 2 * len(filled[number]) >= usual] or used


def _below(rows: Sequence[Row], position: int) -> list[Row]:
    return [row for row in rows[position + 1 :] if any(map(str.strip, row)) and not _is_decoration(row)]


def _row_with_names(rows: Sequence[Row], wanted: Collection[str], full: list[int]) -> int:
    wanted_keys = set(map(key, wanted))
    if wanted_keys <= set(map(key, rows[full[0]])):
        return full[0]
    matches = [{(place, name) for place, name in enumerate(map(key, row)) if name in wanted_keys} for row in rows]
    # A name that recurs down a column is one of its values.
    recurrences = Counter(chain.from_iterable(matches))
    scores = [sum(recurrences[match] == 1 for match in found) for found in matches]
    scores[full[0]] = len(matches[full[0]])
    return max(range(len(rows)), key=lambda number: (scores[number], number in full))


def _is_data(row: Row, body: Sequence[Row]) -> bool:
    if not body:
        return all(_is_figure(_plain(cell)) for cell in row if cell.strip())
    evidence = _Evidence.of(row, body)
    if evidence.unlike_figures:
        return False
    if evidence.like_figures:
        return evidence.like_categories >= evidence.unlike_categories
    if evidence.like_categories and not evidence.unlike_categories and _has_sentence(row):
        return True
    n_missing = sum(_plain(cell) in _MISSING for cell in row[:_COLUMNS_EXAMINED] if cell.strip())
    return evidence.like_categories > 0 and evidence.like_categories + n_missing > max(evidence.unlike_categories, 1)


def _has_sentence(row: Row) -> bool:
    return any(len(cell.split()) >= _SENTENCE for cell in row[:_COLUMNS_EXAMINED])


def _is_named(row: Row, body: Sequence[Row], wanted: Collection[str]) -> bool:
    """Whether a row of figures is a header after all: of years or the columns' numbers, or with a wanted name."""
    cells = [_plain(cell) for cell in row]
    words = {name for name in map(_plain, wanted) if not _is_figure(name)}
    places = [place for place, cell in enumerate(cells) if cell in words]
    below = (_plain(other[place]) for place in places for other in body if place < len(other))
    if words & set(cells) and words.isdisjoint(below):
        return True
    numbers = [int(cell) for cell in cells if _SHORT_INTEGER.fullmatch(cell)]
    if len(numbers) < 2 or len(numbers) < sum(map(_is_figure, cells)) or any(b != a + 1 for a, b in pairwise(numbers)):
        return False
    has_fractions = any("." in cell for other in body[:_FEWEST_REPEATING] for cell in other[:_COLUMNS_EXAMINED])
    return len(numbers) > _COUNTING_BY_CHANCE or numbers[0] in _YEARS or (numbers[0] <= 1 and has_fractions)


def _has_row_names(names: Row, body: Sequence[Row]) -> bool:
    """R writes no name for its first column, whose cells are all different."""
    if len(names) < 2 or not body or not all(map(str.strip, names)) or _is_figure(_plain(names[0])):
        return False
    if any(len(row) != len(names) + 1 for row in body) or not any(row[-1].strip() for row in body):
        return False
    row_names = {row[0].strip() for row in body}
    are_measured = any(_is_figure(name) and not _ROW_LABEL.fullmatch(name) for name in row_names)
    return len(row_names) == len(body) and not are_measured and _is_data(body[0], body[1:] or body)


def _is_subheading(row: Row, body: Sequence[Row]) -> bool:
    """A row of units or of a survey's questions has nothing in common with the rows below."""
    if _is_decoration(row):
        return True
    evidence = _Evidence.of(row, body)
    if evidence.like_figures or evidence.like_categories:
        return False
    filled = [cell.strip()[:_CHARACTERS_EXAMINED] for cell in row if cell.strip()]
    if evidence.unlike_figures:
        return evidence.unlike_figures + evidence.unlike_categories > 1 or len(filled) == 1 < len(row)
    if any(map(_QUESTION.search, filled)):
        return evidence.unlike_categories > 1
    return evidence.unlike_categories > 1 and _is_wordier(row, body)


def _is_wordier(row: Row, body: Sequence[Row]) -> bool:
    """Whether most cells are longer than any below them, as captions are, and a row of rare categories is not."""
    lengths = [[len(cell.strip()) for cell in other[:_COLUMNS_EXAMINED]] for other in (row, *body)]
    columns = list(zip_longest(*lengths, fillvalue=0))
    return 2 * sum(own > max(below) for own, *below in columns) > len(columns)


def _numbered(rows: Sequence[Row], options: ReadOptions) -> Header:
    """The columns of a table with no header are 1, 2 and so on. Only a title is skipped."""
    widths = Counter(len(row) for row in _below(rows, -1))
    width = max(widths, key=lambda width: (widths[width], width))

    def is_title(row: Row) -> bool:
        filled = [cell for cell in row if cell.strip()]
        is_alone = len(filled) == 1 and (len(row) < width or width > 2) and not _is_figure(_plain(filled[0]))
        return not filled or is_alone or _is_decoration(row)

    n_titles = next((number for number, row in enumerate(rows) if not is_title(row)), 0)
    names = [str(place) for place in range(1, width + 1)]
    return Header(list(options.unlabelled_names) if len(options.unlabelled_names) == width else names, n_titles, False)


def _names(row: Row, body: Sequence[Row]) -> list[str]:
    """A header that ends in separators may have more cells than its rows."""
    tidied = list(map(tidy, row))
    while body and not tidied[-1] and len(tidied) > len(body[0]):
        tidied.pop()
    names = [name or f"unnamed {place}" for place, name in enumerate(tidied, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The header names {text.listing(repeated)} more than once.")
    return names


def _note_skipped(rows: Sequence[Row], where: str, options: ReadOptions) -> None:
    if skipped := _below(rows, -1):
        start = next(cell for cell in skipped[0] if cell.strip())
        options.note(f"Skipped {text.counted(len(skipped), 'row')} {where}, starting with {text.quote(start)}.")


def _is_decoration(row: Row) -> bool:
    return bool(re.fullmatch(DECORATION, "".join(row[:_COLUMNS_EXAMINED])[:_CHARACTERS_EXAMINED]))


def _is_figure(cell: str) -> bool:
    """Whether it is shaped like a number or a date."""
    return bool(_FIGURE.fullmatch(cell))


def _plain(cell: str) -> str:
    return cell.strip().upper()
