import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import scipy.stats
from inference.problems import jacobian, maximise
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from separatrix import BinaryRegression, OrdinalRegression, load, save, to_onnx
from separatrix._solvers.ordinal import steps

INF = np.inf
DISTRIBUTIONS = {"logit": scipy.stats.logistic, "probit": scipy.stats.norm, "cloglog": scipy.stats.gumbel_l}
every_link = pytest.mark.parametrize("link", DISTRIBUTIONS)


def draw(seed=0, n_rows=120):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n_rows, 2)), rng.random(n_rows) < 0.4])
    return X, np.digitize(X @ [1, -0.5, 1] + rng.logistic(size=n_rows), [-1, 0.3, 1.5])


def probabilities(link, parameters, X):
    coef, thresholds = np.split(parameters, [X.shape[1]])
    return np.diff(DISTRIBUTIONS[link].cdf(thresholds - (X @ coef)[:, None]), prepend=0, append=1)


def row_losses(link, parameters, X, y):
    return -np.log(np.maximum(probabilities(link, parameters, X)[np.arange(len(y)), y], 1e-300))


def parameters_of(model):
    return np.append(model.coef_, model.thresholds_)


@every_link
@pytest.mark.parametrize(("C", "l1_ratio", "first"), [(INF, 0, 1), (0.1, 0, 0), (0.05, 0.5, 1), (0.1, 1, 0)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_certificate_holds_wherever_the_fit_stops(link, C, l1_ratio, first):
    X, y = draw()
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    shares = np.array([first, 1.0, 2.0])
    settings = {"C": C, "l1_ratio": l1_ratio, "penalty_weights": shares, "tol": 1e-10}

    def objective(parameters):
        w, loss = parameters[:3], weights @ row_losses(link, parameters, X, y)
        return loss if C == INF else C * loss + shares @ ((1 - l1_ratio) * w**2 / 2 + l1_ratio * np.abs(w))

    final = OrdinalRegression(link, **settings).fit(X, y, weights)
    best = -maximise(lambda parameters: -objective(parameters), parameters_of(final) + 0.01)[1]
    best = min(best, objective(parameters_of(final)))
    assert final.certificate_.converged
    for max_iter in range(final.n_iter_[0] + 1):
        model = OrdinalRegression(link, **settings, max_iter=max_iter).fit(X, y, weights)
        assert model.certificate_.primal == pytest.approx(objective(parameters_of(model)), rel=1e-12)
        assert model.certificate_.dual <= best * (1 + 1e-13)


@every_link
def test_probabilities_follow_the_formula_and_stay_accurate_in_the_tails(link):
    X, y = draw()
    model = OrdinalRegression(link).fit(X, y)
    assert_allclose(model.predict_proba(X), probabilities(link, parameters_of(model), X), atol=1e-14)
    far = np.array([[20.0, 0, 0]])
    below = DISTRIBUTIONS[link].logcdf(model.thresholds_ - far @ model.coef_)
    assert_allclose(np.logaddexp.accumulate(model.predict_log_proba(far)[0, :-1]), below, rtol=1e-10)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_two_classes_give_the_two_class_model(link):
    X, y = draw()
    ordinal, binary = (kind(link, C=0.3).fit(X, y > 1) for kind in (OrdinalRegression, BinaryRegression))
    assert_allclose(ordinal.predict_proba(X), binary.predict_proba(X), atol=1e-6)


def test_conjugate_gradients_reach_the_same_optimum(monkeypatch):
    X, y = draw()
    X = X * [1e-3, 1e4, 1] + [0, 1e6, 0]
    expected = OrdinalRegression().fit(X, y).predict_proba(X)
    monkeypatch.setattr(steps, "_MAX_FACTORED_COLUMNS", 0)
    assert_allclose(OrdinalRegression().fit(sp.csr_array(X), y).predict_proba(X), expected, atol=1e-5)


NAMES = np.array(["none", "mild", "bad", "awful"])


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (lambda y: NAMES[y], NAMES.tolist()),
        (lambda y: NAMES[y], ["unheard of", *NAMES]),
        (lambda y: pd.Categorical.from_codes(y, NAMES, ordered=True), None),
        (lambda y: pd.Series(pd.Categorical.from_codes(y, NAMES, ordered=True)), None),
        (lambda y: pl.Series(NAMES[y], dtype=pl.Enum(NAMES)), None),
        (lambda y: pa.chunked_array([pa.DictionaryArray.from_arrays(y, NAMES, ordered=True)]), None),
        (lambda y: np.array(["2", "9", "10", "11"])[y], None),
        (lambda y: y / 2, None),
        (lambda y: -y, [0, -1, -2, -3]),
    ],
)
def test_the_order_comes_from_a_list_a_categorical_or_numbers(labels, order):
    X, y = draw()
    model, expected = OrdinalRegression(order=order).fit(X, labels(y)), OrdinalRegression().fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))
    assert_array_equal(model.predict(X), np.asarray(labels(expected.predict(X))))
    assert_allclose(model.summary(X, labels(y)).std_err, expected.summary(X, y).std_err)


@pytest.mark.parametrize(
    ("labels", "order", "message"),
    [
        (lambda y: NAMES[y], None, "order is unknown"),
        (lambda y: pd.Series(NAMES[y], dtype="category"), None, "order is unknown"),
        (lambda y: pl.Series(NAMES[y], dtype=pl.Categorical), None, "order is unknown"),
        (lambda y: NAMES[y], ["none", "mild", "bad"], "'awful'.* not in the order"),
        (lambda y: y, [0, 1, 1, 2, 3], "twice"),
    ],
)
def test_the_order_never_comes_from_the_alphabet(labels, order, message):
    X, y = draw()
    with pytest.raises(ValueError, match=message):
        OrdinalRegression(order=order).fit(X, labels(y))


