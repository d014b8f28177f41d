"""A user's labels, weights and offsets."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_series
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from separatrix._runtime.arrays import Array
from separatrix._runtime.devices import to_host
from separatrix._runtime.warning import warn

ClassWeight = Mapping[Any, float] | str | None


class GivenClasses(NamedTuple):
    """All the classes of y, when some have no weight."""

    classes: Array
    has_weight: Array


class OneWeightedClassError(ValueError):
    """Only one class has weight. A model that can do so catches this, and always predicts that class."""

    def __init__(self, message: str, given: GivenClasses) -> None:
        super().__init__(message)
        self.given = given

    def __reduce__(self) -> tuple[type, tuple[str, GivenClasses]]:
        return type(self), (str(self), self.given)


class Targets(NamedTuple):
    """The labels and weights of a training set. The label of a row without weight is valid, but may mean nothing."""

    classes: Array
    labels: Array  # Positions in `classes`.
    weights: Array  # Sample weight times class weight.
    sample_weights: Array
    class_weights: Array
    given: GivenClasses | None = None  # Set if classes without weight were left out of `classes`.

    def has_weight(self) -> Array:
        """Whether each class has any."""
        return np.bincount(self.labels, self.weights, len(self.classes)) > 0


def all_targets(
    estimator: BaseEstimator,
    y: ArrayLike,
    n_rows: int,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
) -> Targets:
    """Encode y and combine the weights. It warns if only one class has weight."""
    targets = weighted_labels(estimator, y, n_rows, sample_weight, class_weight)
    if not targets.weights.all() and len(targets.classes) > 1 and (has_weight := targets.has_weight()).sum() == 1:
        warn_of_one_weighted_class(estimator, targets.classes[has_weight])
    return targets


def warn_of_one_weighted_class(estimator: BaseEstimator, weighted: Array) -> None:
    message = f"Only the class {weighted.tolist()[0]!r} has weight, so {type(estimator).__name__} always predicts it."
    warn(message)


def check_targets(
    estimator: BaseEstimator,
    y: ArrayLike,
    n_rows: int,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
) -> Targets:
    """As `all_targets`, less the classes without weight. At least two must remain."""
    return of_weighted_classes(estimator, weighted_labels(estimator, y, n_rows, sample_weight, class_weight))


def of_weighted_classes(estimator: BaseEstimator, targets: Targets) -> Targets:
    if targets.weights.all() or (has_weight := targets.has_weight()).all():
        return targets
    given = GivenClasses(targets.classes, has_weight)
    if has_weight.sum() == 1:
        message = _needs_two_classes(estimator, "the rows of positive weight have", targets.classes[has_weight])
        raise OneWeightedClassError(message, given)
    return targets._replace(
        classes=targets.classes[has_weight],
        labels=np.maximum(np.cumsum(has_weight) - 1, 0)[targets.labels],
        class_weights=targets.class_weights[has_weight],
        given=given,
    )


def weighted_labels(
    estimator: BaseEstimator, y: ArrayLike, n_rows: int, sample_weight: ArrayLike | None, class_weight: ClassWeight
) -> Targets:
    classes, labels = encode_labels(estimator, y, n_rows)
    sample_weights = check_weights(sample_weight, n_rows)
    if len(classes) == 1:
        check_one_class(estimator, "y has", classes)
    if class_weight is None:
        return Targets(classes, labels, sample_weights, sample_weights, np.ones(len(classes)))
    totals = np.bincount(labels, None if sample_weight is None else sample_weights, len(classes))
    class_weights = weigh_classes(class_weight, classes, totals)
    if not (totals * class_weights).any():
        raise ValueError("No class has weight: every row's sample weight times its class weight is zero.")
    return Targets(classes, labels, sample_weights * class_weights[labels], sample_weights, class_weights)


def check_one_class(estimator: BaseEstimator, where: str, classes: Array) -> None:
    """As in scikit-learn, only naive Bayes fits a single class."""
    if not getattr(estimator, "_fits_one_class", False):
        raise ValueError(_needs_two_classes(estimator, where, classes))
    message = f"{where} only one class, {classes.tolist()[0]!r}, so {type(estimator).__name__} always predicts it."
    warn(message)


def _needs_two_classes(estimator: BaseEstimator, where: str, classes: Array) -> str:
    name = type(estimator).__name__
    return f"{name} needs at least two classes, but {where} only one class, {classes.tolist()[0]!r}."


def encode_labels(estimator: BaseEstimator, y: ArrayLike, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes of y, and each row's position among them."""
    _require_y(estimator, y)
    y = as_vector(y)
    _require_length(y, n_rows)
    if y.dtype.kind in "biu" and 0 <= (least := y[y.argmin()]) <= (most := y[y.argmax()]) < n_rows:
        classes, labels = _encode_by_counting(y, int(least), int(most))
    else:
        classes, labels = _encode_by_sorting(y)
    is_discrete = y.dtype.kind in "biuU" or all(type(label) is str for label in classes)
    if not is_discrete or len(classes) > n_rows / 2:  # The second may be a regression target.
        assert_all_finite(classes, input_name="y")
        check_classification_targets(y if len(classes) > n_rows / 2 else classes.repeat(2))
    return classes, labels


