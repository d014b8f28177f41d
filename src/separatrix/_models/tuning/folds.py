"""From `cv` to folds, and from their scores to a choice."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from separatrix._models.parameters import CrossValidation
from separatrix._rows.input.matrices import MatrixLike
from separatrix._runtime.arrays import Array

FOLDS = 5
_FEW_ROWS = 1000  # With fewer, even the largest class may be too small for that many folds.


class Fold(NamedTuple):
    """Row numbers. Only rows that carry weight are held out."""

    train: Array
    test: Array

    def training_weights(self, weights: Array) -> Array:
        """Weighting the other rows by zero saves a copy of X."""
        return np.asarray(np.bincount(self.train, minlength=len(weights)) * weights)


def split(
    cv: CrossValidation, X: MatrixLike, y: Array, weights: Array, groups: ArrayLike | None = None, **params: Any
) -> list[Fold]:
    """A number of folds is stratified, and keeps any `groups` together."""
    if cv is None:
        cv = int(np.clip(np.unique(y, return_counts=True)[1].max(), 2, FOLDS)) if len(y) < _FEW_ROWS else FOLDS
    if isinstance(cv, Integral) and y.ndim == 1:
        cv = StratifiedKFold(cv) if groups is None else StratifiedGroupKFold(cv)
    rows = np.arange(len(y))
    splits = check_cv(cv, y, classifier=True).split(X, y, groups, **params)
    folds = [(rows[train], rows[test]) for train, test in splits]
    if not folds:
        raise ValueError("cv gave no folds. A generator is spent after one fit: pass a list or a splitter.")
    return [Fold(train, test[weights[test] > 0]) for train, test in folds]


def scored_folds(scores: Array) -> Array:
    """The lines of a table of folds by candidates, less those that say nothing of any candidate."""
    scores = scores[~np.isnan(scores).all(axis=1)]
    if not len(scores) or np.isnan(scores).any(axis=0).all():
        raise ValueError(
            "No candidate has a score. The score is undefined on the rows held out, or no fold has two classes to "
            "train on and a row to test. Use more samples of each class, or another cv or scoring."
        )
    return scores


def results_table(candidates: list[dict[str, Any]], scores: Array) -> dict[str, Any]:
    """`cv_results_` as `GridSearchCV` lays it out, from a table of folds by candidates."""
    scored = scored_folds(scores)
    means = scored.mean(axis=0)
    losses = np.where(np.isnan(means), np.inf, -means)
    columns = {name: [candidate[name] for candidate in candidates] for name in candidates[0]}
    return {
        **{
            f"param_{name}": np.array(values, object if str in map(type, values) else float)
            for name, values in columns.items()
        },
        "params": candidates,
        **{f"split{number}_test_score": line for number, line in enumerate(scores)},
        "mean_test_score": means,
        "std_test_score": scored.std(axis=0),
        "rank_test_score": np.sort(losses).searchsorted(losses).astype(np.int32) + 1,
    }
