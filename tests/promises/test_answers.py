"""The optimum is reached or the fit says why not, and the outputs agree with one another."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from promises.models import COUNTING, GAUSSIAN, LEAST_SQUARES, ONLINE, every_model, make, outputs, table
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning

pytestmark = pytest.mark.filterwarnings("ignore:Perceptron")
certified = every_model(but=ONLINE + COUNTING + GAUSSIAN + LEAST_SQUARES)


@certified
@pytest.mark.parametrize("classes", [2, 3])
def test_raw_columns_end_certified(name, classes):
    X, y = table(name, classes, seed=classes)
    proof = make(name).fit(X * [1e-3, 1, 30, 1e3] + [0, 2000, 0, 0], y).certificate_
    assert proof.converged
    assert -1e-9 <= proof.gap <= 1e-3


@certified
@pytest.mark.filterwarnings("ignore:.*fits to folds")
def test_a_fit_cut_short_warns_with_a_gap_that_still_holds(name):
    X, y = table(name, 2, count=600, width=12)
    single = {"C": 1.0, "Cs": [1.0], "gammas": [0.1]}
    with pytest.warns(ConvergenceWarning, match="gap") as caught:
        early = make(name, max_iter=1, **single).fit(X, y).certificate_
    assert {warning.filename for warning in caught} == {__file__}
    assert not early.converged
    if name != "NuSVC":  # Its C depends on where it stops.
        final = make(name, **single).fit(X, y).certificate_
        assert early.dual <= final.primal * (1 + 1e-12)
        assert final.dual <= early.primal


@pytest.mark.parametrize("name", ["SVC", "SVC-linear", "LinearSVC", "LinearSVC-hinge", "LinearSVC-joint"])
@pytest.mark.parametrize("classes", [2, 5])
def test_a_hard_margin_through_a_contradiction_is_refused(name, classes):
    X, y = table(name, classes, count=30, width=40)
    assert make(name, C=np.inf).fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="separable"):
        make(name, C=np.inf).fit(np.vstack([X, X[:1]]), np.append(y, (y[0] + 1) % classes))


@pytest.mark.parametrize(
    "name", ["LogisticRegression", "ProbitRegression", "BinaryRegression", "BinaryRegression-cloglog"]
)
@pytest.mark.parametrize("seed", range(3))
def test_separation_is_refused_by_column_even_if_a_weightless_row_hides_it(name, seed):
    X, y = table(name, seed=seed)
    X[:, seed] = (y == 1) & (np.arange(len(y)) % 3 == 0)
    weights, hider = np.ones(len(y)), np.flatnonzero(y == 0)[0]
    X[hider, seed], weights[hider] = 1, 0
    with pytest.raises(ValueError, match=rf"separated by column {seed}\b.*\bC\b"):
        make(name, C=np.inf).fit(X, y, weights)


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.parametrize("count", [6, 90])
@pytest.mark.parametrize("seed", range(3))
def test_units_do_not_matter_to_a_singular_covariance(name, count, seed):
    X, y = table(name, seed=seed, count=count)
    X = np.column_stack([X, X[:, 0] + X[:, 1], np.ones(count), X[:, 2] * (y == 0)])
    units = 10.0 ** np.random.default_rng(seed).uniform(-30, 30, X.shape[1])
    assert_allclose(outputs(make(name).fit(X * units, y), X * units), outputs(make(name).fit(X, y), X), atol=1e-5)


@every_model(having="predict_proba")
@pytest.mark.parametrize("classes", [2, 4])
def test_labels_scores_and_probabilities_agree_far_into_the_tails(name, classes):
    X, y = table(name, classes)
    model = make(name, order=list("dcba")).fit(X, np.array(list("dcba"))[y])
    X = np.vstack([X, X * 10, X * 1e4])
    labels, chances, logs = model.predict(X), model.predict_proba(X), model.predict_log_proba(X)
    if name != "SVC-probability":  # Its labels are those of its votes.
        assert_array_equal(labels, model.classes_[chances.argmax(axis=1)])
    assert_allclose(np.exp(logs), chances, rtol=1e-9, atol=1e-300)
    assert_allclose(logsumexp(logs, axis=1), 0, atol=1e-9)
    assert np.isfinite(logs).all() or "cloglog" in name  # Its logarithm itself overflows.
    if hasattr(model, "decision_function"):
        scores = model.decision_function(X)
        assert_array_equal(labels, model.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1])


@every_model()
@pytest.mark.parametrize("classes", [2, 3])
def test_no_output_is_nan_for_finite_input(name, classes):
    model = make(name).fit(*table(name, classes))
    rng = np.random.default_rng(0)
    X = rng.choice([0, 1e-300, 1, 1e30, 1e155, 1e300, 1.7e308], (40, 4))
    X = np.floor(X) if name in COUNTING else X * rng.choice([-1, 1], X.shape)
    for method in "decision_function", "predict_proba", "predict_log_proba", "distance", "score_samples", "transform":
        for rows in (X, X[:3]) if hasattr(model, method) else ():
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                assert not np.isnan(getattr(model, method)(rows)).any(), method
    assert np.isin(model.predict(X), model.classes_).all()


@every_model()
def test_a_row_gets_the_same_answer_alone_and_among_many(name):
    X, y = table(name, 9, count=180)
    model = make(name).fit(X, y)
    alone = np.concatenate([outputs(model, X[row : row + 1]) for row in range(20)])
    assert_allclose(alone, outputs(model, X)[:20], atol=1e-9)
    assert_array_equal(model.predict(np.tile(X[:20], (3000, 1))), np.tile(model.predict(X[:20]), 3000))


@every_model()
def test_a_refit_forgets_the_model_that_was_used_before(name):
    (X, y), other = table(name), table(name, 2, seed=1, width=5)
    model = make(name).fit(*other)
    model.predict(other[0][:1])
    assert_array_equal(outputs(model.fit(X, y), X), outputs(make(name).fit(X, y), X))
