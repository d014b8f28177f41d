"""Tuning and fitting one named model, in a time that suits a comparison."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from separatrix._tables.labels import Examples
from separatrix._workflow.parts import sample, take
from separatrix._workflow.recipes import Fitting, begin_fitting
from separatrix._workflow.tuning import TUNERS, chosen_values, new_tuner

# A kernel model's time grows with the square of its rows. docs/compare.md states these limits.
_MOST_TUNED, _MOST_TUNED_BY_KERNEL, _MOST_FITTED_BY_KERNEL = 10_000, 4_000, 40_000
_WIDEST_QDA = 1_000
_PERCEPTRON_PASSES = 50

# For the models that have no search of their own. The first of equally good values wins.
_GRIDS: dict[str, dict[str, list[Any]]] = {
    "probit": {"C": [0.001, 0.01, 0.1, 1.0, 10.0]},
    "lda": {"shrinkage": [0.0, 0.01, 0.1, 0.3, 0.6]},
    "qda": {"reg_param": [0.001, 0.01, 0.1, 0.3, 0.6]},
    "naive-bayes": {"var_smoothing": [1e-9, 1e-3, 1e-2, 0.1, 1.0]},
}
_COUNT_GRID = {"alpha": [1.0, 0.3, 0.1, 0.01]}


class Trained(NamedTuple):
    model: Any
    settings: dict[str, Any]
    search: Any
    notes: list[str]

    @property
    def setting_words(self) -> str:
        """As `separatrix fit --set` takes them."""
        return " ".join(f"{name}={value:.4g}" for name, value in self.settings.items())


def train(name: str, examples: Examples, choices: Mapping[str, Any], *, thorough: bool) -> Trained:
    """Learn the encoding, the parameters and the model from these examples alone."""
    has_kernel, notes = name == "svm", []
    most_tuned = _MOST_TUNED_BY_KERNEL if has_kernel else _MOST_TUNED
    tuned_on = examples if thorough else _at_most(most_tuned, examples)
    fitting = begin_fitting(name, tuned_on, {}, **choices)
    _check_suits(name, fitting, len(examples.classes), thorough)
    search = _search(name, fitting, tuned_on)
    settings = {} if search is None else chosen_values(search)
    if name == "perceptron" and not thorough:
        settings["max_iter"] = _PERCEPTRON_PASSES
    if has_kernel and not thorough and len(examples.labels) > _MOST_FITTED_BY_KERNEL:
        examples = _at_most(_MOST_FITTED_BY_KERNEL, examples)
        notes.append(f"It was fitted to a sample of {_MOST_FITTED_BY_KERNEL:,} rows.")
    with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
        model = begin_fitting(name, examples, settings, **choices).finish()
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught or ()):
        is_perceptron = name == "perceptron"
        notes.append(
            "It was still making mistakes in its last pass." if is_perceptron else "It stopped short of the optimum."
        )
    return Trained(model, settings, search, notes)


def _at_most(size: int, examples: Examples) -> Examples:
    return examples if len(examples.labels) <= size else take(examples, sample(examples.labels, size))


def _check_suits(name: str, fitting: Fitting, n_classes: int, thorough: bool) -> None:
    width = fitting.X.shape[1]
    if n_classes > 2 and not fitting.estimator.__sklearn_tags__().classifier_tags.multi_class:
        raise ValueError(f"It takes two classes, and there are {n_classes:,}.")
    if name in ("lda", "qda") and fitting.encoder is None and width > _WIDEST_QDA and not thorough:
        raise ValueError(f"Its covariance does not suit {width:,} sparse columns.")
    if name == "qda" and width > _WIDEST_QDA and not thorough:
        raise ValueError(f"A covariance for each class does not suit {width:,} columns.")


def _search(name: str, fitting: Fitting, examples: Examples) -> Any:
    """The fitted search, or None if there is nothing to tune or too little to tune on."""
    labels, weights = examples.labels, examples.weights
    folds = min(5, int(np.sort(np.bincount(labels, minlength=2))[-2]))
    if folds < 2 or name not in TUNERS.keys() | _GRIDS.keys():
        return None
    if name in TUNERS:
        search = new_tuner(name, {} if name == "least-squares" else {"cv": folds})
    else:
        grid = _COUNT_GRID if name == "naive-bayes" and fitting.encoder is None else _GRIDS[name]
        splitter = StratifiedKFold(min(folds, 3), shuffle=True, random_state=0)
        scoring = "neg_log_loss" if name == "probit" else None
        search = GridSearchCV(fitting.estimator, grid, scoring=scoring, cv=splitter, refit=False, error_score="raise")
    with warnings.catch_warnings(action="ignore"):  # They are about candidates, which the score judges.
        return search.fit(fitting.X, labels, **({} if weights is None else {"sample_weight": weights}))
