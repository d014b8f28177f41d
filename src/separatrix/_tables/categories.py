"""Which spellings in a column are one category, and which mean that a value is missing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.cells import Cells
from separatrix._tables.description import Reading

_COMMON_ROWS = 3  # A spelling is common with this many rows, and this share of those of its commonest twin.
_COMMON_SHARE = 0.1
_LONGEST_CODE = 4
_MOST_NOTED = 6
_ANSWERS = {"YES", "NO", "TRUE", "FALSE", "JA", "SI", "SÍ", "OK", "ДА"}

Spellings = Counter[str]  # The rows of each.


class Choices(NamedTuple):
    """What the user said about a column of categories."""

    case: str | None = None
    missing: tuple[str, ...] | None = None
    as_written: bool = False  # It was named as categorical.
    is_label: bool = False


def describe(cells: Cells, choices: Choices) -> tuple[Reading, pl.Series]:
    """How the column is read, and an Enum of its categories, null where a value is missing."""
    spellings, codes = _factorize(cells)
    rows = text.tally(codes, len(spellings))
    reading, levels = levels_of(cells, spellings, rows, cells.values.has_nulls(), choices)
    return reading, _as_enum(cells, levels.set(pl.Series(rows == 0), None), codes)


def read(cells: Cells, reading: Reading, levels: Sequence[str], leeway: text.Leeway) -> pl.Series:
    """An Enum in which each cell is the level that it matches, or else as it was written, or null if missing."""
    spellings, codes = _factorize(cells)
    known = text.as_text(levels)
    places = text.positions(spellings, known, leeway=leeway)
    is_missing = text.is_missing(spellings, missing_beside(levels, reading.missing)) & ~spellings.is_in(known.implode())
    matched = known.gather(pl.Series(places).set(pl.Series(places < 0), None))
    return _as_enum(cells, matched.fill_null(text.tidy(spellings)).set(is_missing, None), codes)


def missing_beside(levels: Sequence[str], missing: tuple[str, ...] | None) -> tuple[str, ...]:
    """The spellings of a missing value, less any that training took for a category."""
    spellings = text.as_text(text.MISSING if missing is None else missing)
    return tuple(spellings.filter(~text.loose_keys(spellings).is_in(text.loose_keys(text.as_text(levels)).implode())))


def as_written(cells: Cells) -> pl.Series:
    """An Enum of the spellings, for `levels_of` to judge once those of all partitions are counted."""
    spellings, codes = _factorize(cells)
    return _as_enum(cells, spellings, codes)


def levels_of(
    cells: Cells, spellings: pl.Series, rows: Array, has_nulls: bool, choices: Choices
) -> tuple[Reading, pl.Series]:
    """The category of each spelling, or null if it means missing. Of `cells`, only the type and origin are used."""
    if cells.values.dtype != pl.String:
        absent = [*(choices.missing or ()), *(["NaN"] if cells.values.dtype.is_float() else [])]
        levels = spellings.set(text.is_missing(spellings, absent), None)
        case = choices.case or "keep"
        return _reading(case, choices), _merged(cells, levels, rows, "fold", choices) if case == "fold" else levels
    is_typed = cells.origin.format == "typed" and has_nulls
    levels = text.tidy(spellings)
    levels = levels.set(_is_missing(cells, levels, rows, has_nulls, choices), None)
    twins = _twins(levels, rows)
    case = choices.case or _case_shown(cells, twins, keeps=is_typed or choices.as_written)
    return _reading(case, choices), _merged(cells, levels, rows, case, choices) if twins else levels


def _reading(case: str, choices: Choices) -> Reading:
    return Reading("text", missing=choices.missing, case=case)


def _factorize(cells: Cells) -> tuple[pl.Series, pl.Series]:
    cells.refuse_structures()
    return text.factorize(cells.values)


def _as_enum(cells: Cells, levels: pl.Series, codes: pl.Series) -> pl.Series:
    return levels.cast(pl.Enum(levels.drop_nulls().unique().sort())).gather(codes).alias(cells.name)


def _is_missing(cells: Cells, spellings: pl.Series, rows: Array, has_nulls: bool, choices: Choices) -> pl.Series:
    if choices.missing is not None:
        return text.is_missing(spellings, choices.missing)
    is_missing = text.is_missing(spellings, text.MISSING)
    n_ways = spellings.filter(is_missing).n_unique() + has_nulls
    if (cells.origin.format == "typed" and has_nulls) or (choices.as_written and n_ways > 1):
        return spellings == ""
    is_na = spellings == "NA"
    if not is_na.any():
        return is_missing
    others = spellings.filter(~is_missing)
    are_answers = text.keys(others).is_in([*_ANSWERS, *text.TRUTHS]).all() or others.str.contains(r"^[-+.,\d]+$").all()
    are_codes = not are_answers and others.str.contains("^[A-Z]{2,5}$").all()
    if not choices.is_label:
        return is_missing & ~is_na if are_codes else is_missing
    na_rows = rows[is_na.to_numpy()].sum()
    is_as_common = not are_answers and na_rows >= max(2 * _COMMON_ROWS, rows[~is_missing.to_numpy()].mean() / 2)
    if are_codes or is_as_common:
        raise cells.error(
            f"holds 'NA' in {text.counted(na_rows, 'row')}, which could be a class or a missing label. "
            "Say --missing NA to skip those rows, or --missing '' to make it a class."
        )
    return is_missing


def _twins(levels: pl.Series, rows: Array) -> list[Spellings]:
    """The groups of spellings that differ only in case, width or stray punctuation."""
    loose = text.without_punctuation(text.keys(levels))
    shared = loose.is_duplicated() & loose.is_not_null()
    groups: defaultdict[str, Spellings] = defaultdict(Counter)
    for key, level, count in zip(loose.filter(shared), levels.filter(shared), rows[shared.to_numpy()], strict=True):
        groups[key][level] += count
    return [+group for group in groups.values() if len(+group) > 1]


def _case_shown(cells: Cells, twins: list[Spellings], *, keeps: bool) -> str:
    """Case is ignored unless short codes differ by it alone. Then, unless the column `keeps` it, the user is asked."""
    rivals = [common for group in twins for common in map(_common, _by_letters(group)) if len(common) > 1]
    if not rivals or not all(map(_are_codes, rivals)):
        return "fold"
    if keeps:
        return "keep"
    raise cells.error(
        f"holds {text.listing(min(rivals))}, which differ only in letter case. "
        "Say --case keep if they mean different things, or --case fold if they are the same."
    )


def _common(group: Spellings) -> list[str]:
    least = max(_COMMON_ROWS, _COMMON_SHARE * max(group.values()))
    return sorted(spelling for spelling, rows in group.items() if rows >= least)


def _are_codes(spellings: list[str]) -> bool:
    """Such as b and B, or AaBb and AABB, but not oat and Oat."""
    word = spellings[0]
    if word.upper() in _ANSWERS or len(word) > _LONGEST_CODE:
        return False
    return len(word) <= 2 or not word.isalpha() or not {word.lower(), word.upper(), word.title()}.issuperset(spellings)


def _by_letters(group: Spellings) -> Iterable[Spellings]:
    parts: defaultdict[str, Spellings] = defaultdict(Counter)
    for spelling, rows in group.items():
        parts[spelling.upper()][spelling] = rows
    return parts.values()


def _merged(cells: Cells, levels: pl.Series, rows: Array, case: str, choices: Choices) -> pl.Series:
    """Each level in its commonest spelling."""
    keys = levels.str.normalize("NFKC")
    keys = keys.str.to_uppercase() if case == "fold" else keys
    frame = pl.DataFrame({"level": levels, "rows": rows, "key": keys})
    if not choices.as_written:
        keys = text.without_zero_fraction(keys)
        frame = frame.with_columns(key=keys, loose=text.without_punctuation(keys))
        frame = frame.with_columns(total=pl.col("rows").sum().over("key"))
        is_stray = pl.col("total") <= _COMMON_SHARE * pl.col("total").max().over("loose")
        twin = _commonest("key", "total").over("loose")
        frame = frame.with_columns(key=pl.when(is_stray).then(twin).otherwise("key"))
    frame = frame.with_columns(pl.col("rows").sum().over("level"))
    frame = frame.with_columns(merged=_commonest("level", "rows").over("key"))
    changed = frame.filter(pl.col("level") != pl.col("merged"), pl.col("rows") > 0)
    _note_merged(cells, changed.select("level", "merged").unique().sort("merged", "level"))
    return frame["merged"]


def _note_merged(cells: Cells, changes: pl.DataFrame) -> None:
    if pairs := [f"{text.quote(old)} as {text.quote(new)}" for old, new in changes.head(_MOST_NOTED).rows()]:
        more = f", and {len(changes) - len(pairs):,} more" if len(changes) > len(pairs) else ""
        cells.origin.options.note(f"In column {text.quote(cells.name)}, read {', '.join(pairs)}{more}.")


def _commonest(column: str, rows: str) -> pl.Expr:
    return pl.col(column).sort_by(rows, column, descending=[True, False]).first()
