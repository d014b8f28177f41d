"""The outcome of a comparison, and the model that it recommends."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from separatrix._tables import text
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.labels import Examples
from separatrix._workflow.decisions import position_of_positive
from separatrix._workflow.folds import Standing
from separatrix._workflow.measures import BASELINE, MEASURES, WITH_PROBABILITIES
from separatrix._workflow.printing import aligned
from separatrix._workflow.splits import Split, describe_splits
from separatrix._workflow.training import Procedure, Trained, train

_LOW_RECALL = 0.25


def winner_among(standings: Sequence[Standing], measure: str) -> Standing:
    """The simplest model with probabilities within a standard error of the leader, or else the leader.

    The standings are best first. This is the rule of Breiman et al. (1984).
    """
    leader = standings[0]
    least = leader.merit(measure) - leader.standard_error(measure)
    close = [one for one in standings if one.name in WITH_PROBABILITIES and one.merit(measure) >= least]
    return min(close, key=lambda one: WITH_PROBABILITIES.index(one.name), default=leader)


@dataclass(repr=False)
class RankedModels:
    """What `compare` found. `Comparison` adds the report to this, and documents the public attributes."""

    standings: list[Standing]  # Best first, with the baseline in its place.
    failures: dict[str, str]
    examples: Examples
    n_rows: int  # Of the table. A row of counts may be several examples.
    splits: list[Split]
    encoder: TableEncoder | None  # Fitted to all the rows, only to say how the columns were read.
    procedure: Procedure
    cutoff: float | None

    @property
    def rank_by(self) -> str:
        return self.procedure.measure

    @property
    def measures(self) -> dict[str, str]:
        """Each one's heading, with the one that ranks first."""
        return {self.rank_by: MEASURES[self.rank_by], **MEASURES}

    @property
    def positive(self) -> int:
        return position_of_positive(self.examples.roles.positive, self.examples.classes)

    @property
    def contenders(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.name != BASELINE]

    @property
    def winner(self) -> Standing:
        """A cut-off leaves only the models that have probabilities."""
        needs_probabilities = self.cutoff is not None or self.examples.roles.costs is not None
        eligible = [one for one in self.contenders if one.name in WITH_PROBABILITIES or not needs_probabilities]
        return winner_among(eligible or self.contenders, self.rank_by)

    @property
    def ranking(self) -> list[dict[str, Any]]:
        return [standing.figures() for standing in self.contenders]

    @property
    def baseline(self) -> dict[str, Any]:
        return next(standing.figures() for standing in self.standings if standing.name == BASELINE)

    @property
    def best_name(self) -> str:
        return self.winner.name

    @property
    def best_estimator(self) -> Any:
        return self.refitted.model

    @property
    def best_params(self) -> dict[str, Any]:
        return self.refitted.settings

    @cached_property
    def refitted(self) -> Trained:
        return train(self.best_name, self.examples, self.procedure, is_final=True, cutoff=self.cutoff)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `separatrix compare --json` prints them."""
        return {
            "rows": self.n_rows,
            "classes": self.examples.classes.tolist(),
            "folds": len(self.splits),
            "groups": self.examples.roles.groups,
            "time": self.examples.roles.time,
            "rank_by": self.rank_by,
            "best": self.best_name,
            "ranking": self.ranking,
            "baseline": self.baseline,
            "failures": self.failures,
        }

    def verdict(self) -> str:
        """The leader, the winner if that is another, and whether the lead is more than the folds' noise."""
        leader = self.contenders[0]
        winner = self.winner
        measure = MEASURES[self.rank_by]
        measure = measure if measure.isupper() else measure.lower()
        if self.rank_by not in leader.by_fold:
            return f"None of these models has a figure for {measure}. The winner by the other figures is {winner.name}."
        baseline = next(one for one in self.standings if one.name == BASELINE)
        if baseline.merit(self.rank_by) >= leader.merit(self.rank_by) - (leader.spread(self.rank_by) or 0):
            return f"By {measure}, no model does clearly better than the {BASELINE}. The winner is {winner.name}."
        if winner is leader:
            return f"The winner is {winner.name}, the best by {measure}."
        is_close = winner.merit(self.rank_by) >= leader.merit(self.rank_by) - leader.standard_error(self.rank_by)
        reason = "within a standard error of the best" if is_close else "near the best that has them, for the cut-off"
        return (
            f"The winner is {winner.name}: the simplest model with probabilities {reason}. "
            f"The best by {measure} is {leader.name}."
        )

    def remarks(self) -> list[str]:
        notes = [f"{standing.name}: {note}" for standing in self.standings for note in standing.notes]
        failures = [f"{name} could not be fitted: {reason}" for name, reason in self.failures.items()]
        return [*describe_splits(self.examples), *self._remarks_on_cutoff(), *notes, *failures]

    def _remarks_on_cutoff(self) -> list[str]:
        if self.cutoff is not None or self.examples.roles.costs:
            return ["The accuracies are those without the cut-off, which the saved winner obeys."]
        confusion = self.winner.confusion
        rarer = int(confusion.sum(axis=1).argmin())
        if len(confusion) != 2 or confusion[rarer, rarer] >= _LOW_RECALL * confusion[rarer].sum():
            return []
        recall = confusion[rarer, rarer] / confusion[rarer].sum()
        label = text.quote(self.examples.classes[rarer])
        return [f"The winner finds only {recall:.0%} of the rows of {label}. To flag more, give costs or a cut-off."]

    def __repr__(self) -> str:
        rows = [["Model", *self.measures.values(), "Time"]]
        rows += [
            [one.name, *(_in_digits(one, key) for key in self.measures), f"{one.seconds:.1f} s"]
            for one in self.standings
        ]
        method = f"Each figure is the mean ± standard deviation over {text.counted(len(self.splits), 'fold')}."
        return "\n".join([aligned(rows), "", method, self.verdict(), *self.remarks()])


def _in_digits(standing: Standing, measure: str) -> str:
    mean = standing.mean(measure)
    return "-" if mean is None else f"{mean:.4f} ± {standing.spread(measure):.3f}"
