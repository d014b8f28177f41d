"""The scikit-learn estimator that stands for each of ours.

scikit-learn has no public way to make a fitted model, so this file alone knows its private attributes.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel
from sklearn.preprocessing import LabelBinarizer

import separatrix
from separatrix._compat.patch import sklearn_class
from separatrix._rows.sparsity import as_dense
from separatrix._runtime.arrays import Array, Matrix

_LEAST_LOG = -708.0  # Of a normal number. scikit-learn would multiply -inf by a count of zero.
_LOG_OF_NEARLY_ONE = -np.finfo(float).eps
_MOST_CONDITION = 1e4  # Of a whitening whose singular vectors still give predictions to about twelve digits.

_COMMON = "n_features_in_", "feature_names_in_", "classes_", "n_iter_"
_ONNX_ADVICE = "separatrix.to_onnx exports it for serving."
_REASONS = {
    "ProbitRegression": f"scikit-learn has no probit link. {_ONNX_ADVICE}",
    "BayesianLogisticRegression": "scikit-learn cannot average probabilities over a posterior. "
    "LogisticRegression(C=model.C_) has the same coefficients, and converts.",
    "OrdinalRegression": "scikit-learn has no model of ordered classes.",
    "TableEncoder": "scikit-learn's encoders cannot read numbers, dates and spellings as it does. Convert the steps "
    "after it, as in to_sklearn(pipeline[1:]), or export the whole pipeline with separatrix.to_onnx.",
}


def equivalent(model: BaseEstimator) -> Any:
    """Fitted if the model is. An ensemble or a search also holds the unfitted one that it copies."""
    name = type(model).__name__
    if type(model) is not getattr(separatrix, name, None):
        raise _no_equivalent(model, "it is a subclass, whose own methods would be lost.")
    if name not in _CONVERTERS:
        raise _no_equivalent(model, _REASONS.get(name, "scikit-learn has no such model."))
    if getattr(model, "has_offset_", False):
        raise _no_equivalent(model, f"it was fitted with an offset, which scikit-learn cannot add. {_ONNX_ADVICE}")
    return _CONVERTERS[name](model)


def _no_equivalent(model: BaseEstimator, reason: str) -> ValueError:
    return ValueError(f"This {type(model).__name__} has no equivalent in scikit-learn: {reason}")


def _is_fitted(model: BaseEstimator) -> bool:
    return bool(model.__sklearn_is_fitted__())


def _twin(model: BaseEstimator, module: str, name: str, *attributes: str, **parameters: Any) -> Any:
    """scikit-learn's estimator, with the parameters that the user changed, and copies of these attributes."""
    twin = sklearn_class(module, name)()
    defaults = type(model)().get_params(deep=False)
    for key in twin.get_params(deep=False).keys() & defaults.keys():
        if repr(getattr(model, key)) != repr(defaults[key]):  # Some, such as tol and max_iter, differ in theirs.
            setattr(twin, key, copy.deepcopy(getattr(model, key)))
    for key in parameters.keys() & twin.get_params(deep=False).keys():
        setattr(twin, key, parameters[key])
    if _is_fitted(model):
        present = [key for key in (*_COMMON, *attributes) if hasattr(model, key)]
        vars(twin).update({key: copy.deepcopy(getattr(model, key)) for key in present})
        if "classes_" in present:
            twin.classes_ = np.asarray(twin.classes_)
    return twin


def _linear(model: BaseEstimator, module: str, name: str, *attributes: str, **parameters: Any) -> Any:
    twin = _twin(model, module, name, *attributes, **parameters)
    if _is_fitted(model):
        coef, intercepts = model._coefficients()
        twin.coef_ = np.array(coef[0] if np.ndim(model.coef_) == 1 and len(coef) == 1 else coef)
        twin.intercept_ = np.array(intercepts, np.float64)
        twin.n_features_in_ = coef.shape[1]
    return twin


def _logistic_solver(has_l1: bool) -> dict[str, Any]:
    """Settings under which scikit-learn could fit the same model again."""
    return {"solver": "saga" if has_l1 else "lbfgs", "dual": False, "penalty": "deprecated", "n_jobs": None}


def _logistic(model: BaseEstimator) -> Any:
    if getattr(model, "link", "logit") != "logit":
        raise _no_equivalent(model, f"scikit-learn has only the logit link. {_ONNX_ADVICE}")
    C, l1_ratio = model._C_and_l1_ratio()
    return _linear(model, "linear_model", "LogisticRegression", C=C, l1_ratio=l1_ratio, **_logistic_solver(l1_ratio))


def _logistic_search(model: BaseEstimator) -> Any:
    path = "C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_"
    l1_ratios = model._l1_ratios()
    parameters = {
        "l1_ratios": l1_ratios,
        "scoring": model.scoring,
        "use_legacy_attributes": model.use_legacy_attributes,
    }
    parameters |= _logistic_solver(any(l1_ratios))
    return _linear(model, "linear_model", "LogisticRegressionCV", *path, **parameters)


