"""The softmax in single precision and its sampled Hessian, against plain NumPy, and the fits that rest on them."""

import numpy as np
import pytest
from linear.oracles import objective, table
from scipy.special import logsumexp, softmax

from separatrix import LogisticRegression
from separatrix._math.losses import Softmax
from separatrix._rows.linear.dense import Dense
from separatrix._rows.linear.hessian import score_pairs
from separatrix._rows.linear.local import LocalRows
from separatrix._rows.linear.protocol import Precision
from separatrix._solvers.newton.plan import Route
from separatrix._solvers.newton.steps import newton_cg


def problem(n_rows, n_columns, n_classes, has_intercept=True):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(3, 1, size=(n_rows, n_columns))
    y = np.arange(n_rows) % n_classes
    weights = rng.uniform(10, 1000, n_rows)
    coef = rng.normal(size=(n_classes, n_columns + 1)) / n_columns**0.5
    coef[:, -1] *= has_intercept
    rows = LocalRows(Dense.of(X), y, weights, has_intercept=has_intercept)
    return rows, np.c_[X, np.full(n_rows, float(has_intercept))], y, weights, coef


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("shape", [(7, 1, 3), (203, 15, 16), (1001, 16, 17), (150, 130, 41)])
def test_single_precision_gives_the_loss_its_gradient_and_its_slope_on_a_line(shape, has_intercept):
    rows, A, y, weights, coef = problem(*shape, has_intercept)

    def plain(coef):
        scores = A @ coef.T
        slopes = softmax(scores, axis=1) - np.eye(len(coef))[y]
        return weights @ (logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]), (weights * slopes.T) @ A

    for point in coef, -coef:
        value, gradient = rows.evaluate(Softmax(), point, Precision.SINGLE)
        assert value == pytest.approx(plain(point)[0], rel=1e-5)
        np.testing.assert_allclose(gradient, plain(point)[1], atol=1e-5 * np.abs(gradient).max())
    value, gradient = plain(0.4 * coef)
    assert rows.between(Softmax(), 0.3) == pytest.approx((value, np.vdot(gradient, -2 * coef)), rel=1e-4)


@pytest.mark.parametrize("precision", [Precision.SINGLE, Precision.DOUBLE])
@pytest.mark.parametrize(("n_terms", "error"), [(np.inf, 1e-4), (20_000, 0.1)])
def test_the_sampled_hessian_is_near_the_true_one(precision, n_terms, error):
    rows, A, _, weights, coef = problem(3000, 5, 19)
    p = softmax(A @ coef.T, axis=1)
    Z = A - np.append(rows.centre, 0)
    curvatures = weights[:, None, None] * (p[:, :, None] * np.eye(19) - p[:, :, None] * p[:, None])
    blocks = np.einsum("ikm,ia,ib->kmab", curvatures, Z, Z, optimize=True)
    rows.evaluate(Softmax(), coef, precision)
    hessian = rows.sampled_hessian(n_terms, 0.0)

    def assert_near(found, expected):
        assert np.linalg.norm(found - expected) <= error * np.linalg.norm(expected)

    assert_near(hessian.product(coef.astype(np.float32)), np.einsum("kmab,mb->ka", blocks, coef))
    assert_near(hessian.moments()[2], np.einsum("kkaa->ka", blocks)[:, :-1])
    assert_near(np.array([hessian.class_gram(k, 10**9) for k in range(19)]), np.einsum("kkab->kab", blocks))
    assert_near(hessian.pair_grams(score_pairs(19), 10**12, coef[None])(1), -blocks[0, 2])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("route", [Route.SPIKED, Route.CLASS_BLOCKS, Route.HESSIAN])
def test_each_preconditioner_reaches_the_optimum_of_nearly_separated_classes(route, fit_intercept, monkeypatch, capsys):
    X, y = table(0, 500, 130, 8, noise=1)
    X = 10 * X * (np.random.default_rng(0).random(X.shape) < np.geomspace(1, 0.01, 130))
    model = LogisticRegression(fit_intercept=fit_intercept, verbose=1)
    monkeypatch.setattr(newton_cg, "next_preconditioner", lambda *_: route)
    proof = model.fit(X, y).certificate_
    printed = capsys.readouterr().out
    assert Route.NEWTON_CG in printed
    assert route in printed
    assert proof.converged
    assert proof.primal == pytest.approx(objective("softmax", X, y, model.coef_, model.intercept_, 1.0, 0.0))
    slopes = model.predict_proba(X) - np.eye(8)[y]
    gradient = slopes.T @ (X - fit_intercept * X.mean(axis=0)) + model.coef_
    assert np.vdot(gradient, gradient) / 2 <= 10 * model.tol * proof.primal


def test_a_sample_of_equally_likely_classes_holds_every_intercept():
    rows, _, _, weights, coef = problem(3000, 2, 40)
    rows.evaluate(Softmax(), 0 * coef, Precision.SINGLE)
    hessian = rows.sampled_hessian(4 * 3000, 0.0)
    steps = np.eye(40, dtype=np.float32)[:, :, None] * np.float32([0, 0, 1])
    eigenvalues = np.linalg.eigvalsh([hessian.product(step)[:, -1] for step in steps])
    assert eigenvalues[1] > 0.4 * weights.sum() / 40
