"""Classes without weight, for the models whose engines need every class to have some.

Such a model is fitted to the classes that have weight. Its attributes are then widened to all the classes.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from separatrix._models.base import Classifier
from separatrix._models.validation import all_targets, as_vector, check_rows, encode_labels
from separatrix._runtime.arrays import Array
from separatrix._runtime.dask import is_dask
from separatrix._runtime.devices import to_host
from separatrix._solvers.certificate import Certificate

Fit = TypeVar("Fit", bound=Callable[..., Any])

CERTAIN_LOG_ODDS = 1e3  # Its probability rounds to 1. A larger one would swamp the mean score of an ensemble.

# A model of one class makes no error and pays no penalty.
ONE_CLASS_CERTIFICATE = Certificate(primal=0.0, dual=0.0, gap=0.0, converged=True)


def keeps_weightless_classes(fit: Fit) -> Fit:
    """Decorate the `fit` of a classifier that defines `_set_one_class` and `_widen`."""
    names = list(inspect.signature(fit).parameters)[3:]  # Those after self, X and y.

    @wraps(fit)
    def fit_all_classes(model: Classifier, X: Any, y: Any, *args: Any, **kwargs: Any) -> Classifier:
        sample_weight = args[0] if args else kwargs.get("sample_weight")
        if y is None or not _may_lack_weight(model, sample_weight):
            return fit(model, X, y, *args, **kwargs)
        model._begin_fit()
        classes, has_weight = _weighted_classes(model, X, y, sample_weight)
        if has_weight.all() or (len(classes) > 2 and not model.__sklearn_tags__().classifier_tags.multi_class):
            return fit(model, X, y, *args, **kwargs)
        if has_weight.sum() == 1:
            _check_unused_rows(model, X, y)
            model._set_one_class()
        else:
            fit(model, X, y, **_without_classes(dict(zip(names, args, strict=False), **kwargs), has_weight))
        model._widen(has_weight)
        model.classes_ = classes
        return model

    return cast(Fit, fit_all_classes)


def _may_lack_weight(model: Classifier, sample_weight: Any) -> bool:
    class_weight = getattr(model, "class_weight", None)
    if isinstance(class_weight, Mapping) and not all(class_weight.values()):
        return True
    if sample_weight is None:
        return False
    return is_dask(sample_weight) or bool((np.asarray(to_host(sample_weight)) == 0).any())


def _weighted_classes(model: Classifier, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
    """All the classes of y, and whether each has weight."""
    if is_dask(X):
        from separatrix._models.dask.training import PartitionedSet

        partitions = PartitionedSet(model, X, y, sample_weight, encode=all_targets)
        return partitions.classes, partitions.has_weight
    y = as_vector(y)
    targets = all_targets(model, y, len(y), sample_weight, getattr(model, "class_weight", None))
    return targets.classes, targets.has_weight()


def _check_unused_rows(model: Classifier, X: Any, y: Any) -> None:
    """A model of one class learns nothing from X but its columns. Bad input is still an error."""
    if not is_dask(X) and not callable(getattr(model, "kernel", None)):
        encode_labels(model, y, check_rows(model, X, reset=True).shape[0])


def _without_classes(arguments: dict[str, Any], has_weight: Array) -> dict[str, Any]:
    """An offset has a column for each class, or one for the second of two classes against the first."""
    offset: Any = arguments.get("offset")
    if np.shape(offset)[1:] != has_weight.shape:
        return arguments
    offset = (offset if is_dask(offset) else np.asarray(to_host(offset)))[:, has_weight]
    return arguments | {"offset": offset[:, 1] - offset[:, 0] if has_weight.sum() == 2 else offset}
