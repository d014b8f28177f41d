"""Two-class regression with any distribution function as its link."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from separatrix._math.links import ArrayLoss, Cauchit, Distribution
from separatrix._math.losses import ComplementaryLogLog, Logistic, Loss, Probit
from separatrix._models import parameters as rules
from separatrix._models.linear.likelihood import LikelihoodClassifier
from separatrix._models.linear.weightless import NEVER
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight
from separatrix._rows.linear.scores import two_class_probabilities
from separatrix._runtime.arrays import Array

LINKS = {"logit": Logistic(), "probit": Probit(), "cloglog": ComplementaryLogLog(), "cauchit": Cauchit()}

_DISTRIBUTION = rules.Rule(
    "a frozen continuous distribution of scipy.stats",
    lambda link: all(hasattr(link, name) for name in ("logcdf", "logsf", "logpdf", "ppf")),
)


class _TwoClassRegression(LikelihoodClassifier):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @property
    def penalty(self) -> str:
        """The name of the penalty that `l1_ratio` chooses. `SelectFromModel` knows a lasso by it."""
        return {0.0: "l2", 1.0: "l1"}.get(self.l1_ratio, "elasticnet")

    def _link(self) -> Loss:
        raise NotImplementedError

    def _loss(self, n_classes: int) -> Loss:
        if n_classes > 2:
            name = type(self).__name__
            raise ValueError(
                f"Only binary classification is supported by {name}, but y has {n_classes} classes. "
                f"Use sklearn.multiclass.OneVsRestClassifier({name}()), or LogisticRegression."
            )
        return self._link()

    def _probabilities(self, scores: Array, *, log: bool) -> Array:
        link = self._link()
        if not isinstance(link, ArrayLoss):
            return two_class_probabilities(link, scores[0], log=log)
        with np.errstate(all="ignore"):
            logs = np.array(link.logs(scores[0])[1::-1])
        return logs if log else np.exp(logs)

    def _threshold(self) -> float:
        link = self._link()
        return link.quantile(0.5) if hasattr(link, "quantile") else 0.0

    def _decisions(self, X: MatrixLike, offset: ArrayLike | None) -> Array:
        scores = self._scores(X, offset)
        return np.diff(self._probabilities(scores, log=True), axis=0) if self._threshold() else scores


class ProbitRegression(_TwoClassRegression):
    """Probit regression: P(y = classes_[1]) = Φ(x·w + b), fitted to a certified optimum.

    The parameters and attributes are those of `BinaryRegression`, less `link`.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
        warm_start: bool = False,
        penalty_weights: ArrayLike | Mapping[str, float] | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _link(self) -> Loss:
        return Probit()


class BinaryRegression(_TwoClassRegression):
    """Regression with P(y = classes_[1]) = F(x·w + b), for any distribution function F.

    Where the median of F is not 0, `decision_function` gives the log-odds, so that its sign is the class.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog", "cauchit"} or frozen scipy.stats distribution, default="logit"
        The first three give convex problems and a duality gap. The others end at a stationary point.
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
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features)
    intercept_ : ndarray of shape (1,)
    certificate_ : Certificate
    n_iter_ : ndarray of shape (1,)
    has_offset_ : bool
        Whether it was fitted with an offset. If so, it needs one to predict.
    classes_ : ndarray of shape (2,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **LikelihoodClassifier._rules,
        "link": rules.one_of(*LINKS) | _DISTRIBUTION,
    }

    _certain_score = -NEVER  # A link may have tails as heavy as Cauchy's.

    link: Any

    def __init__(
        self,
        link: Any = "logit",
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        tol: float = 1e-6,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
        warm_start: bool = False,
        penalty_weights: ArrayLike | Mapping[str, float] | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep_parameters(locals())

    def _link(self) -> Loss:
        return LINKS[self.link] if isinstance(self.link, str) else Distribution(self.link)
