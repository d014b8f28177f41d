"""Cross-validating every model that suits a table."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from separatrix._models.parameters import CrossValidation
from separatrix._tables import text
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Examples
from separatrix._tables.limits import MOST_CLASSES
from separatrix._tables.table import Table
from separatrix._workflow.decisions import settle_decision
from separatrix._workflow.examples import count_rows, sample, take, with_present_classes
from separatrix._workflow.folds import Standing, cross_validate
from separatrix._workflow.measures import BASELINE, CONTENDERS, MEASURES, WITH_PROBABILITIES
from separatrix._workflow.ranking import RankedModels
from separatrix._workflow.recipes import column_reader
from separatrix._workflow.splits import Split, divide_counts, make_splits, splits_of
from separatrix._workflow.training import Procedure

_REHEARSAL_ROWS = 1000


def compare_examples(
    examples: Examples,
    choices: Mapping[str, Any],
    *,
    models: Collection[str] | None,
    cv: CrossValidation,
    rank_by: str | None,
    thorough: bool,
    cutoff: float | None,
    during: Callable[[str], AbstractContextManager[Any]] = nullcontext,
    on_start: Callable[[TableEncoder | None], None] = lambda encoder: None,
) -> RankedModels:
    """`during(name)` surrounds each model's work. `on_start` hears how the columns were read, before any."""
    names = list(dict.fromkeys(models or CONTENDERS))
    roles, decision = settle_decision(examples.roles, examples.classes, examples.census().totals, cutoff)
    _check_request(examples, names, rank_by, needs_probabilities=decision is not None)
    examples = examples._replace(roles=roles)
    n_rows = count_rows(examples)
    encoder = None
    pieces = divide_counts(examples, choices.get("drop", ())) if isinstance(cv, Integral) else None
    if isinstance(examples.X, Table):
        encoder = column_reader(examples, choices)
        examples = examples._replace(X=encoder.read(examples.X))
        choices = _settled(choices, encoder)
    elif any(choices.values()):
        raise ValueError("Sparse rows have no named columns to drop or to retype.")
    examples, splits = _split(examples if pieces is None else take(examples, pieces[0])._replace(weights=pieces[1]), cv)
    procedure = Procedure(choices, rank_by or ("auc" if len(examples.classes) == 2 else "accuracy"), thorough)
    on_start(encoder)

    standings = [cross_validate(BASELINE, examples, splits, procedure)]
    failures = {}
    for name in names:
        try:
            with during(name):
                standings.append(cross_validate(name, examples, splits, procedure))
        except (ValueError, MemoryError) as error:
            failures[name] = " ".join(str(error).split()) or "There is not enough memory."
        _rank(standings, procedure.measure)
    if len(failures) == len(names):
        raise ValueError(" ".join(["No model could be fitted.", *(f"{name}: {why}" for name, why in failures.items())]))
    return RankedModels(standings, failures, examples, n_rows, splits, encoder, procedure, cutoff)


def rehearsal_of(examples: Examples, choices: Mapping[str, Any], models: Collection[str]) -> Callable[[], object]:
    """A quick comparison that needs the same loops as the whole one, from the last model to the first."""
    some = take(examples, sample(examples.labels, _REHEARSAL_ROWS))
    backwards = list(models or CONTENDERS)[::-1]
    return partial(compare_examples, some, choices, models=backwards, cv=2, rank_by=None, thorough=False, cutoff=None)


def _check_request(examples: Examples, names: list[str], rank_by: str | None, *, needs_probabilities: bool) -> None:
    if unknown := [name for name in names if name not in CONTENDERS]:
        raise ValueError(f"There is no model {text.listing(unknown)} to compare. There are {', '.join(CONTENDERS)}.")
    if rank_by not in (None, *MEASURES):
        raise ValueError(f"rank_by must be one of {text.listing(list(MEASURES))}, not {rank_by!r}.")
    if len(examples.classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(examples.classes):,} different labels, and the limit is {MOST_CLASSES:,}.")
    if needs_probabilities and not set(names) & set(WITH_PROBABILITIES):
        raise ValueError("A cut-off needs probabilities, and none of these models has them.")


def _split(examples: Examples, cv: Any) -> tuple[Examples, list[Split]]:
    """The examples and their folds, less the rows of zero weight and any class that has only those."""
    splits = None if isinstance(cv, Integral) else splits_of(cv, examples)  # The user's splits count all the rows.
    if examples.weights is not None and not examples.weights.all():
        is_kept = examples.weights > 0
        places = is_kept.cumsum() - 1
        examples = with_present_classes(take(examples, np.flatnonzero(is_kept)))
        splits = splits and [(places[train[is_kept[train]]], places[test[is_kept[test]]]) for train, test in splits]
    if np.sort(np.bincount(examples.labels, minlength=2))[-2] < 2:
        raise ValueError("A comparison takes two classes of at least two rows each.")
    if splits is not None:
        return examples, splits
    if cv < 2:
        raise ValueError(f"cv must be at least 2 folds, not {cv}.")
    if examples.times is not None and not np.ptp(examples.times):
        raise ValueError("Every row has the same time, so there is no past to learn from.")
    if not (splits := make_splits(examples, int(cv))):
        raise ValueError("No fold has two classes to learn from: there are too few groups, or too few earlier rows.")
    return examples, splits


def _settled(choices: Mapping[str, Any], encoder: TableEncoder) -> dict[str, Any]:
    """Fix each column's kind, which takes no labels. In a fold, a row number would not look like an identifier."""
    kinds = {column.name: column.kind for column in encoder.columns_}
    return {
        **choices,
        "drop": list(encoder.left_out_),
        "categorical": [name for name, kind in kinds.items() if kind == "text"],
        "numeric": [name for name, kind in kinds.items() if kind == "number"],
        "text": [name for name, kind in kinds.items() if kind == "words"],
    }


def _rank(standings: list[Standing], measure: str) -> None:
    """Ties go to the better probabilities. The report explains the winner's models, so any that may win keeps its."""
    standings.sort(key=lambda one: (one.merit(measure), *map(one.merit, ["log_loss", "accuracy", "auc"])), reverse=True)
    leader, *others = (one for one in standings if one.name != BASELINE) if len(standings) > 1 else standings
    simplicity = {name: place for place, name in enumerate(WITH_PROBABILITIES)}
    simplest_ahead = simplicity.get(leader.name, len(simplicity))
    for standing in others:
        if simplicity.get(standing.name, len(simplicity)) < simplest_ahead:
            simplest_ahead = simplicity[standing.name]
        else:
            standing.fold_models.clear()
