"""Wald tests and intervals of linear combinations of the coefficients."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from separatrix._models.inference.estimates import Columns, Estimates, Tabular, exponential, odds_columns
from separatrix._models.inference.pages import Page, Section, format_number, format_p_value
from separatrix._runtime.arrays import Array

_MAX_NAMES = 30  # In a message.
_SINGULAR = 1e-13  # An eigenvalue of a correlation matrix below this share of the largest is rounding error.
_SIGN_AND_FACTOR = re.compile(r"\s*([-+]?)\s*(?:((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*\*\s*)?")


class HypothesisTest(NamedTuple):
    """A chi-squared statistic, or after clustering an F statistic, with its degrees of freedom and p-value."""

    statistic: float
    df: int
    p_value: float


def wald_test(estimates: Array, covariance: Array, t_df: float) -> HypothesisTest:
    """That all the estimates are zero. With G clusters it is an F test, and at most G - 1 can be tested."""
    df = len(estimates)
    errors = np.sqrt(np.maximum(covariance.diagonal(), 0))
    if not (0 < df <= t_df and (errors > 0).all()):
        return HypothesisTest(math.nan, df, math.nan)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / errors / errors[:, None])
    if eigenvalues[0] < _SINGULAR * eigenvalues[-1]:
        return HypothesisTest(math.nan, df, math.nan)
    statistic = float(((estimates / errors) @ eigenvectors) ** 2 @ (1 / eigenvalues))
    if t_df == math.inf:
        return HypothesisTest(statistic, df, float(chdtrc(df, statistic)))
    return HypothesisTest(statistic / df, df, float(fdtrc(df, t_df, statistic / df)))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TermTests(Tabular):
    """For each term, the Wald test that all its coefficients are zero. `tests[name]` gives one of them.

    Attributes
    ----------
    names : list of str
    statistic, df, p_value : ndarray of shape (n_terms,)
        The statistic is chi-squared, or F with clusters. For a penalised fit it is NaN.
    """

    names: list[str]
    statistic: Array
    df: Array
    p_value: Array
    t_df: float

    def __getitem__(self, name: str) -> HypothesisTest:
        if name not in self.names:
            raise KeyError(f"There is no term {name!r}. The terms are {self.names}.")
        place = self.names.index(name)
        return HypothesisTest(self.statistic.item(place), self.df.item(place), self.p_value.item(place))

    def long_columns(self) -> Columns:
        return {"term": self.names} | {name: getattr(self, name).tolist() for name in ("statistic", "df", "p_value")}

    def section(self, caption: str) -> Section:
        rows = [
            [name, format_number(statistic), str(df), format_p_value(p), "" if p >= 0 else "no test"]
            for name, statistic, df, p in zip(*self.long_columns().values(), strict=True)
        ]
        return Section(caption, ["", "chi²" if self.t_df == math.inf else "F", "df", "p", ""], rows)

    def page(self) -> Page:
        return Page("Joint Wald test of each term", [self.section("")])


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Contrasts(Estimates):
    """Linear combinations of a summary's coefficients, with Wald tests and intervals.

    Attributes
    ----------
    estimate, std_err, z, p_value : ndarray of shape (n_contrasts,) or (n_classes - 1, n_contrasts)
    conf_int, odds_ratio, odds_ratio_conf_int
        As in `Summary`.
    joint_test : named tuple
        The `statistic`, `df` and `p_value` of the test that all of them are zero.
    """

    estimate: Array
    joint_test: HypothesisTest
    has_odds: bool
    captions: list[str]

    @property
    def odds_ratio(self) -> Array | None:
        return exponential(self.estimate) if self.has_odds else None

    @property
    def odds_ratio_conf_int(self) -> Array | None:
        return exponential(self.conf_int) if self.has_odds else None

    def columns(self) -> dict[str, Array]:
        columns = {"estimate": self.estimate, **super().columns()}
        return columns | (odds_columns(self.estimate, self.conf_int) if self.has_odds else {})

    def page(self) -> Page:
        cells = self._ratio_cells("estimate", self.estimate, self.estimate if self.has_odds else None, self.conf_int)
        statistic, df, p = self.joint_test
        notes = [f"That all are zero: statistic {statistic:.3f}, {df} df, p {format_p_value(p)}."]
        sections = self._sections(self.captions, cells, [""] * len(self.names))
        return Page("Contrasts", sections, notes if df > 1 and p >= 0 else [])


def parse_contrast(expression: str, names: Sequence[str]) -> Array:
    """The factor of each name in a sum such as "smokes + 50 * age:smokes". A name may hold any character."""
    factors = np.zeros(len(names))
    rest = expression.strip()
    is_first = True
    while is_first or rest:
        match = _SIGN_AND_FACTOR.match(rest)
        assert match is not None
        rest = rest[match.end() :]
        found = [j for j, name in enumerate(names) if re.match(rf"{re.escape(name)}\s*(?:[-+]|$)", rest)]
        if not found:
            raise no_such_coefficient(rest, names)
        longest = max(found, key=lambda j: len(names[j]))
        factors[longest] += float(match[1] + (match[2] or "1"))
        rest = rest[len(names[longest]) :].strip()
        is_first = False
    return factors


def no_such_coefficient(name: str, names: Sequence[str]) -> ValueError:
    shown = ", ".join(map(repr, names[:_MAX_NAMES])) + (" and more" if len(names) > _MAX_NAMES else "")
    return ValueError(
        f"A contrast is a sum such as 'a - 2 * b', but {name!r} names no coefficient. The coefficients are {shown}."
    )
