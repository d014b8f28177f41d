"""What every estimator shares, and what every classifier does."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from separatrix._models.parameters import DEVICE, Rule, check_parameters
from separatrix._models.validation import check_rows
from separatrix._rows.linear.scores import winners
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import is_dask
from separatrix._runtime.devices import to_host
from separatrix._runtime.parallel import parallel_map
from separatrix._solvers.certificate import Certificate

_BLOCK_SCORES = 2**17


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

    def _rows_to_predict(self, X: Any, *, finite: bool = True, csc: bool = False) -> Matrix:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return check_rows(self, X, reset=False, finite=finite, csc=csc)

    def _warn_unless_converged(self, certificate: Certificate, *, hit_max_iter: bool) -> None:
        if certificate.converged:
            return
        cause = "reached max_iter" if hit_max_iter else "was stopped by rounding error"
        state = (
            "before it found a stationary point"
            if math.isnan(certificate.gap)
            else f"at a relative duality gap of {certificate.gap:.1e}"
        )
        cure = "Raise max_iter." if hit_max_iter else "Raise tol or lower C."
        warnings.warn(f"{type(self).__name__} {cause} {state}. {cure}", ConvergenceWarning, stacklevel=3)


class Classifier(ClassifierMixin, Estimator):
    _fitted_mark = "classes_"

    classes_: Array

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose class is predicted rightly."""
        if is_dask(X):
            from separatrix._models.dask.prediction import accuracy

            return accuracy(self, X, y, sample_weight)
        from sklearn.metrics import accuracy_score  # Slow to import.

        return float(accuracy_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight)))

    def _set_one_class(self) -> None:
        """For `keeps_weightless_classes`: take the attributes of a fit to a single class."""
        raise NotImplementedError

    def _widen(self, has_weight: Array) -> None:
        """For `keeps_weightless_classes`: turn the attributes into those for all the classes."""
        raise NotImplementedError

    def _classes_by_score(self, X: Any, score: Callable[[Any], Array]) -> Array:
        """With many classes, scoring a block of rows at a time keeps the scores in the cache."""
        count = len(self.__dict__.get("classes_", ()))
        if count < 8 or type(X) is not np.ndarray or X.ndim != 2 or len(X) * count < 8 * _BLOCK_SCORES:
            return self._best_classes(score(X))
        size = max(64, _BLOCK_SCORES // count)
        blocks = parallel_map(lambda first: winners(score(X[first : first + size])), range(0, len(X), size))
        return np.asarray(self.classes_).take(np.concatenate(blocks))

    def _best_classes(self, scores: Array) -> Array:
        return np.asarray(self.classes_).take(winners(scores), mode="clip")  # The default mode checks, slowly.
