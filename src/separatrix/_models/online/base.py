"""What the perceptron and stochastic gradient descent share."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import train_test_split
from sklearn.utils import check_array

from separatrix._models import parameters
from separatrix._models.linear.base import LinearClassifier
from separatrix._models.linear.weightless import exclude_classes, starting_intercepts
from separatrix._models.online.batches import check_batch, check_classes
from separatrix._models.parameters import (
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    check_parameters,
    draw_seed,
    integer,
    number,
    one_of,
)
from separatrix._rows.input.matrices import MatrixLike, check_rows, require_finite
from separatrix._rows.input.targets import ClassWeight, Targets, all_targets
from separatrix._runtime.arrays import Array, Matrix
from separatrix._solvers.errors import NotFiniteError
from separatrix._solvers.online.criteria import AllAtOnce, Criterion
from separatrix._solvers.online.learner import OnlinePlan, Weights
from separatrix._solvers.online.loop import CONSTANT, Labels, StepRule
from separatrix._solvers.online.solve import fit_online
from separatrix._solvers.online.stopping import Passes, StoppingRule, one_pass


class OnlineClassifier(LinearClassifier):
    """A linear classifier that takes one step for each row."""

    _rules: ClassVar[Mapping[str, parameters.Rule]] = {
        "penalty": one_of("l2", "l1", "elasticnet", None),
        "alpha": NON_NEGATIVE,
        "l1_ratio": number("[0, 1]") | NONE,
        "fit_intercept": BOOLEAN,
        "max_iter": integer(1),
        "tol": NON_NEGATIVE | NONE,
        "shuffle": BOOLEAN,
        "verbose": parameters.VERBOSE,
        "eta0": parameters.POSITIVE,
        "random_state": parameters.RANDOM_STATE,
        "early_stopping": BOOLEAN,
        "validation_fraction": number("(0, 1)"),
        "n_iter_no_change": integer(1),
        "class_weight": parameters.CLASS_WEIGHT,
        "warm_start": BOOLEAN,
    }

    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    eta0: float
    random_state: Any
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    class_weight: ClassWeight
    warm_start: bool
    t_: float

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, in at most `max_iter` passes over the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like, optional
            Where to start, in the shapes of `coef_` and `intercept_`. By default, from zero.
        sample_weight : array-like of shape (n_samples,), optional
            Scales each row's step. A row of zero weight is skipped.

        Returns
        -------
        self
        """
        if self.warm_start and self.__sklearn_is_fitted__():
            coef, intercepts = self._coefficients()
            coef_init = coef if coef_init is None else coef_init
            intercept_init = starting_intercepts(coef, intercepts) if intercept_init is None else intercept_init
        self._begin_fit()
        X = check_rows(self, X, reset=True, finite=False)
        targets = all_targets(self, y, X.shape[0], sample_weight, self.class_weight)
        start = self._start(len(targets.classes), coef_init, intercept_init)
        self._conclude(self._learn(X, targets, start, 1.0, self._stopping_rule(), is_from_zero=coef_init is None))
        exclude_classes(self.coef_, self.intercept_, targets.has_weight())
        self.classes_ = targets.classes
        return self

    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, classes: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over a batch of rows, from where the model stands.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`. A batch need not hold every class.
        classes : array-like
            Every class of every batch. Only the first call needs it.

        Returns
        -------
        self
        """
        check_parameters(self, self._rules)
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        is_first = not self.__sklearn_is_fitted__()
        classes = check_classes(self, classes)
        X = check_rows(self, X, reset=is_first, finite=False)
        targets = check_batch(self, y, X.shape[0], classes, sample_weight, self.class_weight)
        start = self._start(len(classes), None, None) if is_first else self._weights()
        if start.coef.shape != (1 if len(classes) == 2 else len(classes), X.shape[1]):  # They may be set by hand.
            raise ValueError(f"coef_ has shape {start.coef.shape}, which does not suit X and {len(classes)} classes.")
        self._learn(X, targets, start, 1.0 if is_first else getattr(self, "t_", 1.0), one_pass, is_from_zero=is_first)
        self.classes_ = classes
        return self

    def _start(self, n_classes: int, coef: ArrayLike | None, intercepts: ArrayLike | None) -> Weights:
        shape = (1 if n_classes == 2 else n_classes, self.n_features_in_)
        coef = _initial("coef_init", coef, shape)
        intercepts = _initial("intercept_init", intercepts, shape[:1])
        return Weights(coef, intercepts, np.zeros(shape), np.zeros(shape[0]))

    def _weights(self) -> Weights:
        """Copies of the fitted ones. The averages are copied only if the rule keeps any."""
        coef, intercepts = self._coefficients()
        intercepts = starting_intercepts(coef, intercepts)
        latest = getattr(self, "last_coef_", coef), getattr(self, "last_intercept_", intercepts)
        copy = partial(np.array, dtype=np.float64, order="C")
        averages = map(copy, (coef, intercepts)) if self._rule().average_from < math.inf else (coef, intercepts)
        return Weights(*map(copy, latest), *averages)

    def _learn(
        self, X: Matrix, targets: Targets, start: Weights, time: float, run: StoppingRule, *, is_from_zero: bool
    ) -> Passes:
        plan = self._plan(targets)
        if len(plan.rows) < X.shape[0]:
            require_finite(self, X)
        if len(start.coef) == 1 or isinstance(plan.criterion, AllAtOnce) or self.class_weight is None:
            y = Labels.of(targets.labels, targets.weights, np.ones(len(targets.classes)))
        else:
            y = Labels.of(targets.labels, targets.sample_weights, targets.class_weights)
        try:
            passes = fit_online(X, y, plan, start, time, run, is_from_zero=is_from_zero)
        except NotFiniteError:
            require_finite(self, X)
            raise ValueError(
                "The steps overflowed. Scale the columns, for example with StandardScaler, or lower the learning rate."
            ) from None
        self._publish(start, is_averaged=plan.rule.average_from < math.inf)
        self._record(passes, is_resumed=time > 1)
        self.t_ = time + passes.n_passes * len(plan.rows)
        return passes

    def _record(self, passes: Passes, *, is_resumed: bool) -> None:
        self.n_iter_ = passes.n_passes

    def _publish(self, weights: Weights, *, is_averaged: bool) -> None:
        self.coef_, self.intercept_ = weights[2:] if is_averaged else weights[:2]
        for name, latest in zip(("last_coef_", "last_intercept_"), weights, strict=False):
            self.__dict__.pop(name, None)
            if is_averaged:
                setattr(self, name, latest)

    def _plan(self, targets: Targets) -> OnlinePlan:
        seed = self.random_state
        seed = int(seed) if isinstance(seed, int | np.integer) else draw_seed(seed)
        rows = np.flatnonzero(targets.weights > 0)
        held_out = None
        if self.early_stopping:
            parts = train_test_split(
                rows, test_size=self.validation_fraction, stratify=targets.labels[rows], random_state=seed
            )
            rows, held_out = map(np.sort, parts)
        criterion = self._criterion(len(targets.classes))
        order_seed = seed if self.shuffle else None
        adaptive = getattr(self, "learning_rate", None) == "adaptive"
        return OnlinePlan(
            criterion,
            self._rule(),
            rows,
            held_out,
            order_seed,
            self.max_iter,
            self.tol,
            self.n_iter_no_change,
            adaptive,
        )

    def _rule(self) -> StepRule:
        """Steps of the constant rate `eta0`, without averaging."""
        share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        if share is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        strength = 0.0 if self.penalty is None else float(self.alpha)
        l2 = strength * (1 - float(share))
        l1 = strength * float(share)
        return StepRule(CONSTANT, float(self.eta0), 0.0, float(self.alpha), l2, l1, bool(self.fit_intercept), math.inf)

    def _criterion(self, n_classes: int) -> Criterion:
        raise NotImplementedError

    def _stopping_rule(self) -> StoppingRule:
        raise NotImplementedError

    def _conclude(self, passes: Passes) -> None:
        """Warn if `fit` stopped short."""
        raise NotImplementedError


def _initial(name: str, given: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    if given is None:
        return np.zeros(shape)
    values = check_array(np.atleast_1d(given), ensure_2d=False, dtype=np.float64, copy=True, input_name=name)
    if values.shape != shape and (1, *values.shape) != shape:
        raise ValueError(f"Provided {name} does not match dataset: its shape is {values.shape}, not {shape}.")
    return values.reshape(shape)
