"""Bring the content of an older model file up to the present format, before anything is built from it.

A migration edits the JSON in place. It can read a value with `Decoder(arrays)`, and write one with `encode`.
"""

from collections.abc import Callable
from typing import Any

from separatrix._runtime.arrays import Array
from separatrix._store.values import Decoder, encode
from separatrix._tables.description import Layout, Reading

Json = dict[str, Any]
Migration = Callable[[Json, list[Array]], None]


def migrate(content: Json, arrays: list[Array], file_format: int) -> None:
    for older_format, migrations in _TO_NEXT_FORMAT.items():
        if file_format <= older_format:
            for migration in migrations:
                migration(content, arrays)


def _steps(content: Json, *classes: str) -> list[Json]:
    """The steps of these classes. Each has its `parameters` and `attributes`."""
    return [step for step in content["steps"] if step["class"] in classes]


def _describe_table_columns(content: Json, arrays: list[Array]) -> None:
    """Format 1 recorded only the kind of a column, so each new table still has to show how it writes its values."""
    for step in _steps(content, "TableEncoder"):
        step["attributes"]["layout_"] = encode(Layout(), arrays)
        step["attributes"]["terms_"] = encode((), arrays)
        for record in step["attributes"]["columns_"]["tuple"]:
            (fields,) = record.values()
            if "NumberColumn" in record:
                fields["extent"] = None
            fields["reading"] = encode(Reading(fields.pop("kind", "text")), arrays)
            fields["histogram"] = None


def _add_naive_bayes_scatter(content: Json, arrays: list[Array]) -> None:
    """Format 1 had no floor under a variance, so the scatter follows from it."""
    for step in _steps(content, "GaussianNB"):
        fitted = step["attributes"]
        counts, variances, added = (Decoder(arrays)(fitted[name]) for name in ("class_count_", "var_", "epsilon_"))
        fitted["scatter_"] = encode(counts[:, None] * (variances - added), arrays)


def _name_the_score_of_logistic_searches(content: Json, arrays: list[Array]) -> None:
    """No `scoring` meant accuracy, and now means the log loss."""
    for step in _steps(content, "LogisticRegressionCV"):
        if step["parameters"].get("scoring", "") is None:
            step["parameters"]["scoring"] = "accuracy"


def _let_probabilities_decide(content: Json, arrays: list[Array]) -> None:
    """A calibrated kernel SVM took its labels and scores from its probabilities."""
    for step in _steps(content, "SVC", "NuSVC", "SVCCV"):
        if step["parameters"].get("probability") and len(Decoder(arrays)(step["attributes"]["probA_"])):
            step["attributes"]["decides_by_probability_"] = True


_TO_NEXT_FORMAT: dict[int, list[Migration]] = {
    1: [
        _name_the_score_of_logistic_searches,
        _add_naive_bayes_scatter,
        _let_probabilities_decide,
        _describe_table_columns,
    ],
}
