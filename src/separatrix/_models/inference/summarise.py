"""From an estimate to its summary."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from separatrix._math.label import Label
from separatrix._models.inference.design import DesignInfo
from separatrix._models.inference.effects import marginal_effects
from separatrix._models.inference.estimates import Uncertainty, critical_value, two_sided_p_value, wald
from separatrix._models.inference.reporting import Reporting
from separatrix._models.inference.request import ADVICE, Request
from separatrix._models.inference.results import Summary
from separatrix._models.separation import dependence_error
from separatrix._models.trials import Trials
from separatrix._runtime.arrays import Array, Matrix
from separatrix._runtime.progress import report
from separatrix._solvers.errors import NearlyDependentError
from separatrix._solvers.inference.covariance import Observations
from separatrix._solvers.inference.estimate import Estimate
from separatrix._solvers.inference.profile import Profile

AnyEstimate = TypeVar("AnyEstimate", bound=Estimate)

_MAX_DECREMENT = 0.01  # A tenth of a standard error, squared.


class FitFacts(NamedTuple):
    """What a summary says of a fit, beyond its estimate."""

    model: str
    link: str
    classes: list[Label]
    X: Matrix
    excess: float  # How far above its minimum the fit may have left the objective.
    has_weights: bool
    has_offsets: bool
    trials: Trials | None = None


def summarise(
    estimate: Estimate, observations: Observations, reporting: Reporting, facts: FitFacts, request: Request
) -> Summary:
    _require_optimum(estimate, observations, facts.excess)
    design = reporting.design
    penalised = estimate.penalised
    cov = request.covariance_kind(penalised=penalised, are_counts=observations.are_counts)
    t_df = observations.blocks.n_clusters - 1 if cov == "cluster" else math.inf
    of_parameters = estimate.covariance(cov, observations)

    identified = reporting.pick(estimate.basis.kept, True)
    blanks = np.broadcast_to(np.where(identified | penalised, 0, np.nan), reporting.shape).ravel()
    coef = (reporting(estimate.parameters[:, None])[:, 0] + blanks).reshape(reporting.shape)
    covariance = reporting(reporting(of_parameters).T) + blanks + blanks[:, None]
    uncertainty = wald(coef, covariance.diagonal().reshape(coef.shape), request.level, t_df, penalised=penalised)
    if request.intervals == "profile":
        uncertainty = _profiled(estimate, reporting, coef, uncertainty["std_err"], request.level)

    null_loss = estimate.null_loss(has_offsets=facts.has_offsets)
    lr_statistic, lr_df = estimate.likelihood_ratio(null_loss) if observations.are_counts else (math.nan, math.nan)
    constant = facts.trials.log_binomial_coefficients() if facts.trials else 0.0
    saturated_loss = facts.trials.saturated_loss() if facts.trials else 0.0
    units = design.units(estimate.basis.means + estimate.centre, estimate.basis.variances)
    weights = "sampling" if not observations.are_counts else "counts" if facts.has_weights else None
    return Summary(
        title=_title(estimate, facts),
        link=facts.link,
        names=reporting.names,
        classes=reporting.classes,
        reference=reporting.reference,
        captions=reporting.captions,
        identified=identified,
        coef=coef,
        covariance=covariance,
        **uncertainty,
        term_of=[design.terms[j] if j >= 0 else None for j in reporting.columns.tolist()],
        units=reporting.pick(units, 1.0),
        level=request.level,
        t_df=t_df,
        cov=cov,
        intervals=request.intervals,
        weights=weights,
        penalised=penalised,
        firth=estimate.firth,
        n_obs=observations.n_obs,
        class_totals=estimate.class_totals,
        n_parameters=estimate.n_parameters,
        log_likelihood=(constant - estimate.loss) / observations.mean_weight,
        null_log_likelihood=(constant - null_loss) / observations.mean_weight,
        deviance=2 * (estimate.loss - saturated_loss) / observations.mean_weight,
        lr_statistic=lr_statistic,
        lr_df=lr_df,
        notes=[*_notes(estimate, observations, facts, request._replace(cov=cov), identified), *design.notes],
        frame_backend=request.frame_backend,
        _find_effects=partial(marginal_effects, estimate, of_parameters, design, facts.classes, request, t_df),
        _X=facts.X,
    )


def estimate_at(
    parameters: Array, build: Callable[[Array], AnyEstimate], design: DesignInfo, n_rows: int
) -> AnyEstimate:
    """`build` makes the estimate for some parameters. Its failures become errors for the user."""
    try:
        estimate = build(parameters)
        refitted = estimate.without_rounding_errors(estimate.class_totals.sum() / n_rows)
        return estimate if refitted is None else build(refitted)
    except np.linalg.LinAlgError:
        raise not_a_maximum() from None
    except NearlyDependentError as error:
        raise dependence_error([repr(design.names[j]) for j in error.columns], "Standard errors") from None


def not_a_maximum() -> ValueError:
    return ValueError(f"The model is not at a strict maximum of the likelihood of these rows. {ADVICE}")


def _require_optimum(estimate: Estimate, observations: Observations, excess: float) -> None:
    """Away from the optimum the standard errors would look sound, and mean nothing."""
    decrement = estimate.decrement() / observations.mean_weight
    # The decrement is about twice the excess, and twice that again leaves room for the difference.
    if not decrement <= _MAX_DECREMENT + 4 * excess / observations.mean_weight:
        raise ValueError(
            f"The model is {math.sqrt(decrement):.2g} standard errors from the optimum for these rows. {ADVICE}"
        )


def _title(estimate: Estimate, facts: FitFacts) -> str:
    strength = estimate.penalty.l1 + estimate.penalty.l2
    penalty = f"C={1 / strength:.4g}" if strength else "Firth's penalty" if estimate.firth else "no penalty"
    return f"{facts.model}, {facts.link} link, {penalty}"


def _profiled(estimate: Estimate, reporting: Reporting, coef: Array, std_err: Array, level: float) -> Uncertainty:
    """The tests come from the same profiles as the intervals, so that the two agree."""
    critical = critical_value(level)
    found = np.full((coef.size, 3), np.nan)
    for place, contrast in enumerate(reporting(np.eye(len(estimate.parameters)))):
        report("Profiling", done=place, total=coef.size)
        if not np.isnan(coef.flat[place]):
            profile = Profile(estimate.objective, estimate.best, contrast)
            found[place] = profile.limit(-critical), profile.limit(critical), profile.root(0.0)
    z = np.sign(coef) * found[:, 2].reshape(coef.shape)
    limits = found[:, :2].reshape(*coef.shape, 2)
    return Uncertainty(std_err=std_err, z=z, p_value=two_sided_p_value(z), conf_int=limits)


def _notes(
    estimate: Estimate, observations: Observations, facts: FitFacts, request: Request, identified: Array
) -> list[str]:
    notes = []
    if estimate.penalised:
        notes.append(
            "The fit is penalised, so there are no p-values. The intervals are posterior intervals, from the Laplace "
            "approximation with the penalty as the prior. For tests, fit with C=inf."
        )
    if estimate.penalty.l1:
        notes.append("The intervals are rough: a Gaussian prior of equal variance stands in for the lasso.")
    if estimate.firth:
        notes.append("The estimates are Firth's, and the likelihood-ratio test includes his penalty.")
    if facts.has_offsets:
        notes.append("The score includes an offset, whose coefficient is fixed at 1.")
    if facts.trials:
        notes.append(f"The rows hold {facts.trials.weights @ facts.trials.counts.sum(axis=1):,.10g} trials.")
    if not observations.are_counts:
        notes.append(
            "The weights are sampling weights: each row is one observation. The likelihood has them scaled to a "
            "mean of 1, and gives no likelihood-ratio test."
        )
    elif facts.has_weights:
        notes.append("The weights are counts: each row stands for that many observations.")
    notes += _covariance_notes(estimate, observations, request)
    if request.intervals == "profile":
        notes.append("Each coefficient's interval, z and p are from the profile likelihood.")
    if not identified.all():
        consequence = "only the prior tells them apart" if estimate.penalised else "the model is shown without it"
        notes.append(f"A term that is not identified depends on those before it, so {consequence}.")
    return notes


def _covariance_notes(estimate: Estimate, observations: Observations, request: Request) -> list[str]:
    notes = []
    if request.cov == "cluster":
        n_clusters = observations.blocks.n_clusters
        notes.append(
            f"Standard errors are robust: clustered in {n_clusters:,} groups. Tests and intervals use the "
            f"t distribution with {n_clusters - 1:,} degrees of freedom."
        )
    elif request.cov != "classical":
        notes.append(f"Standard errors are robust: {request.cov}.")
    elif not observations.are_counts:
        notes.append("Standard errors are from the observed information, which sampling weights make too small.")
    elif not estimate.penalised:
        notes.append("Standard errors are from the observed information.")
    if request.cov != "classical" and observations.are_counts and not estimate.penalised:
        notes.append("The likelihood-ratio test is not robust.")
    if (
        request.cov == "classical"
        and observations.class_weights is not None
        and (observations.class_weights != 1).any()
    ):
        notes.append("Class weights count here as repeated rows. With cov='HC0' they count as sampling weights.")
    return notes
