"""`compare`."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from separatrix._models.validation import check_weights
from separatrix._report.comparison import Comparison
from separatrix._runtime.dask import refuse_dask
from separatrix._tables import text
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Examples, examples_of
from separatrix._tables.limits import MOST_CLASSES
from separatrix._tables.table import Table
from separatrix._workflow.folds import Standing, cross_validate, split
from separatrix._workflow.measures import BASELINE, CONTENDERS, MEASURES
from separatrix._workflow.parts import as_rows, classes_of, take


def compare(
    X: Any,
    y: Any,
    *,
    sample_weight: ArrayLike | None = None,
    models: Collection[str] | None = None,
    cv: Any = 5,
    rank_by: str = "accuracy",
    thorough: bool = False,
    drop: Collection[str] = (),
    categorical: Collection[str] = (),
    numeric: Collection[str] = (),
) -> Comparison:
    """Cross-validate every model that suits a table. Encoding and tuning are learnt inside the folds.

    Parameters
    ----------
    X : data frame, array or sparse matrix
    y : array-like of shape (n_samples,), or str
        The labels, or the name of their column in X. In that case rows without a label are skipped.
    sample_weight : array-like of shape (n_samples,), optional
        The weights count in the fits and in the scores.
    models : list of str, optional
        Names as on the command line, such as "svm" and "logistic". By default, all.
    cv : int, splitter or iterable of splits, default=5
        A number of folds is stratified and shuffled, in the same way each time.
    rank_by : {"accuracy", "balanced_accuracy", "auc", "log_loss"}, default="accuracy"
    thorough : bool, default=False
        Whether to tune and fit on all the rows, however long it takes, rather than on samples of a large table.
    drop, categorical, numeric : list of str
        As in `TableEncoder`.

    Returns
    -------
    Comparison
        It has the `ranking`, the `best_estimator`, and `write_report(path)`.
    """
    refuse_dask(X, "compare")
    rows = as_rows(X)
    if isinstance(y, str) and isinstance(rows, Table):
        examples = examples_of(rows, y)
    else:
        examples = Examples(rows, *classes_of(y, rows), None, 0)
    if sample_weight is not None:
        weights = check_weights(sample_weight, len(examples.labels) + examples.unlabelled)
        examples = examples._replace(weights=weights[examples.X.rows - 1] if examples.unlabelled else weights)
    choices = {"drop": drop, "categorical": categorical, "numeric": numeric}
    return compare_examples(examples, choices, [models] if isinstance(models, str) else models, cv, rank_by, thorough)


def compare_examples(
    examples: Examples,
    choices: Mapping[str, Any],
    models: Collection[str] | None,
    cv: Any,
    rank_by: str,
    thorough: bool,
    during: Callable[[str], AbstractContextManager[Any]] = nullcontext,
    on_reading: Callable[[TableEncoder], None] = lambda encoder: None,
) -> Comparison:
    """`during(name)` surrounds each model's work. `on_reading` hears how the columns were read, before any."""
    names = list(dict.fromkeys(models or CONTENDERS))
    _check_request(examples, names, rank_by)
    examples, splits = _weighted_only(examples, cv)
    encoder = None
    if isinstance(examples.X, Table):
        on_reading(encoder := TableEncoder(**choices).fit(examples.X, sample_weight=examples.weights))
        examples, choices = _read_once(examples, encoder)
    elif any(choices.values()):
        raise ValueError("Sparse rows have no named columns to drop or to retype.")
    standings, failures = [cross_validate(BASELINE, examples, splits, {}, thorough)], {}
    for name in names:
        try:
            with during(name):
                standings.append(cross_validate(name, examples, splits, choices, thorough))
        except (ValueError, MemoryError) as error:
            failures[name] = " ".join(str(error).split()) or "There is not enough memory."
        _rank(standings, rank_by)
    if len(failures) == len(names):
        raise ValueError(" ".join(["No model could be fitted.", *(f"{name}: {why}" for name, why in failures.items())]))
    return Comparison(standings, failures, rank_by, examples, splits, encoder, choices, thorough)


def _check_request(examples: Examples, names: list[str], rank_by: str) -> None:
    if unknown := [name for name in names if name not in CONTENDERS]:
        raise ValueError(f"There is no model {text.listing(unknown)} to compare. There are {', '.join(CONTENDERS)}.")
    if rank_by not in MEASURES:
        raise ValueError(f"rank_by must be one of {text.listing(list(MEASURES))}, not {rank_by!r}.")
    if len(examples.classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(examples.classes):,} different labels, and the limit is {MOST_CLASSES:,}.")


def _weighted_only(examples: Examples, cv: Any) -> tuple[Examples, Any]:
    """The examples and their folds, less the rows of zero weight and any class that has only those."""
    if examples.weights is None or examples.weights.all():
        return examples, split(cv, examples.labels)
    is_kept = examples.weights > 0
    if not isinstance(cv, int):  # The user's splits count all the rows.
        places = is_kept.cumsum() - 1
        cv = [tuple(places[rows[is_kept[rows]]] for rows in pair) for pair in split(cv, examples.labels)]
    examples = take(examples, np.flatnonzero(is_kept))
    present, labels = np.unique(examples.labels, return_inverse=True)
    return examples._replace(classes=examples.classes[present], labels=labels), split(cv, labels)


def _read_once(examples: Examples, encoder: TableEncoder) -> tuple[Examples, dict[str, Any]]:
    """Settle each column's kind, which takes no labels. In a fold, a row number would not look like an identifier."""
    table, kinds = examples.X, {column.name: column.kind for column in encoder.columns_}
    columns = [table.read(cells.name, kinds[cells.name]) if cells.name in kinds else cells for cells in table.cells]
    choices = {
        "drop": list(encoder.left_out_),
        "categorical": [name for name, kind in kinds.items() if kind == "text"],
        "numeric": [name for name, kind in kinds.items() if kind == "number"],
    }
    return examples._replace(X=table.holding(columns)), choices


def _rank(standings: list[Standing], rank_by: str) -> None:
    """Ties go to the better probabilities. Only the leader keeps its models, which the report explains."""
    standings.sort(key=lambda one: (one.merit(rank_by), *map(one.merit, ["log_loss", "accuracy", "auc"])), reverse=True)
    for standing in [one for one in standings if one.name != BASELINE][1:]:
        standing.fold_models.clear()
