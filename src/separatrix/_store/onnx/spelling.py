"""Recognising text in ONNX, which cannot portably change case or trim spaces, but can match an RE2 pattern."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from separatrix._store.onnx.graph import total
from separatrix._tables import text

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


def any_spelling(words: Sequence[str]) -> str:
    """The pattern of the texts that have the same `text.keys` as one of these."""
    spellings = []
    for word, key in zip(words, text.keys(text.as_text(words)), strict=True):
        zeros = "(?:[.,]0{1,2})?" if re.fullmatch("-?[0-9]+", key) else ""
        spellings += ["".join(map(_any_case, re.findall("SS|.", key))) + zeros, exactly(word)]
    return f"{_SPACE}*{_either(spellings)}{_SPACE}*"


@cache
def _any_case(capital: str) -> str:
    if capital == " ":
        return _SPACE + "+"
    if capital == "SS":
        return _either(["ß", 2 * _any_case("S")])
    letters = [capital, *_small_letters().get(capital, [])]
    return _either(exactly(unicodedata.normalize(form, letter)) for letter in letters for form in ("NFC", "NFD"))


@cache
def _small_letters() -> Mapping[str, list[str]]:
    found: dict[str, list[str]] = {}
    for letter in map(chr, range(0x1F000)):  # No later character has a case.
        if letter.upper() != letter:
            found.setdefault(letter.upper(), []).append(letter)
    return found


def _either(patterns: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(patterns))
    return distinct[0] if len(distinct) == 1 else f"(?:{'|'.join(distinct)})"
