"""Recognising text in ONNX, which cannot portably change case or trim spaces, but can match an RE2 pattern."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from separatrix._store.onnx.graph import total
from separatrix._tables import spellings, text

_SPACE = r"[\p{Z}\p{Cc}\x{200b}\x{feff}]"
_LONGEST_PATTERN = 100_000  # Characters. RE2 refuses a pattern some times longer.


def numbers_of(column: Any, patterns: Sequence[str], name: str) -> Any:
    """1 for text that matches the first pattern, 2 for the second, and so on, or else 0. No text may match two.

    Each binary digit of that number takes one match, against all the patterns that have the digit.
    """
    if max(map(len, patterns)) > _LONGEST_PATTERN:
        raise ValueError(f"Column {text.quote(name)} cannot be exported to ONNX: a category is too long to match.")
    digits = []
    for digit in (2**place for place in range(len(patterns).bit_length())):
        chosen = [pattern for number, pattern in enumerate(patterns, 1) if number & digit]
        lengths = zip(accumulate(map(len, chosen)), chosen, strict=True)
        for _, some in groupby(lengths, lambda pair: pair[0] // _LONGEST_PATTERN):
            matches = column.apply("RegexFullMatch", pattern=_either(pattern for _, pattern in some))
            digits.append(matches.astype(np.int64) * np.int64(digit))
    return total(digits)


def exactly(word: str) -> str:
    return "".join(letter if letter.isalnum() else f"\\x{{{ord(letter):x}}}" for letter in word)


def spellings_of(levels: Sequence[str], leeway: spellings.Leeway) -> list[str]:
    """For each level, the pattern of the texts that `spellings.places_of` places at it."""
    patterns = list(map(exactly, levels))
    for key_of in list(spellings.ways_to_match(levels, leeway))[1:]:
        for key, place in spellings.unique_keys(levels, key_of).items():
            patterns[place] = _either([exactly(levels[place]), f"{_SPACE}*{_PATTERNS[key_of](key)}{_SPACE}*"])
    return patterns


def any_spelling(words: Sequence[str]) -> str:
    """The pattern of the texts that have the same `spellings.key` as one of these."""
    return f"{_SPACE}*{_either(_of_key(spellings.key(word)) for word in words)}{_SPACE}*"


def _of_tidy(tidy: str) -> str:
    return "".join(f"{_SPACE}+" if letter == " " else _any_form([letter]) for letter in tidy)


def _of_key(key: str) -> str:
    zeros = "(?:[.,]0{1,2})?" if re.fullmatch("-?[0-9]+", key) else ""
    return "".join(map(_any_case, re.findall("SS|.", key))) + zeros


def _of_loose_key(key: str) -> str:
    core = ("0*" if re.fullmatch("[0-9]+", key) else "") + _of_key(key)
    if not key.strip(spellings.STRAY_AT_END):
        return core
    return f"[{exactly(spellings.STRAY_AT_START)}]*{core}(?:[{exactly(spellings.STRAY_AT_END)}]|{_SPACE})*"


def _of_truth(truth: str) -> str:
    return _either(_of_loose_key(word) for word, meaning in spellings.TRUTHS.items() if meaning == truth)


_PATTERNS: Mapping[Callable[[str], str], Callable[[str], str]] = {
    spellings.tidy: _of_tidy,
    spellings.key: _of_key,
    spellings.loose_key: _of_loose_key,
    spellings.truth_key: _of_truth,
}


def _any_form(letters: Iterable[str]) -> str:
    return _either(exactly(unicodedata.normalize(form, letter)) for letter in letters for form in ("NFC", "NFD"))


@cache
def _any_case(capital: str) -> str:
    if capital == " ":
        return _SPACE + "+"
    if capital == "SS":
        return _either(["ß", 2 * _any_case("S")])
    return _any_form([capital, *_variants().get(capital, [])])


@cache
def _variants() -> Mapping[str, list[str]]:
    """The small, wide and narrow forms of each capital."""
    found: dict[str, list[str]] = {}
    for letter in map(chr, range(0x1F000)):  # No later character has a case.
        plain = unicodedata.normalize("NFKC", letter) if letter < "\u0100" or "\uff00" < letter < "\ufff0" else letter
        if plain.upper() != letter:
            found.setdefault(plain.upper(), []).append(letter)
    return found


def _either(patterns: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(patterns))
    return distinct[0] if len(distinct) == 1 else f"(?:{'|'.join(distinct)})"
