"""The other libraries' linear classifiers, each timed at the loosest tolerance that reaches our objective."""

import importlib.util
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from children import results_of
from harness import best_time
from scipy.special import log_ndtr, logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

Fit = tuple[np.ndarray, np.ndarray]  # Coefficients with a line for each score, and intercepts.
MANY = 100_000


class Peer(NamedTuple):
    name: str
    module: str
    fit: Callable[[Any, np.ndarray, float], Fit]
    loosest: float = 1e-3


def objective(model: str, X: Any, y: np.ndarray, coef: np.ndarray, intercepts: np.ndarray, costs: Any = 1.0) -> float:
    """With none of separatrix's code. `costs` is C times the rows' weights."""
    coef = np.asarray(coef, float)
    scores = X @ coef.T + intercepts
    margins = scores * np.where(y[:, None] == (np.arange(len(coef)) if len(coef) > 1 else 1), 1, -1)
    if model == "probit":
        return float(-log_ndtr(margins).sum())
    if model.endswith("hinge"):
        losses = (np.maximum(1 - margins, 0) ** (1 if model == "hinge" else 2)).sum(axis=1)
    elif len(coef) == 1:
        losses = np.logaddexp(0, -margins[:, 0])
    else:
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    return float((np.abs(coef).sum() if model == "lasso" else (coef**2).sum() / 2) + (costs * losses).sum())


def _attributes(model: Any) -> Fit:
    return np.atleast_2d(model.coef_), np.ravel(model.intercept_)


def _scikit_learn(X: Any, y: np.ndarray, tol: float, kind: Any = LogisticRegression, **settings: Any) -> Fit:
    return _attributes(kind(tol=tol, max_iter=MANY, **settings).fit(X, y))


def _intelex(X: Any, y: np.ndarray, tol: float) -> Fit:
    from sklearnex.linear_model import LogisticRegression

    return _scikit_learn(X, y, tol, LogisticRegression)


def _liblinear(X: Any, y: np.ndarray, tol: float, solver: int) -> Fit:
    """Its time includes converting the input. `-R` frees the intercept, which the dual solvers cannot."""
    from liblinear.liblinearutil import train

    free = "" if solver in (1, 3) else "-R"
    model = train(y.astype(float), sp.csr_matrix(X), f"-s {solver} -B 1 {free} -e {tol} -m {os.cpu_count()} -q")
    labels = model.get_labels()
    w = np.ctypeslib.as_array(model.w, (X.shape[1] + 1, 1 if len(labels) == 2 else len(labels))).T
    w = w * (1 if labels[0] == 1 else -1) if len(labels) == 2 else w[np.argsort(labels)]
    return w[:, :-1], w[:, -1]


def _glum(X: Any, y: np.ndarray, tol: float, l1_ratio: float) -> Fit:
    from glum import GeneralizedLinearRegressor

    settings = {"family": "binomial", "alpha": 1 / len(y), "l1_ratio": l1_ratio, "max_iter": 1000}
    return _attributes(GeneralizedLinearRegressor(gradient_tol=tol, **settings).fit(X, y))


def _cyanure(X: Any, y: np.ndarray, tol: float, loss: str, penalty: str) -> Fit:
    from cyanure.estimators import Classifier

    loss = "multiclass-logistic" if loss == "logistic" and y.max() > 1 else loss
    strength = 1 / len(y) / (2 if loss == "sqhinge" else 1)  # Its squared hinge is halved.
    model = Classifier(loss=loss, penalty=penalty, lambda_1=strength, tol=tol, max_iter=5000, verbose=False)
    model.fit(X, y)
    return np.reshape(model.coef_, (X.shape[1], -1)).T, np.ravel(model.intercept_)


def _skglm(X: Any, y: np.ndarray, tol: float) -> Fit:
    from skglm import SparseLogisticRegression

    return _attributes(SparseLogisticRegression(alpha=1 / len(y), tol=tol, max_iter=1000).fit(X, y))


def _statsmodels(X: Any, y: np.ndarray, tol: float, method: str) -> Fit:
    from statsmodels.discrete.discrete_model import Probit

    settings = {"tol": 100 * tol} if method == "newton" else {"pgtol": tol, "factr": 10}
    model = Probit(y, np.column_stack([X, np.ones(len(y))]), check_rank=False)
    params = model.fit(method=method, maxiter=MANY, disp=False, skip_hessian=True, **settings).params
    return params[None, :-1], params[-1:]


