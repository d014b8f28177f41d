"""Rosenblatt's perceptron."""

import warnings
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from separatrix._math.losses import Hinge
from separatrix._models.online.base import OnlineClassifier
from separatrix._rows.online.criteria import Criterion, OneAgainstRest
from separatrix._solvers.online import Driver, Outcome, until_separated, until_stalled


class Perceptron(OnlineClassifier):
    """The textbook perceptron: each mistake adds its row to the weights, until a pass makes none.

    If the classes cannot be separated it stops at `max_iter`, keeps the weights that ended a pass with
    the fewest errors, and warns. With more than two classes, each is learned against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
    alpha, l1_ratio : float, default=1e-4 and 0.15
        The strength of the penalty, and the L1 share of "elasticnet".
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most passes over the rows.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new order.
    eta0 : float, default=1.0
        The size of a step.
    random_state : int, RandomState or None, default=0
    early_stopping : bool, default=False
        Whether to hold out `validation_fraction` of the rows, and to stop once `n_iter_no_change` passes
        have not raised the accuracy on them by `tol`.
    tol, validation_fraction, n_iter_no_change
        Have an effect only with `early_stopping`.
    class_weight : dict or "balanced", optional
    warm_start : bool, default=False
        Whether `fit` starts from the last weights.
    verbose, n_jobs
        Have no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    converged_ : bool
        Whether the weights separate the training rows. After `partial_fit`, whether the batch brought no
        mistake; with `early_stopping`, whether that stopped the fit.
    n_mistakes_ : int
        The number of updates, over all passes and classes.
    n_iter_ : int
        The number of passes.
    t_ : float
        One more than the number of rows visited.
    """

    n_mistakes_: int

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _criterion(self, n_classes: int) -> Criterion:
        return OneAgainstRest(Hinge(0.0))

    def _driver(self) -> Driver:
        return until_stalled if self.early_stopping else until_separated

    def _publish(self, outcome: Outcome, is_averaged: bool, *, is_resumed: bool) -> None:
        super()._publish(outcome, is_averaged, is_resumed=is_resumed)
        self.converged_ = outcome.converged
        self.n_mistakes_ = outcome.n_mistakes + (self.n_mistakes_ if is_resumed else 0)

    def _conclude(self, outcome: Outcome) -> None:
        if not outcome.converged:
            warnings.warn(
                f"Perceptron still made mistakes after max_iter={self.max_iter} passes, so the classes may not be "
                "separable. Raise max_iter, or use LinearSVC or LogisticRegression, which allow for overlap.",
                ConvergenceWarning,
                stacklevel=3,
            )
