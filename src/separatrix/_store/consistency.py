"""What must hold between a step's attributes, beyond the shape of each."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from separatrix._store.fields import Field, Sizes, counts, floats, instance, sequence

_BY_COLUMN = floats("K columns", finite=False)
_MOMENTS = {"counts": floats("K columns | K 1"), "means": floats("K columns"), "scatter": floats("K columns")}
_SUMS = {"counts": floats("K columns | K 1"), "totals": floats("K statistics")}
_NORMAL = {"mean": _BY_COLUMN, "variance": _BY_COLUMN, "floor": _BY_COLUMN}

# For each family of naive Bayes: its summary, the statistics that a column has in it, and its parameters.
_FAMILIES = {
    "gaussian": (_MOMENTS, 1, _NORMAL),
    "lognormal": (_MOMENTS, 1, _NORMAL),
    "bernoulli": (_SUMS, 1, {"log_probability": _BY_COLUMN}),
    "categorical": (_SUMS, 1, {"log_probability": floats("K statistics", finite=False)}),
    "multinomial": (_SUMS, 1, {"log_probability": _BY_COLUMN, "total": floats("K")}),
    "poisson": (_SUMS, 1, {"rate": _BY_COLUMN}),
    "exponential": (_SUMS, 1, {"rate": _BY_COLUMN}),
    "gamma": (_SUMS, 2, {"shape": _BY_COLUMN, "rate": _BY_COLUMN}),
}
_CATEGORIES = sequence("columns", sequence("levels", instance(str | float | int)))


def support_vectors_add_up(model: BaseEstimator) -> bool:
    n_vectors = len(model.support_)
    tie_order = vars(model).get("tie_order_")
    if model.kernel == "precomputed":
        vectors_fit = (model.support_ < model.n_features_in_).all()
    else:
        vectors_fit = model.support_vectors_.shape == (n_vectors, model.n_features_in_)
    return (
        vectors_fit
        and sum(model.n_support_.tolist()) == n_vectors
        and (
            not hasattr(model, "probA_") or (model.probA_.shape == model.probB_.shape and model.class_weight_.max() > 0)
        )
        and (tie_order is None or sorted(tie_order) == list(range(len(tie_order))))
        and (model.kernel != "linear" or vars(model).get("coef_") is not None)
    )


def has_two_classes(model: BaseEstimator) -> bool:
    return len(model.classes_) == 2


def each_target_has_coefficients(model: BaseEstimator) -> bool:
    n_classes = len(model.classes_)
    n_targets = 1 if n_classes == 2 and not model.multilabel_ else n_classes
    return len(np.atleast_2d(model.coef_)) == n_targets and np.size(model.intercept_) in (1, n_targets)


def categories_add_up(model: BaseEstimator) -> bool:
    sizes = model.n_categories_.tolist()
    tables = model.category_count_, model.feature_log_prob_
    return min(sizes) > 0 and all([table.shape[1] for table in one] == sizes for one in tables)


def groups_share_out_the_columns(model: BaseEstimator) -> bool:
    columns = np.sort(np.concatenate([group["columns"] for group in model.groups_]))
    return len(columns) == model.n_features_in_ and (columns == np.arange(len(columns))).all()


def scaler_has_its_statistics(model: BaseEstimator) -> bool:
    return (not model.with_mean or model.mean_ is not None) and (not model.with_std or (model.scale_ > 0).all())


def _is_group(group: dict[str, Any], sizes: Sizes) -> bool:
    summary, statistics, parameters = _FAMILIES[group["family"]]
    is_categorical = group["family"] == "categorical"
    if not counts("columns").allows(group["columns"], sizes) or ("categories" in group) != is_categorical:
        return False
    if is_categorical and not _CATEGORIES.allows(group["categories"], sizes):
        return False
    widths = [max(len(levels), 1) for levels in group["categories"]] if is_categorical else [sizes["columns"]]
    sizes["statistics"] = statistics * sum(widths)
    return all(
        group[part].keys() == fields.keys() and all(fields[name].allows(group[part][name], sizes) for name in fields)
        for part, fields in [("summary", summary), ("parameters", parameters)]
    )


def _is_candidate(values: Any, sizes: Sizes) -> bool:
    return isinstance(values, dict) and values.keys() <= {"C", "gamma", "l1_ratio"}


def _is_table_of_results(table: Any, sizes: Sizes) -> bool:
    lengths = {len(column) for column in table.values()} if isinstance(table, dict) else set()
    return len(lengths) == 1 and sizes.setdefault("candidates", len(table["params"])) in lengths


RESULTS = Field("a table with a line for each candidate", _is_table_of_results)
CANDIDATE = Field("a choice of C, gamma and l1_ratio", _is_candidate)
FAMILY_GROUP = Field("a family's columns, summary and parameters", _is_group)


def encoder_has_columns_for_its_terms(encoder: Any) -> bool:
    from separatrix._tables.formulas.design import terms_suit  # It needs Polars, which other steps do not.

    return len(encoder.columns_) > 0 and terms_suit(encoder.terms_, encoder.columns_)
