"""A named model, fitted to files that are read a piece at a time."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from distributed import Client

from separatrix._runtime.arrays import Array, are_whole
from separatrix._runtime.dask.partitions import Partitions
from separatrix._runtime.warning import warn
from separatrix._tables import text
from separatrix._tables.dask.encoding import encoded, fit_partitions, with_levels
from separatrix._tables.files import columns_in_path, files_of, is_many
from separatrix._tables.labels import Census, Examples, check_classes, examples_of, whole_numbers_or_text
from separatrix._tables.options import ReadOptions
from separatrix._tables.parquet import ParquetFile
from separatrix._tables.profiles import TextProfile
from separatrix._tables.roles import Roles
from separatrix._tables.sources import read_batches, read_whole
from separatrix._tables.table import Table
from separatrix._workflow.decisions import settle_decision
from separatrix._workflow.examples import examples_for
from separatrix._workflow.recipes import (
    Fitting,
    new_encoder,
    new_estimator,
    pipeline_of,
    require_probabilities,
    without_role_columns,
)

_PIECE_CELLS = 4_000_000
_NEED_ALL_ROWS = ("nu-svm", "ordinal", "perceptron")
_CONNECT_SECONDS = 10


@contextmanager
def connected(scheduler: str | None) -> Iterator[None]:
    """Without a scheduler, this process's threads do the work."""
    if scheduler is None:
        yield
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():  # An adaptive cluster starts them only when work arrives.
            advice = f"Unless its cluster starts them on demand, start some with: dask worker {scheduler}"
            warn(f"Waiting for the scheduler at {scheduler} to have workers. {advice}")
        yield


class _Piece(NamedTuple):
    name: str
    path: str  # Absolute, since workers run in other folders.
    constants: Mapping[str, str | None]
    rows: range | None  # Of a Parquet file. Any other file is one piece.


def begin_fitting_files(
    name: str,
    source: str,
    roles: Roles,
    reading: ReadOptions,
    settings: Mapping[str, Any],
    cutoff: float | None = None,
    **choices: Any,
) -> tuple[Fitting, Census]:
    estimator = new_estimator(name, settings)
    if name in _NEED_ALL_ROWS:
        raise ValueError(f"--model {name} has no distributed form. Fit it to one file, without --scheduler.")
    if not (is_many(source) or os.path.isfile(source)):
        raise ValueError(f"{source}: There is no such file. Workers read a file, a folder or a pattern.")
    batches = read_batches(source, list(filter(None, [roles.target])), reading)
    if not isinstance(first := next(batches), Table):
        raise ValueError(f"{source}: svmlight text cannot be read in pieces. Fit to one file, without --scheduler.")
    roles = examples_for(first.slice(0, 1), roles).roles
    pieces = [piece for file in files_of(source) for piece in _pieces(file, source)]
    read = partial(_read, first.cells.columns, roles.target, roles.weight, reading)
    examples = Partitions.of_values(pieces, [piece.name for piece in pieces]).map(read)

    counts = examples.reduce(_LabelCounts.of, _LabelCounts.merge)
    choices_for_labels = first.choices()._replace(missing=())  # Each piece has skipped its unlabelled rows.
    _, labels = with_levels(counts.labels, first.column(str(roles.target)), choices_for_labels)
    spellings = labels.counts["level"]
    classes = whole_numbers_or_text(spellings).to_numpy()
    check_classes(classes, f"{source}: Column {text.quote(roles.target)}")
    order = classes.argsort()
    sizes, totals = (labels.counts[figure].to_numpy()[order] for figure in ("rows", "weight"))
    census = Census(classes[order], sizes, counts.unlabelled, totals)
    census.require_two_classes(source)
    roles, decision = settle_decision(roles, census.classes, totals, cutoff)
    if decision:
        require_probabilities(name, estimator)
    roles = roles if counts.has_whole_weights or roles.weights_are else roles._replace(weights_are="sampling")

    examples = examples.map(_unless_empty)
    encoder = new_encoder(name, estimator, **without_role_columns(choices, roles))
    fit_partitions(encoder, examples.map(attrgetter("X", "weights")))
    examples = examples.shared()
    lengths = [math.nan] * len(pieces)
    X = encoded(encoder, examples.map(attrgetter("X")))
    y = examples.to_array(partial(_labels, spellings, classes), lengths, classes[:0])
    scale = counts.weighted_rows / totals.sum() if roles.weights_are == "sampling" else 1.0  # To a mean of one.
    row_weights = examples.to_array(partial(_weights, scale), lengths, np.empty(0)) if roles.weight else None
    model = pipeline_of(name, encoder, estimator, settings, roles)
    return Fitting(model, encoder, estimator, X, y, row_weights, cutoff=decision), census


def _pieces(file: str, source: str) -> list[_Piece]:
    whole = _Piece(file, os.path.abspath(file), columns_in_path(file, source), None)
    with open(file, "rb") as stream:
        if stream.read(4) != b"PAR1":
            return [whole]
    try:
        return [whole._replace(rows=rows) for rows in ParquetFile(file).slices(_PIECE_CELLS)]
    except pl.exceptions.PolarsError:
        return [whole]  # Reading it will say what is wrong.


def _read(columns: list[str], target: Any, weight: str | None, reading: ReadOptions, piece: _Piece) -> Examples:
    if piece.rows is None:
        try:
            table = read_whole(piece.path, [] if target in piece.constants else [target], reading)
        except ValueError as error:
            raise ValueError(str(error).removeprefix(f"{piece.path}: ")) from None  # The pass adds the piece's name.
        if not isinstance(table, Table):
            raise ValueError("svmlight text cannot be one of several files.")
    else:
        table = ParquetFile(piece.path).table(piece.rows, reading, piece.name)
    return examples_of(table.as_part(piece.name, piece.constants, columns), target, weight)


def _unless_empty(examples: Examples) -> Examples | None:
    return examples if len(examples.labels) else None


class _LabelCounts(NamedTuple):
    """What one pass learns of the labels and weights."""

    labels: TextProfile
    unlabelled: int
    weighted_rows: int
    has_whole_weights: bool

    @classmethod
    def of(cls, examples: Examples) -> Self:
        spellings = text.as_text(examples.classes)
        weights = np.ones(len(examples.labels)) if examples.weights is None else examples.weights
        labels = TextProfile.of(spellings.cast(pl.Enum(spellings)).gather(examples.labels), weights)
        return cls(labels, examples.unlabelled, int(np.count_nonzero(weights)), are_whole(weights))

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.labels.merge(other.labels),
            self.unlabelled + other.unlabelled,
            self.weighted_rows + other.weighted_rows,
            self.has_whole_weights and other.has_whole_weights,
        )


def _weights(scale: float, examples: Examples) -> Array:
    return scale * np.asarray(examples.weights)


def _labels(spellings: pl.Series, classes: Array, examples: Examples) -> Array:
    """Files may spell a class differently."""
    return classes[text.positions(text.as_text(examples.classes), spellings)][examples.labels]
