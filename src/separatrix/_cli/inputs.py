"""Reading the table that a command names."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from separatrix._cli.screen import note
from separatrix._tables import samples
from separatrix._tables.labels import Census, Examples
from separatrix._tables.roles import Roles
from separatrix._tables.sources import ReadOptions, name_of, read_whole
from separatrix._tables.text import counted
from separatrix._workflow.examples import examples_for


def read_examples(
    source: str, reading: ReadOptions, roles: Roles, columns: Collection[str] = (), optional: Collection[str] = ()
) -> Examples:
    """The labelled rows. `columns` are further names by which to know the header. `optional` roles may be absent."""
    if roles.target is None and source.startswith(samples.PREFIX):
        roles = roles._replace(target=samples.TARGET)
    examples = examples_for(read_whole(source, [*columns, *filter(None, [roles.target])], reading), roles, optional)
    if not len(examples.labels):
        raise ValueError(f"{name_of(source)}: There are no rows with a label.")
    return examples


def note_unlabelled(examples: Examples | Census) -> None:
    if examples.unlabelled:
        note(f"Skipped {counted(examples.unlabelled, 'row')} with no label.")


def reading_for(model: Any, reading: ReadOptions) -> ReadOptions:
    """Where the model knows how svmlight columns count, take the file's numbers as they are."""
    return replace(reading, first_index=0) if hasattr(model, "first_index_") else reading
