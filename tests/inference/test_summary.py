import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import scipy.stats
import statsmodels.api as sm
from inference.problems import draw, jacobian, log_likelihood, maximise, row_gradients, row_hessians, with_ones
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from separatrix import BinaryRegression, LogisticRegression, ProbitRegression
from separatrix._rows.inference import local
from separatrix._solvers.inference import covariance

INF = np.inf
PEERS = {
    "logit": (LogisticRegression(C=INF), sm.Logit, 2),
    "probit": (ProbitRegression(C=INF), sm.Probit, 2),
    "softmax": (LogisticRegression(C=INF), sm.MNLogit, 4),
}
KINDS = ["classical", "HC0", "HC1", "HC3", "cluster"]


def summarise(model, X, y, sample_weight=None, offset=None, **options):
    return clone(model).fit(X, y, sample_weight, offset).summary(X, y, sample_weight, offset=offset, **options)


def assert_same(a, b, rtol=1e-6):
    for first, second in [(a, b), (a.marginal_effects, b.marginal_effects)]:
        for name, values in first.columns().items():
            assert_allclose(values, second.columns()[name], rtol=rtol, atol=1e-8, err_msg=name)
    assert_allclose(*([*each.statistics().values()] for each in (a, b)), rtol=rtol, atol=1e-12)


@pytest.mark.parametrize("name", PEERS)
def test_it_gives_the_answers_of_statsmodels(name):
    model, peer, n_classes = PEERS[name]
    X, y = draw(n_classes)
    ours, theirs = summarise(model, X, y, level=0.9), peer(y, with_ones(X)).fit(disp=0)
    pairs = {"coef": "params", "std_err": "bse", "z": "tvalues", "p_value": "pvalues", "log_likelihood": "llf"}
    pairs |= {"aic": "aic", "bic": "bic", "pseudo_r2": "prsquared", "lr_statistic": "llr", "lr_df": "df_model"}
    for own, other in (pairs | {"lr_p_value": "llr_pvalue", "n_obs": "nobs"}).items():
        assert_allclose(getattr(ours, own), np.transpose(getattr(theirs, other)), rtol=2e-5, err_msg=own)
    assert_allclose(ours.conf_int, theirs.conf_int(0.1), rtol=1e-5)
    assert ours.names == ["intercept", "x0", "x1", "x2", "x3", "x4"]
    assert ours.odds_ratio is None if name == "probit" else np.allclose(ours.odds_ratio, np.exp(theirs.params.T))


@pytest.mark.parametrize("name", ["logit", "probit"])
def test_sandwiches_and_marginal_effects_are_those_of_statsmodels(name):
    model, peer, _ = PEERS[name]
    (X, y), groups = draw(), np.arange(300) % 17
    for cov, ours, theirs in [("HC0", {}, {}), ("cluster", {"groups": groups}, {"cov_kwds": {"groups": groups}})]:
        summary, result = (
            summarise(model, X, y, cov=cov, **ours),
            peer(y, with_ones(X)).fit(disp=0, cov_type=cov, **theirs),
        )
        assert_allclose(summary.covariance, result.cov_params(), rtol=1e-5)
        effects, expected = summary.marginal_effects, result.get_margeff(dummy=True)
        assert_allclose([effects.effect, effects.std_err], [expected.margeff, expected.margeff_se], rtol=1e-5)
        assert effects.discrete.tolist() == [False, False, False, True, True]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cov", KINDS[1:])
def test_sandwiches_follow_their_definitions(n_classes, cov):
    (X, y), groups = draw(n_classes, 120), np.arange(120) % 13
    summary = summarise(LogisticRegression(C=INF), X, y, cov=cov, groups=groups if cov == "cluster" else None)
    gradients, hessians = row_gradients(summary.coef, with_ones(X), y), row_hessians(summary.coef, with_ones(X))
    (n, k), total = gradients.shape, hessians.sum(axis=0)
    moves = np.linalg.solve(total - hessians * (cov == "HC3"), gradients[..., None])[..., 0]
    moves = np.eye(13)[groups].T @ moves if cov == "cluster" else moves
    factor = {"HC1": n / (n - k), "cluster": 13 / 12 * (n - 1) / (n - k)}.get(cov, 1)
    assert_allclose(summary.covariance, factor * moves.T @ moves, rtol=1e-6)


