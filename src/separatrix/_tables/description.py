"""What reading found out about a file and its columns. A model stores this, and reads new tables by it."""

from dataclasses import dataclass, replace
from typing import Self

NOTATIONS = {"number": ("point", "comma"), "date": ("day-first", "month-first")}


@dataclass(frozen=True)
class Reading:
    """How the cells of one column become values."""

    kind: str  # "number", "date", "text" (categories) or "words" (free text).
    notation: str | None = None  # One of the kind's NOTATIONS, if the table showed which.
    grouped: bool = False  # Whether the other mark set thousands apart in any number.
    signs: tuple[str, ...] = ()  # "%" and currencies, with "" for numbers that had neither.
    missing: tuple[str, ...] | None = None  # The user's spellings of a missing value, in place of the usual ones.
    case: str = "fold"  # "keep" if letter case tells categories apart.

    def __post_init__(self) -> None:
        if self.kind not in ("number", "date", "text", "words") or self.case not in ("fold", "keep"):
            raise ValueError("A column is of an unknown kind.")
        if self.notation not in (None, *NOTATIONS.get(self.kind, ())):
            raise ValueError("A column has an unknown notation.")

    def merge(self, other: Self) -> Self:
        """The reading of two files or partitions. If their notations differ, each new table must show its own."""
        notations = {self.notation, other.notation} - {None}
        return replace(
            self,
            notation=notations.pop() if len(notations) == 1 else None,
            grouped=self.grouped or other.grouped,
            signs=tuple(sorted({*self.signs, *other.signs})),
        )


@dataclass(frozen=True)
class Layout:
    """How a table was saved. Only a text file has an encoding and a separator."""

    header: bool = True
    encoding: str | None = None
    separator: str | None = None
    missing: tuple[str, ...] | None = None  # As in `Reading`. The labels need them too.
