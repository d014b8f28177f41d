"""An evaluation as tables of text, which the terminal and the report both show."""

from collections.abc import Mapping, Sequence
from typing import Any

from separatrix._models.inference.pages import Section
from separatrix._tables import text
from separatrix._workflow.intervals import LEVEL
from separatrix._workflow.measures import FIGURES

Rows = list[list[str]]  # The first holds the headings.
Figures = Mapping[str, Any]

MOVED = 0.25  # By the convention of credit scoring, a population stability index above this is a real shift.
_MOST_IN_MATRIX = 12
_MOST_CLASSES = 40
_MOST_CONFUSIONS = 10
_LONGEST_LABEL = 40
_LEAST_FOR_DRIFT = 200  # With fewer rows, chance alone can give a high index.


def evaluation_in_words(figures: Figures) -> str:
    n_classes = len(figures["classes"])
    tables = [
        measure_rows(figures),
        class_rows(figures, _MOST_CLASSES),
        matrix_rows(figures) if n_classes <= _MOST_IN_MATRIX else confusion_rows(figures, _MOST_CONFUSIONS),
        lift_rows(figures),
    ]
    return "\n\n".join([*(aligned(rows) for rows in tables if len(rows) > 1), "\n".join(remarks(figures))]).rstrip()


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table as text, with its first column to the left and the others to the right."""
    return Section("", [], [[*row, ""] for row in rows]).text()


def measure_rows(figures: Figures) -> Rows:
    rows = [["Rows", f"{figures['rows']:,}", f"{LEVEL:.0%} interval"]]
    for key, label in FIGURES.items():
        if figures[key] is not None:
            interval = figures["intervals"].get(key)
            rows.append([label, _decimal(figures[key]), " to ".join(map(_decimal, interval or ()))])
    return rows


def class_rows(figures: Figures, most: int | None = None) -> Rows:
    """If there are more classes than `most`, those of the lowest F1."""
    classes = figures["per_class"]
    heading = "Class"
    if most is not None and len(classes) > most:
        classes = sorted((one for one in classes if one["support"]), key=lambda one: one["f1"])[: most // 4]
        heading = f"Hardest of {len(figures['classes']):,} classes"
    rows = [
        [_label(one["class"]), _count(one["support"]), *(_decimal(one[key]) for key in ("precision", "recall", "f1"))]
        for one in classes
    ]
    return [[heading, "Rows", "Precision", "Recall", "F1"], *rows]


def matrix_rows(figures: Figures) -> Rows:
    labels = list(map(_label, figures["classes"]))
    rows = [[label, *map(_count, counts)] for label, counts in zip(labels, figures["confusion"], strict=True)]
    return [["True \\ predicted", *labels], *rows]


def confusion_rows(figures: Figures, most: int | None = None) -> Rows:
    rows = [
        [_label(one["true"]), _label(one["predicted"]), _count(one["rows"]), f"{one['share']:.1%}"]
        for one in figures["confusions"][:most]
    ]
    return [["Commonest confusions", "Taken for", "Rows", "Of the class"], *rows]


def lift_rows(figures: Figures) -> Rows:
    rows = [
        [str(one["decile"]), f"{one['rate']:.1%}", f"{one['lift']:.2f}", f"{one['captured']:.1%}"]
        for one in figures["lift"] or ()
    ]
    return [["Decile", "Positive", "Lift", "Found so far"], *rows]


def drift_rows(figures: Figures, most: int) -> Rows:
    rows = [
        [
            _label(one["column"]),
            f"{one['psi']:.3f}",
            _label(one["bin"]),
            f"{one['training_share']:.1%}",
            f"{one['share']:.1%}",
        ]
        for one in figures["drift"][:most]
    ]
    return [["Column", "PSI", "Moved most", "In training", "Now"], *rows]


def remarks(figures: Figures) -> list[str]:
    """What a reader must know to read the figures."""
    notes = []
    if figures["positive"] is not None:
        cutoff = f", predicted from a probability of {figures['cutoff']:.4g} up" if figures["cutoff"] else ""
        notes.append(f"The positive class is {text.quote(figures['positive'])}{cutoff}.")
    if costs := figures["costs"]:
        notes.append(f"A miss costs {costs['miss']:,.10g}, and a false alarm {costs['false_alarm']:,.10g}.")
    if figures["weights"]:
        notes.append(
            "The weights count rows." if figures["weights"] == "counts" else "The weights are sampling weights."
        )
    if figures["groups"]:
        notes.append(f"The intervals allow for {text.counted(figures['groups'], 'group')} of alike rows.")
    if unknown := figures["unknown_classes"]:
        notes.append(f"The model has no class {text.listing(unknown)}, so those rows count as mistakes.")
    is_enough = figures["rows"] >= _LEAST_FOR_DRIFT
    if is_enough and (moved := [one["column"] for one in figures["drift"] if one["psi"] > MOVED]):
        notes.append(f"These columns have moved since training: {text.listing(moved)}.")
    return notes


def _label(value: Any) -> str:
    words = " ".join("".join(letter if letter.isprintable() else " " for letter in str(value)).split())
    return words if len(words) <= _LONGEST_LABEL else words[: _LONGEST_LABEL - 1] + "…"


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:z,.4f}"


def _count(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.1f}"
