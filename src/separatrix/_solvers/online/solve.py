"""An online fit: share the scores among learners, and drive them through the rows."""

import numpy as np

from separatrix._rows.online.storage import step_storage
from separatrix._rows.used_columns import used_columns
from separatrix._runtime.arrays import Matrix
from separatrix._solvers.online.criteria import AllAtOnce
from separatrix._solvers.online.learner import Learner, Plan, Weights
from separatrix._solvers.online.loop import Labels
from separatrix._solvers.online.stopping import Driver, Progress

_LEAST_SHARED_ENTRIES = 20_000  # A smaller table's pass takes less than handing it to another thread.


def fit_online(
    X: Matrix, y: Labels, plan: Plan, weights: Weights, time: float, drive: Driver, *, is_from_zero: bool
) -> Progress:
    """Learn from `weights`, which it overwrites, and from step number `time`."""
    if not is_from_zero or (used := used_columns(X)) is None:
        return _drive(X, y, plan, weights, time, drive)
    # A column that no row uses keeps its coefficient of zero.
    blank = np.zeros((2, len(weights.coef), len(used.columns)))
    narrow = weights._replace(coef=blank[0], mean_coef=blank[1])
    progress = _drive(used.X, y, plan, narrow, time, drive)
    weights.coef[:, used.columns] = narrow.coef
    if plan.rule.average_from < np.inf:
        weights.mean_coef[:, used.columns] = narrow.mean_coef
    return progress


def _drive(X: Matrix, y: Labels, plan: Plan, weights: Weights, time: float, drive: Driver) -> Progress:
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
    return drive(learners)
