"""Logistic regression under many strengths of its penalty."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from separatrix._math.losses import logistic_loss
from separatrix._models.linear.logistic import LogisticRegression
from separatrix._models.linear.penalty_weights import penalty_weights_of
from separatrix._models.tuning.search import CS
from separatrix._rows.input.matrices import MatrixLike
from separatrix._rows.input.targets import ClassWeight
from separatrix._rows.open import open_rows
from separatrix._runtime.arrays import Array
from separatrix._runtime.warning import warn
from separatrix._solvers.certificate import Certificate
from separatrix._solvers.newton.path import Settings, follow_path, strongest_C

# The last C of a counted path over its first, as in glmnet. With more columns than rows, weaker penalties only overfit.
_RANGE = 1e4
_WIDE_RANGE = 1e2


@dataclass(frozen=True)
class LogisticPath:
    """The optimum at each C. Entry k of each sequence belongs to `Cs[k]`.

    Attributes
    ----------
    Cs : ndarray of shape (n_Cs,)
    coefs : ndarray of shape (n_Cs, 1 or n_classes, n_features)
    intercepts : ndarray of shape (n_Cs, 1 or n_classes)
    certificates : list of Certificate
    classes : ndarray of shape (n_classes,)
        Those that have weight.
    feature_names : ndarray of shape (n_features,), or None if X had no column names
    """

    Cs: Array
    coefs: Array
    intercepts: Array
    certificates: list[Certificate]
    classes: Array
    feature_names: Array | None


def logistic_path(
    X: MatrixLike,
    y: ArrayLike,
    Cs: int | ArrayLike = 100,
    l1_ratio: float = 1.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_weights: ArrayLike | Mapping[str, float] | None = None,
    tol: float = 1e-6,
    fit_intercept: bool = True,
    class_weight: ClassWeight = None,
    max_iter: int = -1,
    device: str = "cpu",
) -> LogisticPath:
    """Fit `LogisticRegression` at each C, far sooner than separate fits would, and certify each.

    Parameters
    ----------
    X, y, sample_weight, offset
        As in `LogisticRegression.fit`.
    Cs : int or list of float, default=100
        A count stands for so many at equal ratios. They start where the first coefficient is about to leave zero,
        and end at 10,000 times that, or at 100 times if there are more columns than rows.
    l1_ratio : float, default=1.0
        1 is the lasso, 0 the ridge penalty, and between them is the elastic net.
    penalty_weights, tol, fit_intercept, class_weight, max_iter, device
        As in `LogisticRegression`.

    Returns
    -------
    LogisticPath
    """
    if not CS.allows(Cs):
        raise ValueError(f"logistic_path's 'Cs' must be {CS.description}, not {Cs!r}.")
    model = LogisticRegression(
        l1_ratio=l1_ratio,
        penalty_weights=penalty_weights,
        tol=tol,
        fit_intercept=fit_intercept,
        class_weight=class_weight,
        max_iter=max_iter,
        device=device,
    )
    with open_rows(X, device).working():
        training = model._training_set(X, y, sample_weight, offset)
        loss = logistic_loss(len(training.classes))
        settings = Settings(l1_ratio, tol, model._iteration_limit(), penalty_weights_of(model))
        with model._explaining_failure(training):
            rows = training.rows()
            if isinstance(Cs, Integral):
                span = _WIDE_RANGE if rows.n_columns > rows.n_rows else _RANGE
                Cs = strongest_C(rows, loss, settings) * np.geomspace(1, span, int(Cs))
            Cs = np.array(Cs, float)
            order = Cs.argsort()
            path = follow_path(rows, loss, Cs[order], settings)
    places = order.argsort()
    coefs = path.coefs if (places == np.arange(len(Cs))).all() else path.coefs[places]
    intercepts = coefs[..., -1] - (coefs[..., -1].mean(axis=1, keepdims=True) if rows.n_scores > 1 else 0)
    certificates = [path.certificates[place] for place in places]
    if short := [each.gap for each in certificates if not each.converged]:
        message = f"{len(short)} of the path's fits stopped short, at a relative duality gap of up to {max(short):.1e}."
        warn(f"{message} Raise max_iter or tol, or lower Cs.", ConvergenceWarning)
    names = getattr(model, "feature_names_in_", None)
    return LogisticPath(Cs, coefs[..., :-1], intercepts, certificates, training.classes, names)
