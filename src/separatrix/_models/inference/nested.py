"""The likelihood-ratio test of nested models."""

import numpy as np
from scipy.special import chdtrc

from separatrix._models.inference.hypotheses import HypothesisTest
from separatrix._models.inference.pages import Page, Section, format_number, format_p_value
from separatrix._models.inference.results import Summary
from separatrix._rows.inference.span import lies_outside_span

_LOG_LIKELIHOOD_TOLERANCE = 1e-5  # Relative. Each fit is only within its own tolerance of the maximum.
_SAME_TOTAL = 1e-9  # Sums of the same weights differ by no more, relatively.


def likelihood_ratio(smaller: Summary, larger: Summary) -> HypothesisTest:
    """Test a model against a larger one of which it is a special case.

    Parameters
    ----------
    smaller, larger : Summary
        Of two fits with `C=inf` and the same link, to the same rows in the same order.

    Returns
    -------
    named tuple
        The chi-squared `statistic`, its degrees of freedom `df`, and the `p_value`.

    Raises
    ------
    ValueError
        If the models are not nested, or the test does not hold for them.
    """
    for summary in (smaller, larger):
        _require_likelihood(summary)
    if smaller.link != larger.link or (smaller.reference is None) != (larger.reference is None):
        raise ValueError(f"The models are of different kinds, so they are not nested: {smaller.title}; {larger.title}.")
    is_same_size = smaller.n_obs == larger.n_obs and len(smaller.class_totals) == len(larger.class_totals)
    if not (is_same_size and np.allclose(smaller.class_totals, larger.class_totals, rtol=_SAME_TOTAL, atol=0)):
        raise ValueError(
            f"The models must be fitted to the same rows and labels, but those of the smaller ({smaller.n_obs:,.10g} "
            f"observations) differ from those of the larger ({larger.n_obs:,.10g})."
        )
    df = int(larger.n_parameters - smaller.n_parameters)
    if df <= 0:
        raise ValueError(
            f"The larger model must have more coefficients than the smaller, but has {larger.n_parameters} "
            f"against {smaller.n_parameters}."
        )
    gain = larger.log_likelihood - smaller.log_likelihood
    if gain < _LOG_LIKELIHOOD_TOLERANCE * smaller.log_likelihood or lies_outside_span(smaller._X, larger._X):
        raise ValueError(
            "The models are not nested: the larger cannot reproduce the smaller on these rows. Compare their AIC."
        )
    statistic = 2 * max(gain, 0.0)
    return HypothesisTest(statistic, df, float(chdtrc(df, statistic)))


def likelihood_ratio_page(test: HypothesisTest, smaller: str) -> Page:
    row = [f"against {smaller}", format_number(test.statistic), str(test.df), format_p_value(test.p_value), ""]
    return Page("Likelihood-ratio test", [Section("", ["", "chi²", "df", "p", ""], [row])])


def _require_likelihood(summary: Summary) -> None:
    if not isinstance(summary, Summary):
        raise TypeError(f"likelihood_ratio takes two summaries, not a {type(summary).__name__}. Call summary first.")
    if summary.penalised or summary.firth:
        raise ValueError("The likelihood-ratio test needs fits without any penalty: C=inf, and not Firth's.")
    if summary.weights == "sampling" or summary.cov == "cluster":
        raise ValueError(
            "The likelihood-ratio test does not hold with sampling weights or clusters. "
            "Use the Wald tests of the larger model's terms, or a contrast."
        )