@pytest.mark.parametrize(
    ("link", "distribution"),
    [("cloglog", scipy.stats.gumbel_l()), ("cauchit", scipy.stats.cauchy()), (scipy.stats.t(3, 1, 50),) * 2],
)
def test_any_link_gets_the_observed_information(link, distribution):
    X, y = draw()
    summary, Z = summarise(BinaryRegression(link, C=INF), X, y), with_ones(X)

    def gradient(coef):
        score = Z @ coef
        return Z.T @ (distribution.pdf(score) / np.where(y, distribution.cdf(score), -distribution.sf(score)))

    def effect(coef):
        return distribution.pdf(Z @ coef).mean() * coef[1:4]

    steps = 1e-4 * summary.std_err
    assert_allclose(summary.covariance, np.linalg.inv(-jacobian(gradient, summary.coef, steps)), rtol=1e-5)
    slopes = jacobian(effect, summary.coef, steps)
    assert_allclose(summary.marginal_effects.effect[:3], effect(summary.coef), rtol=1e-8)
    assert_allclose(
        summary.marginal_effects.std_err[:3] ** 2, (slopes @ summary.covariance @ slopes.T).diagonal(), 1e-5
    )


def test_softmax_effects_are_changes_in_the_mean_probabilities():
    X, y = draw(3)
    summary = summarise(LogisticRegression(C=INF), X, y)

    def effects(coef):
        def mean(j, values):
            Z = with_ones(np.where(np.arange(5) == j, values, X))
            return scipy.special.softmax(Z @ np.vstack([np.zeros(6), coef.reshape(2, 6)]).T, axis=1).mean(axis=0)

        smooth = [(mean(j, X + 1e-4) - mean(j, X - 1e-4)) / 2e-4 for j in range(3)]
        return np.transpose(smooth + [mean(j, 1) - mean(j, 0) for j in (3, 4)])

    slopes = jacobian(effects, summary.coef.ravel(), 1e-3 * summary.std_err.ravel())
    assert_allclose(summary.marginal_effects.effect, effects(summary.coef), rtol=1e-5)
    assert_allclose(summary.marginal_effects.std_err**2, (slopes @ summary.covariance * slopes).sum(axis=2), rtol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_another_reference_class_equals_renaming_the_classes(n_classes):
    (X, y), model = draw(n_classes), LogisticRegression(C=INF)
    chosen, renamed = summarise(model, X, y, reference=1), summarise(model, X, np.where(y == 1, -1, y))
    assert (chosen.reference, chosen.classes) == (1, [0, 2][: n_classes - 1])
    assert_allclose(chosen.coef, renamed.coef, rtol=1e-6)
    assert_allclose(chosen.covariance, renamed.covariance, rtol=1e-6)


@pytest.mark.parametrize("cov", KINDS)
@pytest.mark.parametrize(("n_classes", "C"), [(2, INF), (3, INF), (3, 0.5)])
def test_weights_repeat_rows_and_neither_storage_nor_blocks_matter(cov, n_classes, C, monkeypatch):
    (X, y), model = draw(n_classes, 150), LogisticRegression(C=C)
    weights, groups = np.arange(150) % 4, np.arange(150) % 12
    rows = np.repeat(np.arange(150), weights)
    repeated = summarise(model, X[rows], y[rows], cov=cov, groups=groups[rows] if cov == "cluster" else None)
    assert repeated.marginal_effects.discrete.sum() == 2
    for module in (local, covariance):
        monkeypatch.setattr(module, "block_length", lambda size: 7 if module is local else 4)  # noqa: B023
    names = [f"site {group}" for group in groups] if cov == "cluster" else None
    for storage in (np.asfortranarray, sp.csr_array):
        assert_same(summarise(model, storage(X), y, weights, cov=cov, groups=names), repeated)


def test_class_weights_are_sampling_weights_in_a_sandwich():
    X, y = draw()
    plain = summarise(LogisticRegression(C=INF), X, y, cov="HC3")
    weighted = summarise(LogisticRegression(C=INF, class_weight={0: 5, 1: 5}), X, y, cov="HC3")
    assert_allclose(weighted.covariance, plain.covariance, rtol=1e-6)
    assert weighted.n_obs == 300


def test_units_and_origins_change_no_test():
    (X, y), model = draw(), LogisticRegression(C=INF)
    plain, moved = (summarise(model, A, y, cov="HC3") for A in (X, X * [1e-9, 1e9, 1e3, 1, 1] + [0, 0, 1.7e9, 0, 0]))
    assert_allclose(moved.z[1:], plain.z[1:], rtol=1e-5)
    assert_allclose(moved.marginal_effects.z, plain.marginal_effects.z, rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_dependent_columns_are_marked_and_change_nothing_else(n_classes, dtype):
    X, y = draw(n_classes)
    X, model = (np.round(X * 256) / 256).astype(dtype), LogisticRegression(C=INF)
    wider = np.column_stack([X, 1 - X[:, 3], X[:, 0] - 3 * X[:, 1], 0 * y, 0 * y + 0.1]).astype(dtype)
    full, reduced = summarise(model, wider, y, cov="HC1"), summarise(model, X, y, cov="HC1")
    assert full.identified.tolist() == [True] * 6 + [False] * 4
    assert np.isnan([full.coef[..., 6:], full.std_err[..., 6:], full.p_value[..., 6:]]).all()
    assert_allclose(full.conf_int[..., :6, :], reduced.conf_int, rtol=1e-4)
    assert_allclose(full.marginal_effects.z[..., :5], reduced.marginal_effects.z, rtol=1e-4)
    assert (full.aic, full.lr_df) == pytest.approx((reduced.aic, reduced.lr_df))
    assert str(full).count("not identified\n") == 4 * (n_classes - 1)


def test_a_rare_last_level_is_found_to_be_dependent():
    rng = np.random.default_rng(0)
    levels, y = np.append(rng.integers(30, size=40_000), [30, 30]), np.append(rng.integers(2, size=40_000), [0, 1])
    summary = summarise(LogisticRegression(C=INF), sp.csr_array(np.eye(31)[levels]), y)
    assert np.flatnonzero(~summary.identified).tolist() == [31]


def test_offsets_enter_the_fit_and_the_null_model():
    (X, y), offset = draw(), np.linspace(-2, 1, 300)
    ours = summarise(LogisticRegression(C=INF), X, y, offset=offset)
    theirs = sm.GLM(y, with_ones(X), sm.families.Binomial(), offset=offset).fit()
    assert_allclose([ours.coef, ours.std_err], [theirs.params, theirs.bse], rtol=1e-5)
    assert ours.null_log_likelihood == pytest.approx(theirs.llnull)
    assert_allclose(ours.marginal_effects.effect[0], (theirs.mu * (1 - theirs.mu)).mean() * ours.coef[1], rtol=1e-6)


def test_softmax_offsets_enter_the_null_model():
    (X, y), offset = draw(3), np.random.default_rng(1).normal(size=(300, 3))
    summary, leads = summarise(LogisticRegression(C=INF), X, y, offset=offset), offset[:, 1:] - offset[:, :1]
    null = maximise(lambda coef: log_likelihood(coef, np.ones((300, 1)), y, leads), np.zeros(2))[1]
    assert summary.null_log_likelihood == pytest.approx(null)
    assert summary.log_likelihood == pytest.approx(log_likelihood(summary.coef, with_ones(X), y, leads))


@pytest.mark.parametrize("offset", [None, np.linspace(-1, 1, 300)])
def test_the_null_model_has_an_intercept_only_if_the_model_could(offset):
    (X, y), through_origin = draw(), LogisticRegression(C=INF, fit_intercept=False)
    by_hand = summarise(through_origin, with_ones(X), y, offset=offset)
    usual = summarise(LogisticRegression(C=INF), X, y, offset=offset)
    assert_allclose([by_hand.lr_statistic, by_hand.lr_df, *by_hand.z], [usual.lr_statistic, 5, *usual.z], rtol=1e-6)
    without = summarise(through_origin, X, y, offset=offset)
    null = log_likelihood(np.zeros(5), X, y, 0 if offset is None else offset[:, None])
    assert (without.names[0], without.lr_df, without.null_log_likelihood) == ("x0", 5, pytest.approx(null))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_penalised_fit_gets_posterior_intervals_and_no_tests(n_classes):
    X, y = draw(n_classes)
    summary = summarise(LogisticRegression(C=0.1), X, y)
    between = np.eye(1) if n_classes == 2 else np.linalg.inv(np.eye(2) + 1)
    hessian = row_hessians(summary.coef, with_ones(X)).sum(axis=0) + np.kron(between, np.diag([0] + [10] * 5))
    assert_allclose(summary.covariance, np.linalg.inv(hessian), rtol=1e-6)
    for values in (summary.p_value, summary.z, summary.lr_p_value, summary.marginal_effects.p_value):
        assert np.isnan(values).all()
    assert "posterior intervals" in " ".join(str(summary).split())
    assert "p_value" not in summary.to_frame().columns
    assert n_classes - 1 < summary.n_parameters < summary.coef.size


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_a_lasso_is_summarised_with_a_caution(n_classes, l1_ratio):
    summary = summarise(LogisticRegression(C=0.1, l1_ratio=l1_ratio), *draw(n_classes))
    assert (summary.std_err > 0).all()
    assert any("lasso" in note for note in summary.notes)


@pytest.mark.parametrize("C", [INF, 1.0])
def test_other_rows_than_those_of_the_fit_are_refused(C):
    X, y = draw()
    model = LogisticRegression(C=C).fit(X, y)
    for wrong in [{"X": X[:200], "y": y[:200]}, {"sample_weight": 1 + y}, {"offset": X[:, 0]}, {"y": y + 1}]:
        with pytest.raises(ValueError, match="needs the rows"):
            model.summary(**{"X": X, "y": y, **wrong})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC2"}, "cov must be"),
        ({"level": 95}, "level must be"),
        ({"cov": "cluster"}, "go together"),
        ({"cov": "HC0", "groups": np.arange(300)}, "go together"),
        ({"cov": "cluster", "groups": np.arange(5)}, "groups has shape"),
        ({"cov": "cluster", "groups": np.zeros(300)}, "at least two groups"),
        ({"cov": "cluster", "groups": [1.0, np.nan] * 150}, "missing value in row 1"),
        ({"cov": "cluster", "groups": pd.Series(["a", "b", None] * 100, dtype="string")}, "missing value in row 2"),
        ({"cov": "HC0", "intervals": "profile"}, "Profile intervals need"),
        ({"cov": "HC1", "sample_weight": np.full(300, 1 / 300), "weights": "counts"}, "more observations"),
        ({"reference": 7}, "reference class"),
        ({"X": np.full((300, 5), np.nan)}, "NaN"),
    ],
)
def test_a_bad_request_names_its_cause(options, message):
    X, y = draw()
    with pytest.raises(ValueError, match=message):
        LogisticRegression(C=INF).fit(X, y).summary(**{"X": X, "y": y, **options})


