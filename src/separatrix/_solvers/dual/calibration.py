"""Platt's sigmoid, fitted to decision values of rows that the machine had not seen."""

import numpy as np
from scipy.special import expit, log_expit

from separatrix._runtime.arrays import Array
from separatrix._solvers.dual.problem import Settings, Solution, largest_nu
from separatrix._solvers.dual.workshop import Problem, Workshop

FOLDS = 5


def calibrate(
    workshop: Workshop, problem: Problem, weights: Array, settings: Settings, whole: Solution, seed: int
) -> tuple[float, float]:
    """A and B such that the positive class has probability 1 / (1 + exp(A f + B))."""
    positive, random = np.arange(len(weights)) < problem.split, np.random.RandomState(seed)
    classes = (np.flatnonzero(side & (weights > 0)) for side in (positive, ~positive))
    order = np.concatenate([some[workshop.rows.shuffled(problem.members[some], random)] for some in classes])
    scores = np.zeros(len(weights))
    for fold in range(min(FOLDS, len(order))):
        held_out, rest = order[fold::FOLDS], weights.copy()
        rest[held_out] = 0
        totals = rest[positive].sum(), rest[~positive].sum()
        if min(totals) == 0:
            scores[held_out] = np.sign(totals[0] - totals[1])
            continue
        nu = settings.nu and min(settings.nu, largest_nu(*totals))
        scores[held_out] = workshop.solve(problem, rest, settings._replace(nu=nu, certify=False), whole).scores(
            held_out
        )
    return _fit_sigmoid(scores[order], positive[order], weights[order])


def _fit_sigmoid(scores: Array, positive: Array, weights: Array) -> tuple[float, float]:
    """Newton's method. The targets fall short of 0 and 1, so the optimum is finite even if scores separate."""
    positives, negatives = weights[positive].sum(), weights[~positive].sum()
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    size = np.abs(scores).max() or 1.0
    design, weights = np.array([scores / size, np.ones(len(scores))]), weights / weights.sum()

    def loss(line: Array) -> float:
        odds = line[0] * design[0] + line[1]
        return float((weights * ((1 - targets) * odds - log_expit(odds))).sum())

    line = np.array([0.0, np.log((positives + 1) / (negatives + 1))])
    for _ in range(100):
        probabilities = expit(line[0] * design[0] + line[1])
        gradient = np.einsum("ki,i", design, weights * (probabilities - targets))
        hessian = np.einsum("ki,li", design * (weights * probabilities * (1 - probabilities)), design)
        step = np.linalg.solve(hessian + 1e-14 * np.eye(2), -gradient)
        if (decrement := -gradient @ step) < 1e-22:
            break
        before = loss(line)
        while decrement > 1e-10 and loss(line + step) > before + 1e-4 * (gradient @ step):
            step /= 2
        line += step
    return float(-line[0] / size), float(-line[1])
