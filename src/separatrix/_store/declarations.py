"""What the file holds for each kind of step. fields.py explains the shapes.

An attribute that is added to a model later must be `optional`, so that older files still load.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from separatrix._solvers.certificate import Certificate
from separatrix._store import consistency
from separatrix._store.fields import Field, counts, floats, instance, labels, optional, record, sequence


class Declaration(NamedTuple):
    """The fitted attributes, and a test of whatever their shapes alone do not guarantee."""

    fields: Mapping[str, Field]
    is_consistent: Callable[[Any], bool] = lambda model: True


_STEP = {"n_features_in_": counts(""), "feature_names_in_": optional(labels("d"))}
_CLASSIFIER = _STEP | {"classes_": labels("K")}
_CERTIFIED = {"certificate_": instance(Certificate), "n_iter_": counts(" | 1 | scores | pairs")}
_LINEAR = _CLASSIFIER | {"coef_": floats("scores d", sparse=True), "intercept_": floats("scores | ")}
_LEAST_SQUARES = _CLASSIFIER | {
    "coef_": floats("K d | d"),
    "intercept_": floats("K | 1 | "),
    "multilabel_": instance(bool),
}
_ONLINE = {
    **_LINEAR,
    "n_iter_": counts(""),
    "t_": floats(""),
    "last_coef_": optional(floats("scores d")),
    "last_intercept_": optional(floats("scores")),
}
_GAUSSIAN = {"priors_": floats("K"), "class_count_": floats("K"), "means_": floats("K d")}
_NAIVE_BAYES = _CLASSIFIER | {"class_count_": floats("K"), "class_prior_": floats("K")}
_DISCRETE_NB = _CLASSIFIER | {"class_count_": floats("K"), "class_log_prior_": floats("K", finite=False)}
_COUNTING_NB = _DISCRETE_NB | {"feature_count_": floats("K d"), "feature_log_prob_": floats("K d", finite=False)}
_KERNEL_MACHINE = {
    **_STEP,
    **{name: optional(field) for name, field in _CERTIFIED.items()},  # A model from LIBSVM has none, nor a margin.
    "support_": counts("vectors"),
    "support_vectors_": floats("vectors d | 0 any | 0", sparse=True),
    "n_support_": counts("1"),
    "dual_coef_": floats("1 vectors", sparse=True),
    "coef_": optional(floats("1 d", sparse=True)),
    "intercept_": floats("1"),
    "shape_fit_": sequence("axes", counts("")),
    "fit_status_": counts(""),
    "gamma_": floats(""),
}
_SVM = {
    **_KERNEL_MACHINE,
    **_CLASSIFIER,
    "n_support_": counts("K"),
    "dual_coef_": floats("K-1 vectors", sparse=True),
    "coef_": optional(floats("pairs d", sparse=True)),
    "intercept_": floats("pairs"),
    "class_weight_": floats("K"),
    "probA_": floats("pairs | 0"),
    "probB_": floats("pairs | 0"),
    "margin_": optional(floats("pairs | ", finite=False)),
    "tie_order_": optional(counts("K")),
    "decides_by_probability_": optional(instance(bool)),
}
_SEARCH = {  # There are no scores if only one class had weight.
    "C_": floats("", finite=False),
    "best_params_": consistency.CANDIDATE,
    "best_score_": optional(floats("", finite=False)),
    "best_index_": optional(counts("")),
    "n_splits_": optional(counts("")),
    "cv_results_": optional(consistency.RESULTS),
}
_OFFSET = {"has_offset_": optional(instance(bool))}
_LIKELIHOOD = _LINEAR | _CERTIFIED | _OFFSET
_LINEAR_SVM = _LINEAR | _CERTIFIED | {"margin_": floats("K | ", finite=False)}

DECLARATIONS = {
    "TableEncoder": Declaration(
        {
            **_STEP,
            "columns_": sequence("used", record("NumberColumn", "TextColumn", "WordColumn")),
            "left_out_": instance(dict),
            "layout_": record("Layout"),
            "terms_": sequence("terms", record("Term")),
            "sparse_output_": instance(bool),
        },
        consistency.encoder_has_columns_for_its_terms,
    ),
    "StandardScaler": Declaration(
        {
            **_STEP,
            **dict.fromkeys(["mean_", "var_", "scale_"], optional(floats("d"))),
            "n_samples_seen_": floats("d | ") | counts("d | "),
        },
        consistency.scaler_has_its_statistics,
    ),
    "SVC": Declaration(_SVM, consistency.support_vectors_add_up),
    "NuSVC": Declaration(_SVM, consistency.support_vectors_add_up),
    "SVR": Declaration(_KERNEL_MACHINE, consistency.support_vectors_add_up),
    "NuSVR": Declaration(_KERNEL_MACHINE, consistency.support_vectors_add_up),
    "OneClassSVM": Declaration(_KERNEL_MACHINE | {"offset_": floats("1")}, consistency.support_vectors_add_up),
    "LinearSVC": Declaration(_LINEAR_SVM),
    "LinearSVR": Declaration(_STEP | _CERTIFIED | {"coef_": floats("d"), "intercept_": floats("1 | ")}),
    "SVCCV": Declaration(_SVM | _SEARCH, consistency.support_vectors_add_up),
    "LinearSVCCV": Declaration(_LINEAR_SVM | _SEARCH | {"Cs_": optional(floats("candidates", finite=False))}),
    "LogisticRegressionCV": Declaration(
        {
            **_LINEAR,
            **_SEARCH,
            **_OFFSET,
            "certificate_": optional(instance(Certificate)),
            "l1_ratio_": floats(""),
            "Cs_": optional(floats("Cs", finite=False)),
            "l1_ratios_": optional(floats("ratios")),
            "scores_": optional(floats("folds ratios Cs", finite=False)),
            "n_iter_": counts("folds ratios Cs | 1"),
            "coefs_paths_": optional(floats("folds ratios Cs scores coefficients")),
        }
    ),
    "LogisticRegression": Declaration(_LIKELIHOOD),
    "BayesianLogisticRegression": Declaration(
        {
            **_LIKELIHOOD,
            "C_": floats(""),
            "log_evidence_": floats(""),
            "centre_": floats("d"),
            "centred_covariance_": floats("parameters parameters"),
        },
        lambda model: (
            model.C_ > 0 and len(model.centred_covariance_) == (len(model.classes_) - 1) * (model.n_features_in_ + 1)
        ),
    ),
    "OrdinalRegression": Declaration(
        _CLASSIFIER | _CERTIFIED | _OFFSET | {"coef_": floats("d"), "thresholds_": floats("K-1", finite=False)},
        lambda model: bool((model.thresholds_ == sorted(model.thresholds_)).all()),
    ),
    "ProbitRegression": Declaration(_LIKELIHOOD, consistency.has_two_classes),
    "BinaryRegression": Declaration(_LIKELIHOOD, consistency.has_two_classes),
    "RidgeClassifier": Declaration(
        {
            **_LEAST_SQUARES,
            "n_iter_": counts(""),
            "class_count_": optional(floats("K")),
            "means_": optional(floats("K d")),
            "scatter_": optional(floats("d d")),
            "scatter_factors_": optional(floats("1 d d")),
        },
        consistency.each_target_has_coefficients,
    ),
    "RidgeClassifierCV": Declaration(
        {
            **_LEAST_SQUARES,
            "alpha_": floats(""),
            "best_score_": floats("", finite=False),
            "cv_results_": optional(floats("rows targets alphas", finite=False)),
        },
        consistency.each_target_has_coefficients,
    ),
    "LinearDiscriminantAnalysis": Declaration(
        {
            **_LINEAR,
            **_GAUSSIAN,
            "intercept_": floats("scores", finite=False),  # A prior of zero makes one infinite.
            "xbar_": floats("d"),
            "scalings_": floats("d directions"),
            "explained_variance_ratio_": floats("components"),
            **dict.fromkeys(["scatter_", "covariance_"], optional(floats("d d"))),
            "scatter_factors_": optional(floats("1 d d")),
        },
        lambda model: len(model.explained_variance_ratio_) == model.scalings_[:, : model.n_components].shape[1],
    ),
    "QuadraticDiscriminantAnalysis": Declaration(
        {
            **_CLASSIFIER,
            **_GAUSSIAN,
            **dict.fromkeys(["scatter_", "covariance_", "whitenings_"], floats("K d d")),
            "scatter_factors_": optional(floats("K d d")),
        }
    ),
    "NaiveBayes": Declaration(
        _NAIVE_BAYES | {"groups_": sequence("families", consistency.FAMILY_GROUP)},
        consistency.groups_share_out_the_columns,
    ),
    "GaussianNB": Declaration(
        _NAIVE_BAYES | dict.fromkeys(["theta_", "var_", "scatter_"], floats("K d")) | {"epsilon_": floats("d")}
    ),
    "BernoulliNB": Declaration(_COUNTING_NB),
    "MultinomialNB": Declaration(_COUNTING_NB),
    "ComplementNB": Declaration(_COUNTING_NB),
    "CategoricalNB": Declaration(
        {
            **_DISCRETE_NB,
            "n_categories_": counts("d"),
            "category_count_": sequence("d", floats("K categories")),
            "feature_log_prob_": sequence("d", floats("K categories", finite=False)),
        },
        consistency.categories_add_up,
    ),
    "Perceptron": Declaration(_ONLINE | {"converged_": instance(bool), "n_mistakes_": counts("")}),
    "SGDClassifier": Declaration(_ONLINE),
}
