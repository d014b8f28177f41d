"""Which estimator tunes each model that the command line names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

import separatrix
from separatrix._math.label import Label
from separatrix._models.parameters import check_parameters, integer
from separatrix._models.tuning.folds import FOLDS
from separatrix._tables import text
from separatrix._tables.labels import Examples
from separatrix._workflow.decisions import has_rare_class, position_of_positive
from separatrix._workflow.splits import describe_splits, make_splits

TUNERS = {
    "svm": "SVCCV",
    "linear-svm": "LinearSVCCV",
    "logistic": "LogisticRegressionCV",
    "least-squares": "RidgeClassifierCV",
}

SVMS = ("svm", "linear-svm")

_GRIDS = {"C": "Cs", "gamma": "gammas", "l1_ratio": "l1_ratios", "alpha": "alphas"}
_DEFAULTS: dict[str, dict[str, Any]] = {"least-squares": {"alphas": np.logspace(-3, 5, 17).tolist()}}
_SCORES_OF_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")


def tuner_for(name: str, examples: Examples, settings: Mapping[str, Any]) -> tuple[Any, tuple[str, ...]]:
    """The search that `fit --tune` makes, with folds that suit the examples, and notes on both."""
    settings = dict(settings)
    notes = []
    n_folds = settings.pop("cv", None)
    if n_folds is not None and not integer(2).allows(n_folds):
        raise ValueError(f"cv must be a number of folds, at least 2, not {n_folds!r}.")
    is_svm_for_rare_class = name in SVMS and len(examples.classes) == 2 and has_rare_class(examples.census().totals)
    if is_svm_for_rare_class and not settings.keys() & {"scoring", "class_weight"}:
        settings |= {"scoring": "roc_auc", "class_weight": "balanced"}
        notes.append("One class is rare, so the classes are weighted equally and the score is AUC.")
    if settings.get("scoring") in _SCORES_OF_ONE_CLASS and len(examples.classes) == 2:
        positive = examples.classes.tolist()[position_of_positive(examples.roles.positive, examples.classes)]
        settings["scoring"] = _scorer_for_class(settings["scoring"], positive)
    tuner = new_tuner(name, settings)
    if n_folds or not suits_leave_one_out(name, examples):
        splits = make_splits(examples, n_folds or FOLDS, settings.get("random_state") or 0)
        if not splits:
            raise ValueError(
                "There is no fold with two classes to learn from and a row to score, so nothing to tune on."
            )
        tuner.set_params(cv=check_cv(splits))  # As a list, the folds would be saved with the model.
    return tuner, (*notes, *describe_splits(examples))


def suits_leave_one_out(name: str, examples: Examples) -> bool:
    return name == "least-squares" and examples.groups is None and examples.times is None


def _scorer_for_class(name: str, positive: Label) -> Any:
    from sklearn import metrics

    method = ("decision_function", "predict_proba") if name == "average_precision" else "predict"
    quiet = {} if name == "average_precision" else {"zero_division": 0}
    scorer = metrics.make_scorer(getattr(metrics, f"{name}_score"), response_method=method, pos_label=positive, **quiet)
    scorer.__name__ = name
    return scorer


def new_tuner(name: str, settings: Mapping[str, Any]) -> Any:
    """The search for the named model. A setting such as C=10 holds that parameter still, and C=1,10 lists it."""
    if name not in TUNERS:
        raise ValueError(f"{name} cannot be tuned. These can: {', '.join(TUNERS)}.")
    tuner = getattr(separatrix, TUNERS[name])()
    known = tuner.get_params()
    chosen = _DEFAULTS.get(name, {}) | ({"random_state": 0} if "random_state" in known else {})
    for key, value in settings.items():
        if _GRIDS.get(key) in known:
            key = _GRIDS[key]
            value = value if isinstance(value, list | tuple) else [value]
        chosen[key] = value
    if unknown := sorted(chosen.keys() - known.keys()):
        raise ValueError(f"Tuned, {name} has no parameter {text.listing(unknown)}. It has {', '.join(known)}.")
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


def name_of_score(search: Any) -> str:
    """As scikit-learn names it."""
    if search.scoring is not None:
        return search.scoring if isinstance(search.scoring, str) else getattr(search.scoring, "__name__", "score")
    is_leave_one_out = not hasattr(search, "best_params_") and search.cv is None
    return "neg_mean_squared_error" if is_leave_one_out else getattr(search, "_default_scoring", "accuracy")
