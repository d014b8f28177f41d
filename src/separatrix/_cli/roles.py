"""Reading a table's rows for a fit, or as a fitted model read them, and saying what became of them."""

from collections.abc import Mapping
from typing import Any

from separatrix._cli.inputs import note_unlabelled, read_examples, reading_for, with_formula_target
from separatrix._cli.notes import note_classes, note_columns
from separatrix._cli.screen import note
from separatrix._runtime.arrays import Array
from separatrix._store.cutoff import Cutoff
from separatrix._store.model_file import training_rows_in
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Census, Examples
from separatrix._tables.options import ReadOptions
from separatrix._tables.roles import Roles
from separatrix._tables.text import counted, quote
from separatrix._workflow.decisions import has_rare_class, is_positive_in_doubt, position_of_positive
from separatrix._workflow.examples import complete_cases, with_mean_weight_one, with_weights_settled
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.recipes import column_reader


def read_training_examples(
    source: str, reading: ReadOptions, roles: Roles, choices: Mapping[str, Any], *, only_complete: bool
) -> Examples:
    examples = read_examples(source, reading, with_formula_target(roles, choices.get("formula")))
    if examples.first_index is not None and (only_complete or any(choices.values())):
        raise ValueError("svmlight text has no named columns to choose, to drop or to retype.")
    if only_complete:
        encoder = column_reader(examples, choices)
        names = [column.name for column in encoder.columns_]
        examples = complete_cases(examples._replace(roles=examples.roles._replace(complete=names)), encoder)
    examples.census().require_two_classes(source)
    return with_weights_settled(examples)


def read_examples_for(
    model: Any, source: str, reading: ReadOptions, *, optional: tuple[str, ...] = ("groups",), **given: Any
) -> Examples:
    """The rows as the model's fit read them. `given` are the fields of `Roles` that the user overrules.

    The table may lack the columns of the `optional` roles, unless they are given.
    """
    predictor = Predictor(model)
    roles = predictor.roles._replace(time=None).updated(**given)
    optional = tuple(role for role in optional if given.get(role) is None)
    examples = read_examples(source, reading_for(model, reading), roles, predictor.column_names(), optional)
    examples = complete_cases(examples, predictor.encoder)
    if predictor.roles.weights_are == roles.weights_are == "sampling":
        examples = with_mean_weight_one(examples)
    return examples._replace(offsets=predictor.offsets(examples.X))


def note_training(census: Census, encoder: TableEncoder | None, roles: Roles, cutoff: Cutoff | None) -> None:
    note_skipped(census)
    if encoder:
        note_columns(encoder)
    note_classes(census)
    note_weights(roles)
    note_positive(roles, census.classes, census.totals, cutoff)


def note_skipped(examples: Examples | Census) -> None:
    note_unlabelled(examples)
    if examples.incomplete:
        note(f"Skipped {counted(examples.incomplete, 'row')} with a missing value.")


def note_weights(roles: Roles) -> None:
    if roles.weight and roles.weights_are == "sampling":
        note(f"Column {quote(roles.weight)} holds sampling weights, whose scale does not matter.")
    elif roles.weight:
        cure = "" if roles.weights_are else " If it holds a survey's weights, pass --weights-are sampling."
        note(f"Column {quote(roles.weight)} counts how often each row occurs.{cure}")


def note_positive(roles: Roles, classes: Array, totals: Array, cutoff: Cutoff | None) -> None:
    if cutoff:
        note(f"The model predicts {quote(classes[cutoff.positive])} from a probability of {cutoff.threshold:.4g} up.")
    elif is_positive_in_doubt(roles, classes, totals):
        note(f"The positive class is {quote(classes[1])}. If the event is {quote(classes[0])}, say so with --positive.")
    elif roles.positive is not None:
        note(f"The positive class is {quote(classes[position_of_positive(roles.positive, classes)])}.")


def note_rare_class(census: Census) -> None:
    if len(census.classes) == 2 and has_rare_class(census.totals):
        rarer = int(census.totals.argmin())
        share = census.totals[rarer] / census.totals.sum()
        cure = "To flag more, give --costs or --cutoff."
        note(f"{quote(census.classes[rarer])} is {share:.1%} of the rows, so it may seldom be predicted. {cure}")


def note_saved(model: Any, path: str) -> None:
    note(f"Saved {path}. {describe_rows_held(training_rows_in(model))}".strip())


def describe_rows_held(n_rows: int) -> str:
    held = f"It holds {counted(n_rows, 'training row')} with labels, as support vectors, so only its owner can read it."
    return held if n_rows else ""
