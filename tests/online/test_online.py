import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, minimize
from scipy.special import log_ndtr, log_softmax
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from separatrix import Perceptron, SGDClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def overlapping(classes, n=150, d=11, density=1.0):
    rng = np.random.default_rng(classes)
    y = np.arange(n) % classes
    return (rng.normal(size=(n, d)) + rng.normal(size=(classes, d))[y] / 2) * (rng.random((n, d)) < density), y


def test_the_perceptron_follows_the_textbook():
    model = Perceptron(shuffle=False).fit([[3, 3], [4, 3], [1, 1]], [1, 1, 0])
    assert (model.coef_.tolist(), model.intercept_.tolist(), model.n_mistakes_) == ([[1, 1]], [-3], 7)


@pytest.mark.parametrize("seed", range(10))
def test_separable_rows_are_separated_within_novikoffs_bound(seed):
    rng = np.random.default_rng(seed)
    rows, normal = np.column_stack([rng.normal(size=(200, 4)), np.ones(200)]), rng.normal(size=5) * [1, 1, 1, 1, 0.3]
    margins = rows @ normal / np.linalg.norm(normal)
    rows, margins = rows[abs(margins) > 0.1], margins[abs(margins) > 0.1]
    model = Perceptron(random_state=seed).fit(rows[:, :4], margins > 0)
    assert model.converged_
    assert model.score(rows[:, :4], margins > 0) == 1
    assert 0 < model.n_mistakes_ <= (np.linalg.norm(rows, axis=1).max() / abs(margins).min()) ** 2


def test_on_inseparable_rows_the_perceptron_keeps_its_best_pass_and_warns():
    X, y = overlapping(2, d=3)
    stepwise = Perceptron(shuffle=False)
    accuracies = [stepwise.partial_fit(X, y, [0, 1]).score(X, y) for _ in range(30)]
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = Perceptron(shuffle=False, max_iter=30, tol=None).fit(X, y)
    assert (model.converged_, model.n_iter_, model.n_mistakes_) == (False, 30, stepwise.n_mistakes_)
    assert model.score(X, y) == max(accuracies) > min(accuracies)


@pytest.mark.parametrize("classes", [2, 11])
def test_the_perceptron_is_identical_on_sparse_rows_where_rounding_decides(classes):
    rng = np.random.default_rng(0)
    X, y = rng.choice([0, 0, 0.1, -0.1, 0.3], size=(900, 40)), rng.integers(classes, size=900)
    dense, sparse = (Perceptron(max_iter=20, fit_intercept=False).fit(rows, y) for rows in (X, sp.csr_array(X)))
    assert_array_equal(dense.coef_, sparse.coef_)
    assert dense.n_mistakes_ == sparse.n_mistakes_


SETTINGS = [
    *({"loss": loss} for loss in ("hinge", "log_loss", "perceptron", "huber", "epsilon_insensitive")),
    *({"loss": f"squared_{kind}", "learning_rate": "constant"} for kind in ("hinge", "error", "epsilon_insensitive")),
    {"loss": "modified_huber", "learning_rate": "constant", "eta0": 0.05},
    {"learning_rate": "invscaling", "power_t": 0.3, "penalty": None},
    {"learning_rate": "pa1", "penalty": None},
    {"learning_rate": "pa2", "penalty": None},
    {"learning_rate": "constant", "eta0": 0.1, "alpha": 2},
    {"penalty": "l1", "alpha": 0.02},
    {"penalty": "elasticnet", "alpha": 0.02, "fit_intercept": False},
    {"average": True},
    {"average": 200, "loss": "log_loss"},
    {"class_weight": {0: 2, 1: 0.5}},
]


# Each loss is compiled for each layout of the coefficients, so only the hinge is tried on both.
@pytest.mark.parametrize(
    ("settings", "classes"), [(s, k) for s in SETTINGS for k in ([5] if "loss" in s else [2, 5])], ids=str
)
def test_the_steps_are_those_of_scikit_learn(settings, classes):
    X, y = overlapping(classes)
    settings, weights = (
        {"alpha": 0.01, "shuffle": False, "max_iter": 3, "tol": None} | settings,
        np.linspace(0.5, 1, 150),
    )
    kinds = SGDClassifier, linear_model.SGDClassifier
    ours, theirs = (kind(**settings).fit(X, y, sample_weight=weights) for kind in kinds)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert ours.t_ == theirs.t_
    if hasattr(theirs, "predict_proba"):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("settings", [{}, {"penalty": "elasticnet", "average": True}], ids=str)
