"""Finding the groups of a table whose rows name their patient, customer or household."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from separatrix._tables import text
from separatrix._tables.identifiers import FEW_VALUES, is_named_as_identifier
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
    predictors = table.find([*choices.get("categorical", ()), *choices.get("numeric", ())])
    spoken_for = {*predictors, examples.roles.time, examples.roles.offset}
    named = [name for name in table.cells.columns if is_named_as_identifier(name) and name not in spoken_for]
    found = {name: group_numbers(table, name, allow_missing=True) for name in named}
    step = 1 if examples.trials is None else 2
    names = [name for name, groups in found.items() if _are_groups(groups[::step])]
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
    return examples._replace(groups=found[names[0]], roles=examples.roles._replace(groups=names[0]))


def _are_groups(numbers: np.ndarray) -> bool:
    sizes = np.unique(numbers, return_counts=True)[1]
    return len(sizes) > FEW_VALUES and sizes[sizes > 1].sum() > _LEAST_REPEATED * len(numbers)
