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
    routes: list[Route] = field(default_factory=list)

    @property
    def is_spent(self) -> bool:
        return self.n_iter >= self.max_iter

    def record(self, route: Route) -> None:
        if route not in self.routes:
            self.routes.append(route)

    def takes(self, route: Route) -> bool:
        """Whether the plan has this route. If so, it is recorded."""
        if route in self.plan.routes:
            self.record(route)
        return route in self.plan.routes

    def solution(self, coef: Array, certificate: Certificate, class_factors: Array | None = None) -> Solution:
        return Solution(coef, certificate, self.n_iter, class_factors, tuple(self.routes))
