"""Which estimator tunes each model that the command line names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

import separatrix
from separatrix._models.parameters import check_parameters, integer
from separatrix._models.tuning.folds import FOLDS
from separatrix._tables import text

TUNERS = {
    "svm": "SVCCV",
    "linear-svm": "LinearSVCCV",
    "logistic": "LogisticRegressionCV",
    "least-squares": "RidgeClassifierCV",
}

_GRIDS = {"C": "Cs", "gamma": "gammas", "l1_ratio": "l1_ratios", "alpha": "alphas"}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "logistic": {"scoring": "neg_log_loss"},  # Accuracy would choose penalties that spoil the probabilities.
    "least-squares": {"alphas": np.logspace(-3, 5, 17).tolist()},
}


def new_tuner(name: str, settings: Mapping[str, Any]) -> Any:
    """The search for the named model. A setting such as C=10 holds that parameter still, and C=1,10 lists it."""
    if name not in TUNERS:
        raise ValueError(f"{name} cannot be tuned. These can: {', '.join(TUNERS)}.")
    tuner = getattr(separatrix, TUNERS[name])()
    known = tuner.get_params()
    chosen = _DEFAULTS.get(name, {}) | ({"random_state": 0} if "random_state" in known else {})
    for key, value in settings.items():
        if _GRIDS.get(key) in known:
            key, value = _GRIDS[key], value if isinstance(value, list | tuple) else [value]
        chosen[key] = value
    if unknown := sorted(chosen.keys() - known.keys()):
        raise ValueError(f"Tuned, {name} has no parameter {text.listing(unknown)}. It has {', '.join(known)}.")
    folds = chosen.get("cv", None if name == "least-squares" else FOLDS)
    if folds is not None and not integer(2).allows(folds):
        raise ValueError(f"cv must be a number of folds, at least 2, not {folds!r}.")
    if folds is not None:  # Tables are often sorted.
        chosen["cv"] = StratifiedKFold(folds, shuffle=True, random_state=chosen.get("random_state", 0))
    check_parameters(tuner.set_params(**chosen), tuner._rules)
    return tuner


def chosen_values(tuner: Any) -> dict[str, Any]:
    """What a fitted search chose, as parameters of the plain model."""
    return dict(tuner.best_params_) if hasattr(tuner, "best_params_") else {"alpha": tuner.alpha_}


def values_at_an_end(tuner: Any) -> list[str]:
    """The strengths whose best value may lie outside the grid."""
    candidates = tuner.cv_results_["params"] if hasattr(tuner, "best_params_") else [{"alpha": a} for a in tuner.alphas]
    chosen = {name: value for name, value in chosen_values(tuner).items() if name != "l1_ratio"}
    tried = {name: sorted({one[name] for one in candidates if not isinstance(one[name], str)}) for name in chosen}
    return [name for name, values in tried.items() if len(values) > 2 and chosen[name] in (values[0], values[-1])]


def name_of_score(tuner: Any) -> str:
    return str(
        tuner.scoring or ("accuracy" if hasattr(tuner, "best_params_") or tuner.cv else "neg_mean_squared_error")
    )
