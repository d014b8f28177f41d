"""The promises on every route of the Newton engine, each forced on a small table."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from linear.oracles import MANY_CLASSES, estimator, objective, table

from separatrix import LogisticRegression
from separatrix._solvers.newton import run
from separatrix._solvers.newton.descent import Descent
from separatrix._solvers.newton.plan import Route, plan_newton

TALL, SQUARE, WIDE, MANY = (3000, 4), (150, 30), (30, 120), (160, 128)
ALL_LOSSES = [("logistic", 0), ("softmax", 0), ("hinge", 0), ("crammer_singer", 0), ("softmax", 1), ("hinge", 1)]
CASES = {  # The routes that the plan is cut down to, the first of which must run, the table, and the problems.
    Route.DUAL_ASCENT: ([Route.WOODBURY], WIDE, ALL_LOSSES[:4]),
    Route.ROW_SPACE: ([Route.HESSIAN], WIDE, ALL_LOSSES[:2]),
    Route.SAMPLE: ([Route.HESSIAN], TALL, [("logistic", 0), ("softmax", 1), ("hinge", 0)]),
    Route.CONTINUATION: ([Route.HESSIAN], SQUARE, [("softmax", 0), ("logistic", 1)]),
    Route.DIAGONAL: ([], SQUARE, [("logistic", 0), ("softmax", 0), ("squared_hinge", 0)]),
    Route.SPIKED: ([], (150, 90), [("logistic", 0)]),
    Route.LBFGS: ([Route.SINGLE_PRECISION], MANY, [("softmax", 0)]),
    Route.NEWTON_CG: ([Route.CONTINUATION], MANY, [("softmax", 0)]),
    Route.CLASS_BLOCKS: ([], SQUARE, [("softmax", 0)]),
    Route.WOODBURY: ([], WIDE, ALL_LOSSES[:3]),
    Route.HESSIAN: ([Route.SINGLE_PRECISION, Route.RESISTANCES], TALL, ALL_LOSSES[:4]),
    Route.THIN_HESSIAN: ([], SQUARE, [("softmax", 0)]),
    Route.PROXIMAL: ([], WIDE, [("logistic", 0.5), ("softmax", 1), ("squared_hinge", 1)]),
    Route.EXACT: ([], (120, 5), ALL_LOSSES),
    Route.HUGE_COLUMNS: ([Route.HESSIAN], (120, 5), ALL_LOSSES[:3]),
    Route.COMPENSATED: ([Route.EXACT], (120, 5), ALL_LOSSES),
    Route.POLISH: ([Route.HESSIAN], SQUARE, ALL_LOSSES[:3]),
}
IN_MEMORY_ONLY = {Route.DUAL_ASCENT, Route.ROW_SPACE, Route.NEWTON_CG}


@pytest.fixture
def force(monkeypatch):
    def force(route):
        def forced_plan(*arguments):
            plan = replace(plan_newton(*arguments), routes=frozenset([route, *CASES[route][0]]))
            return replace(plan, exact_steps_in_a_run=0) if {Route.EXACT, Route.HUGE_COLUMNS} & plan.routes else plan

        monkeypatch.setattr(run, "plan_newton", forced_plan)
        if route == Route.COMPENSATED:
            monkeypatch.setattr(Descent, "compensate_if_needed", lambda self: self.is_compensated or self.escalate())

    return force


def every_case(routes):
    cases = [(route, *problem) for route in routes for problem in CASES[route][2]]
    return pytest.mark.parametrize(("route", "loss", "l1_ratio"), cases)


def weighted_table(route, loss):
    shape = CASES[route][1]
    X, y = table(0, *shape, 8 if shape == MANY else 4 if loss in MANY_CLASSES else 2, noise=5)
    if route == Route.SPIKED:
        X += 30 * np.random.default_rng(0).normal(size=(len(X), 1))
    if route == Route.HUGE_COLUMNS:
        X[:, 0] *= 1e5
    return X, y, 1 + np.arange(len(y)) % 3 - (np.arange(len(y)) % 7 == 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@every_case(CASES)
def test_a_route_keeps_the_promises(route, loss, l1_ratio, force, capsys):
    X, y, counts = weighted_table(route, loss)
    best = estimator(loss, l1_ratio, tol=1e-8).fit(X, y, counts).certificate_
    force(route)
    forms = [(X, y, counts), (X.repeat(counts, axis=0) + 1e3 * (route != Route.DUAL_ASCENT), y.repeat(counts))]
    if route not in (Route.ROW_SPACE, Route.SPIKED, Route.NEWTON_CG):  # They are for dense rows.
        forms.append((sp.csr_array(X), y, counts))
    for form in forms:
        proof = estimator(loss, l1_ratio, verbose=1).fit(*form).certificate_
        assert route.explanation in capsys.readouterr().out
        assert proof.converged
        assert max(proof.dual, best.dual) <= min(proof.primal, best.primal) * (1 + 1e-9)
    early = estimator(loss, l1_ratio, max_iter=2).fit(X, y, counts)
    assert early.certificate_.dual <= best.primal
    assert early.certificate_.primal == pytest.approx(
        objective(loss, X, y, early.coef_, early.intercept_, 1.0, l1_ratio, counts)
    )


@every_case([route for route in CASES if route not in IN_MEMORY_ONLY])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_route_reaches_the_same_optimum_on_partitions(route, loss, l1_ratio, container, force, capsys):
    da = pytest.importorskip("dask.array")
    if route == Route.SPIKED and container is sp.csr_array:
        pytest.skip("It is for dense rows.")
    X, y, counts = weighted_table(route, loss)
    best = estimator(loss, l1_ratio, tol=1e-8).fit(X, y, counts).certificate_
    force(route)
    parts = da.from_array(X, (len(X) // 2 + 1, -1)).map_blocks(container, meta=container(X[:0]))
    model = estimator(loss, l1_ratio, verbose=1).fit(parts, y, counts)
    proof = model.certificate_
    assert route.explanation in capsys.readouterr().out
    assert proof.converged
    assert proof.dual <= best.primal * (1 + 1e-9)
    assert proof.primal == pytest.approx(objective(loss, X, y, model.coef_, model.intercept_, 1.0, l1_ratio, counts))


def test_every_recorded_route_is_forced():
    assert set(Route) - set(CASES) == {Route.SCREENING, Route.SINGLE_PRECISION, Route.RESISTANCES, Route.FIRTH}


def test_verbose_gives_the_start_the_steps_and_the_finish_in_order(capsys):
    LogisticRegression(verbose=1).fit(*table(0, 60, 3, 2, noise=5))
    heading, *routes = capsys.readouterr().out.splitlines()
    assert "relative duality gap" in heading
    assert routes == [route.explanation for route in (Route.LBFGS, Route.HESSIAN, Route.POLISH)]


def test_verbose_claims_no_gap_for_firths_fit(capsys):
    LogisticRegression(C=np.inf, firth=True, verbose=1).fit(*table(0, 60, 3, 2, noise=5))
    heading, route = capsys.readouterr().out.splitlines()
    assert "no duality gap" in heading
    assert route == Route.FIRTH.explanation


def test_one_wild_value_does_not_hold_up_a_softmax_too_large_for_exact_steps():
    random = np.random.default_rng(0)
    y = random.integers(0, 10, 600)
    X = 0.05 * random.normal(size=(600, 500)) + 0.01 * random.normal(size=(10, 500))[y]
    X[7, 3] = 99999
    model = estimator("softmax", 0, max_iter=330).fit(X, y)
    assert model.certificate_.converged
    assert objective("softmax", X, y, model.coef_, model.intercept_, 1.0, 0, np.ones(600)) == pytest.approx(742.88797)


def test_one_column_in_large_units_does_not_lengthen_the_path_from_stronger_penalties():
    random = np.random.default_rng(0)
    y = random.integers(0, 10, 2000)
    X = 0.05 * random.normal(size=(2000, 200)) + 0.02 * random.normal(size=(10, 200))[y]
    X[:, 0] = random.lognormal(10, 0.7, 2000)
    model = estimator("softmax", 0, max_iter=15).fit(X, y)
    assert model.certificate_.converged


def test_the_intercepts_of_rare_classes_take_few_steps():
    y = np.repeat(np.arange(6), [1500, 300, 30, 10, 5, 3])
    X = sp.random_array((len(y), 5000), density=0.004, rng=0, format="csr") / 3
    model = estimator("softmax", 0, max_iter=25).fit(X, y)
    assert model.certificate_.converged


def test_a_weak_lasso_on_wide_correlated_columns_takes_few_steps():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 200)
    X = random.normal(size=(200, 12)) @ random.normal(size=(12, 1500)) + 0.03 * random.normal(size=(200, 1500))
    proof = estimator("logistic", 1, max_iter=35).set_params(C=1e4).fit(X, y).certificate_
    assert proof.converged
    assert proof.primal == pytest.approx(2343.4091)
