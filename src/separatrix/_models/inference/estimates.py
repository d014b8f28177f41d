"""Estimates with their uncertainty, as arrays and as a table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from separatrix._math.label import Label
from separatrix._models.inference.pages import Page, Section, format_number, format_p_value
from separatrix._runtime.arrays import Array

Columns = dict[str, list[Any]]


class Uncertainty(TypedDict):
    std_err: Array
    z: Array
    p_value: Array
    conf_int: Array


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Tabular(ABC):
    """A result that prints as a table, renders in a notebook and converts to a data frame."""

    frame_backend: str

    @abstractmethod
    def long_columns(self) -> Columns:
        """The columns of `to_frame`."""

    @abstractmethod
    def page(self) -> Page: ...

    def to_frame(self, backend: str | None = None) -> Any:
        """A data frame with a row for each term, and for each class if the terms differ by class.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default pandas if X was a pandas frame, and otherwise Polars.
        """
        import narwhals

        return narwhals.from_dict(self.long_columns(), backend=backend or self.frame_backend).to_native()  # type: ignore[arg-type]

    def to_markdown(self) -> str:
        """The printed table, as Markdown."""
        return self.page().markdown()

    def to_html(self) -> str:
        """The printed table, as a piece of HTML."""
        return self.page().html()

    def __repr__(self) -> str:
        return self.page().text()

    def _repr_html_(self) -> str:
        return self.to_html()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Estimates(Tabular):
    names: list[str]
    classes: list[Label]  # One for each line of the arrays, if they have lines.
    identified: Array
    std_err: Array
    z: Array
    p_value: Array
    conf_int: Array
    level: float
    t_df: float  # Infinite for the normal distribution.
    penalised: bool

    def columns(self) -> dict[str, Array]:
        """The arrays under the names of a data frame's columns, starting with the estimates themselves."""
        tests = {} if self.penalised else {"z": self.z, "p_value": self.p_value}
        return {"std_err": self.std_err, **tests, "lower": self.conf_int[..., 0], "upper": self.conf_int[..., 1]}

    def long_columns(self) -> Columns:
        n_lines = len(np.atleast_2d(self.std_err))
        classes = {"class": [label for label in self.classes for _ in self.names]} if n_lines > 1 else {}
        values = {name: np.broadcast_to(array, self.z.shape).ravel().tolist() for name, array in self.columns().items()}
        return {**classes, "term": self.names * n_lines, **values, "identified": self.identified.tolist() * n_lines}

    def _error_cells(self, units: Array | float = 1.0) -> dict[str, Array]:
        """The printed columns that follow the estimates, by their headings."""
        errors = _formatted(self.std_err * units)
        if self.penalised:
            return {"posterior std err": errors}
        statistics = _formatted(self.z, lambda z: "" if math.isnan(z) else f"{z:.2f}")
        p_values = _formatted(self.p_value, format_p_value)
        return {"std err": errors, "z" if self.t_df == math.inf else "t": statistics, "p": p_values}

    def _cells_with_interval(self, heading: str, values: Array, limits: Array) -> dict[str, Array]:
        """Estimates beside their own interval."""
        lower, upper = _formatted(np.moveaxis(limits, -1, 0))
        intervals = np.where(np.isnan(values), "", lower + " to " + upper)
        return {heading: _formatted(values), f"{100 * self.level:g}% interval": intervals}

    def _ratio_cells(
        self, heading: str, values: Array, log_ratios: Array | None, log_limits: Array
    ) -> dict[str, Array]:
        """The printed columns of coefficients. The one interval is that of the odds ratios, if there are any."""
        if log_ratios is None:
            return self._cells_with_interval(heading, values, self.conf_int) | self._error_cells()
        ratios = self._cells_with_interval("odds ratio", exponential(log_ratios), exponential(log_limits))
        return {heading: _formatted(values), **self._error_cells(), **ratios}

    def _sections(self, captions: Sequence[str], cells: dict[str, Array], remarks: Sequence[str]) -> list[Section]:
        """A table for each line of the cells. A term's remark stands at the end of its row."""
        remarks = np.where(self.identified, remarks, "not identified").tolist()
        lines = zip(*(np.atleast_2d(column).tolist() for column in cells.values()), strict=True)
        return [
            Section(caption, ["", *cells, ""], list(zip(self.names, *columns, remarks, strict=True)))
            for caption, columns in zip(captions, lines, strict=True)
        ]


def _formatted(values: Array, spell: Callable[[float], str] = format_number) -> Array:
    return np.array([spell(value) for value in values.ravel().tolist()], object).reshape(values.shape)


def exponential(logs: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.exp(logs)


def odds_columns(log_ratios: Array, limits: Array) -> dict[str, Array]:
    lower, upper = np.moveaxis(exponential(limits), -1, 0)
    return {"odds_ratio": exponential(log_ratios), "odds_ratio_lower": lower, "odds_ratio_upper": upper}


def critical_value(level: float, t_df: float = math.inf) -> float:
    tail = (1 - level) / 2
    return -float(ndtri(tail) if t_df == math.inf else stdtrit(t_df, tail))


def two_sided_p_value(z: Array, t_df: float = math.inf) -> Array:
    return 2 * (ndtr(-np.abs(z)) if t_df == math.inf else stdtr(t_df, -np.abs(z)))


def wald(estimates: Array, variances: Array, level: float, t_df: float, *, penalised: bool) -> Uncertainty:
    std_err = np.where(np.isnan(estimates), np.nan, np.sqrt(np.maximum(variances, 0)))
    with np.errstate(divide="ignore", invalid="ignore"):
        z = estimates * np.nan if penalised else estimates / std_err
    conf_int = estimates[..., None] + np.multiply.outer(critical_value(level, t_df) * std_err, [-1, 1])
    return Uncertainty(std_err=std_err, z=z, p_value=two_sided_p_value(z, t_df), conf_int=conf_int)
