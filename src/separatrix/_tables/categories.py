"""Which spellings in a column are one category, and which mean that a value is missing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from separatrix._tables import text
from separatrix._tables.cells import Cells
from separatrix._tables.description import Reading
from separatrix._tables.spellings import (
    MISSING,
    TRUTHS,
    Leeway,
    cased_key,
    key,
    loose_key,
    missing_keys,
    places_of,
    tidy,
    without_punctuation,
)

_COMMON_ROWS = 3  # A spelling is common with this many rows, and this share of those of its commonest twin.
_COMMON_SHARE = 0.1
_LONGEST_CODE = 4
_MOST_NOTED = 6
_ANSWERS = {"YES", "NO", "TRUE", "FALSE", "JA", "SI", "SÍ", "OK", "ДА"}
_REGION_CODE = re.compile("[A-Z]{2,5}")  # Among these, NA may be North America or Namibia.
_ELEMENT = re.compile("[A-Z][a-z]?")
_NUMERAL = re.compile(r"[-+.,\d]+")

Counts = Mapping[str, int]  # The rows of each spelling.


class Choices(NamedTuple):
    """What the user said about a column of categories."""

    case: str | None = None
    missing: tuple[str, ...] | None = None
    as_written: bool = False  # It was named as categorical.
    is_label: bool = False


def describe(cells: Cells, choices: Choices) -> tuple[Reading, pl.Series]:
    """How the column is read, and an Enum of its categories, null where a value is missing."""
    spellings, codes = cells.factorized
    counts = dict(zip(spellings, text.tally(codes, len(spellings)).tolist(), strict=True))
    reading, levels = levels_of(cells, counts, cells.values.has_nulls(), choices)
    return reading, _as_enum(cells, levels)


def read(cells: Cells, reading: Reading, levels: Sequence[str], leeway: Leeway) -> pl.Series:
    """An Enum in which each cell is the level that it matches, or else as it was written, or null if missing."""
    spellings = cells.factorized[0].to_list()
    absent = missing_keys(missing_beside(levels, reading.missing))
    places = places_of(spellings, levels, leeway)
    found = [
        None if key(spelling) in absent else levels[place] if place >= 0 else tidy(spelling)
        for spelling, place in zip(spellings, places, strict=True)
    ]
    return _as_enum(cells, found)


def missing_beside(levels: Sequence[str], missing: tuple[str, ...] | None) -> tuple[str, ...]:
    """The spellings of a missing value, less any that training took for a category."""
    taken = set(map(loose_key, levels))
    return tuple(one for one in (MISSING if missing is None else missing) if loose_key(one) not in taken)


def as_written(cells: Cells) -> pl.Series:
    """An Enum of the spellings, for `levels_of` to judge once those of all partitions are counted."""
    return _as_enum(cells, cells.factorized[0].to_list())


def levels_of(cells: Cells, counts: Counts, has_nulls: bool, choices: Choices) -> tuple[Reading, list[str | None]]:
    """The category of each spelling, or None if it means missing. Of `cells`, only the type and origin are used."""
    is_exact = cells.values.dtype != pl.String
    names = list(counts) if is_exact else list(map(tidy, counts))
    rows: Counter[str] = Counter()
    for name, count in zip(names, counts.values(), strict=True):
        rows[name] += count
    keys = {name: key(name) for name, count in rows.items() if count}
    absent = _missing(cells, rows, keys, has_nulls, choices)
    filled = {name: rows[name] for name in keys if name not in absent}
    if is_exact and choices.case != "fold":
        case = "keep"
        twins = []
    else:
        twins = _groups(filled, lambda name: without_punctuation(keys[name]))
        keeps = choices.as_written or (cells.origin.format == "typed" and has_nulls)
        case = choices.case or _case_shown(cells, twins, keeps=keeps)
    merged = {old: new for group in twins for old, new in _merges(group, case, choices.as_written).items()}
    _note_merged(cells, merged)
    levels = [merged.get(name, name) if name in filled else None for name in names]
    return Reading("text", missing=choices.missing, case=case), levels


def _as_enum(cells: Cells, levels: list[str | None]) -> pl.Series:
    """`levels` has one for each of the column's spellings."""
    dtype = pl.Enum(sorted({level for level in levels if level is not None}))
    return pl.Series(cells.name, levels, dtype).gather(cells.factorized[1])


