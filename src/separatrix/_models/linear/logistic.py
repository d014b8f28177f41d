"""Logistic and softmax regression."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import ClassVar

from numpy.typing import ArrayLike

from separatrix._math.losses import Loss, logistic_loss
from separatrix._models import parameters as rules
from separatrix._models.linear.likelihood import LikelihoodClassifier
from separatrix._models.linear.named_penalty import N_JOBS, PENALTY, UNNAMED, named_l1_ratio, warn_of_override
from separatrix._models.parameters import RandomState
from separatrix._models.separation import dependence_error
from separatrix._rows.inference.protocol import InferenceRows
from separatrix._rows.input.targets import ClassWeight
from separatrix._rows.training import Columns
from separatrix._solvers import inference, newton
from separatrix._solvers.errors import NearlyDependentError

_DEFAULT_L1_RATIO = 0.0


class LogisticRegression(LikelihoodClassifier):
    """Logistic regression, or softmax regression for more than two classes, fitted to a certified optimum.

    It minimises `C Σ weight × log-loss + (1 - l1_ratio) |w|² / 2 + l1_ratio |w|₁`. The intercept is free.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The penalty by name. It overrides `l1_ratio`, unless it is "elasticnet". None is `C=inf`.
    C : float, default=1.0
        The weight of the loss against the penalty. `inf` is maximum likelihood.
    l1_ratio : float, default=0.0
        0 is the ridge penalty, 1 the lasso, and between them is the elastic net.
    penalty_weights : array-like of shape (n_features,), or dict from column name to weight, optional
        Each column's penalty is multiplied by its weight, and 0 leaves the column unpenalised. A column that a dict
        leaves out has the weight 1.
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
    verbose : int, default=0
        If not 0, print the routes that the fit took, and its gap.
    dual, intercept_scaling, random_state, solver, n_jobs
        Accepted as in scikit-learn. They do not change the answer.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    certificate_ : Certificate
    n_iter_ : ndarray of shape (1,)
    has_offset_ : bool
        Whether it was fitted with an offset. If so, it needs one to predict.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **LikelihoodClassifier._rules,
        "penalty": PENALTY,
        "l1_ratio": LikelihoodClassifier._rules["l1_ratio"] | rules.NONE,
        "n_jobs": N_JOBS,
        "firth": rules.BOOLEAN,
        "solver": rules.one_of("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"),
    }

    penalty: str | None

    def __init__(
        self,
        penalty: str | None = UNNAMED,
        *,
        C: float = 1.0,
        l1_ratio: float | None = _DEFAULT_L1_RATIO,
        dual: bool = False,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        random_state: RandomState = None,
        solver: str = "lbfgs",
        max_iter: int = -1,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        firth: bool = False,
        penalty_weights: ArrayLike | Mapping[str, float] | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        C, l1_ratio = self._C_and_l1_ratio()
        # By identity, so that penalty="l1" is quiet alone and warns beside an explicit l1_ratio=0.
        if self.l1_ratio is not _DEFAULT_L1_RATIO and self.l1_ratio not in (None, l1_ratio):
            warn_of_override(self.penalty, "l1_ratio", self.l1_ratio)
        if self.C not in (1, C):
            warn_of_override(self.penalty, "C", self.C)

    def _C_and_l1_ratio(self) -> tuple[float, float]:
        named = named_l1_ratio(self.penalty)
        return math.inf if self.penalty is None else self.C, (self.l1_ratio or 0.0) if named is None else named

    def _loss(self, n_classes: int) -> Loss:
        return logistic_loss(n_classes)

    def _solve(self, rows: InferenceRows, loss: Loss, columns: Columns) -> newton.Solution:
        if not self.firth:
            return super()._solve(rows, loss, columns)
        if self._penalty():
            raise ValueError(f"Firth's penalty takes the place of the ridge, so it needs C=inf, not C={self.C}.")
        try:
            return inference.fit_firth(inference.Likelihood(rows, loss), self.tol, self._iteration_limit())
        except NearlyDependentError as error:
            raise dependence_error([f"column {j}" for j in error.columns], "Firth's penalty") from None
