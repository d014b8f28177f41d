"""Folds in which no held-out row's group, future or label is among the rows to learn from."""

import warnings
from collections.abc import Collection, Iterator

import numpy as np
from sklearn.model_selection import StratifiedKFold, check_cv

from separatrix._models.parameters import CrossValidation
from separatrix._runtime.arrays import Array, are_whole
from separatrix._tables import text
from separatrix._tables.identifiers import is_named_as_identifier
from separatrix._tables.labels import Examples
from separatrix._tables.table import Table

Split = tuple[Array, Array]  # The numbers of the rows to learn from, and of those held out.

_MOST_ADDED_PIECES = 20_000


def make_splits(examples: Examples, n_folds: int, seed: int = 0) -> list[Split]:
    """Up to so many folds, each with two classes to learn from. There may be none."""
    if examples.times is not None and np.ptp(examples.times) > 0:
        splits = _by_time(examples, n_folds, seed)
    elif examples.groups is not None:
        splits = _leaving_out_each(_deal_groups(examples.groups, examples.labels, n_folds, seed))
    else:
        splits = _stratified(examples.labels, n_folds, seed)
    return [(train, test) for train, test in splits if len(test) and has_two_classes(examples, train)]


def splits_of(cv: CrossValidation, examples: Examples) -> list[Split]:
    """Those of the user's splitter or list, which must respect any groups and times."""
    rows = np.arange(len(examples.labels))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The groups parameter is ignored")
        splits = [
            (rows[train], rows[test]) for train, test in check_cv(cv).split(rows, examples.labels, examples.groups)
        ]
    if not splits:
        raise ValueError("cv gave no folds.")
    for train, test in splits:
        if examples.groups is not None and np.isin(examples.groups[test], examples.groups[train]).any():
            raise ValueError("cv puts rows of one group on both sides of a fold. Pass a number, or GroupKFold.")
        if examples.times is not None and examples.times[train].max() >= examples.times[test].min():
            raise ValueError("cv trains on rows that are no earlier than those it holds out. Pass a number of folds.")
    return splits


def describe_splits(examples: Examples) -> list[str]:
    """What the folds respect, for the user."""
    roles = examples.roles
    notes = []
    if examples.groups is not None:
        count = len(np.unique(examples.groups))
        found = (
            f"The {count:,} values of {text.quote(roles.groups)} are the" if roles.groups else f"There are {count:,}"
        )
        notes.append(f"{found} groups: no model learns from a group that it is scored on.")
    if examples.times is not None:
        name = f", by {text.quote(roles.time)}" if roles.time else ""
        notes.append(f"Each fold learns from earlier rows alone{name}.")
    return notes


def has_two_classes(examples: Examples, rows: Array) -> bool:
    weights = None if examples.weights is None else examples.weights[rows]
    return bool(np.count_nonzero(np.bincount(examples.labels[rows], weights)) > 1)


def _stratified(labels: Array, n_folds: int, seed: int) -> Iterator[Split]:
    """Shuffled, since tables are often sorted."""
    n_folds = min(n_folds, int(np.bincount(labels).max()))
    if n_folds > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            splits = list(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(labels, labels))
        yield from splits


def _leaving_out_each(folds: Array) -> Iterator[Split]:
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _deal_groups(groups: Array, labels: Array, n_folds: int, seed: int) -> Array:
    """Each row's fold. Groups are dealt in turn, by the rarest class that they hold and then by size.

    scikit-learn's `StratifiedGroupKFold` has the same aim, but loops over the groups in Python.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rarity_ranks = np.bincount(labels).argsort(kind="stable").argsort()
    rarest = np.full(len(sizes), len(rarity_ranks))
    np.minimum.at(rarest, groups, rarity_ranks[labels])
    order = np.lexsort([np.random.default_rng(seed).permutation(len(sizes)), -sizes, rarest])
    return (order.argsort() % n_folds)[groups]


def _by_time(examples: Examples, n_folds: int, seed: int) -> Iterator[Split]:
    """Forward chaining: of n_folds + 1 periods, each but the first is held out, and learnt from those before it."""
    assert examples.times is not None
    periods = _periods(examples.times, n_folds + 1)
    groups = examples.groups
    n_turns = max(int(periods.max()), 2)
    turns = None if groups is None else _deal_groups(groups, examples.labels, n_turns, seed)
    for period in range(1, periods.max() + 1):
        is_past = periods < period
        is_held_out = periods == period
        if groups is not None:
            # Groups that span periods take turns to be held out, or no past rows would be left to learn from.
            is_held_out &= (turns == period - 1) | ~np.isin(groups, groups[is_past])
            is_past &= ~np.isin(groups, groups[is_held_out])
        yield np.flatnonzero(is_past), np.flatnonzero(is_held_out)


def _periods(times: Array, n_periods: int) -> Array:
    """Each row's period, numbered from 0. They have about as many rows each, and one time is never divided."""
    _, moments, sizes = np.unique(times, return_inverse=True, return_counts=True)
    if len(sizes) <= n_periods:
        return moments
    middles = sizes.cumsum() - sizes / 2
    return np.unique((middles * n_periods / len(times)).astype(int), return_inverse=True)[1][moments]


def divide_counts(examples: Examples, dropped: Collection[str]) -> tuple[Array, Array] | None:
    """For a table of counts, the rows repeated and their weights divided, so that folds share out each count.

    Holding out a whole cell of such a table leaves the model only the opposite class at that spot. Dividing a row
    that merely has a weight would show the model the row that it is scored on, so in doubt there is no division.
    """
    weights = examples.weights
    roles = examples.roles
    if weights is None or examples.groups is not None or examples.times is not None or roles.weights_are == "sampling":
        return None
    are_counts = roles.weights_are == "counts" or roles.trials or _is_contingency_table(examples, dropped)
    if not (are_counts and are_whole(weights)):
        return None
    n_pieces = np.ceil(weights / max(1, weights.sum() / _MOST_ADDED_PIECES)).astype(int)
    rows = np.arange(len(weights)).repeat(n_pieces)
    return rows, weights[rows] / n_pieces[rows]


def _is_contingency_table(examples: Examples, dropped: Collection[str]) -> bool:
    """Each pattern of predictors has at most one row for each class, and most have more than one row."""
    table = examples.X
    if not isinstance(table, Table):
        return False
    identifiers = [column.name for column in table.cells if is_named_as_identifier(column.name, column)]
    cells = table.without([*table.find(dropped), *identifiers]).cells
    if not cells.width:
        return False
    _, patterns, sizes = np.unique(cells.hash_rows().to_numpy(), return_inverse=True, return_counts=True)
    is_one_row_each = len(np.unique(patterns * len(examples.classes) + examples.labels)) == len(patterns)
    return is_one_row_each and 2 * sizes[sizes > 1].sum() > len(patterns)
