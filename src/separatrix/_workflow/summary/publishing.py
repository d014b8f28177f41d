"""A summary as a file to publish, and as JSON."""

import math
from collections.abc import Sequence
from html import escape
from pathlib import Path

import polars as pl

from separatrix._models.inference.estimates import Columns, exponential
from separatrix._models.inference.pages import Page
from separatrix._models.inference.results import Summary
from separatrix._tables.atomic import replacing
from separatrix._tables.writers import write_table

Figures = dict[str, object]

_TABLE_ENDINGS = ".csv", ".tsv", ".xlsx", ".parquet"
_PAGE_ENDINGS = ".md", ".markdown", ".html", ".htm"
_STYLE = (
    "body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem } "
    "table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1rem 0; white-space: nowrap; "
    "font-variant-numeric: tabular-nums } caption { font-weight: 600; padding: 0 .6rem } "
    "th, td { padding: .2rem .6rem } th { border-bottom: 1px solid } tbody tr:nth-child(even) { background: #8881 }"
)


def check_ending(path: str) -> None:
    if Path(path).suffix.lower() not in (*_TABLE_ENDINGS, *_PAGE_ENDINGS):
        raise ValueError(f"{path}: The name of the output must end in .csv, .tsv, .xlsx, .parquet, .md or .html.")


def write_summary(summary: Summary, pages: Sequence[Page], path: str) -> None:
    """A table gets the coefficients, in full precision. Markdown and HTML get the pages, as they are printed."""
    ending = Path(path).suffix.lower()
    if ending in _TABLE_ENDINGS:
        write_table([pl.DataFrame(_coefficients(summary)).fill_nan(None)], path)
        return
    if ending in (".md", ".markdown"):
        content = "\n".join(page.markdown() for page in pages)
    else:
        head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        body = "\n".join(page.html() for page in pages)
        content = f'<!DOCTYPE html>\n<html lang="en">{head}<title>{escape(summary.title)}</title>\n{body}\n</html>\n'
    with replacing(path) as file:
        file.write(content.encode())


def _coefficients(summary: Summary) -> Columns:
    """The frame's columns, and where they differ the odds ratios for the printed units."""
    columns = summary.long_columns()
    if summary.odds_ratio is None or (summary.units == 1).all():
        return columns
    frame = pl.DataFrame(columns)
    units = summary.units.tolist() * (len(frame) // len(summary.units))
    logs = {"odds_ratio": "coef", "lower": "lower", "upper": "upper"}
    blanks = 0 * frame["odds_ratio"].clip(0, 1).to_numpy()  # NaN for a threshold.
    ratios = {f"{name}_per_unit": exponential(frame[log].to_numpy() * units + blanks) for name, log in logs.items()}
    return columns | {"unit": units} | {name: values.tolist() for name, values in ratios.items()}


def figures_of(summary: Summary) -> Figures:
    settings = ["link", "penalised", "cov", "intervals", "level", "weights", "reference", "classes"]
    return {
        "model": summary.title,
        **{name: getattr(summary, name) for name in settings},
        **finite_or_none({"t_df": summary.t_df, **summary.statistics()}),
        "coefficients": records(_coefficients(summary)),
        "terms": records(summary.terms.long_columns()),
        "marginal_effects": records(summary.marginal_effects.long_columns()),
        "notes": summary.notes,
    }


def records(columns: Columns) -> list[Figures]:
    return [finite_or_none(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def finite_or_none(figures: Figures) -> Figures:
    return {name: None if isinstance(x, float) and not math.isfinite(x) else x for name, x in figures.items()}
