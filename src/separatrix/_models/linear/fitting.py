"""What the estimators of the Newton engine share in `fit`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from separatrix._math.losses import Loss
from separatrix._models import parameters as rules
from separatrix._models.linear.base import LinearClassifier, LinearModel
from separatrix._models.linear.weightless import widened_coefficients
from separatrix._models.separation import separation_error
from separatrix._models.weightless import CERTAIN_LOG_ODDS, ONE_CLASS_CERTIFICATE
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.open import open_rows
from separatrix._rows.training import TrainingSet
from separatrix._runtime.arrays import Array
from separatrix._solvers import newton
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.errors import InseparableError, NotFiniteError


class Posed(NamedTuple):
    """One of the problems whose solutions are stacked to make a model, for any C."""

    labels: Array
    weights: Array
    loss: Loss
    settings: newton.Settings


class CertifiedLinearModel(LinearModel):
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "C": rules.number("(0, inf]"),
        "fit_intercept": rules.BOOLEAN,
        "max_iter": rules.integer(-1),
    }

    C: float
    fit_intercept: bool
    max_iter: int
    certificate_: Certificate

    def _iteration_limit(self) -> int | None:
        return None if self.max_iter == -1 else self.max_iter

    @contextmanager
    def _explaining_failure(self, unchecked: TrainingSet | None = None) -> Iterator[None]:
        try:
            yield
        except NotFiniteError:
            if unchecked is not None:
                unchecked.require_finite()
            raise ValueError(
                f"{type(self).__name__}'s objective is not finite. X, the offsets or the weights hold values so "
                "large that their squares overflow, or the link gives some row no chance at all."
            ) from None
        except newton.SeparatedError as error:
            remedy = "Use a finite C, or LogisticRegression with firth=True, or leave those columns out."
            if getattr(self, "penalty_weights", None) is not None:
                remedy = "Give those columns a penalty weight above 0, with a finite C, or leave them out."
            raise separation_error(self, error.columns, remedy) from None
        except InseparableError:
            raise ValueError(
                "The classes are not linearly separable, so there is no hard margin. Use a finite C."
            ) from None

    def _print_routes(self, solutions: Sequence[newton.Solution]) -> None:
        for solution in solutions if getattr(self, "verbose", 0) else ():
            print(f"{type(self).__name__}: {solution.describe()}")


class CertifiedLinearClassifier(LinearClassifier, CertifiedLinearModel):
    _rules: ClassVar[Mapping[str, rules.Rule]] = {**CertifiedLinearModel._rules, "class_weight": rules.CLASS_WEIGHT}
    _certain_score: ClassVar[float] = CERTAIN_LOG_ODDS  # That of a model of two classes of which only one has weight.

    class_weight: Any

    def _training_set(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        offset: ArrayLike | None = None,
        *,
        skips_empty: bool = False,
    ) -> TrainingSet:
        self._begin_fit()
        return open_rows(X, self.device).training_set(self, y, sample_weight, offset, skips_empty=skips_empty)

    @property
    def _scores_are_rivals(self) -> bool:
        return True

    def _set_one_class(self) -> None:
        self.coef_ = np.zeros((1, self.n_features_in_))
        self.intercept_ = np.zeros(1)
        self.certificate_ = ONE_CLASS_CERTIFICATE
        self.n_iter_: Any = np.zeros(1, np.int32)
        self.__dict__.pop("has_offset_", None)

    def _widen(self, has_weight: Array) -> None:
        fitted = np.column_stack(self._coefficients())
        coef = widened_coefficients(fitted, has_weight, are_rivals=self._scores_are_rivals, certain=self._certain_score)
        self.coef_ = coef[:, :-1].copy()
        self.intercept_ = coef[:, -1].copy()

    def _conclude(self, solution: newton.Solution, classes: Array, *, has_offset: bool) -> None:
        """Publish a likelihood's solution."""
        self._print_routes([solution])
        self.n_iter_ = np.array([solution.n_iter], np.int32)
        self.has_offset_ = has_offset
        self._publish(solution.coef, solution.certificate, classes)
        if len(classes) > 2:
            self.intercept_ -= self.intercept_.mean()

    def _publish(self, coef: Array, certificate: Certificate, classes: Array) -> None:
        self.coef_ = coef[:, :-1].copy()
        self.intercept_ = coef[:, -1].copy()
        self.certificate_ = certificate
        self.classes_ = classes
