"""From a table to examples, given the role of each column that is not a predictor."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from separatrix._runtime.arrays import Array, Matrix, are_whole
from separatrix._tables import text
from separatrix._tables.dates import days_since_1970
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Examples, examples_of, read_weights
from separatrix._tables.roles import Roles
from separatrix._tables.svmlight import SparseTable
from separatrix._tables.table import Table

WEIGHT_MEANINGS = ("counts", "sampling")
_COLUMN_ROLES = ("weight", "groups", "time", "offset", "trials")
_MONTH = "0?[1-9]|1[0-2]"
_PERIODS = (
    r"^(?<year>\d{4})[ -]?(?<unit>[QHMW])(?<part>\d\d?)$",
    r"^(?<unit>[QHMW])(?<part>\d\d?)[ /-](?<year>\d{4})$",
    rf"^(?<part>{_MONTH})(?<unit>[./-])(?<year>(?:19|20)\d\d)$",
)
_YEAR_POINT_MONTH = rf"^(?<year>\d{{4}})(?<unit>\.)(?<part>{_MONTH})$"  # As numbers, 2024.10 is before 2024.2.
_LEAST_SAMPLED = 5  # Rows of each class.
_YEARS = 1900, 2099


def examples_for(table: Table | SparseTable, roles: Roles, optional: Collection[str] = ()) -> Examples:
    """The labelled rows. Their `roles` spell each name as the table does, less the `optional` that it lacks."""
    if isinstance(table, SparseTable):
        if named := [role for role in _COLUMN_ROLES if getattr(roles, role) and role not in optional]:
            raise ValueError(f"svmlight text has no named columns for --{named[0]}.")
        return examples_of(table, None)._replace(roles=roles._replace(target=None))
    lacking = [role for role in optional if not has_column(table, getattr(roles, role))]
    roles = _as_spelt(table, roles._replace(**dict.fromkeys(lacking)))
    examples = _trial_examples(table, roles) if roles.trials else examples_of(table, roles.target, roles.weight)
    return examples._replace(
        roles=roles,
        groups=group_numbers(examples.X, roles.groups, allow_missing="groups" in optional) if roles.groups else None,
        order=_declared_order(table, str(roles.target)),
        times=read_times(examples.X, roles.time) if roles.time else None,
    )


def _declared_order(table: Table, name: str) -> list[str] | None:
    dtype = table.cells[name].dtype
    return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else table.origin.orders.get(name)


def has_column(rows: Table | Matrix, name: str | None) -> bool:
    if name is None or not isinstance(rows, Table):
        return False
    return bool(text.positions(text.as_text([name]), text.as_text(rows.cells.columns))[0] >= 0)


def _as_spelt(table: Table, roles: Roles) -> Roles:
    names = {role: table.find([name])[0] for role in ("target", *_COLUMN_ROLES) if (name := getattr(roles, role))}
    for role in names.keys() & {"target", "weight", "trials"}:
        if others := [other for other, name in names.items() if other != role and name == names[role]]:
            both = " and the ".join(sorted([role, others[0]]))
            raise table.error(f"Column {text.quote(names[role])} cannot be both the {both}.")
    return roles.updated(**names)


def complete_cases(examples: Examples, encoder: TableEncoder | None) -> Examples:
    """Without the rows that lack a value in any of the columns `roles.complete`."""
    if not examples.roles.complete or encoder is None:
        return examples
    table = encoder.read(examples.X)
    used = table.find(column.name for column in encoder.columns_)
    is_complete = np.ones(len(table), bool)
    for name in table.find(examples.roles.complete):
        column = table.cells[name] if name in used else table.read(name, table.kind(name))
        is_complete &= column.is_not_null().to_numpy()
    if not is_complete.any():
        emptiest = max(used, key=lambda name: table.cells[name].null_count())
        raise table.error(f"No row is complete. Column {text.quote(emptiest)} lacks the most values.")
    kept = with_present_classes(take(examples, np.flatnonzero(is_complete)))
    if examples.trials is not None:
        is_complete = is_complete[::2]
        kept = kept._replace(trials=(examples.trials[0][is_complete], examples.trials[1][is_complete]))
    return kept._replace(incomplete=int(np.count_nonzero(~is_complete)))


def with_present_classes(examples: Examples) -> Examples:
    present, labels = np.unique(examples.labels, return_inverse=True)
    return examples._replace(classes=examples.classes[present], labels=labels)


def _trial_examples(table: Table, roles: Roles) -> Examples:
    """Each row becomes two examples, its failures and its successes, whose weights count them."""
    if roles.target is None or roles.trials is None:
        raise table.error("Name the column that counts the successes with --target.")
    has_count = table.numbers(roles.target).is_not_null().to_numpy()
    table = table.filter(has_count)
    successes = _read_counts(table, roles.target, "a whole number of successes")
    trials = _read_counts(table, roles.trials, "a whole number of trials")
    is_excess = table.numbers(roles.target) > table.numbers(roles.trials)
    table.refuse(roles.target, is_excess, f"at most the row's {text.quote(roles.trials)}")
    weights = np.column_stack([trials - successes, successes])
    if roles.weight:
        weights *= read_weights(table, roles.weight)[:, None]
    predictors = table.without(filter(None, [roles.target, roles.trials, roles.weight]))
    doubled = take_rows(predictors, np.arange(len(table)).repeat(2))
    labels = np.tile([0, 1], len(table))
    unlabelled = int(np.count_nonzero(~has_count))
    return Examples(doubled, np.array([0, 1]), labels, weights.ravel(), unlabelled, trials=(successes, trials))


def _read_counts(table: Table, name: str, expected: str) -> Array:
    counts = table.numbers(name)
    table.refuse(name, ((counts < 0) | (counts != counts.round())).fill_null(True), expected)
    return counts.to_numpy()


def group_numbers(table: Table, name: str, *, allow_missing: bool = False) -> Array:
    """A number for each row's group. A row that names none, if allowed, is a group of its own."""
    cells = table.cells[name]
    if cells.dtype.is_nested():
        raise table.error(f"Column {text.quote(name)} holds {cells.dtype} values, which name no groups.")
    spellings, codes = text.factorize(cells)
    # Spellings that may be one name are taken for one: groups that are too large do no harm to a score's honesty.
    keys = text.keys(spellings).str.strip_chars_start("0").set(text.is_missing(spellings), None)
    groups = keys.rank("dense").gather(codes)
    if not allow_missing:
        table.refuse(name, groups.is_null(), "the name of a group")
    numbers = text.codes_or(groups, -1)
    numbers = np.where(numbers < 0, numbers.max(initial=0) + 1 + np.arange(len(numbers)), numbers)
    return np.unique(numbers, return_inverse=True)[1]


