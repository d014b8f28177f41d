"""Weights, trials, contrasts, nested models and the printed table."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.stats
import statsmodels.api as sm
from inference.problems import draw, with_ones
from inference.test_summary import assert_same, summarise
from numpy.testing import assert_allclose

from separatrix import LogisticRegression, OrdinalRegression, ProbitRegression, likelihood_ratio

LOGIT = LogisticRegression(C=np.inf)
WEIGHTS = np.random.default_rng(1).integers(1, 40, 300)


@pytest.mark.parametrize("model", [LOGIT, OrdinalRegression(C=np.inf)])
@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"cov": "classical"}, {"groups": np.arange(300) % 9}])
def test_nothing_depends_on_the_scale_of_sampling_weights(model, options):
    X, y = draw(3)
    whole = summarise(model, X, y, WEIGHTS, weights="sampling", **options)
    assert_same(summarise(model, X, y, WEIGHTS / WEIGHTS.sum(), **options), whole, rtol=1e-5)
    assert (whole.n_obs, whole.weights) == (300, "sampling")
    assert "sampling weights" in str(whole)


def test_whole_weights_are_counts_and_others_can_be():
    X, y = draw()
    whole, halves = summarise(LOGIT, X, y, WEIGHTS), summarise(LOGIT, X, y, WEIGHTS / 4, weights="counts")
    assert (whole.weights, whole.cov, whole.n_obs) == ("counts", "classical", WEIGHTS.sum())
    assert_allclose(halves.std_err, 2 * whole.std_err, rtol=1e-6)
    assert "weights are counts" in str(whole)


def test_small_sampling_weights_do_not_hide_the_wrong_rows():
    X, y = draw()
    with pytest.raises(ValueError, match="needs the rows"):
        LOGIT.fit(X, y).summary(X, y, WEIGHTS * 1e-9)


def test_clusters_get_the_t_and_f_distributions():
    X, y = draw()
    summary = summarise(LOGIT, X, y, groups=np.arange(300) % 4)
    assert_allclose(summary.conf_int[:, 1] - summary.coef, scipy.stats.t(3).ppf(0.975) * summary.std_err)
    assert_allclose(summary.marginal_effects.p_value, 2 * scipy.stats.t(3).sf(abs(summary.marginal_effects.z)))
    assert_allclose(summary.terms.p_value, summary.p_value[1:])
    assert np.isnan(summary.contrast(np.eye(6)[:4]).joint_test.p_value)  # Four clusters can test three at most.


@pytest.mark.parametrize("model", [LOGIT, ProbitRegression(), LogisticRegression(C=np.inf, firth=True)])
@pytest.mark.parametrize("storage", [pd.DataFrame, sp.coo_array])
def test_trials_equal_their_single_outcomes(model, storage):
    X, trials = draw(n_rows=40)[0], np.arange(40) % 6
    successes = np.random.default_rng(0).binomial(trials, 0.4)
    rows = np.arange(40).repeat(trials)
    outcomes = np.concatenate([np.arange(n) < k for n, k in zip(trials, successes, strict=True)]) * 1
    single = summarise(model, X[rows], outcomes)
    grouped = model.fit(storage(X), successes, trials=trials).summary(storage(X), successes, trials=trials)
    assert_allclose(grouped.conf_int, single.conf_int, rtol=1e-5)
    assert_allclose(grouped.marginal_effects.conf_int, single.marginal_effects.conf_int, rtol=1e-5)
    binomial = scipy.stats.binom.logpmf(successes, trials, model.predict_proba(X)[:, 1])
    assert (grouped.log_likelihood, grouped.n_obs) == (pytest.approx(binomial.sum()), np.count_nonzero(trials))


@pytest.mark.parametrize(
    ("y", "trials", "message"),
    [
        ([1, 5, 2], [4, 4, 4], "Row 1 has 5 successes"),
        ([0.2, 0.5, 0.7], 10, "y must hold counts"),
        ([1, 2, 2], [4, -4, 4], "trials must hold counts"),
        ([1, 2, 2], [4, 4], "trials has 2 entries"),
    ],
)
def test_bad_trials_name_their_cause(y, trials, message):
    with pytest.raises(ValueError, match=message):
        LOGIT.fit([[0], [1], [2]], y, trials=trials)


def test_every_form_of_a_contrast_gives_the_test_of_statsmodels():
    X, y = draw()
    summary = summarise(LOGIT, pd.DataFrame(X, columns=["a", "a - b", "2 * c", "d=1", "d=1+"]), y)
    factors = np.array([[0, 0, 1, -2.5, 0, 0], [0, -1, 0, 0, 0, 1]])
    peer = sm.Logit(y, with_ones(X)).fit(disp=0)
    for contrasts in [
        [factors],
        factors,
        ["a - b -2.5*2 * c", {"d=1+": 1, "a": -1}],
        [["a - b - 2.5 * 2 * c", "-a+d=1+"]],
    ]:
        found = summary.contrast(*contrasts)
        assert_allclose(found.conf_int, peer.t_test(factors).conf_int(), rtol=1e-5)
        assert found.joint_test.p_value == pytest.approx(peer.wald_test(factors, scalar=True).pvalue, rel=1e-4)
    for bad in ["a + e", "", {"e": 1}, [1, 2]]:
        with pytest.raises(ValueError, match="A contrast"):
            summary.contrast(bad)


def test_with_several_classes_a_term_is_tested_in_all_of_them():
    X, y = draw(3)
    summary, places = summarise(LOGIT, X, y), [2, 8]
    coef = summary.coef.ravel()[places]
    statistic = coef @ np.linalg.solve(summary.covariance[np.ix_(places, places)], coef)
    assert summary.terms["x1"] == pytest.approx((statistic, 2, scipy.stats.chi2(2).sf(statistic)))
    assert summarise(LOGIT, X, y, reference=2).terms["x1"] == pytest.approx(summary.terms["x1"])
    assert_allclose(summary.contrast("x1").std_err[:, 0], summary.std_err[:, 2])
    assert summary.contrast(np.eye(12)[8] - np.eye(12)[2]).estimate == pytest.approx(coef[1] - coef[0])


def test_a_contrast_of_a_dependent_column_is_not_identified():
    X, y = draw()
    found = summarise(LOGIT, np.column_stack([X, X[:, 0]]), y).contrast("x1", "x1 + x5")
    assert np.isnan(found.p_value).tolist() == [False, True]


@pytest.mark.parametrize("model", [LOGIT, OrdinalRegression(C=np.inf)])
def test_a_rounded_copy_is_left_out_and_a_tiny_real_difference_is_refused(model):
    X, y = draw(3)
    copied = summarise(model, np.column_stack([X, np.round(X[:, 1] / 3, 7)]), y)
    assert_allclose(copied.conf_int[..., copied.identified, :], summarise(model, X, y).conf_int, rtol=1e-4)
    starts = 1e10 * X[:, 0]
    with pytest.raises(ValueError, match="difference between 'x1' and"):
        summarise(model, np.column_stack([starts, starts + 10 * (y + X[:, 2] * 10)]), y)


def test_the_likelihood_ratio_needs_nested_models_of_the_same_rows():
    X, y = draw()
    full = summarise(LOGIT, X, y)
    mixed = summarise(LOGIT, 1e6 + 3 * X[:, :1] - X[:, 1:2], y)
    assert likelihood_ratio(mixed, full)[:2] == pytest.approx((full.lr_statistic - mixed.lr_statistic, 4))
    for smaller, message in [
        (summarise(LOGIT, X[:, :1] ** 2, y), "not nested"),
        (summarise(LOGIT, X[1:, :2], y[1:]), "same rows"),
        (summarise(ProbitRegression(C=np.inf), X[:, :2], y), "different kinds"),
        (summarise(LogisticRegression(), X[:, :2], y), "without any penalty"),
        (summarise(LOGIT, X[:, :2], y, WEIGHTS / 7), "sampling weights"),
        (full, "more coefficients"),
    ]:
        with pytest.raises(ValueError, match=message):
            likelihood_ratio(smaller, full)


def test_the_reference_class_applies_to_the_marginal_effects():
    X, y = draw()
    usual, other = (summarise(LOGIT, X, y, reference=label).marginal_effects for label in (0, 1))
    assert other.classes == [0]
    assert_allclose(other.conf_int, -usual.conf_int[:, ::-1])


def test_a_printed_odds_ratio_has_its_own_interval_and_a_readable_unit():
    X, y = draw()
    frame = pd.DataFrame({"income": 2.5e4 * X[:, 0], "share": X[:, 2] / 3, "rare": np.arange(300) < 2, "age": X[:, 1]})
    summary = summarise(LOGIT, frame, np.append([0, 1], y[2:]))
    assert summary.units.tolist() == [1, 10_000, 0.01, 1, 1]
    (line,) = (line for line in str(summary).splitlines() if line.startswith("income"))
    ratio, lower, upper = np.exp(1e4 * np.append(summary.coef[1], summary.conf_int[1]))
    assert line.split()[-7:] == f"{ratio:.4f} {lower:.4f} to {upper:.4f} ratio per 10,000".split()
    assert "logit link" in str(summary)
    assert "probit link" in str(summarise(ProbitRegression(), X, y))
