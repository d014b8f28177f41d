"""What the estimators of the Newton engine share in `fit`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from separatrix._models import parameters as rules
from separatrix._models.linear.base import LinearClassifier
from separatrix._models.validation import Targets, check_rows, check_targets, require_finite
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.hinge import InseparableError
from separatrix._solvers.newton.problem import NotFiniteError
from separatrix._solvers.newton.separation import SeparatedError

_MOST_NAMES = 10


class CertifiedLinearClassifier(LinearClassifier):
    _rules: ClassVar[Mapping[str, rules.Rule]] = {
        "C": rules.number("(0, inf]"),
        "fit_intercept": rules.BOOLEAN,
        "class_weight": rules.CLASS_WEIGHT,
        "max_iter": rules.integer(-1),
    }

    C: float
    fit_intercept: bool
    class_weight: Any
    max_iter: int
    certificate_: Certificate

    def _training_set(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> tuple[Matrix, Targets]:
        """The engine notices NaN and infinity in the rows that it reads, so only the others need a look."""
        self._begin_fit()
        X = check_rows(self, X, reset=True, finite=False)
        targets = check_targets(self, y, X.shape[0], sample_weight, self.class_weight)
        if not targets.weights.all():
            require_finite(self, X)
        return X, targets

    def _iteration_limit(self) -> int | None:
        return None if self.max_iter == -1 else self.max_iter

    @contextmanager
    def _explaining_failure(self, X: Matrix) -> Iterator[None]:
        try:
            yield
        except NotFiniteError:
            require_finite(self, X)
            raise ValueError(
                f"{type(self).__name__}'s objective is not finite. X, the offsets or the weights hold values so "
                "large that they overflow, or the link gives some row no chance at all. Scale them down."
            ) from None
        except SeparatedError as error:
            raise ValueError(
                f"The classes are separated by {self._name_columns(error.columns)}, so the likelihood has no "
                "maximum: the coefficients would grow without end. Use a finite C, or LogisticRegression with "
                "firth=True, or leave those columns out."
            ) from None
        except InseparableError:
            raise ValueError(
                "The classes are not linearly separable, so there is no hard margin. Use a finite C."
            ) from None

    def _name_columns(self, columns: Array) -> str:
        names = getattr(self, "feature_names_in_", None)
        shown = ", ".join(str(j) if names is None else repr(str(names[j])) for j in columns[:_MOST_NAMES])
        more = f" and {len(columns) - _MOST_NAMES} more" if len(columns) > _MOST_NAMES else ""
        return f"column{'s' if len(columns) > 1 else ''} {shown}{more}"

    def _publish(self, coef: Array, certificate: Certificate, classes: Array) -> None:
        self.coef_, self.intercept_ = coef[:, :-1].copy(), coef[:, -1].copy()
        self.certificate_, self.classes_ = certificate, classes