def read_times(table: Table, name: str) -> Array:
    if (times := _years_and_parts(table.cells[name])) is None:
        kind = table.kind(name)
        if kind not in ("date", "number"):
            raise table.error(
                f"Column {text.quote(name)} holds neither dates nor numbers, so it gives no order in time."
            )
        times = days_since_1970(table.dates(name)) if kind == "date" else table.numbers(name)
        if kind == "number" and _ends_in_years(times):
            raise table.error(
                f"Column {text.quote(name)} seems to hold dates that end in the year, such as 31012024, "
                "which as numbers are out of order. Write them as 2024-01-31."
            )
    table.refuse(name, times.is_null(), "a time")
    return times.to_numpy()


def _years_and_parts(cells: pl.Series) -> pl.Series | None:
    """Numbers in the order of quarters, halves, months or weeks such as 2024Q1 and 01.2024, if all cells are such."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    spellings, codes = text.factorize(cells)
    spellings = spellings.str.strip_chars().str.to_uppercase()
    has_october = spellings.str.ends_with(".10").any() and not spellings.str.contains(r"\.[2-9]0$").any()
    for pattern in (*_PERIODS, *[_YEAR_POINT_MONTH] * has_october):
        found = spellings.str.extract_groups(pattern).struct.unnest()
        if not found["year"].has_nulls() and found["unit"].n_unique() == 1:
            return (100 * found["year"].cast(pl.Float64) + found["part"].cast(pl.Float64)).gather(codes)
    return None


def _ends_in_years(numbers: pl.Series) -> bool:
    years = numbers % 10_000
    return bool((years.is_between(*_YEARS) & (years % 1 == 0)).all()) and (numbers // 10_000).n_unique() > 2


def with_weights_settled(examples: Examples) -> Examples:
    """Unless the user said which they are, weights that are not whole are sampling weights."""
    meaning = examples.roles.weights_are
    if meaning not in (None, *WEIGHT_MEANINGS):
        raise ValueError(f"weights must be 'counts' or 'sampling', not {meaning!r}.")
    if examples.weights is None:
        return examples._replace(roles=examples.roles._replace(weights_are=None))
    if not examples.weights.any():
        raise ValueError("Every row has a weight of zero.")
    if meaning == "sampling" or (meaning is None and not are_whole(examples.weights)):
        return with_mean_weight_one(examples._replace(roles=examples.roles._replace(weights_are="sampling")))
    return examples


def with_mean_weight_one(examples: Examples) -> Examples:
    """The scale of sampling weights means nothing, so it must not set the strength of a penalty."""
    weights = examples.weights
    if weights is None or not weights.any():
        return examples
    n_observations = np.count_nonzero(weights) if examples.trials is None else examples.trials[1].sum()
    return examples._replace(weights=weights * (n_observations / weights.sum()))


def take(examples: Examples, rows: Array) -> Examples:
    X = take_rows(examples.X, rows) if isinstance(examples.X, Table) else examples.X[rows]
    by_row = {name: getattr(examples, name) for name in ("labels", "weights", "groups", "times", "offsets")}
    taken = {name: values[rows] for name, values in by_row.items() if values is not None}
    return examples._replace(X=X, trials=None, **taken)


def take_rows(table: Table, rows: Array) -> Table:
    return replace(table, cells=table.cells[rows], rows=table.rows[rows])


def count_rows(examples: Examples) -> int:
    """The rows of the table that the examples came from."""
    return len(examples.labels if examples.trials is None else examples.trials[0])


def sample(labels: Array, size: int) -> Array:
    """At most about `size` row numbers, in order. Each class keeps its share, and a few rows at least."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    members = np.split(shuffled[labels[shuffled].argsort(kind="stable")], np.bincount(labels).cumsum())
    return np.sort(np.concatenate([rows[: max(_LEAST_SAMPLED, len(rows) * size // len(labels))] for rows in members]))


def as_unweighted(examples: Examples, size: int) -> Examples:
    """Up to so many rows, drawn in proportion to their weights, for a picture that takes none."""
    if examples.weights is None:
        return examples
    size = min(size, max(len(examples.labels), round(examples.weights.sum())))
    marks = (np.arange(size) + 0.5) * examples.weights.sum() / size
    return with_present_classes(take(examples, examples.weights.cumsum().searchsorted(marks)))._replace(weights=None)


def at_most(size: int, examples: Examples) -> Examples:
    return examples if len(examples.labels) <= size else take(examples, sample(examples.labels, size))
