"""The outer loop of the dual engine, wherever the rows are: descend, correct the gradient, prove."""

import math
from typing import NamedTuple, Protocol

from separatrix._runtime import progress
from separatrix._solvers.dual.gap import NU_MARGIN, Status, StoppingRule

_MAX_STALLS = 5  # Descents without gain, after which only rounding error is left.
_LOOSEST_STAGE_TOL = 0.1  # However noisy the gradient, a correction any sooner would be wasted.
_LEAST_GAIN = 1e-13  # Of the objective, relatively.
_SWAMPED = 1e-6  # Rounding error beyond this share of the objective makes smaller gains meaningless.


class Iterate(Protocol):
    """The current point of a QP, with the means to improve it."""

    @property
    def is_rough(self) -> bool:
        """Whether it descends in less than double precision."""

    @property
    def noise(self) -> float:
        """The typical error of the gradient while it descends, or 0 unless it is rough."""

    def status(self) -> Status: ...

    def objective_noise(self) -> float:
        """The typical error of βᵀKβ in double precision."""

    def descend(self, status: Status, goal: float, max_iter: int) -> int:
        """Work towards a violation below `goal`, for a while. Returns the number of steps."""

    def change_method(self, status: Status, n_iter: int, has_stalled: bool) -> bool:
        """Go on in another way if the present one does not suit the problem, and say whether it did."""

    def corrected(self, status: Status) -> Status:
        """The status once the gradient is recomputed in double precision, wherever that matters."""

    def proved(self, status: Status) -> Status:
        """The corrected status, with a gap that allows for the worst case of the remaining errors."""


def solve_dual(iterate: Iterate, rule: StoppingRule) -> tuple[Status, int]:
    """Returns the last status, and the number of steps.

    It descends to `stage_tol`, which is `rule.aim` once the gradient has been corrected. The proved error need only be
    within `rule.tol`, which is larger for a tiny problem.
    """
    status = iterate.status()
    n_iter = n_stalls = 0
    record = _Record()
    # It is no use converging below the error of single precision before that has been corrected.
    stage_tol = max(rule.aim, min(_LOOSEST_STAGE_TOL, iterate.noise))
    needs_correction = rule.certify or stage_tol > rule.aim
    while True:
        is_last = n_iter >= rule.max_iter or n_stalls >= _MAX_STALLS
        if is_last or status.error <= stage_tol:
            stage_tol = rule.aim
            if needs_correction:
                status = iterate.corrected(status)
                record = _Record(_objective(status, rule), status.kkt.violation) if iterate.is_rough else record
            if is_last or status.error <= rule.aim:
                status = iterate.proved(status) if rule.certify else status
                if n_stalls >= _MAX_STALLS and status.gap <= rule.tol:  # The violation is down to rounding error.
                    return status._replace(error=status.gap), n_iter
                if is_last or status.error <= rule.tol:
                    return status, n_iter
                n_stalls += 1
        is_first_round = not (n_iter or n_stalls)
        if not is_first_round and iterate.change_method(status, n_iter, n_stalls > 0):
            status = iterate.status()
            n_stalls = 0
            record = _Record()

        n_iter += iterate.descend(status, status.goal(stage_tol, rule.kind == NU_MARGIN), rule.max_iter - n_iter)
        status = iterate.status()
        if status.error > stage_tol:
            better = record.beaten_by(_objective(status, rule), status.kkt.violation, iterate.objective_noise())
            n_stalls += better is None
            record = better or record
        if rule.certify:
            progress.report("Fitting", status.gap)


class _Record(NamedTuple):
    """The best so far."""

    objective: float = -math.inf
    violation: float = math.inf

    def beaten_by(self, objective: float, violation: float, noise: float) -> "_Record | None":
        least_gain = noise if noise > _SWAMPED * abs(objective) else _LEAST_GAIN * abs(objective)
        if objective > self.objective + least_gain or 0 < violation < self.violation / 2:
            return _Record(max(objective, self.objective), min(violation, self.violation))
        return None


def _objective(status: Status, rule: StoppingRule) -> float:
    """The ν-SVM's linear term is a constant, beside which gains would be lost."""
    return (0.0 if rule.kind == NU_MARGIN else status.sums.linear) - status.sums.square / 2
