"""One pair of classes under many weightings and values of C, each solved from its neighbour."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.problem import Settings
from separatrix._solvers.dual.workshop import Problem, Workshop


class PairPaths(NamedTuple):
    """The first axis is the fold, the second C where it matters, and the last the variable."""

    weights: Array
    beta: Array
    values: Array  # Of the decision function.
    intercepts: Array
    converged: Array

    @classmethod
    def blank(cls, weights: Array, n_Cs: int) -> Self:
        shape = len(weights), n_Cs
        beta, values = np.zeros((2, *shape, weights.shape[1]))
        return cls(weights, beta, values, np.zeros(shape), np.zeros(shape, bool))


def follow_paths(
    workshop: Workshop, problem: Problem, paths: PairPaths, Cs: Array, settings: Settings, tick: Callable[[int], None]
) -> None:
    """Fill in whatever has not converged. `Cs` ascend, and `tick` hears how many more solves are done."""
    everyone = np.arange(len(problem.members))
    for fold, weights in enumerate(paths.weights):
        solution, present = None, [int(part.any()) for part in np.split(weights, [problem.split])]
        for k in np.flatnonzero(~paths.converged[fold]):
            if all(present):
                solution = workshop.solve(problem, weights, settings._replace(C=Cs[k]), solution)
                paths.beta[fold, k], paths.values[fold, k] = solution.beta, solution.scores(everyone)
                paths.intercepts[fold, k], paths.converged[fold, k] = solution.intercept, solution.certificate.converged
            else:  # A class that the fold lacks loses to any other.
                paths.values[fold, k] = paths.intercepts[fold, k] = present[0] - present[1]
                paths.converged[fold, k] = True
            tick(1)
