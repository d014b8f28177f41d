"""An online fit: share the scores among learners, and run them through the rows."""

import numpy as np

from separatrix._rows.online.storage import step_storage
from separatrix._rows.used_columns import used_columns
from separatrix._runtime.arrays import Matrix
from separatrix._solvers.online.criteria import AllAtOnce
from separatrix._solvers.online.learner import Learner, OnlinePlan, Weights
from separatrix._solvers.online.loop import Labels
from separatrix._solvers.online.stopping import Passes, StoppingRule, one_pass

_LEAST_SHARED_ENTRIES = 20_000  # A smaller table's pass takes less than handing it to another thread.


def fit_online(
    X: Matrix, y: Labels, plan: OnlinePlan, weights: Weights, time: float, run: StoppingRule, *, is_from_zero: bool
) -> Passes:
    """Learn from `weights`, which it overwrites, and from step number `time`."""
    is_averaged = plan.rule.average_from < np.inf
    # A column that no row uses keeps a coefficient of zero. In a plain pass, any other shrinks by a common factor.
    is_predictable = is_from_zero or (run is one_pass and not (plan.rule.l1 or is_averaged))
    if not is_predictable or (used := used_columns(X)) is None:
        return _run_learners(X, y, plan, weights, time, run)
    used.X.resize(X.shape[0], len(used.columns) + 1)  # One empty column stands for them all, and learns that factor.
    coef = np.zeros((len(weights.coef), used.X.shape[1]))
    if not is_from_zero:
        coef[:, :-1] = weights.coef[:, used.columns]
        coef[:, -1] = 1
    narrow = weights._replace(coef=coef, mean_coef=np.zeros(coef.shape))
    passes = _run_learners(used.X, y, plan, narrow, time, run)
    if not is_from_zero and plan.rule.l2:
        weights.coef[:] *= coef[:, -1:]
    weights.coef[:, used.columns] = coef[:, :-1]
    if is_averaged:
        weights.mean_coef[:, used.columns] = narrow.mean_coef[:, :-1]
    return passes


def _run_learners(X: Matrix, y: Labels, plan: OnlinePlan, weights: Weights, time: float, run: StoppingRule) -> Passes:
    storage = step_storage(X)
    n_scores = len(weights.coef)
    if isinstance(plan.criterion, AllAtOnce):
        n_groups = 1
    elif plan.adaptive:  # Each score has a rate of its own.
        n_groups = n_scores
    else:
        n_groups = storage.n_groups(n_scores) if X.size > _LEAST_SHARED_ENTRIES else 1
    learners = []
    for group in range(n_groups):
        part = slice(n_scores * group // n_groups, n_scores * (group + 1) // n_groups)
        first_class = 1 if n_scores == 1 else part.start
        learners.append(Learner(X, storage, y, plan, Weights(*(array[part] for array in weights)), time, first_class))
    return run(learners)
