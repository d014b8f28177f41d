"""Classes without weight, for the models whose engines need every class to have some.

Such a model is fitted to the classes that have weight. `_restore_classes` then widens its attributes to all of them.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from separatrix._models.base import Classifier
from separatrix._rows.input.targets import OneWeightedClassError, warn_of_one_weighted_class
from separatrix._solvers.certificate import Certificate

Fit = TypeVar("Fit", bound=Callable[..., Any])

CERTAIN_LOG_ODDS = 1e3  # Its probability rounds to 1. A larger one would swamp the mean score of an ensemble.

# A model of one class makes no error and pays no penalty.
ONE_CLASS_CERTIFICATE = Certificate(primal=0.0, dual=0.0, gap=0.0, converged=True)


def allows_one_weighted_class(fit: Fit) -> Fit:
    """Decorate a `fit`, so that the model always predicts a class if that alone has weight."""

    @wraps(fit)
    def fit_any_classes(model: Classifier, *args: Any, **kwargs: Any) -> Classifier:
        try:
            return fit(model, *args, **kwargs)
        except OneWeightedClassError as error:
            given = error.given
            if not model._can_hold(given.classes):
                raise
        warn_of_one_weighted_class(model, given.classes[given.has_weight])
        model._set_one_class()
        model._restore_classes(given)
        return model

    return cast(Fit, fit_any_classes)
