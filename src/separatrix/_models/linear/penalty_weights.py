"""`penalty_weights`, which multiply the penalty of each column."""

from collections.abc import Mapping

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from separatrix._models import parameters as rules
from separatrix._runtime.arrays import Array

PENALTY_WEIGHTS = rules.instance(Mapping, "a dict from column name to weight") | rules.ARRAY | rules.NONE


def penalty_weights_of(model: BaseEstimator) -> Array | None:
    """One for each of the columns that the model has seen, or None if it has none."""
    given = model.penalty_weights
    if given is None:
        return None
    names = list(getattr(model, "feature_names_in_", ()))
    if isinstance(given, Mapping) or (names and hasattr(given, "keys") and set(given.keys()) == set(names)):
        given = dict(given)  # A pandas Series that is indexed by the columns may have them in any order.
        if unknown := given.keys() - set(names):
            hint = "" if names else " Its columns have no names: in a pipeline, call set_output(transform='pandas')."
            raise ValueError(f"penalty_weights names {min(map(str, unknown))!r}, but X has no such column.{hint}")
        given = [given.get(name, 1.0) for name in names] if names else np.ones(model.n_features_in_)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="penalty_weights")
    if weights.shape != (model.n_features_in_,):
        raise ValueError(f"penalty_weights has shape {weights.shape}, but X has {model.n_features_in_} columns.")
    if weights.min() < 0:
        raise ValueError(f"penalty_weights cannot be negative, but that of column {weights.argmin()} is.")
    return np.asarray(weights)
