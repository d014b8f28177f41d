"""`Summary`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from separatrix._math.label import Label
from separatrix._models.inference.effects import MarginalEffects
from separatrix._models.inference.estimates import Estimates, exponential, odds_columns, wald
from separatrix._models.inference.hypotheses import (
    Contrasts,
    TermTests,
    no_such_coefficient,
    parse_contrast,
    wald_test,
)
from separatrix._models.inference.pages import Page, Section, format_p_value, format_unit
from separatrix._runtime.arrays import Array, Matrix

Contrast = str | Mapping[str, float] | ArrayLike

_STATISTICS = "n_obs n_parameters log_likelihood null_log_likelihood deviance aic bic pseudo_r2"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Summary(Estimates):
    """A model's coefficients with their uncertainty, and how well it fits. It prints as a table.

    Attributes
    ----------
    names : list of str
        "intercept", if there is one, and then the columns. For ordered classes, the columns and then the thresholds.
    coef, std_err, z, p_value : ndarray of shape (n_names,) or (n_classes - 1, n_names)
        For a penalised fit `std_err` is the posterior standard deviation, and `z` and `p_value` are NaN.
    conf_int : ndarray of shape (n_names, 2) or (n_classes - 1, n_names, 2)
    covariance : ndarray of shape (coef.size, coef.size)
    t_df : float
        With clusters, the degrees of freedom of the t distribution to which `z` is referred. Otherwise infinite.
    classes : list
        The class of each line of `coef`, which compares it with the class `reference`. Ordered classes are all
        listed, and have no reference.
    identified : ndarray of shape (n_names,)
        False for a column that depends on those before it. Without a penalty its entries are NaN, and
        the others are those of the model without it.
    odds_ratio, odds_ratio_conf_int : ndarray or None
        `exp(coef)` and its interval, for the logit link. They are for one unit of each column.
    units : ndarray of shape (n_names,)
        The change in each column, 1 or another power of ten, for which the printed table gives the odds ratio.
    terms : TermTests
        The joint test of each term, such as all the levels of a column.
    marginal_effects : MarginalEffects
        Computed when first asked for.
    weights : {"counts", "sampling"} or None
        What the sample weights were taken for, if there were any.
    n_obs : float
        The number of rows, each as often as its weight if the weights are counts.
    n_parameters : float
        The number of identified coefficients. For a penalised fit, the effective number.
    log_likelihood, null_log_likelihood, deviance, aic, bic : float
    pseudo_r2 : float
        McFadden's.
    lr_statistic, lr_df, lr_p_value : float
        The likelihood-ratio test against the intercept alone. NaN for a penalised fit or sampling weights.
    link, cov, intervals : str
    level : float
    penalised, firth : bool
    notes : list of str
    """

    title: str
    link: str
    reference: Label | None
    captions: list[str]
    coef: Array
    covariance: Array
    term_of: list[str | None]  # For each name. None for an intercept or a threshold.
    units: Array
    cov: str
    intervals: str
    weights: str | None
    firth: bool
    n_obs: float
    class_totals: Array
    n_parameters: float
    log_likelihood: float
    null_log_likelihood: float
    deviance: float
    lr_statistic: float
    lr_df: float
    notes: list[str]
    _find_effects: Callable[[], MarginalEffects] | None
    _X: Matrix | None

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
    def has_odds(self) -> bool:
        return self.link == "logit"

    @property
    def odds_ratio(self) -> Array | None:
        return exponential(self.coef + self._without_thresholds) if self.has_odds else None

    @property
    def odds_ratio_conf_int(self) -> Array | None:
        return exponential(self.conf_int + self._without_thresholds[:, None]) if self.has_odds else None

    @property
    def _without_thresholds(self) -> Array:
        """NaN for each threshold, which has no odds ratio, and otherwise 0."""
        return np.array([math.nan if term is None and self.reference is None else 0.0 for term in self.term_of])

    @cached_property
    def marginal_effects(self) -> MarginalEffects:
        assert self._find_effects is not None
        return self._find_effects()

    @cached_property
    def terms(self) -> TermTests:
        places = np.arange(self.coef.size).reshape(-1, len(self.names))
        members: dict[str, list[int]] = {}
        for place, term in enumerate(self.term_of):
            if term is not None:
                members.setdefault(term, []).extend(places[:, place] if self.identified[place] else ())
        coef = self.coef.ravel()
        covariance = self.covariance * (math.nan if self.penalised else 1)
        tests = [wald_test(coef[own], covariance[np.ix_(own, own)], self.t_df) for own in members.values()]
        statistic, df, p_value = map(np.array, zip(*tests, strict=True))
        return TermTests(
            names=list(members),
            statistic=statistic,
            df=df,
            p_value=p_value,
            t_df=self.t_df,
            frame_backend=self.frame_backend,
        )

    def contrast(self, *contrasts: Contrast) -> Contrasts:
        """Estimate and test linear combinations of the coefficients, by Wald's method.

        Parameters
        ----------
        *contrasts : str, dict or array-like
            Each is a sum such as `"smokes + 50 * age:smokes"`, a dict from names to factors, a factor for each of
            `names`, or a matrix of such lines. With more than two classes it is applied to each line of `coef`,
            unless it has a factor for each of `coef.ravel()`.

        Returns
        -------
        Contrasts
        """
        if not contrasts:
            raise ValueError("Give at least one contrast.")
        named = [pair for contrast in contrasts for pair in self._named_factors(contrast)]
        if len({len(factors) for _, factors in named}) > 1:
            raise ValueError("Contrasts within each class and across classes need separate calls.")
        matrix = np.array([factors for _, factors in named])
        n_lines = self.coef.size // matrix.shape[1]
        matrix = np.kron(np.eye(n_lines), matrix)
        is_unknown = np.isnan(self.coef.ravel())
        identified = np.count_nonzero(matrix[:, is_unknown], axis=1) == 0
        estimates = np.where(identified, matrix @ np.nan_to_num(self.coef.ravel()), np.nan)
        covariance = matrix @ np.nan_to_num(self.covariance) @ matrix.T
        shape = (len(named),) if n_lines == 1 else (n_lines, len(named))
        variances = covariance.diagonal().reshape(shape)
        return Contrasts(
            names=[name for name, _ in named],
            classes=self.classes,
            captions=self.captions if n_lines > 1 else [""],
            identified=identified[: len(named)],
            estimate=estimates.reshape(shape),
            joint_test=wald_test(estimates, covariance * (math.nan if self.penalised else 1), self.t_df),
            has_odds=self.has_odds,
            level=self.level,
            t_df=self.t_df,
            penalised=self.penalised,
            frame_backend=self.frame_backend,
            **wald(estimates.reshape(shape), variances, self.level, self.t_df, penalised=self.penalised),
        )

    def _named_factors(self, contrast: Contrast) -> list[tuple[str, Array]]:
        if isinstance(contrast, str):
            return [(contrast, parse_contrast(contrast, self.names))]
        if isinstance(contrast, Mapping):
            for name in contrast.keys() - set(self.names):
                raise no_such_coefficient(name, self.names)
            contrast = [contrast.get(name, 0.0) for name in self.names]
        elif isinstance(contrast, list | tuple) and all(isinstance(one, str | Mapping) for one in contrast):
            return [pair for one in contrast for pair in self._named_factors(one)]
        lines = np.atleast_2d(np.asarray(contrast, np.float64))
        if lines.ndim > 2 or lines.shape[1] not in (len(self.names), self.coef.size) or not np.isfinite(lines).all():
            raise ValueError(f"A contrast needs a finite factor for each of the {len(self.names)} coefficients.")
        names = self.names
        if lines.shape[1] > len(names):
            names = [f"{label}: {name}" for label in self.classes for name in names]
        return [(_as_sum(factors, names), factors) for factors in lines]

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the marginal effects, and not the rows that they come from."""
        return {**vars(self), "marginal_effects": self.marginal_effects, "_find_effects": None, "_X": None}

    def columns(self) -> dict[str, Array]:
        columns = {"coef": self.coef, **super().columns()}
        if not self.has_odds:
            return columns
        blanks = self._without_thresholds
        return columns | odds_columns(self.coef + blanks, self.conf_int + blanks[:, None])

    def statistics(self) -> dict[str, float]:
        """The figures of the whole fit, by the names of their attributes."""
        return {name: getattr(self, name) for name in [*_STATISTICS.split(), "lr_statistic", "lr_df", "lr_p_value"]}

    def page(self) -> Page:
        factors = self.units + self._without_thresholds
        log_ratios = self.coef * factors if self.has_odds else None
        cells = self._ratio_cells("coef", self.coef, log_ratios, self.conf_int * factors[:, None])
        sections = [self._overview(), *self._sections(self.captions, cells, self._remarks())]
        terms = [term for term in self.term_of if term is not None]
        if not self.penalised and (self.coef.ndim > 1 or len(set(terms)) < len(terms)):  # Else z is the test.
            sections.append(self.terms.section("Joint Wald test of each term"))
        return Page(self.title, sections, self.notes)

    def _remarks(self) -> list[str]:
        constant = "threshold" if self.reference is None else "baseline odds" if self.has_odds else ""
        per_unit = [f"ratio per {format_unit(unit)}" if self.has_odds and unit != 1 else "" for unit in self.units]
        return [constant if term is None else remark for term, remark in zip(self.term_of, per_unit, strict=True)]

    def _overview(self) -> Section:
        effective = "effective " if self.penalised else ""
        rows = [
            ["Observations", f"{self.n_obs:,.10g}", ""],
            ["Log-likelihood", f"{self.log_likelihood:.3f}", f"null model {self.null_log_likelihood:.3f}"],
            ["AIC", f"{self.aic:.3f}", f"{round(self.n_parameters, 1):g} {effective}coefficients"],
            ["BIC", f"{self.bic:.3f}", ""],
            ["Pseudo-R²", f"{self.pseudo_r2:.4f}", "McFadden's"],
        ]
        if self.deviance != -2 * self.log_likelihood:  # With trials.
            rows.insert(2, ["Deviance", f"{self.deviance:.3f}", f"{self.n_obs - self.n_parameters:,.6g} df"])
        if self.lr_df > 0:
            test = f"{self.lr_df:g} df, p {format_p_value(self.lr_p_value)}"
            rows.append(["Likelihood ratio", f"{self.lr_statistic:.3f}", test])
        return Section("", [], rows)


def _as_sum(factors: Array, names: list[str]) -> str:
    parts = [
        f"{'-' if factor < 0 else '+'} {'' if abs(factor) == 1 else f'{abs(factor):g} * '}{name}"
        for factor, name in zip(factors.tolist(), names, strict=True)
        if factor
    ]
    return " ".join(parts).removeprefix("+ ") or "0"
