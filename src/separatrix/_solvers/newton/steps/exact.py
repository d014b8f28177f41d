"""Newton's method with a fresh Hessian in every step, for the problems on which cheaper steps crawl or stall.

Those have columns that are nearly dependent, or rows whose values are huge beside the others'.
"""

import math
from typing import NamedTuple

import numpy as np

from separatrix._rows.linear.hessian import add_ridge, own_pairs
from separatrix._rows.linear.protocol import LinearRows
from separatrix._runtime.arrays import Array
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.plan import SMOOTH_WIDTH
from separatrix._solvers.newton.problem import Point, Problem, Step, about_mean
from separatrix._solvers.newton.sampling import identified, sample_by_length
from separatrix._solvers.newton.square_root import SquareRoot, solve_upper, square_root
from separatrix._solvers.newton.steps.active_set import solve_lasso_exactly
from separatrix._solvers.newton.steps.working_set import of_coefficients, working_set

EPSILON = float(np.finfo(float).eps)
RESOLUTION = 8 * EPSILON  # A combination of columns that cancels to this share of their values counts as zero.

_NEGLIGIBLE_TERM = 0.02  # Of the penalty's curvature. Smaller terms of a Hessian of many classes are sampled.
# Levenberg and Marquardt's damping of a hinge rises when a step is cut to less than `_OVERSHOOT`, and falls after a
# full one.
_FIRST_DAMPING = 1e-3
_LEAST_DAMPING = 1e-12
_MOST_DAMPING = 1.0
_DAMPING_STEP = 10.0
_OVERSHOOT = 0.3
_FIRM_PIVOT = 1e-6  # Of the length of its column. Rounding then spoils only the last six digits of a step.
_FAINT = 0.01  # A gradient, relative to the L1 strength.
_MOST_IN_WORKING_SET = 3000


class QuadraticModel(NamedTuple):
    """The objective to second order, in the coefficients that `chosen` marks. The L1 penalty is kept as it is."""

    problem: Problem
    chosen: Array
    root: SquareRoot
    is_lasso: bool
    n_firm: int  # So many of the root's first pivots belong to columns that are far from dependent.
    null_units: Array  # Σ weight × x² over the terms of each direction of the null space.
    curvature: float  # Σ h

    @classmethod
    def at(cls, problem: Problem, point: Point, columns: Array | None, negligible: float = 0.0) -> "QuadraticModel":
        """In these columns and the intercepts, or else in all that may move. The rows must remember `point`."""
        rows = problem.rows
        penalty = problem.penalty
        is_lasso = bool(penalty.l1) and columns is None
        if is_lasso:
            chosen = working_set(problem, point.coef, problem.centred(point.gradient), _MOST_IN_WORKING_SET)
            free = np.append(penalty.free_columns, -1)
            chosen[:, free] = identified(rows)[:, free]
            chosen[0, 0] |= not chosen.any()
        else:
            chosen = identified(rows, slice(None) if columns is None else columns)
        scores, places = chosen.nonzero()
        ridge = of_coefficients(penalty.ridge, places, rows.n_columns)
        is_thin = negligible and rows.n_scores > 1
        hessian = rows.hessian(chosen, sample_by_length(rows, negligible, np.float64) if is_thin else None)
        if not np.isfinite(hessian.diagonal()).all():
            raise NotFiniteError
        centre = np.append(rows.centre, 0.0)[places]
        curvatures = rows.curvatures(own_pairs(rows.n_scores))
        squares = hessian.diagonal() + centre**2 * curvatures[scores]
        if is_lasso:
            np.fill_diagonal(hessian, hessian.diagonal() + ridge)
        else:
            of_one_class = ridge[(scores == scores[0]) & (places < rows.n_columns)]
            add_ridge(hessian, rows.n_scores, len(of_one_class), of_one_class)

        def multiply(values: Array) -> Array:
            step = _spread(values, chosen, is_lasso)
            return ridge * step[chosen] + problem.centred(rows.hessian_product(problem.uncentred(step)))[chosen]

        root = square_root(hessian, multiply, RESOLUTION**2 * squares)
        n_firm = int(np.cumprod(root.upper.diagonal() > _FIRM_PIVOT * np.sqrt(squares[root.order])).sum())
        null_units = np.empty(0)
        if root.rank < len(places):
            null_units = _plain_squares(rows)[places][root.order] @ root.null_space**2
            # The loss ignores the null space. This little curvature lets an L1 penalty alone decide there.
            root.upper[root.rank :, root.rank :] = np.diag(RESOLUTION * np.sqrt(null_units))
        return cls(problem, chosen, root, is_lasso, n_firm, null_units, float(curvatures.sum()))

    @property
    def columns(self) -> Array:
        """A mask of the coefficients whose gradient a step can mend, without the intercepts."""
        chosen = self.chosen[:, :-1]
        return chosen if self.is_lasso else np.broadcast_to(chosen.any(axis=0), chosen.shape)

    @property
    def n_null(self) -> int:
        """The directions in which the loss has no curvature that rounding error could not explain."""
        return len(self.root.order) - self.root.rank

    @property
    def moves_columns(self) -> bool:
        return bool(self.chosen[:, :-1].any())

    def worth(self, residual: Array, w: Array) -> float:
        """The most that this small gradient in the columns gains over a move from w that changes the scores by 1."""
        problem = self.problem
        (upper, order, rank, null_space) = self.root
        values = np.pad(residual, [(0, 0), (0, 1)])[self.chosen][order]
        length = float(np.linalg.norm(solve_upper(upper[:rank, :rank], values[:rank], transposed=True)))
        worth = length * math.sqrt(self.curvature)
        if not problem.loss.properties.is_piecewise or problem.loss.width >= SMOOTH_WIDTH:  # The curvature lasts.
            worth = min(worth, 2 * length * length)
        if not (flat := values @ null_space).any():
            return worth
        if self.is_lasso and (np.abs(residual) <= _FAINT * problem.penalty.lasso).all():
            return worth + 2 * float(np.abs(residual * w).sum())  # The penalty stops the move once w has reached 0.
        # The null space is that of the rows with curvature. The others may tell it from dependent columns.
        change = problem.rows.score_change(self.null_direction(np.sign(flat)))
        is_dependent = change <= 3 * RESOLUTION * math.sqrt(len(flat))
        return worth if is_dependent else worth + float(np.abs(flat) @ self._null_scales()) / change

    def minimum(self, coef: Array, gradient: Array) -> tuple[Step, Array]:
        """The step to the model's minimum, given the gradient at `coef`, and the gradient that it should leave."""
        problem = self.problem
        (upper, order, rank, _) = self.root
        gradient = problem.centred(gradient)[self.chosen][order]
        whitened = np.zeros(len(order))
        whitened[:rank] = solve_upper(upper[:rank, :rank], gradient[:rank], transposed=True)
        values = np.empty(len(order))
        lasso_change = 0.0
        if self.is_lasso:
            w = coef[self.chosen][order]
            lasso = of_coefficients(problem.penalty.lasso, self.chosen.nonzero()[1][order], problem.rows.n_columns)
            step, target = solve_lasso_exactly(upper, whitened, w, lasso)
            is_same_side = np.sign(w + step) == np.sign(w)  # Then the change is known without cancellation.
            lasso_change = float(lasso @ np.where(is_same_side, np.sign(w) * step, np.abs(w + step) - np.abs(w)))
        else:
            step = -solve_upper(upper, whitened)
            target = np.zeros(len(order))
        values[order] = step
        direction = problem.uncentred(_spread(values, self.chosen, self.is_lasso))
        return Step(direction, -float(whitened @ (upper @ step) + lasso_change)), target

    def refinement(self, gradient: Array, target: Array) -> Array:
        """A step that brings the gradient to the `target` of `minimum`, without using nearly dependent columns.

        A step along those is long, so its own rounding error leaves a gradient in the others.
        """
        firm = self.root.order[: self.n_firm]
        triangle = self.root.upper[: self.n_firm, : self.n_firm]
        residual = target[: self.n_firm] - self.problem.centred(gradient)[self.chosen][firm]
        values = np.zeros(len(target))
        values[firm] = solve_upper(triangle, solve_upper(triangle, residual, transposed=True))
        return self.problem.uncentred(_spread(values, self.chosen, self.is_lasso))

    def _null_scales(self) -> Array:
        """At these lengths, the null space's directions would change the scores by 1 if their terms did not cancel."""
        return np.sqrt(self.problem.rows.class_weights.sum() / self.null_units)

    def null_direction(self, shares: Array) -> Array:
        """A mixture of the null space's directions, each at the length of `_null_scales`."""
        values = np.empty(len(self.root.order))
        values[self.root.order] = self.root.null_space @ (shares * self._null_scales())
        return self.problem.uncentred(_spread(values, self.chosen, self.is_lasso))


