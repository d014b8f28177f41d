"""What every estimator shares, and what every classifier does."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from separatrix._models.parameters import DEVICE, Rule, check_parameters
from separatrix._rows.input.matrices import MatrixLike, check_rows
from separatrix._rows.input.targets import GivenClasses
from separatrix._rows.linear.scores import winners
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.parallel import parallel_map
from separatrix._runtime.warning import warn
from separatrix._solvers.certificate import Certificate

_BLOCK_SCORES = 2**17  # So many stay in the cache.
_MANY_CLASSES = 8
_FEWEST_BLOCKS = 8
_SMALLEST_BLOCK = 64  # Rows.


class Estimator(BaseEstimator):
    """A fitted model predicts from its parameters and public attributes alone.

    Those are what a model file holds. Anything private is derived from them on first use.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {}
    _fitted_mark: ClassVar[str] = "certificate_"  # The attribute that `fit` sets last.

    device = "cpu"  # A parameter of the models that can run on a GPU.

    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_mark in vars(self)

    def _keep_parameters(self, arguments: Mapping[str, Any]) -> None:
        """Store each of the constructor's `locals()` under its own name, as scikit-learn requires."""
        self.__dict__.update({name: value for name, value in arguments.items() if value is not self})

    def _check_parameters(self) -> None:
        check_parameters(self, {**self._rules, "device": DEVICE})

    def _begin_fit(self) -> None:
        """Check the parameters. Until `fit` sets `_fitted_mark` again, the model counts as not fitted."""
        self._check_parameters()
        self.__dict__.pop(self._fitted_mark, None)

    def _rows_to_predict(self, X: MatrixLike, *, finite: bool = True, csc: bool = False) -> Matrix:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return check_rows(self, X, reset=False, finite=finite, csc=csc)

    def _no_answers(self, method: str, no_rows: Matrix) -> Array:
        """Check the columns of a table without rows, and give the method's result for it: a type and a width."""
        check_is_fitted(self)
        validate_data(self, no_rows, reset=False, skip_check_array=True)
        nameless = copy.copy(self)
        nameless.__dict__.pop("feature_names_in_", None)
        row = np.full((1, self.n_features_in_), np.nan if self.__sklearn_tags__().input_tags.allow_nan else 0.0)
        return np.asarray(getattr(nameless, method)(row))[:0]

    def _warn_unless_converged(self, certificate: Certificate, n_iter: int) -> None:
        """For a model with a `max_iter`, in which -1 is no limit."""
        if certificate.converged:
            return
        hit_max_iter = 0 <= self.max_iter <= n_iter
        cause = "reached max_iter" if hit_max_iter else "was stopped by rounding error"
        state = (
            "before it found a stationary point"
            if math.isnan(certificate.gap)
            else f"at a relative duality gap of {certificate.gap:.1e}"
        )
        cure = "Raise max_iter." if hit_max_iter else "Raise tol or lower C."
        warn(f"{type(self).__name__} {cause} {state}. {cure}", ConvergenceWarning)


class Classifier(ClassifierMixin, Estimator):
    _fitted_mark = "classes_"

    classes_: Array

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows, by weight, whose class is predicted rightly."""
        return open_rows(X).accuracy(self, y, sample_weight)

    def _restore_classes(self, given: GivenClasses | None) -> None:
        """After a fit to the classes that have weight, give the others their places in the attributes."""
        if given is not None and self._can_hold(given.classes):
            self._widen(given.has_weight)
            self.classes_ = given.classes

    def _can_hold(self, classes: Array) -> bool:
        return len(classes) <= 2 or bool(self.__sklearn_tags__().classifier_tags.multi_class)

    def _set_one_class(self) -> None:
        """Take the attributes of a fit to a single class."""
        raise NotImplementedError

    def _widen(self, has_weight: Array) -> None:
        """Turn the attributes of a fit to the classes that have weight into those for all the classes."""
        raise NotImplementedError

    def _classes_by_score(self, X: MatrixLike, score: Callable[[Any], Array]) -> Array:
        """With many classes, scoring a block of rows at a time keeps the scores in the cache."""
        count = len(self.__dict__.get("classes_", ()))
        if (
            count < _MANY_CLASSES
            or type(X) is not np.ndarray
            or X.ndim != 2
            or len(X) * count < _FEWEST_BLOCKS * _BLOCK_SCORES
        ):
            return self._best_classes(score(X))
        size = max(_SMALLEST_BLOCK, _BLOCK_SCORES // count)
        blocks = parallel_map(lambda first: winners(score(X[first : first + size])), range(0, len(X), size))
        return np.asarray(self.classes_).take(np.concatenate(blocks))

    def _best_classes(self, scores: Array) -> Array:
        return np.asarray(self.classes_).take(winners(scores), mode="clip")  # The default mode checks, slowly.