def _chosen(model: BaseEstimator) -> Any:
    return equivalent(model.best_estimator_ if _is_fitted(model) else model._new_model({}))


def _linear_svm(model: BaseEstimator) -> Any:
    loss = "hinge" if model.loss == "smoothed_hinge" else model.loss
    return _linear(model, "svm", type(model).__name__, loss=loss, dual="auto")


def _least_squares(model: BaseEstimator) -> Any:
    twin = _linear(model, "linear_model", type(model).__name__, "alpha_", "best_score_", "cv_results_")
    if _is_fitted(model):
        targets = np.eye(len(twin.classes_)) if getattr(model, "multilabel_", False) else twin.classes_
        twin._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1).fit(targets)
    return twin


def _online(model: BaseEstimator) -> Any:
    loss = getattr(model, "loss", "perceptron")
    if loss == "probit":
        raise _no_equivalent(model, _REASONS["ProbitRegression"])
    if loss == "softmax":  # scikit-learn's SGDClassifier would set each class against the rest.
        return _linear(model, "linear_model", "LogisticRegression", **_logistic_solver(False), l1_ratio=0.0)
    twin = _linear(model, "linear_model", type(model).__name__, "t_", loss=loss.replace("smoothed_", ""))
    if _is_fitted(model) and hasattr(model, "last_coef_"):  # For partial_fit.
        twin._standard_coef = model.last_coef_.copy()
        twin._standard_intercept = model.last_intercept_.copy()
        twin._average_coef = twin.coef_
        twin._average_intercept = twin.intercept_
    return twin


def _linear_discriminant(model: BaseEstimator) -> Any:
    attributes = "priors_", "means_", "xbar_", "scalings_", "explained_variance_ratio_", "covariance_"
    # Only scikit-learn's "svd" centres the projection as we do, and it takes no shrinkage.
    svd = {"solver": "svd", "shrinkage": None, "covariance_estimator": None}
    twin = _linear(model, "discriminant_analysis", "LinearDiscriminantAnalysis", *attributes, **svd)
    if hasattr(twin, "scalings_"):
        twin._max_components = twin._n_features_out = len(model.explained_variance_ratio_)
    vars(twin).update({key: dict(value) for key, value in vars(model).items() if key == "_sklearn_output_config"})
    return twin


def _quadratic_discriminant(model: BaseEstimator) -> Any:
    solver = "eigen" if model.shrinkage or model.covariance_estimator else model.solver
    name = "QuadraticDiscriminantAnalysis"
    twin = _twin(model, "discriminant_analysis", name, "priors_", "means_", "covariance_", solver=solver)
    if _is_fitted(model):
        twin.rotations_, twin.scalings_ = map(list, zip(*map(_axes, model.whitenings_), strict=True))
        twin.covariance_ = list(twin.covariance_)
    return twin


def _axes(whitening: Array) -> tuple[Array, Array]:
    """Directions and their variances, for which `directions / sqrt(variances)` whitens too."""
    _, inverse_spreads, directions = np.linalg.svd(whitening)
    if inverse_spreads[0] <= _MOST_CONDITION * inverse_spreads[-1]:
        return directions[::-1].T.copy(), inverse_spreads[::-1] ** -2.0
    # Columns in very different units. These directions are not orthogonal, but they are exact.
    return whitening.T / whitening.diagonal(), whitening.diagonal() ** -2.0


def _gaussian_nb(model: BaseEstimator) -> Any:
    twin = _twin(model, "naive_bayes", "GaussianNB", "class_count_", "class_prior_", "theta_", "var_")
    if _is_fitted(model):
        twin.epsilon_ = model.epsilon_.max()
    return twin


def _discrete_nb(model: BaseEstimator) -> Any:
    name = type(model).__name__
    counts = "class_count_", "feature_count_", "feature_all_", "category_count_", "n_categories_"
    twin = _twin(model, "naive_bayes", name, *counts, "class_log_prior_", "feature_log_prob_")
    if _is_fitted(model) and name == "ComplementNB" and not model.class_count_.all():
        raise _no_equivalent(model, "a class has no rows, and scikit-learn's would predict it all the same.")
    if _is_fitted(model) and name in ("MultinomialNB", "BernoulliNB"):
        twin.feature_log_prob_ = twin.feature_log_prob_.clip(_LEAST_LOG, _LOG_OF_NEARLY_ONE)
    return twin