def _spread(values: Array, chosen: Array, is_lasso: bool) -> Array:
    """A step in all coefficients, from one in the chosen."""
    step = np.zeros(chosen.shape)
    step[chosen] = values
    return step if is_lasso else about_mean(step)


def _plain_squares(rows: LinearRows) -> Array:
    """About Σ weight × x² of each column and of the intercept's. A column of zeros counts as one of ones."""
    total, _, squares = rows.moments(curved=False)
    squares = squares + total * rows.centre**2
    return np.append(np.where(squares > 0, squares, total), total)


def negligible_curvature(problem: Problem) -> float:
    """A term of the Hessian that is smaller than this matters little beside the penalty."""
    penalty = problem.penalty
    rows = problem.rows
    least = float(np.min(penalty.weights))
    lasso_curvature = (least * penalty.l1) ** 2 * rows.n_rows / rows.class_weights.sum()
    return _NEGLIGIBLE_TERM * (least * penalty.l2 + lasso_curvature)


class ExactNewton:
    spent = 0.0  # Nothing takes over from it, so its cost is not counted.

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._damping = _FIRST_DAMPING
        self._n_dependent = 0  # Null directions that no damping removes.

    def restart(self, problem: Problem) -> None:
        self._problem = problem

    def propose(self, point: Point) -> Step:
        model = self._model(point, self._damping)
        if self._problem.loss.properties.is_piecewise and model.n_null > self._n_dependent:
            # The few rows at their kinks may fail to tell nearly dependent columns apart, where all rows can.
            model = self._model(point, _MOST_DAMPING)
            self._n_dependent = model.n_null
        return model.minimum(point.coef, point.gradient)[0]

    def _model(self, point: Point, damping: float) -> QuadraticModel:
        problem = self._problem
        if problem.loss.properties.is_piecewise:  # Too few rows may have curvature to hold the step.
            problem.rows.damp_curvatures(problem.loss, damping)
        return QuadraticModel.at(problem, point, None, negligible_curvature(problem))

    def learn(self, old: Point, new: Point, length: float) -> None:
        factor = 1 / _DAMPING_STEP if length >= 1 else 1.0 if length > _OVERSHOOT else _DAMPING_STEP
        self._damping = min(max(self._damping * factor, _LEAST_DAMPING), _MOST_DAMPING)
