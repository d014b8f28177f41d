"""The labels of one batch of `partial_fit`, which need not hold every class."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from separatrix._rows.input.targets import (
    ClassWeight,
    Targets,
    check_one_class,
    check_weights,
    encode_labels,
    weigh_classes,
)
from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host


def check_classes(estimator: BaseEstimator, classes: ArrayLike | None) -> Array:
    """The sorted classes that the first batch announces, and that later ones may repeat."""
    known = vars(estimator).get("classes_")
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    announced = np.unique(to_host(classes))
    if known is not None and announced.tolist() != known.tolist():
        raise ValueError(
            f"classes={announced.tolist()} is not the same as on last call to partial_fit: {known.tolist()}."
        )
    if not len(announced):
        raise ValueError("classes is empty.")
    if len(announced) == 1 and known is None:
        check_one_class(estimator, "classes has", announced)
    return announced


def check_batch(
    estimator: BaseEstimator,
    y: ArrayLike,
    n_rows: int,
    classes: Array,
    sample_weight: ArrayLike | None,
    class_weight: ClassWeight = None,
) -> Targets:
    if isinstance(class_weight, str):
        raise ValueError(
            "partial_fit cannot use class_weight='balanced', which depends on rows yet to come. "
            "Pass a dict, such as one from sklearn.utils.compute_class_weight."
        )
    found, labels = encode_labels(estimator, y, n_rows)
    positions = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in positions]:
        raise ValueError(f"The target labels {unknown} in y do not exist in the initial classes, {classes.tolist()}.")
    labels = np.array([positions[label] for label in found.tolist()])[labels]
    sample_weights = check_weights(sample_weight, n_rows)
    class_weights = weigh_classes(class_weight, classes, np.ones(len(classes)))
    return Targets(classes, labels, sample_weights * class_weights[labels], sample_weights, class_weights)
