"""`load_libsvm` and `save_libsvm`: between a record and one of our estimators."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import separatrix
from separatrix._math.pairwise import pairs_of_class
from separatrix._rows.sparsity import as_dense
from separatrix._rows.used_columns import renumbered
from separatrix._runtime.arrays import Array, Matrix
from separatrix._store.libsvm.reading import LARGEST_INT, read_record
from separatrix._store.libsvm.record import CLASSIFIERS, ESTIMATORS, KERNELS, Record
from separatrix._store.libsvm.writing import write_record
from separatrix._tables.atomic import FilePath

_LEAST_DENSE_SHARE = 0.5  # Of non-zeros, for loaded support vectors to be a dense array.


def load_libsvm(path: FilePath, *, n_features: int | None = None, zero_based: bool | None = None) -> Any:
    """Read a model file of LIBSVM.

    The file holds no training settings, so `C`, `nu` and the like have their defaults, and there is no
    `certificate_` or `margin_`. `classes_` is sorted, and `tie_order_` keeps the file's order, which settles
    tied votes.

    Parameters
    ----------
    path : str or path
    n_features : int, optional
        The number of columns of X, or for a precomputed kernel the number of training rows. The file does not
        say, so by default it is the last that a support vector uses.
    zero_based : bool, optional
        Whether the first column of X has the index 0 in the file. By default, only if the file uses that index.

    Returns
    -------
    SVC, NuSVC, OneClassSVM, SVR or NuSVR

    Raises
    ------
    ValueError
        If the file is damaged, or no model of LIBSVM.
    """
    record = read_record(path)
    if len(record.label) == 1:
        raise ValueError(f"{path} was trained on the class {record.label[0]} alone, so it is no classifier.")
    if record.svm_type not in CLASSIFIERS:
        return _loaded(record, path, n_features, zero_based)
    order = np.argsort(record.label)
    model = _loaded(record.reordered(order), path, n_features, zero_based)
    model.tie_order_ = np.argsort(order)
    return model


def _loaded(record: Record, path: FilePath, n_features: int | None, zero_based: bool | None) -> Any:
    if record.kernel_type == "precomputed":
        return estimator_of(record, None, _width(path, int(record.serial_numbers.max(initial=1)), n_features))
    uses_zero = bool((record.vectors.indices == 0).any())
    if uses_zero and zero_based is False:
        raise ValueError(f"{path} has a column 0, so its columns do not count from 1.")
    first = 0 if uses_zero or zero_based else 1
    width = _width(path, max(record.vectors.shape[1] - first, 1), n_features)
    vectors = renumbered(record.vectors, record.vectors.indices - first, width)
    is_dense = vectors.nnz >= _LEAST_DENSE_SHARE * vectors.shape[0] * width
    return estimator_of(record, vectors.toarray() if is_dense else vectors, width)


def save_libsvm(model: BaseEstimator, path: FilePath, *, zero_based: bool = False) -> None:
    """Write a fitted kernel SVM as a model file of LIBSVM. If writing fails, any old file is left whole.

    Parameters
    ----------
    model : SVC, NuSVC, SVCCV, OneClassSVM, SVR or NuSVR
    path : str or path
    zero_based : bool, default=False
        Whether the first column of X gets the index 0, rather than 1.

    Raises
    ------
    ValueError
        If LIBSVM lacks the model or its kernel, or the classes are not whole numbers.
    """
    record = record_of(model, first_index=0 if zero_based else 1)
    order = getattr(model, "tie_order_", None)
    write_record(record if order is None else record.reordered(order), path)


def _width(path: FilePath, used: int, n_features: int | None) -> int:
    if n_features is not None and n_features < used:
        raise ValueError(f"{path} uses {used} columns, but n_features is {n_features}.")
    return used if n_features is None else int(n_features)


def estimator_of(record: Record, vectors: Matrix | None, width: int) -> Any:
    """`vectors` are the record's in the columns of the rows to predict, or None for a precomputed kernel."""
    kind = getattr(separatrix, ESTIMATORS[record.svm_type])
    model = kind(kernel=KERNELS[record.kernel_type], degree=record.degree, gamma=record.gamma, coef0=record.coef0)
    n_vectors = record.coef.shape[1]
    sign = _sign(len(record.label))
    model.n_features_in_ = width
    model.gamma_ = record.gamma
    model.fit_status_ = 0
    model.dual_coef_ = np.ascontiguousarray(sign * record.coef)
    model.intercept_ = -sign * record.rho
    if vectors is None:
        model.support_ = record.serial_numbers.astype(np.int32) - 1
        model.support_vectors_ = np.empty((0, 0))
        model.shape_fit_ = (width, width)
    else:
        model.support_ = np.arange(n_vectors, dtype=np.int32)
        model.support_vectors_ = vectors
        model.shape_fit_ = vectors.shape
    if record.kernel_type == "linear":
        model.coef_ = sign * coefficients_by_pair(record) @ vectors
    if record.svm_type in CLASSIFIERS:
        model.probability = record.has_probabilities
        model.probA_ = record.probA
        model.probB_ = record.probB
        model.classes_ = record.label
        model.class_weight_ = np.ones(len(record.label))
        model.n_support_ = record.nr_sv.astype(np.int32)
    else:
        model.n_support_ = np.array([n_vectors], np.int32)
    if record.svm_type == "one_class":
        model.offset_ = record.rho
    return model


