"""When two pieces of text mean the same, and when one means nothing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache

MISSING: tuple[str, ...] = ("", "?", "NA", "N/A", "N.A.", "NAN", "NAT", "NULL", "<NA>", "(NULL)", "\\N", "#N/A", "#NA")
MISSING += ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
# These can be real categories or labels, so they mean "missing" only among numbers and dates.
MISSING_QUANTITY = (*MISSING, "-", "--", "---", "–", "—", ".", "..", "...", "NONE", "NIL", "MISSING", "UNKNOWN", "-NAN")

TRUTHS = dict.fromkeys(["TRUE", "T", "YES", "Y", "1"], "1") | dict.fromkeys(["FALSE", "F", "NO", "N", "0"], "0")
STRAY_AT_START = "'\"`‘“"
STRAY_AT_END = ".,;'\"`’”。"

_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u200b\ufeff]")
_ZERO_FRACTION = re.compile(r"(-?[0-9]+)[.,]0{1,2}")


class Leeway(Enum):
    """How far a spelling may be from the one that it stands for."""

    SPACES = auto()
    BOOLEANS = auto()  # Also case, width and stray punctuation, and 1 or yes for true.
    ANSWERS = auto()  # Also 1 or true for yes, and the other way round.


def tidy(text: str) -> str:
    """One spelling of each accent, and no stray spaces or invisible characters."""
    if text.isascii() and text.isalnum():
        return text
    visible = text if text.isprintable() else _INVISIBLE.sub(" ", text)
    return " ".join(unicodedata.normalize("NFC", visible).split())


def cased_key(text: str) -> str:
    """Width is ignored too, and 1.0 is 1."""
    narrow = tidy(unicodedata.normalize("NFKC", text))
    whole = narrow.endswith("0") and _ZERO_FRACTION.fullmatch(narrow)
    return whole[1] if whole else narrow


def key(text: str) -> str:
    """What names, categories and labels are compared by. Letter case is ignored too."""
    return cased_key(text).upper()


def without_punctuation(text: str) -> str:
    """Without a stray full stop, comma or quote at the end, or quote at the start."""
    return text.rstrip(STRAY_AT_END + " ").lstrip(STRAY_AT_START) or text


def loose_key(text: str) -> str:
    """Stray punctuation is ignored too, and so are the leading zeros that a spreadsheet takes from a code."""
    bare = without_punctuation(key(text))
    return (bare.lstrip("0") or "0") if bare.isascii() and bare.isdigit() else bare


def truth_key(text: str) -> str:
    """The text 1 for true, yes and the like, 0 for their opposites, and otherwise an empty text."""
    return TRUTHS.get(loose_key(text), "")


@lru_cache(16)
def missing_keys(spellings: tuple[str, ...]) -> frozenset[str]:
    """An empty text is always missing."""
    return frozenset(["", *map(key, spellings)])


def missing_quantity_keys(chosen: tuple[str, ...] | None) -> frozenset[str]:
    """Among numbers and dates the usual spellings can mean nothing else, so the user's are added to them."""
    return missing_keys((*MISSING_QUANTITY, *(chosen or ())))


def places_of(texts: Iterable[str], among: Sequence[str], leeway: Leeway) -> list[int]:
    """Where each text stands among others, by the first key that only one of them has, or else -1."""
    ways = [(key_of, unique_keys(among, key_of)) for key_of in ways_to_match(among, leeway)]
    exact = ways[0][1]
    loosest = ways[-1][0]
    matchable = set(map(loosest, among))  # One look then rules most unknown texts out.

    def place_of(text: str) -> int:
        if text in exact or loosest(text) not in matchable:
            return exact.get(text, -1)
        return next((known[key_of(text)] for key_of, known in ways if key_of(text) in known), -1)

    return list(map(place_of, texts))


def unique_keys(texts: Sequence[str], key_of: Callable[[str], str]) -> dict[str, int]:
    """The place of each text, by its key, unless another has the same."""
    keys = list(map(key_of, texts))
    repeats = Counter(keys)
    return {one: place for place, one in enumerate(keys) if repeats[one] == 1}


def ways_to_match(among: Sequence[str], leeway: Leeway) -> Iterator[Callable[[str], str]]:
    """The keys by which a text can match one of these, strictest first."""
    yield from (str, tidy)
    if leeway is Leeway.SPACES:
        return
    yield from (key, loose_key)
    is_pair = len(among) == 2 and set(map(truth_key, among)) == {"0", "1"}
    if is_pair and (leeway is Leeway.ANSWERS or "TRUE" in map(key, among)):
        yield truth_key