def test_sparse_rows_and_rows_of_zero_weight_change_nothing(settings, classes):
    X, y = overlapping(classes, density=0.3)
    kept, settings = np.arange(150) % 7 > 0, settings | {"alpha": 0.01, "random_state": 0}
    dense = SGDClassifier(**settings).fit(X[kept], y[kept])
    sparse = SGDClassifier(**settings).fit(sp.csr_array(X), y, sample_weight=kept)
    assert_allclose(sparse.decision_function(X), dense.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("average", [False, True, 100])
def test_batches_carry_on_where_the_last_stopped(average):
    X, y = overlapping(3)
    settings = {"average": average, "shuffle": False, "max_iter": 1}
    streamed = SGDClassifier(**settings)
    for batch in np.array_split(np.arange(150), 70):
        streamed.partial_fit(X[batch], y[batch], [0, 1, 2])
    assert_allclose(streamed.decision_function(X), SGDClassifier(**settings).fit(X, y).decision_function(X))


@pytest.mark.parametrize(("loss", "classes"), [("softmax", 3), ("probit", 2)])
def test_descent_nears_the_optimum(loss, classes):
    X, y = overlapping(classes, d=3)

    def objective(flat):
        W = flat.reshape(-1, 4)
        f = X @ W[:, :3].T + W[:, 3]
        logs = log_softmax(f, axis=1)[np.arange(150), y] if classes > 2 else log_ndtr((2 * y - 1) * f[:, 0])
        return 0.025 * np.sum(W[:, :3] ** 2) - logs.mean()

    model = SGDClassifier(loss, alpha=0.05, learning_rate="adaptive", tol=1e-5, random_state=0).fit(X, y)
    found = np.column_stack([model.coef_, model.intercept_]).ravel()
    assert objective(found) < minimize(objective, 0 * found).fun + 1e-4


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
def test_predict_is_the_argmax_of_saturated_probabilities(loss):
    X, y = overlapping(5)
    model = SGDClassifier(loss, random_state=0).fit(X, y)
    assert_array_equal(model.predict_proba(100 * X).argmax(axis=1), model.predict(100 * X))


def test_stopping():
    X, y = overlapping(2)
    assert 5 < SGDClassifier(early_stopping=True, random_state=0).fit(X, y).n_iter_ < 40
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        SGDClassifier(max_iter=2).fit(X, y)
    with pytest.raises(ValueError, match="overflowed"):
        SGDClassifier().fit(X * 1e200, y)


@pytest.mark.parametrize("classes", [2, 11])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_perceptron_stops_soon_on_rows_that_it_proves_inseparable(classes, fit_intercept):
    X, y = overlapping(classes, n=2000, d=30, density=0.5)
    with pytest.warns(ConvergenceWarning, match="are not separable"):
        dense, sparse = (Perceptron(fit_intercept=fit_intercept).fit(rows, y) for rows in (X, sp.csr_array(X)))
    assert dense.n_iter_ < 50
    assert_array_equal(dense.coef_, sparse.coef_)


def test_the_perceptron_finishes_a_narrow_margin_and_notices_one_contradiction():
    X = np.random.default_rng(0).normal(size=(500, 5))
    y = X.sum(axis=1) > 1
    model = Perceptron(max_iter=10**5).fit(X, y)
    assert model.converged_
    assert model.n_iter_ > 40
    with pytest.warns(ConvergenceWarning, match="are not separable"):
        Perceptron(max_iter=10**5).fit(np.vstack([X, X[-1:]]), np.append(y, ~y[-1]))


@pytest.mark.parametrize("settings", [{}, {"penalty": "elasticnet", "average": True}], ids=str)
def test_empty_columns_change_nothing(settings):
    X, y = overlapping(5, density=0.3)
    narrow = sp.csr_array(X)
    wide = sp.csr_array((narrow.data, 5000 * narrow.indices, narrow.indptr), (150, 2**16))
    expected, model = (SGDClassifier(**settings, random_state=0).fit(rows, y) for rows in (narrow, wide))
    assert_array_equal(model.coef_[:, :55000:5000], expected.coef_)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(expected.coef_)


@pytest.mark.parametrize("draw", range(12))
def test_the_perceptron_calls_rows_inseparable_just_when_a_linear_programme_does(draw):
    rng = np.random.default_rng(draw)
    width, density = [(25, 1.0), (150, 0.04)][draw % 2]
    X = sp.random_array((rng.integers(width, 3 * width), width), density=density, rng=rng, data_sampler=rng.normal)
    X, signs = X.toarray() * 10 ** rng.uniform(-1, 1, width), rng.choice([-1, 1], X.shape[0])
    signed = signs[:, None] * np.column_stack([X, np.ones(len(X))])
    overlaps = linprog(np.zeros(width + 1), -signed, -np.ones(len(X)), bounds=(None, None)).status == 2
    with warnings.catch_warnings(record=True, action="always") as caught:
        Perceptron(max_iter=200).fit(X, signs)
    assert any("are not separable" in str(warning.message) for warning in caught) == overlaps


def test_the_perceptron_soon_finds_one_contradiction_among_texts():
    rng = np.random.default_rng(0)
    words = sp.coo_array((np.ones(60_000), (np.arange(60_000) // 30, rng.zipf(1.3, 60_000) % 2**20)), (2000, 2**20))
    X = words.tocsr().sign()
    y = X @ rng.normal(size=2**20) > 0
    with pytest.warns(ConvergenceWarning, match="are not separable"):
        model = Perceptron().fit(sp.vstack([X, X[-1:]]), np.append(y, ~y[-1]))
    assert model.n_iter_ < 50


@pytest.mark.parametrize("settings", [{}, {"penalty": None}, {"penalty": "l1"}, {"average": True}], ids=str)
def test_a_column_that_a_batch_lacks_is_penalised_as_in_a_narrow_table(settings):
    X, y = overlapping(3, density=0.3)
    X[75:, :4] = 0
    narrow = sp.csr_array(X)
    wide = sp.csr_array((narrow.data, 5000 * narrow.indices, narrow.indptr), (150, 2**16))
    expected, model = (SGDClassifier(**settings, random_state=0) for _ in range(2))
    for batch in slice(75), slice(75, None):
        expected.partial_fit(narrow[batch], y[batch], [0, 1, 2])
        model.partial_fit(wide[batch], y[batch], [0, 1, 2])
    assert_allclose(model.coef_[:, :55000:5000], expected.coef_, rtol=1e-12)
