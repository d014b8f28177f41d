"""The summary of a model's fit to a table, in the table's own units."""

import copy

import numpy as np

from separatrix._models.inference.design import Design
from separatrix._models.inference.method import Summarised
from separatrix._models.inference.request import Request
from separatrix._models.inference.results import Summary
from separatrix._runtime.arrays import Array
from separatrix._tables import text
from separatrix._tables.columns import NumberColumn, TextColumn
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Examples
from separatrix._tables.table import Table
from separatrix._workflow.prediction import Predictor


def require_summary(predictor: Predictor) -> None:
    if not isinstance(predictor.estimator, Summarised):
        raise ValueError(
            f"{type(predictor.estimator).__name__} has no likelihood to summarise. "
            "Fit the model with --model logistic or --model probit, and for p-values --set C=inf."
        )
    if any(not hasattr(step, "with_std") for step in predictor.transformers):
        raise ValueError("The model mixes the table's columns, so it has no coefficients in their own units.")


def read_groups(examples: Examples, name: str) -> Array:
    """A number for each row's cluster."""
    table = examples.X
    if not isinstance(table, Table):
        raise ValueError("svmlight text has no named columns for --groups.")
    (name,) = table.find([name])
    groups = table.text(name)
    table.refuse(name, groups.is_null(), "the name of a group")
    return groups.to_physical().to_numpy()


def summarise_table(predictor: Predictor, examples: Examples, request: Request) -> Summary:
    """Every example is used. A label that the model lacks is an error."""
    X, model = predictor.transform(examples.X), copy.copy(predictor.estimator)
    model.classes_ = np.array(predictor.classes.to_list())
    known = text.as_text(predictor.classes)
    places = text.positions(text.as_text(examples.classes), known)
    counted = np.bincount(examples.labels, examples.weights, len(places)) > 0
    if len(unknown := examples.classes[(places < 0) & counted]):
        raise ValueError(
            f"The model has no class {text.listing(unknown.tolist())}, so it was not fitted to this table."
        )
    if request.reference is not None and (place := text.positions(text.as_text([request.reference]), known)[0]) >= 0:
        request = request._replace(reference=predictor.classes[int(place)])
    y = model.classes_[places[examples.labels]]
    return model._summary(X, y, examples.weights, None, request, _terms(predictor, examples))


def _terms(predictor: Predictor, examples: Examples) -> Design:
    if predictor.encoder and isinstance(examples.X, Table):
        terms = _encoded_terms(predictor.encoder, examples.X, examples.weights)
    else:
        numbered = [f"x{j + predictor.first_index}" for j in range(predictor.estimator.n_features_in_)]
        terms = Design.plain(predictor.column_names() or numbered)
    for scaler in predictor.transformers:
        centre, scale = scaler.mean_ if scaler.with_mean else 0, scaler.scale_ if scaler.with_std else 1
        terms = terms._replace(zeros=(terms.zeros - centre) / scale, scales=terms.scales * scale)
    return terms


def _encoded_terms(encoder: TableEncoder, table: Table, weights: Array | None) -> Design:
    outputs, notes = encoder.outputs_, _notes(encoder)
    centres, scales = np.array([(output.centre, output.scale) for output in outputs]).T
    families, baselines, indicators = np.arange(len(outputs)), np.full(len(outputs), -1), np.ones(len(outputs), bool)
    first, references = 0, []
    for column, name in zip(encoder.columns_, table.find(column.name for column in encoder.columns_), strict=True):
        own = slice(first, first + len(column.outputs()))
        if isinstance(column, NumberColumn):
            indicators[first] = column.kind == "number" and table.numbers(name).is_in([0.0, 1.0]).all()
        elif column.coded:
            indicators[first] = False
        else:
            families[own], reference = first, column.reference
            if reference is None:
                commonest = _commonest(column, table, name, weights)
                baselines[own], reference = first + commonest, column.levels[commonest]
            references.append(f"{column.name}={reference}")
        first = own.stop
    notes = [f"Reference levels: {', '.join(references)}."] * bool(references) + notes
    names, terms = [output.name for output in outputs], [output.term for output in outputs]
    return Design(names, terms, -centres / scales, scales, families, baselines, indicators, notes=notes)


def _commonest(column: TextColumn, table: Table, name: str, weights: Array | None) -> int:
    """The place of the level that an encoder would have made the reference."""
    found, codes = text.factorize(table.text(name))
    places, totals = text.positions(found, text.as_text(column.levels)), text.tally(codes, len(found), weights)
    return int(np.bincount(places[places >= 0], totals[places >= 0], len(column.levels)).argmax())


def _notes(encoder: TableEncoder) -> list[str]:
    numbers = [column for column in encoder.columns_ if isinstance(column, NumberColumn)]
    notes = {
        "Dates are in days since 1970.": any(column.kind == "date" for column in numbers),
        "A missing number counts as the column's mean, plus its 'is missing' term.": any(c.flagged for c in numbers),
    }
    return [note for note, applies in notes.items() if applies]
