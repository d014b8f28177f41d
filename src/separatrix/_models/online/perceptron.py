"""Rosenblatt's perceptron."""

from sklearn.exceptions import ConvergenceWarning

from separatrix._math.losses import Hinge
from separatrix._models.online.base import OnlineClassifier
from separatrix._models.parameters import RandomState
from separatrix._rows.input.targets import ClassWeight
from separatrix._runtime.warning import warn
from separatrix._solvers.online.criteria import Criterion, OneAgainstRest
from separatrix._solvers.online.stopping import Passes, StoppingRule, until_separated, until_stalled


class Perceptron(OnlineClassifier):
    """The textbook perceptron: each mistake adds its row to the weights, until a pass makes none.

    Once the classes are proved inseparable, it stops when its errors stall, keeps the weights that ended a
    pass with the fewest, and warns. With more than two classes, each is learned against the rest.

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
    tol, n_iter_no_change : float or None and int, default=1e-3 and 5
        On inseparable rows it stops once so many passes have not lowered the share of errors by `tol`.
        With `tol=None` it makes all `max_iter` passes.
    validation_fraction : float, default=0.1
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
        random_state: RandomState = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _criterion(self, n_classes: int) -> Criterion:
        return OneAgainstRest(Hinge(0.0))

    def _stopping_rule(self) -> StoppingRule:
        return until_stalled if self.early_stopping else until_separated

    def _record(self, passes: Passes, *, is_resumed: bool) -> None:
        super()._record(passes, is_resumed=is_resumed)
        self.converged_ = passes.converged
        self.n_mistakes_ = passes.n_mistakes + (self.n_mistakes_ if is_resumed else 0)

    def _conclude(self, passes: Passes) -> None:
        if passes.converged:
            return
        if passes.is_inseparable:
            cause = f"Perceptron kept the best of {passes.n_passes} passes, since the classes are not separable. Use"
        else:
            cause = (
                f"Perceptron still made mistakes after max_iter={self.max_iter} passes, so the classes may not be "
                "separable. Raise max_iter, or use"
            )
        message = f"{cause} LinearSVC or LogisticRegression, which allow for overlap."
        warn(message, ConvergenceWarning)