def check_real_targets(estimator: Any, y: Any, n_rows: int) -> Array:
    """The targets of a regression, as finite doubles."""
    _require_y(estimator, y)
    y = to_host(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype == np.float64 and np.isfinite(y).all()):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
    _require_length(y, n_rows)
    return np.asarray(y)


def _require_y(estimator: BaseEstimator, y: object) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")


def _require_length(y: Array, n_rows: int) -> None:
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {n_rows} and {len(y)}, in X and y."
        )


def as_vector(y: ArrayLike) -> Array:
    y = to_host(y)
    plain = y.to_numpy() if is_pandas_series(y) and isinstance(y.dtype, np.dtype) else y
    is_vector = type(plain) is np.ndarray and plain.ndim == 1 and plain.dtype.kind in "biuUO"
    return plain if is_vector else column_or_1d(y, warn=True)


def _encode_by_counting(y: Array, least: int, most: int) -> tuple[Array, Array]:
    numbers = y.astype(np.intp)
    classes = np.arange(least, most + 1) if most - least < 2 else np.bincount(numbers).nonzero()[0]
    if len(classes) <= most:
        positions = np.zeros(most + 1, np.intp)
        positions[classes] = np.arange(len(classes))
        numbers = positions.take(numbers)
    return classes.astype(y.dtype), numbers


def _encode_by_sorting(y: Array) -> tuple[Array, Array]:
    if y.dtype != object:
        classes = np.unique(y)
        return classes, np.searchsorted(classes, y)
    values = y.tolist()
    try:
        ordered = sorted(set(values))
    except TypeError:
        with suppress(TypeError):  # From pandas' NA.
            assert_all_finite(y, input_name="y")
        kinds = ", ".join(sorted({type(value).__name__ for value in values}))
        raise ValueError(f"Unknown label type: y holds missing values or mixed types ({kinds}).") from None
    position = {label: number for number, label in enumerate(ordered)}
    return np.array(ordered, object), np.fromiter(map(position.__getitem__, values), np.intp, len(values))


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Any = to_host(sample_weight)
    if type(weights) is np.ndarray and weights.size and weights.dtype.kind in "fiu" and np.isfinite(weights).all():
        weights = weights.astype(np.float64, order="C")
    else:
        weights = check_array(
            weights, ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name="sample_weight"
        )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.max() <= 0:
        raise ValueError("Invalid input - all samples have zero or negative weights.")
    if weights.min() < 0:
        raise ValueError(f"Negative values in sample_weight are not allowed: see row {weights.argmin()}.")
    return weights


def weigh_classes(class_weight: ClassWeight, classes: Array, totals: Array) -> Array:
    """The weight of each class, given the total sample weight of its rows."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf))
    names = classes.tolist()
    # A fold may lack a class, so a stray key is a mistake only if some class then goes without a weight.
    if (unknown := set(class_weight) - set(names)) and set(names) - set(class_weight):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, but the classes are {names}.")
    weights = np.array([class_weight.get(name, 1.0) for name in names], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must hold finite weights of at least zero, not {dict(class_weight)}.")
    return weights


def check_offset(offset: ArrayLike, shape: tuple[int, ...]) -> Array:
    """The user's offsets, in the layout of scores of this shape."""
    n_scores, n_rows = shape
    values = check_array(to_host(offset), ensure_2d=False, dtype=np.float64, input_name="offset")
    wanted = (n_rows,) if n_scores == 1 else (n_rows, n_scores)
    if values.shape not in (wanted, (n_rows, n_scores)):
        raise ValueError(f"offset has shape {values.shape}, but the scores have shape {wanted}.")
    return values.reshape(n_rows, n_scores).T


def check_training_offset(offset: ArrayLike, n_rows: int, n_classes: int, given: GivenClasses | None) -> Array:
    """The offsets of the classes that are fitted. Two classes have one score: the second's less the first's."""
    if given is not None and np.shape(offset)[1:] == given.has_weight.shape:
        columns = np.asarray(to_host(offset))[:, given.has_weight]
        offset = np.diff(columns) if n_classes == 2 else columns
    return check_offset(offset, (1 if n_classes == 2 else n_classes, n_rows))
