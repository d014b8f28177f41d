"""Linear support vector machines."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.losses import NO_WIDTH, SQUARED_HINGE, CrammerSinger, Loss, SmoothHinge
from separatrix._models import parameters as rules
from separatrix._models.linear.base import row_lengths
from separatrix._models.linear.fitting import CertifiedLinearClassifier, Posed
from separatrix._models.parameters import RandomState
from separatrix._models.placement import on_its_device
from separatrix._models.weightless import allows_one_weighted_class
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight, Targets
from separatrix._rows.training import TrainingSet, against_the_rest
from separatrix._runtime.arrays import Array
from separatrix._runtime.parallel import parallel_map
from separatrix._runtime.progress import report
from separatrix._solvers import newton
from separatrix._solvers.certificate import Certificate


class LinearSVC(CertifiedLinearClassifier):
    """A linear support vector machine, fitted to a certified optimum.

    It minimises `C Σ weight × loss + penalty`. Unlike scikit-learn's, the intercept is free.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        `|w|² / 2` or `|w|₁`. Each goes with every loss.
    loss : {"squared_hinge", "hinge", "smoothed_hinge"}, default="squared_hinge"
    tol : float or None, default=None
        The largest relative duality gap. None is 1e-4 for the plain hinge and 1e-6 otherwise.
    C : float, default=1.0
        The weight of the loss against the penalty. `inf` is the hard margin, whatever the loss.
    smoothing : float, default=0.5
        The smoothed hinge is quadratic for margins from `1 - smoothing` to 1, and linear below.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Each class against the rest, or one joint problem, which ignores `loss` and `penalty`.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
    max_iter : int, default=-1
        The most iterations for each problem, or -1 for no limit.
    verbose : int, default=0
        If not 0, print the routes that each problem took, and its gap.
    dual, intercept_scaling, random_state
        Accepted as in scikit-learn. They do not change the answer.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without an intercept
    margin_ : float, or ndarray of shape (n_classes,) for more than two classes
        The distance from a boundary to where the loss begins: `1 / |w|`. For Crammer-Singer it is that
        of each class's narrowest margin with a rival.
    certificate_ : Certificate
    n_iter_ : int
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **CertifiedLinearClassifier._rules,
        "penalty": rules.one_of("l2", "l1"),
        "loss": rules.one_of("squared_hinge", "hinge", "smoothed_hinge"),
        "tol": rules.NON_NEGATIVE | rules.NONE,
        "smoothing": rules.POSITIVE,
        "multi_class": rules.one_of("ovr", "crammer_singer"),
    }

    _certain_score = 1.0

    penalty: str
    loss: str
    tol: float | None
    smoothing: float
    multi_class: str

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float | None = None,
        C: float = 1.0,
        smoothing: float = 0.5,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        random_state: RandomState = None,
        max_iter: int = -1,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    @on_its_device
    @allows_one_weighted_class
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the optimum.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            An integer weight equals repeating the row.

        Raises
        ------
        ValueError
            If `C` is infinite and the classes are not separable.
        """
        training = self._training_set(X, y, sample_weight, skips_empty=True)
        with self._explaining_failure(training):
            solutions = self._solve_all(training)
        self._print_routes(solutions)
        coef = np.vstack([solution.coef for solution in solutions])
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        self.margin_ = _margins(coef[:, :-1], are_rivals=len(solutions) == 1)
        self._publish(
            training.columns.widen(coef),
            Certificate.of_all(solution.certificate for solution in solutions),
            training.classes,
        )
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self._restore_classes(training.given)
        self._warn_unless_converged(self.certificate_, self.n_iter_)
        return self

    @property
    def _scores_are_rivals(self) -> bool:
        return self.multi_class == "crammer_singer"

    def _set_one_class(self) -> None:
        super()._set_one_class()
        self.n_iter_ = 0

    def _widen(self, has_weight: Array) -> None:
        super()._widen(has_weight)
        self.margin_ = _margins(self.coef_, are_rivals=self._scores_are_rivals)

    def _solve_all(self, training: TrainingSet) -> list[newton.Solution]:
        count = self._count_problems(training)
        done = []
        loss, l1_ratio, tol, factor = self._objective(len(training.classes))

        def solve(k: int) -> newton.Solution:
            rows = training.rows() if count == 1 else training.against_the_rest(k)
            limit = self._iteration_limit()
            solution = newton.minimise(rows, loss, C=factor * self.C, l1_ratio=l1_ratio, tol=tol, max_iter=limit)
            done.append(k)
            report(newton.STAGE, done=len(done), total=count)
            return solution.with_objective_times(1 / factor)

        return parallel_map(solve, range(count)) if training.suits_threads else [solve(k) for k in range(count)]

    def _count_problems(self, targets: Targets | TrainingSet) -> int:
        return len(targets.classes) if self.multi_class == "ovr" and len(targets.classes) > 2 else 1

    def _objective(self, n_classes: int) -> tuple[Loss, float, float, float]:
        """The loss, the share of the L1 penalty, the tolerance, and a factor for the weights."""
        l1_ratio = float(self.penalty == "l1")
        factor = 1.0
        loss: Loss = {
            "squared_hinge": SQUARED_HINGE,
            "hinge": SmoothHinge(NO_WIDTH),
            "smoothed_hinge": SmoothHinge(float(self.smoothing)),
        }[self.loss]
        if self.multi_class == "crammer_singer" and n_classes > 2:
            loss = CrammerSinger(NO_WIDTH)
            l1_ratio = 0.0
        elif self.multi_class == "crammer_singer":
            # The two classes have the coefficients ±w / 2, so this is half the hinge's objective at twice the weight.
            loss = SmoothHinge(NO_WIDTH)
            l1_ratio = 0.0
            factor = 2.0
        usual = 1e-4 if loss.width == NO_WIDTH and math.isfinite(self.C) else 1e-6
        return loss, l1_ratio, usual if self.tol is None else self.tol, factor

    def _pose(self, targets: Targets, k: int) -> Posed:
        loss, l1_ratio, tol, factor = self._objective(len(targets.classes))
        settings = newton.Settings(l1_ratio, tol, self._iteration_limit())
        if self._count_problems(targets) > 1:
            return Posed(*against_the_rest(targets, k), loss, settings)
        return Posed(targets.labels, factor * targets.weights, loss, settings)


def _margins(coef: Array, *, are_rivals: bool) -> Any:
    lengths = row_lengths(coef)
    if are_rivals and len(coef) > 1:
        lengths = np.array([row_lengths(coef - line).max() for line in coef])
    with np.errstate(divide="ignore", over="ignore"):
        return float(1 / lengths[0]) if len(coef) == 1 else 1 / lengths
