"""Logistic and softmax regression."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from separatrix._math.losses import Loss
from separatrix._models import parameters as rules
from separatrix._models.linear.likelihood import LikelihoodClassifier
from separatrix._rows.inference.protocol import InferenceRows
from separatrix._solvers.inference.likelihood import Likelihood
from separatrix._solvers.inference.search import fit_firth
from separatrix._solvers.newton.problem import Solution


class LogisticRegression(LikelihoodClassifier):
    """Logistic regression, or softmax regression for more than two classes, fitted to a certified optimum.

    It minimises `C Σ weight × log-loss + (1 - l1_ratio) |w|² / 2 + l1_ratio |w|₁`. The intercept is free.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss against the penalty. `inf` is maximum likelihood.
    l1_ratio : float, default=0.0
        0 is the ridge penalty, 1 the lasso, and between them is the elastic net.
    tol : float, default=1e-6
        The largest relative duality gap.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
    max_iter : int, default=-1
        The most iterations, or -1 for no limit.
    warm_start : bool, default=False
        Whether to start from the last fit's coefficients.
    firth : bool, default=False
        Whether to add Firth's penalty, which keeps the estimates finite when the classes are separated. It
        needs `C=inf`, and ends at a stationary point.
    dual, intercept_scaling, random_state, solver, verbose
        Accepted as in scikit-learn. They do not change the answer.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    certificate_ : Certificate
    n_iter_ : ndarray of shape (1,)
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **LikelihoodClassifier._rules,
        "firth": rules.BOOLEAN,
        "solver": rules.one_of("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"),
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = -1,
        verbose: int = 0,
        warm_start: bool = False,
        firth: bool = False,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _solve(self, rows: InferenceRows, loss: Loss) -> Solution:
        if not self.firth:
            return super()._solve(rows, loss)
        if math.isfinite(self.C):
            raise ValueError(f"Firth's penalty takes the place of the ridge, so it needs C=inf, not C={self.C}.")
        return fit_firth(Likelihood(rows, loss), self.tol, self._iteration_limit())