def _missing(cells: Cells, rows: Counts, keys: Mapping[str, str], has_nulls: bool, choices: Choices) -> set[str]:
    def spelt(spellings: tuple[str, ...]) -> set[str]:
        absent = missing_keys(spellings)
        return {name for name, its_key in keys.items() if its_key in absent}

    if cells.values.dtype != pl.String:
        return spelt((*(choices.missing or ()), *(["NaN"] if cells.values.dtype.is_float() else [])))
    if choices.missing is not None:
        return spelt(choices.missing)
    usual = spelt(MISSING)
    if (cells.origin.format == "typed" and has_nulls) or (choices.as_written and len(usual) + has_nulls > 1):
        return spelt(())
    # Na may be sodium, as NA may be North America.
    spelling = max(sorted(usual & {"NA", "Na"}), key=rows.__getitem__, default=None)
    if spelling is None:
        return usual
    others = {name: rows[name] for name in keys if name not in usual}
    if all(keys[name] in _ANSWERS or keys[name] in TRUTHS or _NUMERAL.fullmatch(name) for name in others):
        return usual
    are_codes = all(map((_REGION_CODE if spelling == "NA" else _ELEMENT).fullmatch, others))
    is_as_common = rows[spelling] >= max(2 * _COMMON_ROWS, sum(others.values()) / len(others) / 2)
    if choices.is_label and (are_codes or is_as_common):
        raise cells.error(
            f"holds {spelling!r} in {text.counted(rows[spelling], 'row')}, which could be a class or a missing label. "
            "Say --missing NA to skip those rows, or --missing '' to make it a class."
        )
    return usual - {spelling} if are_codes else usual


def _groups(counts: Counts, key_of: Callable[[str], str]) -> list[dict[str, int]]:
    """The spellings that share a key with another."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for name in counts:
        names[key_of(name)].append(name)
    return [{name: counts[name] for name in group} for group in names.values() if len(group) > 1]


def _case_shown(cells: Cells, twins: Sequence[Counts], *, keeps: bool) -> str:
    """Case is ignored unless short codes differ by it alone. Then, unless the column `keeps` it, the user is asked."""
    cases = (_common(alike) for group in twins for alike in _groups(group, str.upper))
    rivals = [common for common in cases if len(common) > 1]
    if not rivals or not all(map(_are_codes, rivals)):
        return "fold"
    if keeps:
        return "keep"
    raise cells.error(
        f"holds {text.listing(min(rivals))}, which differ only in letter case. "
        "Say --case keep if they mean different things, or --case fold if they are the same."
    )


def _common(group: Counts) -> list[str]:
    least = max(_COMMON_ROWS, _COMMON_SHARE * max(group.values()))
    return sorted(spelling for spelling, rows in group.items() if rows >= least)


def _are_codes(spellings: list[str]) -> bool:
    """Such as b and B, or AaBb and AABB, but not oat and Oat."""
    word = spellings[0]
    if word.upper() in _ANSWERS or len(word) > _LONGEST_CODE:
        return False
    return len(word) <= 2 or not word.isalpha() or not {word.lower(), word.upper(), word.title()}.issuperset(spellings)


def _merges(twins: Counts, case: str, is_as_written: bool) -> dict[str, str]:
    """The commonest spelling of each category, by each of its others."""

    def key_of(name: str) -> str:
        cased = unicodedata.normalize("NFKC", name) if is_as_written else cased_key(name)
        return cased.upper() if case == "fold" else cased

    totals: Counter[str] = Counter()
    commonest: dict[str, str] = {}
    for name in sorted(twins, key=lambda name: (-twins[name], name)):
        totals[key_of(name)] += twins[name]
        commonest.setdefault(key_of(name), name)
    for alike in [] if is_as_written else _groups(totals, without_punctuation):
        usual = max(alike, key=alike.__getitem__)
        for one, rows in alike.items():
            # A full stop makes no other category, however common. A prime, as in 5', may.
            if rows <= _COMMON_SHARE * alike[usual] or one.rstrip(".") == usual.rstrip("."):
                commonest[one] = commonest[usual]
    return {name: commonest[key_of(name)] for name in twins if commonest[key_of(name)] != name}


def _note_merged(cells: Cells, merged: Mapping[str, str]) -> None:
    if pairs := [f"{text.quote(old)} as {text.quote(merged[old])}" for old in sorted(merged)[:_MOST_NOTED]]:
        more = f", and {len(merged) - len(pairs):,} more" if len(merged) > len(pairs) else ""
        cells.origin.options.note(f"In column {text.quote(cells.name)}, read {', '.join(pairs)}{more}.")
