"""The models of benchmarks/everything.py, each with its peers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import statsmodels.api as sm
from everything_inputs import Input
from sklearn import discriminant_analysis, linear_model, naive_bayes, svm
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearnex import linear_model as intel_linear
from sklearnex import svm as intel_svm

import separatrix as sx

Build = Callable[..., Any]
PASSES = {"max_iter": 5, "tol": None, "random_state": 0}


class Contest(NamedTuple):
    name: str
    ours: Build
    peers: Sequence[Build]
    prepare: Callable[[Any], Any] = lambda X: X
    loss: str | None = None  # If it is set, a peer's `tol` is tightened until it reaches our objective.


class Statsmodels(BaseEstimator):
    def __init__(self, link: str) -> None:
        self.link = link

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Statsmodels":
        Z, y = sm.add_constant(np.asarray(X, float)), np.unique(y, return_inverse=True)[1]
        if self.link != "CLogLog" and sample_weight is None:
            self.result_ = getattr(sm, self.link)(y, Z).fit(disp=0)
        else:
            family = sm.families.Binomial(getattr(sm.families.links, self.link)())
            self.result_ = sm.GLM(y, Z, family, freq_weights=sample_weight).fit()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.result_.predict(sm.add_constant(np.asarray(X, float), has_constant="add"))

    def summary(self, X: Any, y: Any) -> Any:
        """Its fit has computed the covariance already, so only fit and summary together compare."""
        return self.fit(X, y).result_.summary()


def _counts(X: Any) -> Any:
    return X.ceil() if sp.issparse(X) else np.clip(np.round(X + 2), 0, 5)


def _kernel_svm(name: str, kind: str = "SVC", prepare: Any = lambda X: X, **settings: Any) -> Contest:
    peers = [partial(getattr(module, kind), cache_size=2000, **settings) for module in (intel_svm, svm)]
    return Contest(name, partial(getattr(sx, kind), **settings), peers, prepare)


def _logistic(name: str, is_narrow: bool, C: float = 1.0) -> Contest:
    solvers = ["newton-cholesky"] * is_narrow + ["lbfgs", "newton-cg"]
    peers = [partial(linear_model.LogisticRegression, solver=solver, C=C, max_iter=10**5) for solver in solvers]
    peers.append(partial(intel_linear.LogisticRegression, C=C, max_iter=10**5))
    return Contest(name, partial(sx.LogisticRegression, C=C), peers, loss="logistic")


def _linear_svm(name: str, C: float = 1.0) -> Contest:
    peers = [partial(svm.LinearSVC, C=C, dual=dual, intercept_scaling=10, max_iter=10**5) for dual in (False, True)]
    return Contest(name, partial(sx.LinearSVC, C=C), peers, loss="squared hinge")


def _namesake(
    module: Any, name: str, solvers: Sequence[str] = (), prepare: Any = lambda X: X, **settings: Any
) -> Contest:
    peers = [partial(getattr(module, name), **settings, **own) for own in [{"solver": s} for s in solvers] or [{}]]
    return Contest(name, partial(getattr(sx, name), **settings), peers, prepare)


def contests(data: Input) -> Iterator[Contest]:
    """Every model that suits the table, and that some peer can fit to it."""
    (n, d), sizes, is_dense = data.X.shape, np.unique(data.y, return_counts=True)[1], not sp.issparse(data.X)
    if n <= 20_000:
        yield _kernel_svm("SVC")
    if n <= 20_000 and d > 2:  # In two columns these classes overlap too much for a margin.
        yield _kernel_svm("NuSVC", "NuSVC", nu=min(0.7, 1.8 * sizes.min() / (sizes.min() + sizes.max())))
    yield _logistic("LogisticRegression", d * len(sizes) < 1000)
    yield _linear_svm("LinearSVC")
    if is_dense and len(sizes) == 2 and n > 10 * d:
        yield Contest("ProbitRegression", partial(sx.ProbitRegression, C=np.inf), [partial(Statsmodels, "Probit")])
        ours = partial(sx.BinaryRegression, "cloglog", C=np.inf)
        yield Contest("BinaryRegression", ours, [partial(Statsmodels, "CLogLog")])
    exact = {} if is_dense else {"tol": 1e-8}
    yield _namesake(linear_model, "RidgeClassifier", ["cholesky"] if is_dense else ["sparse_cg", "lsqr"], **exact)
    if is_dense and data.weights is None:
        yield _namesake(discriminant_analysis, "LinearDiscriminantAnalysis", ["eigen", "svd"][n < d :])
    if is_dense and data.weights is None and n > d:
        yield _namesake(discriminant_analysis, "QuadraticDiscriminantAnalysis", ["eigen"], shrinkage=0.1)
    if is_dense:
        yield _namesake(naive_bayes, "GaussianNB")
        yield Contest("NaiveBayes", sx.NaiveBayes, [naive_bayes.GaussianNB])
        yield _namesake(naive_bayes, "CategoricalNB", prepare=lambda X: _counts(X).astype(int))
    yield _namesake(naive_bayes, "BernoulliNB")
    yield from (_namesake(naive_bayes, name, prepare=_counts) for name in ("MultinomialNB", "ComplementNB"))
    yield from (_namesake(linear_model, name, **PASSES) for name in ("Perceptron", "SGDClassifier"))


def _searched(model: Build, grid: dict[str, Any], **settings: Any) -> Build:
    return lambda: GridSearchCV(model(**settings), grid, cv=3, n_jobs=2)


def further_contests() -> Iterator[Contest]:
    """Other settings, and the searches. They run on one table."""
    for C in 1e-2, 1e2:
        yield from (_kernel_svm(f"SVC, C={C:g}", C=C), _logistic(f"LogisticRegression, C={C:g}", True, C))
        yield _linear_svm(f"LinearSVC, C={C:g}", C)
    yield from (_kernel_svm(f"SVC, gamma={gamma:g}", gamma=gamma) for gamma in (3e-4, 0.3))
    yield from (_kernel_svm(f"SVC, {kernel}", kernel=kernel) for kernel in ("linear", "poly", "sigmoid"))
    yield _kernel_svm("SVC, probability", probability=True)
    yield _kernel_svm("SVC, precomputed", prepare=rbf_kernel, kernel="precomputed")
    grid = {"C": [0.1, 1, 10]}
    yield Contest("SVC in GridSearchCV", _searched(sx.SVC, grid), [_searched(intel_svm.SVC, grid)])
    peer = _searched(linear_model.LogisticRegression, grid, solver="newton-cholesky")
    yield Contest("LogisticRegression in GridSearchCV", _searched(sx.LogisticRegression, grid), [peer])
    yield Contest("SVCCV", partial(sx.SVCCV, Cs=grid["C"], gammas=["scale"], cv=3), [_searched(intel_svm.SVC, grid)])
    yield Contest("LinearSVCCV", partial(sx.LinearSVCCV, Cs=grid["C"], cv=3), [_searched(svm.LinearSVC, grid)])
    peer = partial(linear_model.LogisticRegressionCV, solver="newton-cholesky", tol=1e-6)
    yield Contest("LogisticRegressionCV", sx.LogisticRegressionCV, [peer])
    yield _namesake(linear_model, "RidgeClassifierCV")
    yield Contest(
        "LogisticRegression, C=inf", partial(sx.LogisticRegression, C=np.inf), [partial(Statsmodels, "Logit")]
    )
    yield Contest("BayesianLogisticRegression", sx.BayesianLogisticRegression, [])
