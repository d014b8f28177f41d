import numpy as np
import pytest
import sklearn.svm
from linear.oracles import table

from separatrix import LinearSVC
from separatrix._math.losses import NO_WIDTH, SmoothHinge
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.storage import training_storage
from separatrix._solvers.newton.solve import minimise


def test_the_hinge_equals_the_linear_kernel():
    X, y = table(0, 81)
    ours, theirs = LinearSVC(loss="hinge").fit(X, y), sklearn.svm.SVC(kernel="linear", tol=1e-10).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert ours.margin_ == pytest.approx(1 / np.linalg.norm(theirs.coef_), rel=1e-4)


@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_agrees_with_scikit_learn_without_an_intercept(n_classes, multi_class):
    X, y = table(0, 80, n_classes=n_classes)
    settings = {"fit_intercept": False, "multi_class": multi_class, "class_weight": {0: 2, 1: 1}, "C": 0.3}
    theirs = sklearn.svm.LinearSVC(tol=1e-9, max_iter=10**6, **settings).fit(X, y)
    np.testing.assert_allclose(LinearSVC(**settings).fit(X, y).coef_, theirs.coef_, atol=1e-5)


def test_the_smoothed_hinge_tends_to_the_hinge():
    X, y = table(0, 81)
    hinge = LinearSVC(loss="hinge").fit(X, y).coef_
    fits = [LinearSVC(loss="smoothed_hinge", smoothing=width).fit(X, y) for width in (1, 1e-2, 1e-6)]
    errors = [np.abs(fit.coef_ - hinge).max() for fit in fits]
    assert errors[2] < 1e-5 < errors[1] < errors[0]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("gap", [2, 1e-4])
def test_the_hard_margin_is_half_the_distance_between_the_hulls(gap, unit):
    rng = np.random.default_rng(0)
    heights = np.concatenate([[0, 0, gap], -rng.random(30), gap + rng.random(30)])
    X = np.column_stack([np.append([-1, 1, 0], rng.normal(size=60)), heights]) @ [[0.6, 0.8], [-0.8, 0.6]]
    model = LinearSVC(C=np.inf).fit(unit * (X + 5), heights > 0)
    assert model.margin_ == pytest.approx(unit * gap / 2, rel=1e-6)
    assert np.abs(model.distance(unit * (X + 5))).min() == pytest.approx(model.margin_, rel=1e-6)


@pytest.mark.parametrize("settings", [{}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}])
@pytest.mark.parametrize("shape", [(90, 12), (40, 700)])
def test_a_hard_margin_leaves_no_row_inside_or_says_that_there_is_none(shape, settings):
    X, y = table(0, *shape, n_classes=3, noise=0.5)
    model = LinearSVC(C=np.inf, **settings).fit(X, y)
    scores = np.sort(model.decision_function(X), axis=1)
    assert (scores[:, -1] - scores[:, -2]).min() >= (1 if "multi_class" in settings else 2) - 1e-9
    assert model.score(X, y) == 1
    X[1] = (X[0] + X[3]) / 2
    with pytest.raises(ValueError, match="not linearly separable"):
        model.fit(X, y)


@pytest.mark.parametrize(("C", "noise"), [(3.0, 2), (np.inf, 0.1)])
def test_the_multipliers_are_a_feasible_dual_point(C, noise):
    X, y = table(0, 4000, 5, noise=noise)
    weights, signs = np.arange(len(y)) % 3.0, 2 * y - 1
    rows = LocalRows(training_storage(X), y, weights, has_intercept=True)
    solution = minimise(rows, SmoothHinge(NO_WIDTH), C=C, tol=1e-4)
    alpha = rows.multipliers(solution.class_factors)
    w = (alpha * signs) @ X
    assert not alpha[weights == 0].any()
    assert (alpha[weights > 0] <= C * weights[weights > 0] * (1 + 1e-15)).all()
    assert abs(alpha @ signs) < 1e-12 * alpha.sum()
    assert alpha.sum() - w @ w / 2 == pytest.approx(solution.certificate.dual, rel=1e-9)
