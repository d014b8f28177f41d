"""The rounds between the driver and the partitions. A batch of pairs of classes shares each round."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from separatrix._math.kernels import Kernel
from separatrix._rows.part import stacked
from separatrix._rows.sparsity import shifted_if_dense
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask.partitions import Partitions, sending_rows
from separatrix._solvers.dual.dask import shares as beside
from separatrix._solvers.dual.dask.shares import Change, Pair, Proposal, Recomputation
from separatrix._solvers.dual.dask.working_set import solve_working_set
from separatrix._solvers.dual.gap import Status, StoppingRule, WorstCase, checked_status, proved
from separatrix._solvers.dual.pairs import margin_rule
from separatrix._solvers.dual.plan import DualPlan, DualSettings
from separatrix._solvers.dual.qp import KKT, ObjectiveSums, kkt_of_group
from separatrix._solvers.dual.rendezvous import Rendezvous
from separatrix._solvers.dual.smo import inner_goal
from separatrix._solvers.dual.solve import solve_dual

_ROUND_BYTES = 2**26  # Of the rows that all working sets hold together.
_SET_GROWTH = 4  # A round costs so much that, where there is room, working sets are this many times the usual size.
_MOST_PAIRS = 64  # In a batch.
_VARIABLE_BYTES = 64  # That travel with each row.

Value = TypeVar("Value")


class PairSolution(NamedTuple):
    support: Array  # Row numbers in the whole collection.
    beta: Array
    w: Array | None  # Under the linear kernel.
    figures: tuple[float, ...]  # As in `Answers`.


def solve_pairs(
    parts: Partitions, n_classes: int, row_bytes: float, kernel: Kernel, settings: DualSettings, plan: DualPlan
) -> list[PairSolution]:
    pairs = list(itertools.combinations(range(n_classes), 2))
    room = int(_ROUND_BYTES / (row_bytes + _VARIABLE_BYTES))
    typical_set = min(plan.working_set_size, 2 * sum(parts.lengths) // n_classes + 1)
    size = int(np.clip(room // typical_set, 1, _MOST_PAIRS))
    with sending_rows():
        batches = (pairs[first : first + size] for first in range(0, len(pairs), size))
        return [one for batch in batches for one in _Cluster(parts, batch, room, kernel, settings, plan).solve()]


class _Request(NamedTuple):
    """To solve the pair's working set under these settings or, without them, to recompute its gradient."""

    pair: Pair
    settings: DualSettings | None
    may_round: bool = False


