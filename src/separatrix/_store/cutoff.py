"""A model's cut-off, to and from scikit-learn's wrappers that apply one."""

import copy
import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from separatrix._runtime.arrays import Array
from separatrix._store.table_notes import TABLE_NOTES

# By name, since importing sklearn.model_selection would slow every command down.
_WRAPPERS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


class Cutoff(NamedTuple):
    """The class at position `positive` is predicted if its probability, or score, is at least `threshold`."""

    threshold: float
    positive: int
    on_probability: bool = True
    around_pipeline: bool = False  # Whether the wrapper is round the whole pipeline, or only its last step.

    @classmethod
    def checked(cls, fields: dict[str, Any], model: BaseEstimator) -> Self:
        cutoff = cls(**fields)
        if not (math.isfinite(cutoff.threshold) and type(cutoff.positive) is int and cutoff.positive in (0, 1)):
            raise ValueError("its cut-off is not a number for one of the classes")
        if len(model.classes_) != 2 or not hasattr(model, cutoff.method):
            raise ValueError(f"a cut-off needs two classes and {cutoff.method}")
        return cutoff

    @property
    def method(self) -> str:
        return "predict_proba" if self.on_probability else "decision_function"

    def decide(self, outputs: Array) -> Array:
        """Each row's position among the classes, from what `method` returned."""
        values = outputs[:, self.positive] if self.on_probability else outputs * (2 * self.positive - 1)
        return np.where(values >= self.threshold, self.positive, 1 - self.positive)


def without_cutoff(model: BaseEstimator) -> tuple[Any, Cutoff | None]:
    """The fitted model inside any wrapper, and the wrapper's cut-off."""
    if _is_scikit_learns(model, *_WRAPPERS):
        inner, _ = without_cutoff(getattr(model, "estimator_", model.estimator))  # The outer cut-off overrules.
        return inner, _cutoff_of(model, inner)
    if _is_scikit_learns(model, "FrozenEstimator"):
        return without_cutoff(model.estimator)
    if isinstance(model, Pipeline):
        last, cutoff = without_cutoff(model.steps[-1][1])
        if last is not model.steps[-1][1]:
            return _ending_in(model, last), cutoff
    return model, None


def with_cutoff(model: BaseEstimator, cutoff: Cutoff) -> Any:
    """The fitted model, with a `FixedThresholdClassifier` that applies the cut-off."""
    from sklearn.model_selection import FixedThresholdClassifier

    if isinstance(model, Pipeline) and not cutoff.around_pipeline:
        return _ending_in(model, with_cutoff(model.steps[-1][1], cutoff._replace(around_pipeline=True)))
    positive = model.classes_.tolist()[cutoff.positive]
    wrapper = FixedThresholdClassifier(
        model, threshold=cutoff.threshold, pos_label=positive, response_method=cutoff.method
    )
    wrapper.estimator_ = model
    shared = [*TABLE_NOTES, "n_features_in_", "feature_names_in_"]
    vars(wrapper).update({name: getattr(model, name) for name in shared if hasattr(model, name)})
    return wrapper


def _is_scikit_learns(model: BaseEstimator, *names: str) -> bool:
    return type(model).__name__ in names and type(model).__module__.startswith("sklearn.")


def _ending_in(pipeline: Pipeline, last: Any) -> Pipeline:
    changed = copy.copy(pipeline)
    changed.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], last)]
    return changed


def _cutoff_of(wrapper: Any, inner: Any) -> Cutoff:
    is_tuned = hasattr(wrapper, "scoring")
    if not hasattr(inner, "classes_") or (is_tuned and not hasattr(wrapper, "best_threshold_")):
        raise ValueError(f"This {type(wrapper).__name__} is not fitted yet.")
    on_probability = wrapper.response_method != "decision_function" and hasattr(inner, "predict_proba")
    threshold = wrapper.best_threshold_ if is_tuned else wrapper.threshold
    if threshold == "auto":
        threshold = 0.5 if on_probability else 0.0
    positive = _positive_of_tuned(wrapper, inner.classes_) if is_tuned else _position(wrapper.pos_label, inner.classes_)
    return Cutoff(float(threshold), positive, on_probability, isinstance(inner, Pipeline))


def _position(label: Any, classes: Array) -> int:
    if label is not None and label not in classes.tolist():
        raise ValueError(f"pos_label={label!r} is not one of the classes {classes.tolist()}.")
    return 1 if label is None else classes.tolist().index(label)


def _positive_of_tuned(wrapper: Any, classes: Array) -> int:
    """The wrapper keeps its positive class to itself, so it is asked to predict a row that passes any threshold."""
    from sklearn.dummy import DummyClassifier

    probe = copy.copy(wrapper)
    probe.estimator_ = DummyClassifier().fit(classes, classes)
    probe.response_method = "predict_proba"
    probe.best_threshold_ = -math.inf
    return _position(probe.predict(classes).tolist()[0], classes)
