"""One fit in progress: its plan, and the record of what it has done."""

import math
from dataclasses import dataclass, field

from separatrix._runtime.arrays import Array
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.plan import NewtonPlan, Route, Shape, plan_newton
from separatrix._solvers.newton.problem import Problem, Solution

STAGE = "Fitting"


def plan_for(problem: Problem) -> NewtonPlan:
    return plan_newton(Shape.of(problem.rows), problem.loss, problem.penalty)


@dataclass
class Run:
    """All the stages of a fit share it."""

    plan: NewtonPlan
    max_iter: float = math.inf
    n_iter: int = 0
    routes: set[Route] = field(default_factory=set)

    @property
    def is_spent(self) -> bool:
        return self.n_iter >= self.max_iter

    def record(self, route: Route) -> None:
        self.routes.add(route)

    def take_if_planned(self, route: Route) -> bool:
        """Record this route if the plan has it, and say whether it does."""
        if route in self.plan.routes:
            self.record(route)
        return route in self.plan.routes

    def solution(self, coef: Array, certificate: Certificate, class_factors: Array | None = None) -> Solution:
        return Solution(coef, certificate, self.n_iter, class_factors, frozenset(self.routes))
