"""The fit of every model that maximises a penalised likelihood."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.losses import Loss
from separatrix._models import parameters as rules
from separatrix._models.linear.base import LogisticProbabilities, check_offset
from separatrix._models.linear.fitting import CertifiedLinearClassifier
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.storage import training_storage
from separatrix._runtime.arrays import Array
from separatrix._solvers.newton.engine import minimise


class LikelihoodClassifier(LogisticProbabilities, CertifiedLinearClassifier):
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        **CertifiedLinearClassifier._rules,
        "l1_ratio": rules.number("[0, 1]"),
        "tol": rules.NON_NEGATIVE,
        "warm_start": rules.BOOLEAN,
    }

    l1_ratio: float
    tol: float
    warm_start: bool

    def _loss(self, n_classes: int) -> Loss:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None) -> Self:
        """Find the optimum.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            An integer weight equals repeating the row.
        offset : array-like of shape (n_samples,), or (n_samples, n_classes) for more than two, optional
            A known term in each row's scores.

        Raises
        ------
        ValueError
            If `C` is infinite and the classes are separated.
        """
        X, targets = self._training_set(X, y, sample_weight)
        n_classes = len(targets.classes)
        loss, n_scores = self._loss(n_classes), 1 if n_classes == 2 else n_classes
        offsets = None if offset is None else check_offset(offset, (n_scores, X.shape[0]))
        with self._explaining_failure(X):
            rows = LocalRows(
                training_storage(X), targets.labels, targets.weights, has_intercept=self.fit_intercept, offsets=offsets
            )
            solution = minimise(
                rows,
                loss,
                C=self.C,
                l1_ratio=self.l1_ratio,
                tol=self.tol,
                max_iter=self._iteration_limit(),
                start=self._last_coefficients((n_scores, X.shape[1])),
            )
        self.n_iter_ = np.array([solution.n_iter], np.int32)
        self._publish(solution.coef, solution.certificate, targets.classes)
        if n_scores > 1:
            self.intercept_ -= self.intercept_.mean()
        self._warn_unless_converged(solution.certificate, hit_max_iter=0 <= self.max_iter <= solution.n_iter)
        return self

    def _last_coefficients(self, shape: tuple[int, int]) -> Array | None:
        if not self.warm_start or np.shape(getattr(self, "coef_", ())) != shape:
            return None
        return np.column_stack([self.coef_, self.intercept_ * self.fit_intercept]).astype(np.float64)