def record_of(model: BaseEstimator, first_index: int) -> Record:
    svm_type, kernel_type = _libsvm_names(model)
    check_is_fitted(model)
    fields: dict[str, Any] = {"degree": int(model.degree), "gamma": float(model.gamma_), "coef0": float(model.coef0)}
    if svm_type in CLASSIFIERS:
        fields |= {"label": _labels(model.classes_), "nr_sv": model.n_support_}
        fields |= {"probA": model.probA_, "probB": model.probB_}
    if kernel_type == "precomputed":
        vectors = sp.csr_array(model.support_[:, None] + 1.0)
    else:
        vectors = _with_last_column(sp.csr_array(model.support_vectors_))
        vectors = renumbered(vectors, vectors.indices + first_index, vectors.shape[1] + first_index)
    sign = _sign(len(fields.get("label", ())))
    coef = as_dense(model.dual_coef_)
    return Record(svm_type, kernel_type, -sign * model.intercept_, sign * coef + 0.0, vectors, **fields)


def coefficients_by_pair(record: Record) -> Matrix:
    """Sparse, with a row for each pair of classes and a column for each support vector."""
    if record.svm_type not in CLASSIFIERS:
        return sp.csr_array(record.coef)
    pairs = pairs_of_class(len(record.label))[0].repeat(record.nr_sv, axis=0).T
    rivals, vectors = record.coef.nonzero()
    places = pairs[rivals, vectors].astype(np.int32), vectors.astype(np.int32)
    return sp.csr_array((record.coef[rivals, vectors], places), (len(record.rho), record.coef.shape[1]))


def _sign(n_classes: int) -> int:
    """scikit-learn turns a single pair round, so that positive means the second class."""
    return -1 if n_classes == 2 else 1


def _libsvm_names(model: BaseEstimator) -> tuple[str, str]:
    # By name, because importing SVCCV would add a third to the time of a short run of svm-train.
    svm_types = {name: svm_type for svm_type, name in ESTIMATORS.items()} | {"SVCCV": "c_svc"}
    names = [kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("separatrix.")]
    svm_type = next((svm_types[name] for name in names if name in svm_types), None)
    if svm_type is None:
        name = f"{type(model).__module__.partition('.')[0]}'s {type(model).__name__}"
        raise ValueError(f"A LIBSVM file holds one of separatrix's {', '.join(ESTIMATORS.values())}, not {name}.")
    kernel_type = next((theirs for theirs, ours in KERNELS.items() if ours == model.kernel), None)
    if kernel_type is None:
        raise ValueError(f"LIBSVM has the kernels {', '.join(KERNELS.values())}, but not {model.kernel!r}.")
    return svm_type, kernel_type


def _labels(classes: Array) -> Array:
    for label in classes.tolist():
        if isinstance(label, str) or label % 1 or abs(label) > LARGEST_INT:
            raise ValueError(f"LIBSVM's classes are whole numbers of 32 bits, and {label!r} is not one.")
    return classes.astype(np.int64)


def _with_last_column(vectors: Matrix) -> Matrix:
    """A zero is stored there if nothing else is, so that the file tells the number of columns."""
    last = vectors.shape[1] - 1
    if not vectors.shape[0] or (vectors.indices == last).any():
        return vectors
    bounds = np.append(vectors.indptr[:-1], vectors.nnz + 1)
    return sp.csr_array((np.append(vectors.data, 0.0), np.append(vectors.indices, last), bounds), vectors.shape)
