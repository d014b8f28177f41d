"""What the file holds for each kind of step. fields.py explains the shapes.

An attribute that is added to a model later must be `optional`, so that older files still load.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from separatrix._solvers.certificate import Certificate
from separatrix._store.fields import Field, counts, floats, instance, labels, optional, sequence
from separatrix._tables.columns import Column


class Declaration(NamedTuple):
    """The fitted attributes, and a test of whatever their shapes alone do not guarantee."""

    fields: Mapping[str, Field]
    is_consistent: Callable[[Any], bool] = lambda model: True


def _svm_is_consistent(model: Any) -> bool:
    n_vectors = len(model.support_)
    if model.kernel == "precomputed":
        vectors_fit = (model.support_ < model.n_features_in_).all()
    else:
        vectors_fit = model.support_vectors_.shape == (n_vectors, model.n_features_in_)
    counts_fit = sum(model.n_support_.tolist()) == n_vectors
    return vectors_fit and counts_fit and model.probA_.shape == model.probB_.shape


def _categories_are_counted(model: Any) -> bool:
    sizes = model.n_categories_.tolist()
    tables = model.category_count_, model.feature_log_prob_
    return min(sizes) > 0 and all([table.shape[1] for table in one] == sizes for one in tables)


def _scaler_is_consistent(model: Any) -> bool:
    return (model.mean_ is not None or not model.with_mean) and (
        not model.with_std or (model.scale_ > 0).all()
    )


_STEP = {"n_features_in_": counts(""), "feature_names_in_": optional(labels("d"))}
_CLASSIFIER = _STEP | {"classes_": labels("K")}
_CERTIFIED = {"certificate_": instance(Certificate), "n_iter_": counts(" | problems")}
_LINEAR = _CLASSIFIER | {"coef_": floats("scores d"), "intercept_": floats("scores | ")}

_SVM = Declaration(
    _CLASSIFIER
    | _CERTIFIED
    | {
        "support_": counts("vectors"),
        "support_vectors_": floats("vectors d | 0 any | 0", sparse=True),
        "n_support_": counts("K"),
        "dual_coef_": floats("K-1 vectors", sparse=True),
        "intercept_": floats("pairs"),
        "class_weight_": floats("K"),
        "shape_fit_": sequence("axes", counts("")),
        "fit_status_": counts(""),
        "probA_": floats("pairs | 0"),
        "probB_": floats("pairs | 0"),
        "gamma_": floats(""),
        "margin_": floats("pairs | ", finite=False),
    },
    _svm_is_consistent,
)

_DISCRETE_NB = _CLASSIFIER | {"class_count_": floats("K"), "class_log_prior_": floats("K", finite=False)}
_COUNTING_NB = Declaration(
    _DISCRETE_NB | {"feature_count_": floats("K d"), "feature_log_prob_": floats("K d", finite=False)}
)

DECLARATIONS = {
    "TableEncoder": Declaration(
        _STEP
        | {
            "columns_": sequence("used", instance(Column)),
            "left_out_": instance(dict),
            "sparse_output_": instance(bool),
        },
        lambda encoder: len(encoder.columns_) > 0,
    ),
    "StandardScaler": Declaration(
        _STEP
        | {name: optional(floats("d")) for name in ("mean_", "var_", "scale_")}
        | {"n_samples_seen_": floats("d | ") | counts("d | ")},
        _scaler_is_consistent,
    ),
    "SVC": _SVM,
    "NuSVC": _SVM,
    "GaussianNB": Declaration(
        _CLASSIFIER
        | {"class_count_": floats("K"), "class_prior_": floats("K")}
        | {"theta_": floats("K d"), "var_": floats("K d"), "epsilon_": floats("d")}
    ),
    "BernoulliNB": _COUNTING_NB,
    "MultinomialNB": _COUNTING_NB,
    "ComplementNB": _COUNTING_NB,
    "CategoricalNB": Declaration(
        _DISCRETE_NB
        | {
            "n_categories_": counts("d"),
            "category_count_": sequence("d", floats("K categories")),
            "feature_log_prob_": sequence("d", floats("K categories", finite=False)),
        },
        _categories_are_counted,
    ),
}
