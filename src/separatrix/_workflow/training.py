"""Tuning and fitting one named model, in a time that suits a comparison."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import clone, config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, check_cv

from separatrix._models.tuning.folds import FOLDS
from separatrix._models.tuning.scoring import apply_scorer
from separatrix._tables.labels import Examples
from separatrix._workflow.decisions import has_rare_class
from separatrix._workflow.examples import at_most
from separatrix._workflow.recipes import Fitting, begin_fitting
from separatrix._workflow.splits import Split, has_two_classes, make_splits
from separatrix._workflow.tuning import SVMS, TUNERS, chosen_values, new_tuner, suits_leave_one_out

# A kernel model's time grows with the square of its rows. docs/compare.md states these limits.
_MOST_TUNED = 10_000
_MOST_TUNED_BY_KERNEL = 4_000
_MOST_FITTED_BY_KERNEL = 40_000
_WIDEST_QDA = 1_000
_PERCEPTRON_PASSES = 50
_GRID_FOLDS = 3  # These searches refit for each candidate, so they get fewer.

# For the models that have no search of their own. The first of equally good values wins.
_GRIDS: dict[str, dict[str, list[Any]]] = {
    "probit": {"C": [0.001, 0.01, 0.1, 1.0, 10.0]},
    "lda": {"shrinkage": [0.0, 0.01, 0.1, 0.3, 0.6]},
    "qda": {"reg_param": [0.001, 0.01, 0.1, 0.3, 0.6]},
    "naive-bayes": {"var_smoothing": [1e-9, 1e-3, 1e-2, 0.1, 1.0]},
}
_COUNT_GRID = {"alpha": [1.0, 0.3, 0.1, 0.01]}


class Procedure(NamedTuple):
    """What is the same for every model and fold of a comparison."""

    choices: Mapping[str, Any]  # The encoder's parameters.
    measure: str
    thorough: bool


class Trained(NamedTuple):
    model: Any
    settings: dict[str, Any]
    search: Any
    notes: list[str]

    @property
    def setting_words(self) -> str:
        """As `separatrix fit --set` takes them."""
        words = {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in self.settings.items()}
        return " ".join(f"{name}={value}" for name, value in words.items())


def train(
    name: str, examples: Examples, procedure: Procedure, *, is_final: bool = False, cutoff: float | None = None
) -> Trained:
    """Learn the encoding, the parameters and the model from these examples alone."""
    choices, measure, thorough = procedure
    has_kernel = name == "svm"
    undecided = examples._replace(roles=examples.roles._replace(costs=None))  # Only the final model has a cut-off.
    examples = examples if is_final else undecided
    tuned_on = undecided if thorough else at_most(_MOST_TUNED_BY_KERNEL if has_kernel else _MOST_TUNED, undecided)
    fitting = begin_fitting(name, tuned_on, {}, **choices)
    _check_suits(name, fitting, len(examples.classes), thorough)
    settings, search = _tune(name, fitting, tuned_on, measure)
    notes = []
    if name == "perceptron" and not thorough:
        settings["max_iter"] = _PERCEPTRON_PASSES
    if has_kernel and (is_final or measure == "log_loss"):  # Calibration takes five more fits.
        settings["probability"] = True
    if has_kernel and not thorough and len(examples.labels) > _MOST_FITTED_BY_KERNEL:
        examples = at_most(_MOST_FITTED_BY_KERNEL, examples)
        notes.append(f"It was fitted to a sample of {_MOST_FITTED_BY_KERNEL:,} rows.")
    with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
        model = begin_fitting(name, examples, settings, cutoff=cutoff, **choices).finish()
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught or ()):
        is_perceptron = name == "perceptron"
        notes.append(
            "It was still making mistakes in its last pass." if is_perceptron else "It stopped short of the optimum."
        )
    return Trained(model, settings, search, notes)


def _check_suits(name: str, fitting: Fitting, n_classes: int, thorough: bool) -> None:
    width = fitting.X.shape[1]
    if n_classes > 2 and not fitting.estimator.__sklearn_tags__().classifier_tags.multi_class:
        raise ValueError(f"It takes two classes, and there are {n_classes:,}.")
    if name in ("lda", "qda") and fitting.encoder is None and width > _WIDEST_QDA and not thorough:
        raise ValueError(f"Its covariance does not suit {width:,} sparse columns.")
    if name == "qda" and width > _WIDEST_QDA and not thorough:
        raise ValueError(f"A covariance for each class does not suit {width:,} columns.")


def _tune(name: str, fitting: Fitting, examples: Examples, measure: str) -> tuple[dict[str, Any], Any]:
    """The chosen settings, and the search that scored the candidates. There is none with too little to tune on."""
    splits = make_splits(examples, FOLDS if name in TUNERS else _GRID_FOLDS)
    splits = [split for split in splits if has_two_classes(examples, split[1])]
    if not splits or name not in TUNERS.keys() | _GRIDS.keys():
        return {}, None
    search_with = partial(_search, name, fitting, examples, splits)
    scoring, tie_break = _scorings(measure, hasattr(fitting.estimator, "predict_proba"))
    weighting: dict[str, Any] = {}
    if _may_gain_by_balance(name, fitting, measure) and has_rare_class(examples.census().totals):
        weighting = {"class_weight": "balanced"}
    search = search_with(scoring, weighting)
    if weighting:
        # The best width of a kernel hardly depends on the weights, and searching for it again would double the time.
        unweighted = search_with(scoring, {"gamma": search.best_params_["gamma"]} if name == "svm" else {})
        if unweighted.best_score_ >= search.best_score_:
            search = unweighted
            weighting = {}
    chosen = chosen_values(search)
    if tie_break and (close := _close_strengths(search)):
        chosen = chosen_values(search_with(tie_break, chosen | close | weighting))
    return chosen | weighting, search


def _scorings(measure: str, has_probabilities: bool) -> tuple[str, str | None]:
    """The score to tune for, and the one that settles what it cannot tell apart.

    AUC sees only the order of the rows, so alone it often picks a penalty so strong that the probabilities
    are all alike and nobody is flagged.
    """
    if has_probabilities:
        scoring = {"auc": "roc_auc_ovr", "log_loss": "neg_log_loss"}.get(measure, measure)
        return scoring, None if measure == "log_loss" else "neg_log_loss"
    return ("roc_auc", "balanced_accuracy") if measure in ("auc", "log_loss") else (measure, None)


def _may_gain_by_balance(name: str, fitting: Fitting, measure: str) -> bool:
    """The hinge loss may give up on a rare class altogether, and then its scores do not even rank the rows."""
    if measure == "balanced_accuracy":
        return "class_weight" in fitting.estimator.get_params()
    return name in SVMS and measure != "accuracy"


def _close_strengths(search: Any) -> dict[str, list[Any]] | None:
    """The values of the first parameter that are within a standard error of the best, if there are several."""
    if not hasattr(search, "best_params_"):
        return None
    results = search.cv_results_
    best = search.best_index_
    strength, *others = search.best_params_
    least = search.best_score_ - results["std_test_score"][best] / np.sqrt(max(search.n_splits_ - 1, 1))
    values = [
        candidate[strength]
        for candidate, score in zip(results["params"], results["mean_test_score"], strict=True)
        if score >= least and all(candidate[other] == search.best_params_[other] for other in others)
    ]
    return {strength: values} if len(values) > 1 else None


def _search(
    name: str, fitting: Fitting, examples: Examples, splits: list[Split], scoring: str, settings: Mapping[str, Any]
) -> Any:
    """A fitted search. A list among the settings replaces that parameter's usual candidates."""
    if name in TUNERS:
        search = new_tuner(name, {**settings, "scoring": scoring})
        search.set_params(cv=None if suits_leave_one_out(name, examples) else check_cv(splits))
    else:
        grid = _COUNT_GRID if name == "naive-bayes" and fitting.encoder is None else _GRIDS[name]
        grid = {key: settings.get(key, values) for key, values in grid.items()}
        estimator = clone(fitting.estimator).set_params(**{key: settings[key] for key in settings.keys() - grid.keys()})
        scorer = partial(apply_scorer, scoring)
        search = GridSearchCV(estimator, grid, scoring=scorer, cv=splits, refit=False, error_score="raise")
    weights = {} if examples.weights is None else {"sample_weight": examples.weights}
    # The warnings are about candidates, which the score judges.
    with warnings.catch_warnings(action="ignore"), config_context(enable_metadata_routing=False):
        search.fit(fitting.X, examples.labels, **weights)
    return search.set_params(scoring=scoring)
