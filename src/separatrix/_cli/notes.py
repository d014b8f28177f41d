"""What the commands tell the user about a table and a fit."""

import math
from typing import Any

from separatrix._cli.screen import note, print_table
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Census
from separatrix._tables.readings import readings_of
from separatrix._tables.text import counted, listing, quote
from separatrix._workflow.prediction import Predictor

_MOST_LISTED = 200
_MOST_CLASSES = 12


def note_columns(encoder: TableEncoder) -> None:
    """Say how each column was read. Those that were read alike share a line."""
    rows = [(reading, listing(names, _MOST_LISTED)) for reading, names in readings_of(encoder).items()]
    print_table(["Read as", "Columns"], rows, stderr=True)
    if "identifier" in encoder.left_out_.values():
        note("To use an identifier all the same, name it with --numeric or --categorical.")


def note_classes(census: Census) -> None:
    """Count each class, rarest first, since that is where a mistyped label shows."""
    sizes = census.sizes
    counts = [f"{quote(census.classes[k])} {sizes[k]:,}" for k in sizes.argsort(kind="stable")[:_MOST_CLASSES]]
    note(f"Rows in each class: {', '.join(counts)}{', ...' if len(sizes) > len(counts) else '.'}")


def describe_certificate(estimator: Any) -> str:
    certificate = getattr(estimator, "certificate_", None)
    if certificate is None:
        return ""
    if math.isnan(certificate.gap):
        return "It is at a stationary point." if certificate.converged else "It stopped short of a stationary point."
    state = "It is at the optimum" if certificate.converged else "It stopped short of the optimum"
    return f"{state}: the relative gap is {certificate.gap:.1e}."


def note_surprises(predictor: Predictor) -> None:
    pooled = {column.name for column in getattr(predictor.encoder, "columns_", ()) if getattr(column, "pooled", False)}
    for (name, kind), rows in predictor.surprises.items():
        unseen = "an unseen or rare category" if name in pooled else "an unseen category"
        found = unseen if kind == "unseen" else "no value"
        note(f"Column {quote(name)} has {found} in {counted(rows, 'row')}.")
    if predictor.empty_rows:
        note(f"Skipped {counted(predictor.empty_rows, 'empty row')} between the others.")
    if predictor.footer_rows:
        note(f"Skipped {counted(predictor.footer_rows, 'row')} of totals or footnotes at the end.")
    if predictor.ignored_values:
        note(f"Ignored {counted(predictor.ignored_values, 'value')} outside the columns of training.")