def _solver(name: str, **settings: Any) -> Peer:
    return Peer(f"scikit-learn {name}", "sklearn", partial(_scikit_learn, solver=name, **settings))


def _svc(loss: str, dual: bool) -> Peer:
    fit = partial(_scikit_learn, kind=LinearSVC, loss=loss, dual=dual, intercept_scaling=1 if dual else 10)
    return Peer(f"scikit-learn {'dual' if dual else 'primal'}", "sklearn", fit, 1e-1 if dual else 1e-2)


def _multicore(solver: int) -> Peer:
    return Peer(f"LIBLINEAR -s {solver}", "liblinear", partial(_liblinear, solver=solver), 1e-1 if solver % 2 else 1e-2)


def _peers(model: str, X: Any, two_classes: bool) -> Iterator[Peer]:
    """The likeliest winner comes first, because each peer is stopped once it is slower than the best."""
    is_narrow = X.shape[1] < 300
    if model == "logistic":
        yield from [_solver("newton-cholesky")] * is_narrow
        yield from (_solver("newton-cg"), _solver("lbfgs"), Peer("scikit-learn-intelex", "sklearnex", _intelex))
        yield from [_multicore(0)] * two_classes
        yield from [Peer("glum", "glum", partial(_glum, l1_ratio=0))] * (two_classes and is_narrow)
        yield Peer("Cyanure", "cyanure", partial(_cyanure, loss="logistic", penalty="l2"), 1e-2)
        yield _solver("saga")
    elif model == "lasso":
        if two_classes:
            yield from (_multicore(6), Peer("skglm", "skglm", _skglm))
            yield from [Peer("glum", "glum", partial(_glum, l1_ratio=1))] * is_narrow
        yield Peer("Cyanure", "cyanure", partial(_cyanure, loss="logistic", penalty="l1"), 1e-2)
        yield _solver("saga", l1_ratio=1)
    elif model == "squared hinge":
        yield from (_multicore(2), _svc("squared_hinge", False), _multicore(1))
        yield Peer("Cyanure", "cyanure", partial(_cyanure, loss="sqhinge", penalty="l2"), 1e-2)
    elif model == "hinge":
        yield from (_svc("hinge", True), _multicore(3))
    else:
        yield from (
            Peer(f"statsmodels {m}", "statsmodels", partial(_statsmodels, method=m)) for m in ("newton", "lbfgs")
        )


def fastest(model: str, X: Any, y: np.ndarray, target: float, cap: float) -> tuple[str | None, float]:
    """The name and seconds of the fastest peer whose objective is at most `target`, or None and the cap."""
    winner = None
    for peer in _peers(model, X, bool(y.max() == 1)):
        if importlib.util.find_spec(peer.module) is None:
            print(f"({peer.module} is not installed)")
            continue
        task = partial(_begin, peer, model, X, y, target, cap)
        try:
            for result in results_of(task, lambda cap=cap: 1.1 * cap + 0.2):
                if result and result[1] < cap:
                    winner, cap = f"{peer.name}, tol {result[0]:.0e}", result[1]
        except ChildProcessError:
            print(f"({peer.name} failed on {model}, {X.shape})")
    return winner, cap


def _begin(peer: Peer, model: str, X: Any, *more: Any) -> Iterator[Any]:
    if peer.module in ("skglm", "liblinear"):  # They compile, outside the clock.
        peer.fit(X[:40, :5], np.arange(40) % 2, 1e-2)
    return _tighten(peer, model, X, *more)


def _tighten(peer: Peer, model: str, X: Any, y: np.ndarray, target: float, cap: float) -> Iterator[Any]:
    """Yields None after each fit, and then the tolerance that was enough, with its time."""
    for step, tol in enumerate(peer.loosest / 10.0 ** np.arange(7)):
        seconds, fit = best_time(partial(peer.fit, X, y, tol), repeats=1, pause=0)
        yield None
        if objective(model, X, y, *fit) <= target:
            again = best_time(partial(peer.fit, X, y, tol), patience=0.05, pause=0)[0] if seconds < 0.5 else seconds
            yield tol, min(seconds, again)
            return
        if step and seconds > 0.8 * cap:
            return
