"""Linear classifiers by stochastic gradient descent."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from separatrix._math.losses import SQUARED_HINGE, Hinge, Logistic, Loss, Probit, SmoothHinge, Softmax
from separatrix._models.linear.weightless import NEVER
from separatrix._models.online.base import OnlineClassifier
from separatrix._models.parameters import BOOLEAN, NON_NEGATIVE, POSITIVE, RandomState, Rule, integer, number, one_of
from separatrix._models.placement import row_by_row
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight
from separatrix._rows.linear.scores import softmax, two_class_probabilities, winners
from separatrix._runtime.arrays import Array
from separatrix._runtime.warning import warn
from separatrix._solvers.online import loop
from separatrix._solvers.online.criteria import AllAtOnce, BothSides, Criterion, OneAgainstRest
from separatrix._solvers.online.stopping import Passes, StoppingRule, until_stalled

LOSSES: dict[str, Callable[[Any], Loss]] = {
    "hinge": lambda model: Hinge(1.0),
    "log_loss": lambda model: Logistic(),
    "softmax": lambda model: Logistic(),  # Which it is for two classes.
    "probit": lambda model: Probit(),
    "squared_hinge": lambda model: SQUARED_HINGE,
    "smoothed_hinge": lambda model: SmoothHinge(float(model.smoothing), 1.0),
    "modified_huber": lambda model: SmoothHinge(0.5, 4.0),
    "perceptron": lambda model: Hinge(0.0),
    "squared_error": lambda model: BothSides(SmoothHinge(1.0, math.inf), 0.0),
    "huber": lambda model: BothSides(SmoothHinge(1.0, float(model.epsilon)), 0.0),
    "epsilon_insensitive": lambda model: BothSides(Hinge(1.0), float(model.epsilon)),
    "squared_epsilon_insensitive": lambda model: BothSides(SQUARED_HINGE, float(model.epsilon)),
}
_SCHEDULES = {
    "optimal": loop.OPTIMAL,
    "constant": loop.CONSTANT,
    "adaptive": loop.CONSTANT,
    "invscaling": loop.INVERSE_SCALING,
    "pa1": loop.PASSIVE_AGGRESSIVE_1,
    "pa2": loop.PASSIVE_AGGRESSIVE_2,
}


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "softmax", "probit", "modified_huber"):
        raise AttributeError(f"Probability estimates are not available for loss={model.loss!r}.")
    return True


class SGDClassifier(OnlineClassifier):
    """A linear classifier that minimises the mean loss plus a penalty, by one step for each row.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "squared_hinge", "smoothed_hinge", "modified_huber", "perceptron", "log_loss", "probit" or
        "softmax"; or, on targets of ±1, "squared_error", "huber", "epsilon_insensitive" or
        "squared_epsilon_insensitive". All but "softmax" learn each class against the rest.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
    alpha, l1_ratio : float, default=1e-4 and 0.15
        The strength of the penalty, and the L1 share of "elasticnet".
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most passes over the rows.
    tol : float or None, default=1e-3
        Stop once `n_iter_no_change` passes have not lowered the objective by this much.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new order.
    epsilon, smoothing : float, default=0.1 and 0.5
        The widths in the Huber and ε-insensitive losses, and in the smoothed hinge.
    random_state : int or RandomState, optional
    learning_rate : {"optimal", "constant", "invscaling", "adaptive", "pa1", "pa2"}, default="optimal"
        The rate at step t: 1 / (alpha (t + t₀)); `eta0`; `eta0 / t**power_t`; `eta0`, divided by 5 at each
        stall; or that of the passive-aggressive algorithms, with aggressiveness `eta0`.
    eta0, power_t : float, default=0.01 and 0.5
    early_stopping : bool, default=False
        Whether `tol` applies to the accuracy on a held-out `validation_fraction` of the rows instead.
    validation_fraction : float, default=0.1
    n_iter_no_change : int, default=5
    class_weight : dict or "balanced", optional
    warm_start : bool, default=False
        Whether `fit` starts from the last weights.
    average : bool or int, default=False
        Whether the model is the average of the weights over all steps, or over those from this one on.
    verbose, n_jobs
        Have no effect.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    last_coef_, last_intercept_ : ndarray
        With `average`, the latest weights, from which `partial_fit` carries on.
    n_iter_ : int
        The number of passes.
    t_ : float
        The number of the next step.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **OnlineClassifier._rules,
        "loss": one_of(*LOSSES),
        "epsilon": NON_NEGATIVE,
        "smoothing": POSITIVE,
        "learning_rate": one_of(*_SCHEDULES),
        "eta0": NON_NEGATIVE,
        "power_t": number("(-inf, inf)"),
        "average": BOOLEAN | integer(0),
    }

    loss: str
    learning_rate: str
    power_t: float
    average: int

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        smoothing: float = 0.5,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        average: int = False,
    ) -> None:
        self._keep_parameters(locals())

    @available_if(_has_probabilities)
    @row_by_row
    def predict_proba(self, X: MatrixLike) -> Array:
        """The probability of each class. Those learned against the rest are scaled to sum to 1."""
        return self._probabilities(X, log=False)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`, accurate where that rounds to 0 or 1."""
        return self._probabilities(X, log=True)

    def _probabilities(self, X: MatrixLike, *, log: bool) -> Array:
        scores = self._scores(X)
        best = winners(scores)
        if self.loss == "modified_huber":
            with np.errstate(divide="ignore"):
                logs = np.log1p(np.clip(np.vstack([-scores, scores]) if len(scores) == 1 else scores, -1, 1))
            logs[:, (logs == -np.inf).all(axis=0)] = np.where(self._coefficients()[1] > NEVER, 0, -np.inf)[:, None]
        elif len(scores) == 1:
            return two_class_probabilities(LOSSES[self.loss](self), scores[0], log=log).T
        elif self.loss == "softmax":
            logs = scores
        else:
            logs = two_class_probabilities(LOSSES[self.loss](self), scores.ravel(), log=True)[1].reshape(scores.shape)
        result = softmax(logs, log=log)
        tied = np.flatnonzero(winners(result) != best)  # Saturated classes tie, so raise the winner by a hair.
        result[best[tied], tied] = np.nextafter(result[:, tied].max(axis=0), np.inf)
        return result.T

    def _criterion(self, n_classes: int) -> Criterion:
        is_joint = self.loss == "softmax" and n_classes > 2
        return AllAtOnce(Softmax()) if is_joint else OneAgainstRest(LOSSES[self.loss](self))

    def _rule(self) -> loop.StepRule:
        rule = super()._rule()
        schedule = _SCHEDULES[self.learning_rate]
        needed = "alpha" if schedule == loop.OPTIMAL else "eta0"
        if getattr(self, needed) == 0:
            raise ValueError(f"{needed} must be above 0 with learning_rate={self.learning_rate!r}.")
        if schedule >= loop.PASSIVE_AGGRESSIVE_1 and self.loss != "hinge":
            raise ValueError(f"learning_rate={self.learning_rate!r} works only with loss='hinge'.")
        return rule._replace(
            schedule=schedule,
            rate=rule.alpha**-0.25 if schedule == loop.OPTIMAL else rule.rate,
            power=float(self.power_t),
            average_from=float(self.average or math.inf),
        )

    def _stopping_rule(self) -> StoppingRule:
        return until_stalled

    def _conclude(self, passes: Passes) -> None:
        if self.tol is not None and not passes.converged:
            message = f"SGDClassifier was still improving after max_iter={self.max_iter} passes. Raise max_iter."
            warn(message, ConvergenceWarning)