def test_an_unfitted_model_and_a_huge_one_are_refused():
    X = sp.eye_array(4, 20_000, format="csr")
    with pytest.raises(NotFittedError):
        LogisticRegression().summary(X, [0, 1, 0, 1])
    with pytest.raises(ValueError, match="at most 10,000"):
        summarise(LogisticRegression(), X, [0, 1, 0, 1])


def test_names_and_labels_stay_text():
    X, y = draw(3)
    frame = pd.DataFrame(X, columns=["<script>a</script>", "b\x1b[2J\n", "c & d", "$e$", "f"])
    summary = summarise(LogisticRegression(C=INF), frame, np.array(["<a>", "<i>", "<u>"])[y])
    for result in (summary, summary.marginal_effects):
        assert not any(tag in result._repr_html_() for tag in ("<script", "<a>", "<i>", "<u>"))
        assert "&lt;script&gt;a" in result._repr_html_()
        assert r"b\x1b[2J\n" in str(result)
    table = summary.to_frame().set_index(["class", "term"])
    assert table.loc[("<u>", "f"), "std_err"] == summary.std_err[1, 5]
    assert isinstance(summary.marginal_effects.to_frame("polars"), pl.DataFrame)


def test_a_pickle_holds_the_effects_and_not_the_rows():
    summary = summarise(LogisticRegression(C=INF), *draw(n_rows=3000))
    stored = pickle.dumps(summary)
    assert len(stored) < 5000
    assert_same(pickle.loads(stored), summary)


def test_effects_are_never_taken_from_rows_that_have_changed():
    X, y = draw()
    summary = summarise(LogisticRegression(C=INF), X, y)
    X[:, 0] = 0
    with pytest.raises(ValueError, match="X has changed"):
        _ = summary.marginal_effects
