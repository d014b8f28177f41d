"""Reading the table that a command names."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from separatrix._cli.screen import note
from separatrix._tables import samples
from separatrix._tables.drift import FEWEST_SHIFTED
from separatrix._tables.footers import possible_footer
from separatrix._tables.formulas.syntax import target_of
from separatrix._tables.labels import Census, Examples
from separatrix._tables.options import ReadOptions
from separatrix._tables.roles import Roles
from separatrix._tables.shift import refuse_shift
from separatrix._tables.sources import name_of, read_whole
from separatrix._tables.svmlight import SparseTable
from separatrix._tables.table import Table
from separatrix._tables.text import counted, quote
from separatrix._workflow.examples import examples_for
from separatrix._workflow.prediction import Predictor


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
    """With what the model knows of its training table."""
    predictor = Predictor(model)
    reading = replace(reading, classes=tuple(map(str, predictor.classes)))
    if hasattr(model, "first_index_"):  # The model knows how svmlight columns count, so take them as they are.
        return replace(reading, first_index=0)
    if predictor.encoder is None:
        return reading
    layout = predictor.encoder.layout_
    names = () if layout.header else tuple(predictor.encoder.feature_names_in_)
    return replace(reading, trained=layout, unlabelled_names=names)


def refusing_shift(predictor: Predictor, batches: Iterable[Table | SparseTable]) -> Iterator[Table | SparseTable]:
    """The same batches, once the first that is long enough to judge by has training's units."""
    is_due = True
    for batch in batches:
        if is_due and predictor.encoder and isinstance(batch, Table) and len(batch) >= FEWEST_SHIFTED:
            refuse_shift(predictor.encoder, batch.slice(0, len(batch) - len(possible_footer(batch))))
            is_due = False
        yield batch


def with_formula_target(roles: Roles, formula: str | None) -> Roles:
    target = target_of(formula) if formula else None
    if target and roles.target and target.casefold() != roles.target.casefold():
        raise ValueError(f"The formula's target is {quote(target)}, but --target is {quote(roles.target)}.")
    return roles.updated(target=target)
