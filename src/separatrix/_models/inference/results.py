"""What `summary` returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtrc

from separatrix._models.inference.estimates import Estimates, format_p_value
from separatrix._models.inference.pages import Page, Section
from separatrix._runtime.arrays import Array


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MarginalEffects(Estimates):
    """The average change in probability for one unit of each column, with errors by the delta method.

    Attributes
    ----------
    effect, std_err, z, p_value : ndarray of shape (n_features,) or (n_classes, n_features)
        With two classes, the effect on the probability of `classes_[1]`.
    conf_int : ndarray of shape (n_features, 2) or (n_classes, n_features, 2)
    discrete : ndarray of shape (n_features,)
        Whether the effect is the change from 0 to 1 of an indicator, and not a derivative.
    names, classes, identified
        As in `Summary`.
    """

    effect: Array
    discrete: Array

    def columns(self) -> dict[str, Array]:
        discrete = np.broadcast_to(self.discrete, self.effect.shape)
        return {"effect": self.effect, **super().columns(), "discrete": discrete}

    def _page(self) -> Page:
        captions = [f"On the probability of class {label!r}" for label in self.classes]
        remarks = ["discrete change" if discrete else "" for discrete in self.discrete]
        return Page("Average marginal effects", self._sections(captions, remarks), ())


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Summary(Estimates):
    """A model's coefficients with their uncertainty, and how well it fits. It prints as a table.

    Attributes
    ----------
    names : list of str
        The terms: "intercept", if there is one, and then the columns.
    coef, std_err, z, p_value : ndarray of shape (n_terms,) or (n_classes - 1, n_terms)
        For a penalised fit `std_err` is the posterior standard deviation, and `z` and `p_value` are NaN.
    conf_int : ndarray of shape (n_terms, 2) or (n_classes - 1, n_terms, 2)
    covariance : ndarray of shape (coef.size, coef.size)
    classes : list
        The class of each line of `coef`, which compares it with the class `reference`.
    identified : ndarray of shape (n_terms,)
        False for a column that depends on those before it. Without a penalty its entries are NaN, and
        the others are those of the model without it.
    odds_ratio, odds_ratio_conf_int : ndarray or None
        `exp(coef)` and its interval, for the logistic link.
    marginal_effects : MarginalEffects
        Computed when first asked for.
    n_obs : float
        The sum of the sample weights.
    n_parameters : float
        The number of identified coefficients. For a penalised fit, the effective number.
    log_likelihood, null_log_likelihood, aic, bic : float
    pseudo_r2 : float
        McFadden's.
    lr_statistic, lr_df, lr_p_value : float
        The likelihood-ratio test against the intercept alone. NaN for a penalised fit.
    penalised : bool
    cov, intervals, level
        As they were asked for.
    notes : list of str
    """

    title: str
    reference: Any
    coef: Array
    covariance: Array
    cov: str
    intervals: str
    has_odds: bool
    n_obs: float
    n_parameters: float
    log_likelihood: float
    null_log_likelihood: float
    lr_statistic: float
    lr_df: float
    notes: list[str]
    _find_effects: Callable[[], MarginalEffects] | None

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_obs) * self.n_parameters - 2 * self.log_likelihood

    @property
    def pseudo_r2(self) -> float:
        return 1 - self.log_likelihood / self.null_log_likelihood

    @property
    def lr_p_value(self) -> float:
        return float(chdtrc(self.lr_df, self.lr_statistic)) if self.lr_df > 0 else math.nan

    @property
    def odds_ratio(self) -> Array | None:
        return self._odds(self.coef)

    @property
    def odds_ratio_conf_int(self) -> Array | None:
        return self._odds(self.conf_int)

    def _odds(self, logs: Array) -> Array | None:
        with np.errstate(over="ignore"):
            return np.exp(logs) if self.has_odds else None

    @cached_property
    def marginal_effects(self) -> MarginalEffects:
        assert self._find_effects is not None
        return self._find_effects()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the marginal effects, and not the rows that they come from."""
        return {**vars(self), "marginal_effects": self.marginal_effects, "_find_effects": None}

    def columns(self) -> dict[str, Array]:
        columns = {"coef": self.coef, **super().columns()}
        logs = {"odds_ratio": "coef", "odds_ratio_lower": "lower", "odds_ratio_upper": "upper"}
        return columns | {name: odds for name, log in logs.items() if (odds := self._odds(columns[log])) is not None}

    def statistics(self) -> dict[str, float]:
        """The figures of the whole fit, by the names of their attributes."""
        names = "n_obs n_parameters log_likelihood null_log_likelihood aic bic pseudo_r2 lr_statistic lr_df lr_p_value"
        return {name: getattr(self, name) for name in names.split()}

    def _page(self) -> Page:
        captions = [f"Class {label!r} against {self.reference!r}" for label in self.classes]
        return Page(self.title, [self._overview(), *self._sections(captions, [""] * len(self.names))], self.notes)

    def _overview(self) -> Section:
        effective = "effective " if self.penalised else ""
        rows = [
            ["Observations", f"{self.n_obs:,.10g}", ""],
            ["Log-likelihood", f"{self.log_likelihood:.3f}", f"null model {self.null_log_likelihood:.3f}"],
            ["AIC", f"{self.aic:.3f}", f"{round(self.n_parameters, 1):g} {effective}coefficients"],
            ["BIC", f"{self.bic:.3f}", ""],
            ["Pseudo-R²", f"{self.pseudo_r2:.4f}", "McFadden's"],
        ]
        if self.lr_df > 0:
            test = f"{self.lr_df:g} df, p {format_p_value(self.lr_p_value)}"
            rows.append(["Likelihood ratio", f"{self.lr_statistic:.3f}", test])
        return Section("", [], rows)