@every_link
@pytest.mark.parametrize("column", [lambda X, y: y > 1, lambda X, y: (y == 3) & (X[:, 0] > 1), lambda X, y: -y])
def test_separation_is_refused_by_name(link, column):
    X, y = draw()
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(leak=column(X, y))
    with pytest.raises(ValueError, match=r"separated by column 'leak'.*finite C"):
        OrdinalRegression(link, C=INF).fit(frame, y)
    with pytest.raises(ValueError, match=r"separated by column 'leak'.*penalty weight"):
        OrdinalRegression(link, penalty_weights={"leak": 0}).fit(frame, y)


def test_a_column_that_marks_a_middle_class_separates_nothing():
    X, y = draw()
    assert OrdinalRegression(C=INF).fit(np.column_stack([X, y == 1]), y).certificate_.converged


@every_link
@pytest.mark.parametrize("C", [INF, 1e3])
def test_a_wide_space_between_two_classes_is_certified(link, C):
    X, y = draw()
    X[y == 3, 0] += 40  # Their threshold may lie almost anywhere in it, but the other classes fix the coefficients.
    model = OrdinalRegression(link, C=C).fit(X, y)
    without = OrdinalRegression(link, C=C, tol=1e-10).fit(X[y < 3], y[y < 3])
    assert model.certificate_.converged
    assert model.certificate_.dual <= without.certificate_.primal * (1 + 1e-7) <= model.certificate_.primal * (1 + 2e-7)


def test_a_fit_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        OrdinalRegression(C=INF, max_iter=1).fit(*draw())


@every_link
def test_sandwiches_and_marginal_effects_follow_their_definitions(link):
    X, y = draw()
    model = OrdinalRegression(link, C=INF, tol=1e-12).fit(X, y)
    summary, best, steps = model.summary(sp.csr_array(X), y, cov="HC3"), parameters_of(model), np.full(6, 1e-4)

    def gradients(parameters):
        return jacobian(lambda point: row_losses(link, point, X, y), parameters, steps)

    def effects(parameters):
        def mean(j, values):
            return probabilities(link, parameters, np.where(np.arange(3) == j, values, X)).mean(axis=0)

        return np.transpose(
            [(mean(j, X + 1e-4) - mean(j, X - 1e-4)) / 2e-4 for j in (0, 1)] + [mean(2, 1) - mean(2, 0)]
        )

    hessians = jacobian(gradients, best, steps)
    moves = np.linalg.solve(hessians.sum(axis=0) - hessians, gradients(best)[..., None])[..., 0]
    assert_allclose(summary.covariance, moves.T @ moves, atol=1e-6)
    slopes = jacobian(effects, best, steps)
    assert_allclose(summary.marginal_effects.effect, effects(best), atol=1e-8)
    assert_allclose(summary.marginal_effects.std_err**2, (slopes @ summary.covariance * slopes).sum(axis=2), rtol=1e-4)
    assert summary.names[3:] == ["0|1", "1|2", "2|3"]


def test_a_dependent_column_and_a_weightless_class_change_no_summary():
    X, y = draw()
    wider, weights = np.column_stack([X, 3 - X[:, 0] + 2 * X[:, 2]]), 1 * (y != 2)
    full = OrdinalRegression(C=INF).fit(wider, y, weights).summary(wider, y, weights, intervals="profile")
    reduced = OrdinalRegression(C=INF).fit(X[y != 2], y[y != 2]).summary(X[y != 2], y[y != 2], intervals="profile")
    assert full.identified.tolist() == [True, True, True, False, True, True]
    assert_allclose(full.conf_int[full.identified], reduced.conf_int, rtol=1e-5)
    assert (full.aic, full.lr_statistic, full.lr_df) == pytest.approx((reduced.aic, reduced.lr_statistic, 3))


def test_the_null_model_keeps_the_offsets():
    (X, y), offset = draw(), np.linspace(-1, 2, 120)
    summary = OrdinalRegression(C=INF).fit(X, y, offset=offset).summary(X, y, offset=offset)
    null = maximise(
        lambda thresholds: -row_losses("logit", np.append(1, thresholds), offset[:, None], y).sum(), [0, 1, 2]
    )
    assert summary.null_log_likelihood == pytest.approx(null[1])


@every_link
def test_onnx_and_the_model_file_keep_the_order_the_offset_and_a_weightless_class(link, tmp_path):
    (X, y), offset = draw(), np.linspace(-30, 30, 120)
    model = OrdinalRegression(link, order=NAMES.tolist()).fit(X, NAMES[y], 1 * (y > 0), offset / 30)
    save(model, tmp_path / "m")
    session = onnxruntime.InferenceSession(to_onnx(load(tmp_path / "m")).SerializeToString())
    labels, chances = session.run(None, {"X": X, "offset": offset})
    assert_allclose(chances, model.predict_proba(X, offset), rtol=1e-9, atol=1e-200)
    assert_array_equal(labels, model.predict(X, offset))
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)


def test_it_is_a_scikit_learn_estimator():
    expected = {"check_classifiers_classes": "Its labels are words, which have no order."}
    check_estimator(OrdinalRegression(), expected_failed_checks=expected, on_skip=None)
