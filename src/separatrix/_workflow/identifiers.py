"""Finding the groups of a table whose rows name their patient, customer or household."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from separatrix._tables import text
from separatrix._tables.formulas.fitting import Specification
from separatrix._tables.identifiers import (
    FEW_VALUES,
    WHOLE_IN_THOUSANDS,
    is_named_as_identifier,
    is_named_as_row_number,
)
from separatrix._tables.labels import Examples
from separatrix._tables.table import Table
from separatrix._workflow.examples import group_numbers

_LEAST_REPEATED = 0.05  # Of the rows. Fewer repeats are stray duplicates, not a design.


def with_groups_found(examples: Examples, choices: Mapping[str, Any], *, must_settle: bool) -> Examples:
    """Unless the user named the groups, take them from an identifier that repeats and has many values.

    Several such columns are an error if `must_settle`, and otherwise give no groups.
    """
    table = examples.X
    if examples.groups is not None or not isinstance(table, Table):
        return examples
    cells = table.cells.gather_every(1 if examples.trials is None else 2)
    spoken_for = {*_named_as_predictors(table, choices), examples.roles.time, examples.roles.offset}
    names = [name for name in cells.columns if is_named_as_identifier(name, cells[name]) and name not in spoken_for]
    names = [name for name in names if not is_named_as_row_number(name)]
    names = [name for name in names if _are_groups(cells[name])]
    # Dropping an identifier does not make its rows independent, but it does say which of several matters less.
    dropped = table.find(choices.get("drop", ()))
    names = [name for name in names if name not in dropped] or names
    if len(names) > 1 and must_settle:
        raise table.error(
            f"The identifiers {text.listing(names)} each repeat, and rows that share one may be alike. "
            "Name the one whose rows must stay together with --groups, or pass --no-groups."
        )
    if len(names) != 1:
        return examples
    groups = group_numbers(table, names[0], allow_missing=True)
    return examples._replace(groups=groups, roles=examples.roles._replace(groups=names[0]))


def _named_as_predictors(table: Table, choices: Mapping[str, Any]) -> set[str]:
    named = set(table.find(name for kind in ("categorical", "numeric", "text") for name in choices.get(kind, ())))
    if formula := choices.get("formula"):
        named |= Specification.of(formula, table, table.cells.columns).named
    return named


def _are_groups(cells: pl.Series) -> bool:
    cells = cells.drop_nulls()
    if cells.dtype.is_nested() or not FEW_VALUES < cells.n_unique() < len(cells):
        return False
    counts = cells.alias("value").value_counts(name="rows")
    spellings = counts["value"].cast(pl.String)
    are_fractions = spellings.str.contains(r"^-?\d*[.,]\d*[1-9]\d*$") & ~spellings.str.contains(WHOLE_IN_THOUSANDS)
    if are_fractions.any():  # Such as the index of a price.
        return False
    is_repeated = (counts["rows"] > 1) & ~text.is_missing(spellings)
    return counts["rows"].filter(is_repeated).sum() > _LEAST_REPEATED * len(cells)
