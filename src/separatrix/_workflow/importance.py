"""Which columns matter: how much worse a model does on held-out rows when one is shuffled."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_selection import f_classif

from separatrix._rows.sparsity import stored_values, where_columns
from separatrix._runtime.arrays import Array
from separatrix._tables.labels import Examples
from separatrix._workflow.examples import sample, take
from separatrix._workflow.held_out import HeldOut
from separatrix._workflow.parts import Parts
from separatrix._workflow.splits import Split

_ROWS = 4_000  # Over all folds. Fewer are each used several times.
_MOST_COLUMNS = 64


class Importance(NamedTuple):
    """The mean fall in the measure, and its standard deviation over the folds, greatest first."""

    measure: str
    columns: list[tuple[str, float, float]]
    is_screened: bool  # Whether there were too many columns to try them all.


def importance(fold_models: Sequence[Any], examples: Examples, splits: Sequence[Split]) -> Importance:
    # Accuracy would hardly move if one class were rare.
    measure = "auc" if len(examples.classes) == 2 else "balanced_accuracy"
    sources = _sources(Parts.of(fold_models[0]))
    tried = _likeliest(Parts.of(fold_models[0]), examples) if len(set(sources)) > _MOST_COLUMNS else sources
    falls: dict[str, list[float]] = {name: [] for name in tried}
    for model, (_, rows) in zip(fold_models, splits, strict=True):
        size = _ROWS // len(splits) + 1
        parts = Parts.of(model)
        test = take(examples, np.tile(rows[sample(examples.labels[rows], size)], max(1, size // len(rows))))
        X = parts.encode(test.X)
        names = _sources(parts)
        shuffled = X[np.random.default_rng(0).permutation(X.shape[0])]
        before = HeldOut.of(parts.estimator, X, test).measure(measure)
        for name in falls if before is not None else ():
            after = HeldOut.of(parts.estimator, where_columns(names == name, shuffled, X), test).measure(measure)
            falls[name].append(before - after)  # type: ignore[operator]
    columns = [(str(name), float(np.mean(some)), float(np.std(some))) for name, some in falls.items() if some]
    return Importance(measure, sorted(columns, key=lambda column: -column[1]), len(falls) < len(set(sources)))


def _sources(parts: Parts) -> Array:
    """The table's column behind each of the model's."""
    return np.array([output.source for output in parts.outputs()])


def _likeliest(parts: Parts, examples: Examples) -> list[str]:
    """The columns that, each alone, say most about the class."""
    some = take(examples, sample(examples.labels, _ROWS))
    X = parts.encode(some.X).copy()
    np.nan_to_num(stored_values(X), copy=False)
    with warnings.catch_warnings(action="ignore"):  # A constant column has no F.
        strengths = np.nan_to_num(f_classif(X, some.labels)[0])
    return list(dict.fromkeys(_sources(parts)[np.argsort(-strengths, kind="stable")]))[:_MOST_COLUMNS]
