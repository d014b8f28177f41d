"""From what a user passes to `fit` or `predict` to arrays that the engines can trust."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_pandas_series
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from separatrix._models.frames import named_numbers
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.devices import is_on_device, on_device, to_device, to_host

ClassWeight = Mapping[Any, float] | str | None

_CSC = sp.csc_matrix, sp.csc_array
_COMPRESSED = sp.csr_matrix, sp.csr_array, *_CSC
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


class Targets(NamedTuple):
    """The labels and weights of a training set. The label of a row without weight is valid, but may mean nothing."""

    classes: Array
    labels: Array  # Positions in `classes`.
    weights: Array  # Sample weight times class weight.
    sample_weights: Array
    class_weights: Array

    def has_weight(self) -> Array:
        """Whether each class has any."""
        return np.bincount(self.labels, self.weights, len(self.classes)) > 0


def check_rows(estimator: Any, X: Any, *, reset: bool, finite: bool = True, csc: bool = False) -> Matrix:
    """X as a float32 or float64 array or a canonical CSR matrix, copied only if it has to be. `csc` allows CSC too.

    With `finite=False` the caller's own first pass must notice NaN and infinity, and then call
    `require_finite`. That saves reading X twice.
    """
    if type(X) is np.ndarray and X.dtype.kind in "biu":
        X = X.astype(np.float64)
    elif type(X) in _CSC and not (csc and _is_plain(X)):
        X = X.tocsr()
    if _is_plain(X) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(estimator, "n_features_in_", None):
            if finite:
                require_finite(estimator, X)
            return X
    if (values := named_numbers(estimator, X, reset=reset)) is not None:
        if finite:
            require_finite(estimator, values)
        return values
    refuse_dask(X, type(estimator).__name__)
    if is_on_device(X):
        return _check_device_rows(estimator, X, reset=reset, finite=finite)
    X = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr" if not sp.issparse(X) or estimator.__sklearn_tags__().input_tags.sparse else False,
        dtype=[np.float64, np.float32],
        ensure_all_finite=finite,
    )
    if sp.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _check_device_rows(estimator: Any, X: Any, *, reset: bool, finite: bool) -> Matrix:
    """A dense array stays where it is. Sparse rows are arranged in main memory, so they go there."""
    name = type(estimator).__name__
    if "device" not in vars(estimator):
        raise ValueError(f"X is on a GPU, but {name} runs on the CPU only. Pass a NumPy array.")
    if reset and estimator.device != "cuda":
        raise ValueError(f"X is on a GPU, but {name} has device='cpu'. Set device='cuda', or pass a NumPy array.")
    if hasattr(X, "toarray"):
        return check_rows(estimator, to_host(X), reset=reset, finite=finite)
    with on_device(X):
        X = to_device(X)
        check_rows(estimator, np.broadcast_to(np.zeros((), X.dtype), X.shape)[:1], reset=reset)
        X = X if X.dtype in (np.float64, np.float32) else X.astype(np.float64)
        if finite:
            require_finite(estimator, X)
    return X


def _is_plain(X: Any) -> bool:
    if type(X) is not np.ndarray and not (type(X) in _COMPRESSED and X.has_canonical_format):
        return False
    return X.ndim == 2 and X.size > 0 and X.dtype in _FLOATS


def require_finite(estimator: Any, X: Matrix) -> None:
    values = X
    if type(X) is not np.ndarray:
        values = X.data if sp.issparse(X) else np.array([float(X.min()), float(X.max())]) if is_on_device(X) else X
    if values.size > 10_000 or not np.isfinite(values).all():  # scikit-learn's check is slow to start.
        with np.errstate(invalid="ignore"):
            assert_all_finite(values, estimator_name=type(estimator).__name__, input_name="X")


def all_targets(
    estimator: Any, y: Any, n_rows: int, sample_weight: ArrayLike | None = None, class_weight: ClassWeight = None
) -> Targets:
    """Encode y and combine the weights. It warns if only one class has weight."""
    targets = _weighted_labels(estimator, y, n_rows, sample_weight, class_weight)
    if (
        not targets.weights.all()
        and len(targets.classes) > 1
        and len(weighted := targets.classes[targets.has_weight()].tolist()) == 1
    ):
        message = f"Only the class {weighted[0]!r} has weight, so {type(estimator).__name__} always predicts it."
        warnings.warn(message, UserWarning, stacklevel=4)
    return targets


def check_targets(
    estimator: Any, y: Any, n_rows: int, sample_weight: ArrayLike | None = None, class_weight: ClassWeight = None
) -> Targets:
    """As `all_targets`, less the classes without weight. At least two must remain."""
    targets = _weighted_labels(estimator, y, n_rows, sample_weight, class_weight)
    if (sample_weight is None and class_weight is None) or (has_weight := targets.has_weight()).all():
        return targets
    if has_weight.sum() == 1:
        raise _one_class(estimator, "the rows of positive weight have", targets.classes[has_weight])
    return targets._replace(
        classes=targets.classes[has_weight],
        labels=np.maximum(np.cumsum(has_weight) - 1, 0)[targets.labels],
        class_weights=targets.class_weights[has_weight],
    )


def _weighted_labels(
    estimator: Any, y: Any, n_rows: int, sample_weight: ArrayLike | None, class_weight: ClassWeight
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


def check_one_class(estimator: Any, where: str, classes: Array) -> None:
    """As in scikit-learn, only naive Bayes fits a single class."""
    if not getattr(estimator, "_fits_one_class", False):
        raise _one_class(estimator, where, classes)
    message = f"{where} only one class, {classes.tolist()[0]!r}, so {type(estimator).__name__} always predicts it."
    warnings.warn(message, UserWarning, stacklevel=2)


def _one_class(estimator: Any, where: str, classes: Array) -> ValueError:
    name = type(estimator).__name__
    return ValueError(f"{name} needs at least two classes, but {where} only one class, {classes.tolist()[0]!r}.")


def encode_labels(estimator: Any, y: Any, n_rows: int) -> tuple[Array, Array]:
    """The sorted classes of y, and each row's position among them."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = as_vector(y)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {n_rows} and {len(y)}, in X and y."
        )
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
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = to_host(y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype == np.float64 and np.isfinite(y).all()):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {n_rows} and {len(y)}, in X and y."
        )
    return np.asarray(y)


def as_vector(y: Any) -> Array:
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
