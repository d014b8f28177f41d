"""The lines in which svm-train describes each solution."""

from collections.abc import Iterator

import numpy as np

from separatrix._runtime.arrays import Array
from separatrix._store.libsvm.estimators import coefficients_by_pair
from separatrix._store.libsvm.record import CLASSIFIERS, REGRESSORS, Record
from separatrix._workflow.libsvm.data import Data, classes_in_order
from separatrix._workflow.libsvm.prediction import decision_values
from separatrix._workflow.libsvm.training import TrainedRecord, TrainOptions

_AT_BOUND = 1 - 1e-9  # Of the bound. Equal rows share a coefficient, which rounds.


def training_log(trained: TrainedRecord, data: Data, settings: TrainOptions) -> Iterator[str]:
    record = trained.record
    if record.svm_type in REGRESSORS and record.has_probabilities:
        yield laplace_note(record)
    if record.svm_type not in CLASSIFIERS:
        yield from _single_solution(trained, data, settings)
        return
    if trained.model is not None:
        yield from _pairs(trained, data, settings)
    yield f"Total nSV = {record.coef.shape[1]}"


def laplace_note(record: Record) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={record.probA[0]:g}"
    )


def _pairs(trained: TrainedRecord, data: Data, settings: TrainOptions) -> Iterator[str]:
    record, model = trained
    sizes = np.bincount(classes_in_order(data.y)[1])
    costs = settings.C * np.array([settings.weights.get(label, 1.0) for label in record.label.tolist()])
    with np.errstate(divide="ignore", over="ignore"):
        squared_norms = np.atleast_1d(model.margin_) ** -2.0
    by_pair = coefficients_by_pair(record)
    for pair, (first, second) in enumerate(zip(*np.triu_indices(len(sizes), 1), strict=True)):
        coef = by_pair.data[by_pair.indptr[pair] : by_pair.indptr[pair + 1]]
        total = np.abs(coef).sum()
        objective = squared_norms[pair] / 2
        yield f"optimization finished, #iter = {model.n_iter_[pair]}"
        if record.svm_type == "nu_svc":
            bounds = total / (settings.nu * (sizes[first] + sizes[second]))
            yield f"C = {bounds:f}"
        else:
            bounds = np.where(coef > 0, costs[first], costs[second])
            objective = objective - total
            if costs[first] == costs[second] > 0:
                yield f"nu = {total / (costs[first] * (sizes[first] + sizes[second])):f}"
        yield from _closing_lines(objective, record.rho[pair], coef, bounds)


def _single_solution(trained: TrainedRecord, data: Data, settings: TrainOptions) -> Iterator[str]:
    record, model = trained
    coef = record.coef[0]
    support = data.take(model.support_)
    values = decision_values(record, support.X) if len(coef) else np.empty(0)
    objective = coef @ (values + record.rho[0]) / 2
    yield f"optimization finished, #iter = {np.max(model.n_iter_)}"
    if record.svm_type in REGRESSORS:
        objective -= coef @ support.y
    if record.svm_type == "epsilon_svr":
        objective += settings.epsilon * np.abs(coef).sum()
        yield f"nu = {np.abs(coef).sum() / (settings.C * len(data.y)):f}"
    if record.svm_type == "nu_svr":  # The support vectors with the least error lie on the tube.
        yield f"epsilon = {np.abs(support.y - values).min() if len(coef) else 0:f}"
    yield from _closing_lines(objective, record.rho[0], coef, settings.C if record.svm_type in REGRESSORS else 1.0)


def _closing_lines(objective: float, rho: float, coef: Array, bounds: Array | float) -> Iterator[str]:
    yield f"obj = {objective:f}, rho = {rho:f}"
    yield f"nSV = {np.count_nonzero(coef)}, nBSV = {np.count_nonzero(np.abs(coef) >= _AT_BOUND * bounds)}"
