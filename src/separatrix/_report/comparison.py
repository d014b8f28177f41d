"""The outcome of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from separatrix._tables.atomic import FilePath, replacing
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Examples
from separatrix._workflow.folds import Splits, Standing
from separatrix._workflow.measures import BASELINE, MEASURES
from separatrix._workflow.training import Trained, train


@dataclass(repr=False)
class Comparison:
    """What `compare` found. It prints as a table.

    Attributes
    ----------
    ranking : list of dict
        Each model's figures, best first. docs/compare.md lists the keys.
    baseline : dict
        The same, for always predicting the commonest class.
    failures : dict
        Why each of the other models could not be fitted.
    best_name : str
    best_estimator : Pipeline, or for sparse rows an estimator
        The winner, tuned and fitted again on all the rows when it is first asked for.
    best_params : dict
        What that tuning chose.
    """

    standings: list[Standing]  # Best first, with the baseline in its place.
    failures: dict[str, str]
    rank_by: str
    examples: Examples
    splits: Splits
    encoder: TableEncoder | None  # Fitted to all the rows, only to say how the columns were read.
    choices: Mapping[str, Any]
    thorough: bool

    @property
    def contenders(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.name != BASELINE]

    @property
    def ranking(self) -> list[dict[str, Any]]:
        return [standing.figures() for standing in self.contenders]

    @property
    def baseline(self) -> dict[str, Any]:
        return next(standing.figures() for standing in self.standings if standing.name == BASELINE)

    @property
    def best_name(self) -> str:
        return self.contenders[0].name

    @property
    def best_estimator(self) -> Any:
        return self.refitted.model

    @property
    def best_params(self) -> dict[str, Any]:
        return self.refitted.settings

    @cached_property
    def refitted(self) -> Trained:
        trained = train(self.best_name, self.examples, self.choices, thorough=self.thorough)
        for note in ("target_name_", "first_index_"):  # Rows from Python have neither.
            if vars(trained.model).get(note, "") is None:
                delattr(trained.model, note)
        return trained

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `separatrix compare --json` prints them."""
        return {
            "rows": len(self.examples.labels),
            "classes": self.examples.classes.tolist(),
            "folds": len(self.splits),
            "rank_by": self.rank_by,
            "best": self.best_name,
            "ranking": self.ranking,
            "baseline": self.baseline,
            "failures": self.failures,
        }

    def to_html(self) -> str:
        """The report, as one page that needs no other file. It needs the `plot` extra."""
        from separatrix._report.page import render

        return render(self)

    def write_report(self, path: FilePath) -> None:
        """Write `to_html` to a file, atomically."""
        page = self.to_html()
        with replacing(path) as file:
            file.write(page.encode())

    def verdict(self) -> str:
        """The winner, and whether its lead is more than the folds' noise."""
        best, measure = self.contenders[0], MEASURES[self.rank_by]
        measure = measure if measure.isupper() else measure.lower()
        if self.rank_by not in best.by_fold:
            return f"None of these models has a figure for {measure}. The best by the other figures is {best.name}."
        least = best.merit(self.rank_by) - (best.spread(self.rank_by) or 0)
        close = [one.name for one in self.standings if one is not best and one.merit(self.rank_by) >= least]
        if BASELINE in close:
            return f"By {measure}, no model does clearly better than the {BASELINE}. The best is {best.name}."
        rivals = f" Within its spread: {', '.join(close)}." if close else ""
        return f"The best by {measure} is {best.name}.{rivals}"

    def remarks(self) -> list[str]:
        notes = [f"{standing.name}: {note}" for standing in self.standings for note in standing.notes]
        return notes + [f"{name} could not be fitted: {reason}" for name, reason in self.failures.items()]

    def __repr__(self) -> str:
        rows = [["Model", *MEASURES.values(), "Time"]]
        rows += [
            [one.name, *(_in_digits(one, key) for key in MEASURES), f"{one.seconds:.1f} s"] for one in self.standings
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in rows]
        method = f"Each figure is the mean ± standard deviation over {len(self.splits)} folds."
        return "\n".join([*lines, "", method, self.verdict(), *self.remarks()])


def _in_digits(standing: Standing, measure: str) -> str:
    mean = standing.mean(measure)
    return "-" if mean is None else f"{mean:.4f} ± {standing.spread(measure):.3f}"
