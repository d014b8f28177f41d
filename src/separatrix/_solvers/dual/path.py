"""One pair of classes under many weightings and values of C, each solved from its neighbour."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.problem import Settings
from separatrix._solvers.dual.workshop import Problem, Workshop


class PairPaths(NamedTuple):
    """The axes are the fold, C and, for the first two, the variable."""

    beta: Array
    values: Array  # Of the decision function.
    intercepts: Array
    converged: Array


def follow_paths(
    workshop: Workshop, problem: Problem, weights: Array, Cs: Array, settings: Settings, tick: Callable[[int], None]
) -> PairPaths:
    """`weights` has a line for each fold, and `Cs` ascend. `tick` hears how many more solves are done."""
    shape, everyone = (len(weights), len(Cs)), np.arange(weights.shape[1])
    paths = PairPaths(*np.zeros((2, *shape, len(everyone))), np.zeros(shape), np.ones(shape, bool))
    for fold, line in enumerate(weights):
        present = int(line[: problem.split].any()), int(line[problem.split :].any())
        if not all(present):  # A class that the fold lacks loses to any other.
            paths.values[fold] = paths.intercepts[fold] = present[0] - present[1]
            tick(len(Cs))
            continue
        solution = None
        for k, C in enumerate(Cs):
            if solution is None or (np.abs(solution.beta) >= Cs[k - 1] * line).any(where=line > 0):
                solution = workshop.solve(problem, line, settings._replace(C=C), solution)
            paths.beta[fold, k], paths.values[fold, k] = solution.beta, solution.scores(everyone)
            paths.intercepts[fold, k], paths.converged[fold, k] = solution.intercept, solution.certificate.converged
            tick(1)
    return paths
