"""Which of a table's columns an encoder uses, and as what."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from separatrix._tables.categories import Choices
from separatrix._tables.cells import Cells
from separatrix._tables.description import Reading
from separatrix._tables.formulas.fitting import Specification
from separatrix._tables.identifiers import (
    FEW_VALUES,
    WHOLE_IN_THOUSANDS,
    is_named_as_identifier,
    is_named_as_row_number,
    is_plainly_unique,
)
from separatrix._tables.kinds import kind_of
from separatrix._tables.profiles import Profile, WordProfile
from separatrix._tables.table import Table, describe

_EXAMINED = 1_000  # Rows. They show most identifiers, which then need not be read.


@dataclass(frozen=True)
class Selection:
    """What the user said about the columns, under the table's own spelling of their names."""

    unused: dict[str, str]  # With the reason.
    kinds: dict[str, str]
    insisted: frozenset[str]  # Used even if they look like identifiers.
    choices: Choices
    formula: Specification | None = None

    def under(self, formula: Specification, available: list[str]) -> Self:
        """With only the columns that the formula uses."""
        used = set(formula.spelling.values())
        unused = self.unused | {name: "not in the formula" for name in available if name not in used}
        kinds = self.kinds | dict.fromkeys(formula.categorical, "text")
        return replace(self, unused=unused, kinds=kinds, insisted=self.insisted | formula.named, formula=formula)

    def choices_for(self, name: str) -> Choices:
        return self.choices._replace(as_written=self.kinds.get(name) == "text")

    def kind(self, table: Table, cells: Cells) -> str:
        """A kind of `Reading`, or "identifier"."""
        name = cells.name
        if name in self.kinds:
            return self.kinds[name]
        if name in table.readings:
            return table.readings[name].kind
        if not is_named_as_identifier(name, cells.values):
            return kind_of(cells, self.choices.missing)
        first_cells = replace(cells, values=cells.values.drop_nulls().head(_EXAMINED))
        kind = kind_of(first_cells, self.choices.missing)
        if kind == "date" and name not in self.insisted and _is_index(table, name):
            return "identifier"
        if kind == "date" or (kind == "number" and _has_fractions(first_cells)):  # Such as the index of a price.
            return kind_of(cells, self.choices.missing)
        is_varied = name not in self.insisted and first_cells.values.n_unique() > 2 * FEW_VALUES
        return "identifier" if is_varied else "text"

    def describe(self, table: Table) -> Iterator[tuple[Reading, pl.Series]]:
        """The reading and values of each column, but for those that are unused or are plainly identifiers."""
        for cells in map(table.column, table.without(self.unused).cells.columns):
            name = cells.name
            kind = self.kind(table, cells)
            if name in table.readings and table.readings[name].kind == kind:
                yield table.readings[name], cells.values
            elif kind != "identifier" and not (kind == "text" and self._is_unique(cells)):
                yield describe(cells, kind, self.choices_for(name))

    def _is_unique(self, cells: Cells) -> bool:
        return cells.name not in self.insisted and is_plainly_unique(cells.values)

    def reason_to_leave_out(self, name: str, learnt: Profile | None) -> str | None:
        """`learnt` is None for a column that was not read."""
        if learnt is None:
            return self.unused.get(name, "identifier")
        if not learnt.filled:
            return "empty"
        if learnt.is_constant() and not learnt.missing:
            return "constant"
        if isinstance(learnt, WordProfile) and learnt.common().is_empty():
            return "without common words"
        return "identifier" if name not in self.insisted and learnt.is_identifier(name) else None


def _is_index(table: Table, name: str) -> bool:
    """pandas and R write the labels of the rows first, with no name."""
    return name == table.cells.columns[0] and is_named_as_row_number(name)


def _has_fractions(cells: Cells) -> bool:
    if cells.floats.null_count() > len(cells.values) / 2:  # They are written in some other way, such as 1,5.
        return not cells.values.str.contains(WHOLE_IN_THOUSANDS).all()
    return cells.has_fractions
