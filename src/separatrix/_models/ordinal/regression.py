"""`OrdinalRegression`."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from separatrix._math.cumulative import LINKS, class_log_probabilities
from separatrix._math.label import Label
from separatrix._math.penalty import Penalty
from separatrix._models import parameters as rules
from separatrix._models.base import Classifier
from separatrix._models.inference.design import DesignInfo
from separatrix._models.inference.request import Request
from separatrix._models.inference.results import Summary
from separatrix._models.linear.base import add_offset, finite_scores
from separatrix._models.linear.penalty_weights import PENALTY_WEIGHTS, penalty_weights_of
from separatrix._models.ordinal.order import ordinal_targets, ranking
from separatrix._models.placement import row_by_row
from separatrix._models.separation import separation_error
from separatrix._models.weightless import ONE_CLASS_CERTIFICATE
from separatrix._rows.input.matrices import check_rows
from separatrix._rows.input.targets import ClassWeight, check_offset
from separatrix._rows.linear.scores import two_class_probabilities
from separatrix._rows.ordinal import OrdinalRows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.newton.problem import Solution
from separatrix._solvers.newton.separation import SeparatedError
from separatrix._solvers.ordinal.solve import fit_ordinal

_BLOCK_PROBABILITIES = 2**16  # That many stay in the cache while they are worked out.


class _Training(NamedTuple):
    classes: Array
    has_weight: Array  # For each class. The rows number only those that have.
    class_weights: Array
    rows: OrdinalRows


class OrdinalRegression(Classifier):
    """The cumulative model of ordered classes, fitted to a certified optimum.

    P(y ≤ `classes_[k]`) = F(`thresholds_[k]` - x·`coef_`), so a positive coefficient favours the higher classes.
    It minimises `C Σ weight × log-loss + (1 - l1_ratio) |w|² / 2 + l1_ratio |w|₁`. The thresholds are free.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}, default="logit"
        The distribution function F: proportional odds, ordered probit, or proportional hazards.
    order : list, optional
        The classes from the lowest to the highest. By default y must be an ordered categorical, or numbers.
    C : float, default=1.0
        The weight of the loss against the penalty. `inf` is maximum likelihood.
    l1_ratio : float, default=0.0
        0 is the ridge penalty, 1 the lasso, and between them is the elastic net.
    penalty_weights : array-like of shape (n_features,), or dict from column name to weight, optional
        As in `LogisticRegression`.
    tol : float, default=1e-6
        The largest relative duality gap.
    class_weight : dict, "balanced" or None, default=None
    max_iter : int, default=-1
        The most iterations, or -1 for no limit.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    thresholds_ : ndarray of shape (n_classes - 1,)
    classes_ : ndarray of shape (n_classes,)
        From the lowest to the highest, which is also the order of the columns of `predict_proba`.
    has_offset_ : bool
        Whether it was fitted with an offset, and so needs one to predict.
    certificate_ : Certificate
    n_iter_ : ndarray of shape (1,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "link": rules.one_of(*LINKS),
        "order": rules.Rule("a list of classes", lambda order: np.ndim(order) == 1) | rules.NONE,
        "C": rules.number("(0, inf]"),
        "l1_ratio": rules.number("[0, 1]"),
        "penalty_weights": PENALTY_WEIGHTS,
        "tol": rules.NON_NEGATIVE,
        "class_weight": rules.CLASS_WEIGHT,
        "max_iter": rules.integer(-1),
    }

    certificate_: Certificate

    def __init__(
        self,
        link: str = "logit",
        *,
        order: Sequence[Label] | None = None,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        penalty_weights: ArrayLike | Mapping[str, float] | None = None,
        tol: float = 1e-6,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On classes that have no order.
        return tags

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Self:
        """Find the optimum.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            An integer weight equals repeating the row.
        offset : array-like of shape (n_samples,), optional
            A known term that is added to x·`coef_`.

        Raises
        ------
        ValueError
            If the order of the classes is unknown, or if `C` is infinite and they are separated.
        """
        self._begin_fit()
        training = self._training(check_rows(self, X, reset=True), y, sample_weight, offset, self.order)
        rows = training.rows
        solution = self._solve(rows)
        self.coef_, thresholds = np.split(solution.coef, [rows.n_columns])
        # A class without weight lies between two equal thresholds.
        edges = np.concatenate([[-np.inf], thresholds + rows.centre @ self.coef_, [np.inf]])
        self.thresholds_ = edges[np.cumsum(training.has_weight)[:-1]]
        self.certificate_ = solution.certificate
        self.n_iter_ = np.array([solution.n_iter], np.int32)
        self.has_offset_ = offset is not None
        self.classes_ = training.classes
        self._warn_unless_converged(solution.certificate, solution.n_iter)
        return self

    def _training(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        order: Sequence[Label] | None,
    ) -> _Training:
        n_rows = X.shape[0]
        targets = ordinal_targets(self, y, n_rows, sample_weight, self.class_weight)
        ranked = ranking(targets.classes, y, order)
        has_weight = targets.has_weight()[ranked]
        ranks = (np.cumsum(has_weight) - 1)[np.argsort(ranked)]
        offsets = None if offset is None else check_offset(offset, (1, n_rows))[0]
        rows = OrdinalRows(X, ranks[targets.labels], targets.weights, offsets)
        return _Training(targets.classes[ranked], has_weight, targets.class_weights[ranked][has_weight], rows)

    def _penalty(self) -> Penalty:
        return Penalty.of(self.C, self.l1_ratio, penalty_weights_of(self))

    def _solve(self, rows: OrdinalRows) -> Solution:
        name = type(self).__name__
        if not rows.n_thresholds:
            return Solution(np.zeros(rows.n_columns), ONE_CLASS_CERTIFICATE, 0)
        max_iter = None if self.max_iter == -1 else self.max_iter
        try:
            return fit_ordinal(rows, LINKS[self.link], self.C, self._penalty(), self.tol, max_iter)
        except SeparatedError as error:
            penalise = "Use a finite C" if np.inf == self.C else "Give those columns a penalty weight above 0"
            raise separation_error(self, error.columns, f"{penalise}, or leave those columns out.") from None
        except NotFiniteError:
            raise ValueError(
                f"{name}'s objective is not finite. X, the offsets or the weights hold values so large that they "
                "overflow. Scale them down."
            ) from None

    def summary(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        cov: str | None = None,
        groups: ArrayLike | None = None,
        level: float = 0.95,
        *,
        weights: str | None = None,
        offset: ArrayLike | None = None,
        intervals: str = "wald",
    ) -> Summary:
        """Standard errors, tests, intervals, marginal effects and measures of fit.

        The parameters are those of `LogisticRegression.summary`. The thresholds follow the coefficients.
        """
        return self._summary(X, y, sample_weight, offset, Request(cov, groups, level, intervals, None, weights).like(X))

    def _summary(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None,
        request: Request,
        design: DesignInfo | None = None,
        trials: ArrayLike | None = None,
    ) -> Summary:
        from separatrix._models.inference.ordinal import summarise_ordinal  # Only a summary needs its imports.

        if trials is not None:
            raise ValueError("Ordered classes have no trials.")
        if request.reference is not None and len(self.classes_) > 2:
            raise ValueError("More than two ordered classes have no reference class.")
        return summarise_ordinal(self, X, y, sample_weight, offset, request, design)

    @row_by_row
    def predict(self, X: Matrix, offset: ArrayLike | None = None) -> Array:
        """The likeliest class of each row. The parameters are those of `predict_proba`."""
        return self._best_classes(self._log_probabilities(X, offset))

    @row_by_row
    def predict_proba(self, X: Matrix, offset: ArrayLike | None = None) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        offset : array-like of shape (n_samples,), optional
            A known term that is added to x·`coef_`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        logs = self._log_probabilities(X, offset)
        return np.exp(logs, out=logs).T

    @row_by_row
    def predict_log_proba(self, X: Matrix, offset: ArrayLike | None = None) -> Array:
        """The logarithm of `predict_proba`, accurate where that rounds to 0 or 1."""
        return self._log_probabilities(X, offset).T

    def _log_probabilities(self, X: Matrix, offset: ArrayLike | None) -> Array:
        """A line for each class."""
        X = self._rows_to_predict(X, finite=False, csc=True)
        if np.shape(self.coef_) != X.shape[1:]:
            raise ValueError(f"coef_ has shape {np.shape(self.coef_)}, but X has {X.shape[1]} columns.")
        scores = finite_scores(self, X, np.asarray(self.coef_, np.float64)[None], np.zeros(1))
        add_offset(self, scores, offset)
        thresholds = np.asarray(self.thresholds_, np.float64)[:, None]
        logs = np.empty((len(thresholds) + 1, X.shape[0]))
        length = max(1, _BLOCK_PROBABILITIES // len(logs))
        for first in range(0, X.shape[0], length):
            ends = thresholds - scores[:, first : first + length]
            above, below = two_class_probabilities(LINKS[self.link], ends.ravel(), log=True).reshape(2, *ends.shape)
            logs[:, first : first + length] = class_log_probabilities(below, above)
        logs[np.append(-np.inf, thresholds) == np.append(thresholds, np.inf)] = -np.inf  # Classes without weight.
        return logs
