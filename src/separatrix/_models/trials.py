"""Successes of trials. To a fit, each row is two: its failures and its successes, weighted by their counts."""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy
from sklearn.utils import check_array, column_or_1d

from separatrix._rows.input.matrices import take_rows
from separatrix._rows.input.targets import check_weights
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.dask import refuse_dask
from separatrix._runtime.devices import to_host

Fit = TypeVar("Fit", bound=Callable[..., object])


class Trials(NamedTuple):
    counts: Array  # Shape (n_rows, 2): the failures and the successes.
    weights: Array  # The sample weight of each row.

    @classmethod
    def checked(cls, X: Matrix, successes: ArrayLike, trials: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        refuse_dask(X, "trials=", "Give each outcome a row, weighted by its count.")
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        successes = _whole_numbers(successes, "y", n_rows)
        trials = _whole_numbers(np.full(n_rows, trials) if np.isscalar(trials) else trials, "trials", n_rows)
        if (successes > trials).any():
            row = np.argmax(successes > trials)
            raise ValueError(f"Row {row} has {successes[row]:g} successes in y, but only {trials[row]:g} trials.")
        return cls(np.column_stack([trials - successes, successes]), check_weights(sample_weight, n_rows))

    def by_outcome(self, X: Matrix, offset: ArrayLike | None) -> tuple[Matrix, Array, Array, Array | None]:
        """X, y, the sample weights and the offsets, with two rows for each."""
        twice = np.arange(self.counts.size) // 2
        if offset is not None and np.shape(offset)[:1] != self.weights.shape:
            raise ValueError(f"offset has shape {np.shape(offset)}, but X has {len(self.weights)} rows.")
        return (
            take_rows(X, twice),
            np.tile([0, 1], len(self.counts)),
            (self.counts * self.weights[:, None]).ravel(),
            None if offset is None else np.asarray(to_host(offset))[twice],
        )

    def log_binomial_coefficients(self) -> float:
        """What the binomial log-likelihood adds to that of the single outcomes."""
        return float(self.weights @ (gammaln(self.counts.sum(axis=1) + 1) - gammaln(self.counts + 1).sum(axis=1)))

    def saturated_loss(self) -> float:
        """The least loss of the single outcomes, which has a probability for each row."""
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        return -float(self.weights @ xlogy(self.counts, shares).sum(axis=1))


def taking_trials(fit: Fit) -> Fit:
    """Mark a `fit` that has the parameter `trials`. The method itself gets a row for each outcome, and no trials."""

    @wraps(fit)
    def fit_outcomes(
        model: object,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        *,
        trials: ArrayLike | None = None,
        **others: object,
    ) -> object:
        if trials is not None:
            X, y, sample_weight, offset = Trials.checked(X, y, trials, sample_weight).by_outcome(X, offset)
        return fit(model, X, y, sample_weight, offset, **others)

    return cast(Fit, fit_outcomes)


def _whole_numbers(values: ArrayLike, name: str, n_rows: int) -> Array:
    counts = column_or_1d(check_array(to_host(values), ensure_2d=False, dtype=np.float64, input_name=name))
    if len(counts) != n_rows:
        raise ValueError(f"{name} has {len(counts)} entries, but X has {n_rows} rows.")
    is_wrong = (counts < 0) | (counts != np.round(counts))
    if is_wrong.any():
        row = is_wrong.argmax()
        raise ValueError(f"With trials, {name} must hold counts, but row {row} has {counts[row]:g}.")
    return counts
