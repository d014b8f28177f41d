"""Naive Bayes in which each column has its own family."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix._math.families import FAMILIES, Categorical, Family, Smoothing
from separatrix._math.moments import Moments, Sums
from separatrix._models.closed_form.generative import Generative, Posterior, class_priors, log_of
from separatrix._models.derived import while_equal
from separatrix._models.parameters import ARRAY, NON_NEGATIVE, NONE, Rule, instance
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import Targets
from separatrix._rows.moments import ClassRows
from separatrix._rows.moments.discrete import scores_by_blocks
from separatrix._rows.moments.likelihoods import (
    FamilySummary,
    first_outside,
    log_likelihood,
    needs_dense_blocks,
    notices_bad_values,
    scorer,
    summarise,
)
from separatrix._rows.moments.mixed import MixedColumns, TableRows, in_order
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host

Group = dict[str, Any]


class NaiveBayes(Generative, Posterior):
    """Naive Bayes in which each column has its own exponential family.

    X may be a data frame with text columns. A missing value, or a category that training never saw,
    drops its column's term from that row.

    Parameters
    ----------
    families : family, list of families or dict, optional
        One family for all columns, one for each, or a dict from a column's name or position (or a tuple
        of them) to its family. A family is "gaussian", "bernoulli", "categorical", "multinomial",
        "poisson", "exponential", "gamma", "lognormal", or an instance of your own subclass of `Family`.
        A column without one is Gaussian if it holds numbers, Bernoulli if Booleans, else categorical.
        The multinomial columns together are one vector of counts.
    alpha : float, default=1.0
        Added to each count of the Bernoulli, categorical and multinomial columns.
    var_smoothing : float, default=0.0
        The share of a Gaussian or log-normal column's variance that is added to its variance in each class.
    priors : array-like of shape (n_classes,), optional
        By default, the class frequencies.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    families_ : list
        The family of each column.
    groups_ : list of dict
        One for each family in use: its "family", the positions of its "columns", its "parameters" by name,
        the "summary" of the rows that they come from and, if it is categorical, each column's "categories".
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "families": instance(str | Family | Mapping, "a family, a dict of them") | NONE | ARRAY,
        "alpha": NON_NEGATIVE,
        "var_smoothing": NON_NEGATIVE,
        "priors": NONE | ARRAY,
    }

    _fits_one_class = True

    class_count_: Array
    groups_: list[Group]

    def __init__(
        self,
        families: Any = None,
        *,
        alpha: float = 1.0,
        var_smoothing: float = 0.0,
        priors: ArrayLike | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def families_(self) -> list[Any]:
        by_column = {j: group["family"] for group in self.groups_ for j in group["columns"].tolist()}
        return [by_column[j] for j in sorted(by_column)]

    def _check_rows(self, X: MatrixLike, *, reset: bool) -> MixedColumns:
        return MixedColumns(self, X, reset=reset)

    def _rows(self, X: MixedColumns, targets: Targets) -> TableRows:
        return TableRows(X, targets)

    def _fit(self, rows: ClassRows) -> None:
        self._add_batch(rows, is_first=True)

    def _add_batch(self, rows: ClassRows, is_first: bool) -> None:
        known = self._new_groups(rows.first(lambda part: part.X.kinds)) if is_first else self.groups_
        groups, earlier = zip(*(self._with_new_categories(group, rows) for group in known), strict=True)
        counts, summaries = rows.combine(partial(self._summarise_groups, groups), _merge_summaries)
        counts = counts if is_first else counts + self.class_count_
        fitted = list(map(self._updated, groups, earlier, summaries))
        self.class_prior_ = class_priors(self.priors, counts)
        self.class_count_ = counts
        self.groups_ = fitted

    def _new_groups(self, kinds: list[str]) -> list[Group]:
        if self.families is None and len(set(kinds)) == 1:
            return [{"family": kinds[0], "columns": np.arange(len(kinds))}]
        groups: dict[Any, Group] = {}
        for j, (given, kind) in enumerate(zip(self._given_families(len(kinds)), kinds, strict=True)):
            family = kind if given is None else _check_family(given)
            key = family if isinstance(family, str) else id(family)
            groups.setdefault(key, {"family": family, "columns": []})["columns"].append(j)
        return [group | {"columns": np.array(group["columns"])} for group in groups.values()]

    def _given_families(self, d: int) -> list[Any]:
        if self.families is None or isinstance(self.families, str | Family):
            return [None if self.families == "auto" else self.families] * d
        if not isinstance(self.families, Mapping):
            if len(self.families) != d:
                raise ValueError(f"families lists {len(self.families)} families, but X has {d} columns.")
            return list(self.families)
        given = [None] * d
        names = list(getattr(self, "feature_names_in_", []))
        for key, family in self.families.items():
            for column in key if isinstance(key, tuple) else [key]:
                if column not in names and not (isinstance(column, Integral) and -d <= int(column) < d):
                    raise ValueError(f"families names the column {column!r}, but X has {names or d} columns.")
                given[names.index(column) if column in names else column] = family
        return given

    def _summarise_groups(self, groups: Sequence[Group], rows: TableRows) -> tuple[Array, list[FamilySummary]]:
        summaries = [self._summarise_group(group, rows.X, rows.targets) for group in groups]
        return np.bincount(rows.targets.labels, rows.targets.weights, rows.n_classes), summaries

    def _summarise_group(self, group: Group, table: MixedColumns, targets: Targets) -> FamilySummary:
        family = _family(group)
        X, select = self._values(group, table)
        rows = open_rows(X, self.device).moments(targets.labels, targets.weights, len(targets.classes))
        if _takes_as_it_is(group, X) and (moments := rows.moments("diagonal")).is_finite():
            return moments

        def summarise_block(block: Any) -> FamilySummary:
            return summarise(family, block.with_values(select(block.X)))

        return rows.reduce(summarise_block) if needs_dense_blocks(family, X) else summarise_block(rows)

    def _updated(self, group: Group, earlier: Any, summary: FamilySummary) -> Group:
        """A group with one more batch of rows in it."""
        summary = summary if earlier is None else earlier.merge(summary)
        if isinstance(summary, Moments):
            self._check_range(summary, group["columns"])
        stored = {name: value for name, value in summary._asdict().items() if isinstance(value, np.ndarray)}
        parameters = _family(group).estimate(summary, Smoothing(self.alpha, self.var_smoothing))
        return group | {"summary": stored, "parameters": parameters}

    def _with_new_categories(self, group: Group, rows: ClassRows) -> tuple[Group, Any]:
        """The group, and its summary so far, with room for the categories of these rows."""
        earlier: Any = _restore_summary(group)
        if group["family"] != "categorical":
            return group, earlier
        known = group.get("categories", [[]] * len(group["columns"]))
        found = rows.combine(methodcaller("distinct", group["columns"]), _merge_categories)
        grown = group | {"categories": [list(dict.fromkeys([*a, *b])) for a, b in zip(known, found, strict=True)]}
        self._check_size(rows.n_classes * sum(map(len, grown["categories"])), "counts of its categories")
        if earlier is not None:
            tables = _family(group).by_column(earlier.totals)
            earlier = earlier._replace(totals=_family(grown).side_by_side(tables))
        return grown, earlier

    def _values(self, group: Group, table: MixedColumns) -> tuple[Matrix, Callable[[Matrix], Matrix]]:
        """A matrix, and the function that takes the group's columns from some of its rows and checks them."""
        columns = group["columns"]
        if "categories" in group:
            codes = [table.codes(*pair) for pair in zip(columns, group["categories"], strict=True)]
            return np.array(codes).T, lambda block: block
        X = np.array([self._numbers(group, table, j) for j in columns]).T if table.columns else table.matrix
        is_all = X.shape[1] == len(columns)
        return X, lambda block: self._supported(group, block if is_all else block[:, columns])

    def _numbers(self, group: Group, table: MixedColumns, j: int) -> Array:
        try:
            return np.asarray(table.numbers(j), np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The {_name(group)} family needs numbers in {self._column(j)}: {error}.") from None

    def _supported(self, group: Group, x: Matrix) -> Matrix:
        family = _family(group)
        if outside := first_outside(family, x):
            position, value = outside
            column = self._column(group["columns"][position])
            raise ValueError(f"The {_name(group)} family takes {family.support}, but {column} holds {value:g}.")
        return x

    def _log_priors(self) -> Array:
        return log_of(self.class_prior_)

    def _log_joint(self, X: MatrixLike, *, complete: bool) -> Array:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = self._check_rows(X, reset=False)
        scores = self._group_scores(self.groups_[0], table, complete)
        for group in self.groups_[1:]:
            scores += self._group_scores(group, table, complete)
        return scores

    def _group_scores(self, group: Group, table: MixedColumns, complete: bool) -> Array:
        """Those of the first group include the priors."""
        family = _family(group)
        parameters = group["parameters"]
        is_first = group is self.groups_[0]
        X, select = self._values(group, table)

        def offsets() -> Any:
            return self._log_priors() if is_first else 0.0

        if _takes_as_it_is(group, X):
            scores, is_plain = while_equal(
                self,
                (parameters["mean"], parameters["variance"], self.class_prior_),
                (complete, is_first),
                lambda: scorer(family, parameters, complete=complete, offsets=offsets()),
            )(X)
            if is_plain:
                return scores

        def score(block: Matrix) -> tuple[Array, bool]:
            return log_likelihood(family, parameters, select(block), complete=complete), True

        X = to_host(X)
        scores = (scores_by_blocks(X, len(self.classes_), score) if needs_dense_blocks(family, X) else score(X))[0]
        return scores + np.reshape(offsets(), (-1, 1))

    def _draw(self, rng: np.random.Generator, labels: Array) -> Array:
        categories = (c for group in self.groups_ for column in group.get("categories", []) for c in column)
        has_text = not all(isinstance(category, int | float) for category in categories)
        X = np.empty((len(labels), self.n_features_in_), object if has_text else np.float64)
        for group in self.groups_:
            parameters = {name: value[labels] for name, value in group["parameters"].items()}
            X[:, group["columns"]] = values = _family(group).draw(rng, **parameters)
            for j, column, codes in zip(group["columns"], group.get("categories", []), values.T, strict=False):
                X[:, j] = np.array([*column, np.nan], object)[codes]
        return X


def _merge_summaries(one: tuple[Array, list[Any]], other: tuple[Array, list[Any]]) -> tuple[Array, list[Any]]:
    return one[0] + other[0], [a.merge(b) for a, b in zip(one[1], other[1], strict=True)]


def _merge_categories(one: list[list[Any]], other: list[list[Any]]) -> list[list[Any]]:
    return [in_order({*a, *b}) for a, b in zip(one, other, strict=True)]


def _check_family(family: Any) -> Any:
    """The name of a built-in family, or the user's own."""
    if isinstance(family, Family):
        return family
    name = family.lower().replace("-", "").replace("_", "") if isinstance(family, str) else None
    if name not in FAMILIES:
        raise ValueError(f"A family is one of {list(FAMILIES)} or an instance of Family, not {family!r}.")
    return name


def _family(group: Group) -> Any:
    if "categories" in group:
        return Categorical([len(column) for column in group["categories"]])
    return FAMILIES[group["family"]] if isinstance(group["family"], str) else group["family"]


def _name(group: Group) -> str:
    return group["family"] if isinstance(group["family"], str) else type(group["family"]).__name__


def _restore_summary(group: Group) -> FamilySummary | None:
    if "summary" not in group:
        return None
    return Moments("diagonal", **group["summary"]) if "means" in group["summary"] else Sums(**group["summary"])


def _takes_as_it_is(group: Group, X: Matrix) -> bool:
    """Whether the passes need neither a choice of columns nor a check of the values."""
    return X.shape[1] == len(group["columns"]) and notices_bad_values(_family(group), X)