class _Cluster:
    """The partitions' shares of some pairs, and what the driver knows of them after each round."""

    def __init__(
        self,
        parts: Partitions,
        pairs: Sequence[Pair],
        room: int,
        kernel: Kernel,
        settings: DualSettings,
        plan: DualPlan,
    ) -> None:
        self.parts = parts
        self.room = room
        self.kernel = kernel
        self.settings = settings
        self.plan = plan
        self.rendezvous = Rendezvous(self._serve, key=lambda request: request.pair)
        self.shares = parts.map(partial(beside.first_shares, pairs, kernel, settings.C)).kept()
        self.iterates = {}
        for pair, found in sorted(_by_pair(self.shares.each(beside.count)).items()):
            counts, diagonals = zip(*found, strict=True)
            rule = margin_rule(settings, plan.aim, kernel.is_positive_semidefinite, max(diagonals))
            self.iterates[pair] = _PartitionedIterate(self, pair, rule, sum(counts))
        self._seeds = itertools.count()
        self._survey()

    def solve(self) -> list[PairSolution]:
        return self.rendezvous.map(_PartitionedIterate.solve, list(self.iterates.values()))

    def _serve(self, requests: list[_Request]) -> list[int]:
        """One round. Returns the steps taken for each request."""
        changes: dict[Pair, Change | Recomputation] = {}
        steps = []
        for pair, settings, may_round in requests:
            iterate = self.iterates[pair]
            n_iter = 0
            if settings is None:
                changes[pair] = self._whole_model(iterate)
            else:
                change, n_iter = solve_working_set(iterate.proposals, self.kernel, settings, may_round)
                changes[pair] = iterate.record(change)
            steps.append(n_iter)
        follow = partial(beside.follow, self.kernel)
        self.shares = self.parts.beside(self.shares).beside_value(changes).map(follow).kept()
        self._survey()
        return steps

    def _survey(self) -> None:
        """Learn each unfinished pair's KKT state, and then what each partition proposes in view of it."""
        extremes = _by_pair(self.shares.each(beside.find_extremes))
        size = np.clip(self.room // len(extremes), self.plan.working_set_size, _SET_GROWTH * self.plan.working_set_size)
        requests = {}
        for pair, found in extremes.items():
            tops, bottoms, free_totals, n_free = zip(*found, strict=True)
            iterate = self.iterates[pair]
            iterate.kkt = kkt_of_group(max(tops), min(bottoms), sum(free_totals), sum(n_free))
            requests[pair] = iterate.kkt, size / iterate.n_variables
        proposals = self.parts.beside(self.shares).each(partial(beside.propose, requests, next(self._seeds)))
        for pair, found_proposals in _by_pair(proposals).items():
            self.iterates[pair].proposals = found_proposals

    def _whole_model(self, iterate: "_PartitionedIterate") -> Recomputation:
        if iterate.w is not None:
            return Recomputation(iterate.w[None], np.ones(1), iterate.kkt)
        found = self.parts.beside(self.shares).each(partial(beside.support_vectors, iterate.pair))
        vectors, beta = zip(*filter(None, found), strict=True)
        return Recomputation(stacked(vectors), np.concatenate(beta), iterate.kkt)


class _PartitionedIterate:
    """The partitions keep the gradient in double precision, so it needs no correction."""

    is_rough = False
    noise = 0.0
    kkt: KKT
    proposals: list[Proposal]

    def __init__(self, cluster: _Cluster, pair: Pair, rule: StoppingRule, n_variables: int) -> None:
        self.cluster = cluster
        self.pair = pair
        self.rule = rule
        self.n_variables = n_variables
        self.may_round = True
        self.support = np.empty(0, np.intp)
        self.beta = np.empty(0)
        self.w: Array | None = None

    def solve(self) -> PairSolution:
        status, n_iter = solve_dual(self, self.rule)
        margin, intercept, norm = status.scaling()
        figures = intercept, norm, n_iter, status.primal, status.dual, status.gap, status.error <= self.rule.tol
        self.proposals = []
        return PairSolution(self.support, self.beta / margin, None if self.w is None else self.w / margin, figures)

    def status(self) -> Status:
        sums = np.sum([proposal.sums for proposal in self.proposals], axis=0)
        return checked_status(self.kkt, ObjectiveSums(*sums.tolist()), self.rule)

    def objective_noise(self) -> float:
        return sum(proposal.objective_noise for proposal in self.proposals)

    def descend(self, status: Status, goal: float, max_iter: int) -> int:
        if not status.kkt.violation > 0:
            return 0
        plan = self.cluster.plan
        is_complete = all(proposal.is_complete for proposal in self.proposals)
        goal = inner_goal(goal, plan.tight_inner_tol if is_complete else plan.loose_inner_tol, status.kkt)
        settings = self.cluster.settings._replace(tol=goal, max_iter=max_iter)
        return self.cluster.rendezvous.ask(_Request(self.pair, settings, self.may_round))

    def change_method(self, status: Status, n_iter: int, has_stalled: bool) -> bool:
        """A working set chooses its own methods, but cannot see that single precision holds back the whole."""
        has_changed = has_stalled and self.may_round
        self.may_round &= not has_stalled
        return has_changed

    def corrected(self, status: Status) -> Status:
        return status

    def proved(self, status: Status) -> Status:
        if self._allowing_for_errors(status).gap > self.rule.tol >= status.gap:
            self.cluster.rendezvous.ask(_Request(self.pair, None))
        return self._allowing_for_errors(self.status())

    def _allowing_for_errors(self, status: Status) -> Status:
        squares, excesses, shortfalls = zip(*(proposal.doubt for proposal in self.proposals), strict=True)
        return proved(status, WorstCase(sum(squares), sum(excesses), max(shortfalls)), self.rule)

    def record(self, change: Change) -> Change:
        """Keep track of the model, and return the change as the partitions need it."""
        is_kept = ~np.isin(self.support, change.numbers)
        is_used = change.beta != 0
        self.support = np.append(self.support[is_kept], change.numbers[is_used])
        self.beta = np.append(self.beta[is_kept], change.beta[is_used])
        if not self.cluster.kernel.is_linear:
            return change
        # The steps sum to zero, so any origin will do, and one among the rows keeps the digits.
        moved = change.steps @ shifted_if_dense(change.vectors, change.vectors[:1].astype(np.float64))
        self.w = moved if self.w is None else self.w + moved
        return change._replace(vectors=self.w[None], steps=np.ones(1))


def _by_pair(results: Iterable[Mapping[Pair, Value] | None]) -> dict[Pair, list[Value]]:
    gathered = defaultdict(list)
    for result in filter(None, results):
        for pair, value in result.items():
            gathered[pair].append(value)
    return gathered