def _mixed_nb(model: BaseEstimator) -> Any:
    families = [group["family"] for group in model.groups_] if _is_fitted(model) else [model.families or "gaussian"]
    if families not in (["gaussian"], ["bernoulli"], ["multinomial"]):
        reason = "scikit-learn's naive Bayes has one family for all columns: Gaussian, Bernoulli or multinomial."
        raise _no_equivalent(model, f"{reason} {_ONNX_ADVICE}")
    name = f"{families[0].capitalize()}NB"
    twin = _twin(model, "naive_bayes", name, "class_count_", class_prior=model.priors, binarize=None)
    if not _is_fitted(model):
        return twin
    fitted = copy.deepcopy(model.groups_[0]["parameters"])
    if name == "GaussianNB":
        twin.theta_ = fitted["mean"]
        twin.var_ = fitted["variance"]
        twin.epsilon_ = fitted["floor"].max()
        twin.class_prior_ = model.class_prior_.copy()
    else:
        twin.feature_log_prob_ = fitted["log_probability"].clip(_LEAST_LOG, _LOG_OF_NEARLY_ONE)
        twin.feature_count_ = model.groups_[0]["summary"]["totals"].copy()
        twin.class_log_prior_ = model._log_priors()
    return twin


def _kernel_machine(model: BaseEstimator) -> Any:
    twin = _twin(model, "svm", type(model).__name__, "intercept_", "class_weight_", "fit_status_", "offset_")
    has_probabilities = bool(getattr(model, "probability", False))
    if has_probabilities and not twin.probability:
        raise _no_equivalent(model, "this version of scikit-learn has no probability=True.")
    if getattr(model, "decides_by_probability_", False):
        raise _no_equivalent(model, "it is from version 0.1, and predicts by probability. Fit it again.")
    if model.kernel in ("laplacian", "chi2"):
        function = laplacian_kernel if model.kernel == "laplacian" else chi2_kernel
        twin.kernel = partial(function, gamma=getattr(model, "gamma_", None))
    if not _is_fitted(model):
        return twin
    twin._gamma = float(model.gamma_)
    twin._effective_probability = has_probabilities
    twin._probA, twin._probB = (np.array(getattr(model, name, ()), np.float64) for name in ("probA_", "probB_"))
    _set_support(twin, model)
    is_turned = len(getattr(model, "classes_", ())) == 2  # The private ones keep LIBSVM's sign.
    twin._intercept_ = -twin.intercept_ if is_turned else twin.intercept_.copy()
    twin._dual_coef_ = -twin.dual_coef_ if is_turned else twin.dual_coef_
    return twin


def _set_support(twin: Any, model: BaseEstimator) -> None:
    count = len(model.support_)
    vectors = model.support_vectors_
    twin._sparse = sp.issparse(vectors) and not callable(twin.kernel)
    twin._n_support = np.array(model.n_support_ if hasattr(model, "classes_") else [count, count], np.int32)
    twin.support_ = model.support_.astype(np.int32)
    twin.shape_fit_ = tuple(model.shape_fit_)
    dual_coef = np.array(as_dense(model.dual_coef_), order="C")
    twin.dual_coef_ = _with_stored_zeros(dual_coef) if twin._sparse else dual_coef
    if callable(twin.kernel):  # It is called with the training rows, for which the support vectors will do.
        twin._BaseLibSVM__Xfit = copy.deepcopy(vectors)
        twin.support_ = np.arange(count, dtype=np.int32)
        twin.shape_fit_ = (count,)
        twin.support_vectors_ = np.empty((0, 0))
    elif twin._sparse:
        indices = vectors.indices.astype(np.int32), vectors.indptr.astype(np.int32)
        twin.support_vectors_ = sp.csr_matrix((vectors.data.astype(np.float64), *indices), vectors.shape)
    else:
        twin.support_vectors_ = np.array(vectors, np.float64, order="C")


def _with_stored_zeros(dense: Array) -> Matrix:
    """LIBSVM reads the values of a sparse `dual_coef_` as a dense array."""
    matrix = sp.csr_matrix(np.ones(dense.shape))
    matrix.data = dense.ravel()
    return matrix


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"], _kernel_machine),
    **dict.fromkeys(["LinearSVC", "LinearSVR"], _linear_svm),
    **dict.fromkeys(["SVCCV", "LinearSVCCV"], _chosen),
    **dict.fromkeys(["LogisticRegression", "BinaryRegression"], _logistic),
    "LogisticRegressionCV": _logistic_search,
    **dict.fromkeys(["RidgeClassifier", "RidgeClassifierCV"], _least_squares),
    **dict.fromkeys(["Perceptron", "SGDClassifier"], _online),
    "LinearDiscriminantAnalysis": _linear_discriminant,
    "QuadraticDiscriminantAnalysis": _quadratic_discriminant,
    "GaussianNB": _gaussian_nb,
    **dict.fromkeys(["MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"], _discrete_nb),
    "NaiveBayes": _mixed_nb,
}
