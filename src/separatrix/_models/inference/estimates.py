"""Estimates with their uncertainty, as arrays and as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from separatrix._models.inference.pages import Page, Section
from separatrix._runtime.arrays import Array


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Estimates:
    names: list[str]
    classes: list[Any]  # One for each line of the arrays. With one class, the arrays have no axis for it.
    identified: Array
    std_err: Array
    z: Array
    p_value: Array
    conf_int: Array
    level: float
    penalised: bool
    frame_backend: str

    def columns(self) -> dict[str, Array]:
        """The arrays under the names of a data frame's columns, starting with the estimates themselves."""
        tests = {} if self.penalised else {"z": self.z, "p_value": self.p_value}
        return {"std_err": self.std_err, **tests, "lower": self.conf_int[..., 0], "upper": self.conf_int[..., 1]}

    def long_columns(self) -> dict[str, list[Any]]:
        """`columns` with an entry for each class and term, beside their names."""
        count = len(self.classes)
        classes = {"class": [label for label in self.classes for _ in self.names]} if count > 1 else {}
        values = {name: array.ravel().tolist() for name, array in self.columns().items()}
        return {**classes, "term": self.names * count, **values, "identified": self.identified.tolist() * count}

    def to_frame(self, backend: str | None = None) -> Any:
        """A data frame with a row for each term, and for each class if there are more than two.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default pandas if X was a pandas frame, and otherwise Polars.
        """
        import narwhals

        return narwhals.from_dict(self.long_columns(), backend=backend or self.frame_backend).to_native()  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()

    def _page(self) -> Page:
        raise NotImplementedError

    def _sections(self, captions: list[str], remarks: list[str]) -> list[Section]:
        """A table for each class. A term's remark stands at the end of its row."""
        columns = {name: np.atleast_2d(array) for name, array in self.columns().items() if name in _HEADINGS}
        kind = "posterior " if self.penalised else ""
        headings = [_HEADINGS[name].format(level=f"{100 * self.level:g}%", kind=kind) for name in columns]
        remarks = [
            remark if known else "not identified" for remark, known in zip(remarks, self.identified, strict=True)
        ]

        def cells(line: int, term: int) -> list[str]:
            return [self.names[term], *(_cell(name, columns[name][line, term]) for name in columns), remarks[term]]

        return [
            Section(caption, ["", *headings, ""], [cells(line, term) for term in range(len(self.names))])
            for line, caption in enumerate(captions)
        ]


_HEADINGS = {
    "coef": "coef",
    "effect": "effect",
    "std_err": "{kind}std err",
    "z": "z",
    "p_value": "p",
    "lower": "{level} lower",
    "upper": "{level} upper",
    "odds_ratio": "odds ratio",
}


def _cell(column: str, value: float) -> str:
    if np.isnan(value):
        return ""
    if column == "p_value":
        return format_p_value(value)
    if column == "z":
        return f"{value:.2f}"
    return f"{value:.4f}" if value == 0 or 0.01 <= abs(value) < 1e5 else f"{value:.3e}"


def format_p_value(p: float) -> str:
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.1e}" if p >= 1e-300 else "<1e-300"


def normal_quantile(level: float) -> float:
    return -float(ndtri((1 - level) / 2))


def two_sided_p_value(z: Array) -> Array:
    return 2 * ndtr(-np.abs(z))


def wald(estimates: Array, variances: Array, level: float, *, penalised: bool) -> dict[str, Array]:
    """The fields of `Estimates` that follow from a normal distribution."""
    std_err = np.where(np.isnan(estimates), np.nan, np.sqrt(np.maximum(variances, 0)))
    with np.errstate(divide="ignore", invalid="ignore"):
        z = estimates * np.nan if penalised else estimates / std_err
    conf_int = estimates[..., None] + np.multiply.outer(normal_quantile(level) * std_err, [-1, 1])
    return {"std_err": std_err, "z": z, "p_value": two_sided_p_value(z), "conf_int": conf_int}
