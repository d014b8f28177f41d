"""The scores of one kernel, by fold and C, each with the number of fits that stopped short."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import clone

from separatrix._math import pairwise
from separatrix._math.kernels import Kernel
from separatrix._models.svm.svc import SVC
from separatrix._models.tuning.search import FoldedSet
from separatrix._rows.input.targets import Targets
from separatrix._rows.kernel.base import KernelRows
from separatrix._rows.kernel.given import take_examples
from separatrix._rows.kernel.spread import column_moments
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.devices import to_host
from separatrix._solvers.dual.grid import Grid, folds_at_once
from separatrix._solvers.dual.task import Variables
from separatrix._solvers.fit_counter import FitCounter

_LEAST_SIZE = 1e-300  # Whose reciprocal is finite.


def typical_gamma(kernel: Kernel, X: Matrix, weights: Array) -> float:
    """The gamma at which the kernel's argument is about 1 for a typical row."""
    with np.errstate(over="ignore", invalid="ignore"):
        means, variances = column_moments(X, weights / weights.sum())
        sizes = kernel.formula.distance(means + np.sqrt(variances), means) if kernel.is_radial else variances + means**2
    return float(1 / sizes.sum()) if _LEAST_SIZE < sizes.sum() < np.inf else 1.0


def score_on_shared_kernel(model: SVC, folded: FoldedSet, Cs: Array, counter: FitCounter) -> tuple[Array, int]:
    scores = np.full((len(folded.folds), len(Cs)), np.nan)
    order = np.argsort(Cs)
    unconverged = 0
    for numbers, grid in _grids(model, folded, Cs[order]):
        unconverged += grid.solve(model._settings(), counter)
        for place, number in enumerate(numbers):
            test = folded.folds[number].test
            answers = _answers(model, folded.scorer.method, grid, place, test)
            scores[number, order] = [folded.scorer.of_answers(one, test) for one in answers]
    return scores, unconverged


def _grids(model: SVC, folded: FoldedSet, Cs: Array) -> Iterator[tuple[list[int], Grid]]:
    """Folds that can be solved together. They cannot where each learns its own gamma."""

    def measured(targets: Targets) -> tuple[KernelRows, Variables]:
        rows = model._open_kernel(folded.X, targets.sample_weights)
        return rows, Variables.of(rows, folded.targets.labels, folded.targets.weights)

    rows, training = measured(folded.targets)
    learns_gamma = model.gamma == "scale" and model.gamma_ > 0
    size = 1 if learns_gamma else folds_at_once(training, len(Cs), model._settings())
    for batch in folded.batches(model.class_weight, size):
        if learns_gamma:
            rows, training = measured(*batch.values())
        yield list(batch), Grid(rows, training, [targets.weights for targets in batch.values()], Cs)


def _answers(model: SVC, method: str | None, grid: Grid, fold: int, test: Array) -> Array:
    """What `method` of each C's model returns for the rows held out."""
    count = grid.n_classes
    if method == "predict" and not (model.break_ties and count > 2):
        return grid.winners(fold, test)

    def answer(values: Array) -> Array:
        if count == 2:
            return -values[0]
        if method == "predict":
            return np.asarray(pairwise.one_vs_rest(values, count).argmax(axis=0))
        return (values if model.decision_function_shape == "ovo" else pairwise.one_vs_rest(values, count)).T

    return np.concatenate([list(map(answer, values)) for _, values in grid.pair_values(fold, test)], axis=1)


def score_by_refitting(model: SVC, folded: FoldedSet, Cs: Array, counter: FitCounter) -> tuple[Array, int]:
    """For scores that need more than decision values. Each fit warns for itself."""
    scores = np.full((len(folded.folds), len(Cs)), np.nan)
    scorer = folded.scorer
    model.probability = model.probability and scorer.method not in ("predict", "decision_function")
    for batch in folded.batches(None, 1):
        ((number, targets),) = batch.items()
        fold = folded.folds[number]
        held_out = to_host(take_examples(folded.X, fold.test))
        for k, C in enumerate(Cs):
            fitted = clone(model).set_params(C=C).fit(folded.X, targets.classes[targets.labels], targets.sample_weights)
            scores[number, k] = scorer.of_model(fitted, held_out, fold.test)
            counter.add(1)
    return scores, 0
