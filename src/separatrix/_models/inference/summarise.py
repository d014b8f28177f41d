"""From an estimate to its summary."""

from functools import partial
from typing import Any

import numpy as np

from separatrix._math.losses import Logistic, Softmax
from separatrix._models.inference.effects import marginal_effects
from separatrix._models.inference.estimates import normal_quantile, two_sided_p_value, wald
from separatrix._models.inference.request import Request
from separatrix._models.inference.results import Summary
from separatrix._models.inference.terms import Contrasts, Terms
from separatrix._runtime.arrays import Array
from separatrix._runtime.progress import report
from separatrix._solvers.inference.covariance import count_observations
from separatrix._solvers.inference.estimate import Estimate
from separatrix._solvers.inference.profile import Profile


def summarise(
    estimate: Estimate,
    terms: Terms,
    request: Request,
    *,
    title: str,
    classes: list[Any],
    class_weights: Array,
    has_offsets: bool,
) -> Summary:
    likelihood, reference = estimate.likelihood, request.reference_among(classes)
    contrasts = Contrasts(terms, likelihood.rows.centre, likelihood.rows.has_intercept, len(classes), reference)
    identified, inner = contrasts.pick(estimate.basis.kept), estimate.covariance(request.cov, class_weights)
    blanks = np.where(likelihood.for_each_lead(identified) | estimate.penalised, 0, np.nan)
    coef = (contrasts(estimate.parameters[:, None])[:, 0] + blanks).reshape(contrasts.shape)
    covariance = contrasts(contrasts(inner).T) + blanks + blanks[:, None]
    errors = wald(coef, covariance.diagonal().reshape(coef.shape), request.level, penalised=estimate.penalised)
    if request.intervals == "profile":
        errors |= _profile(estimate, contrasts, coef, request.level)
    null_loss = estimate.null_loss(has_offsets=has_offsets)
    lr_statistic, lr_df = estimate.likelihood_ratio(null_loss)
    return Summary(
        title=title,
        names=contrasts.names,
        classes=classes[:reference] + classes[reference + 1 :],
        reference=classes[reference],
        identified=identified,
        coef=coef,
        covariance=covariance,
        **errors,
        level=request.level,
        cov=request.cov,
        intervals=request.intervals,
        penalised=estimate.penalised,
        has_odds=isinstance(likelihood.loss, Logistic | Softmax),
        n_obs=count_observations(likelihood, class_weights),
        n_parameters=estimate.n_parameters,
        log_likelihood=-estimate.expansion.loss,
        null_log_likelihood=-null_loss,
        lr_statistic=lr_statistic,
        lr_df=lr_df,
        notes=[*_notes(estimate, request, identified, class_weights), *terms.notes],
        frame_backend=request.frame_backend,
        _find_effects=partial(marginal_effects, estimate, inner, terms, classes, request.level, request.frame_backend),
    )


def _profile(estimate: Estimate, contrasts: Contrasts, coef: Array, level: float) -> dict[str, Array]:
    """The tests come from the same profiles as the intervals, so that the two agree."""
    reach, found = normal_quantile(level), np.full((coef.size, 3), np.nan)
    for term, contrast in enumerate(contrasts(np.eye(estimate.likelihood.size))):
        report("Profiling", done=term, total=coef.size)
        if not np.isnan(coef.flat[term]):
            profile = Profile(estimate.objective, estimate.best, contrast)
            found[term] = profile.limit(-reach), profile.limit(reach), profile.root(0.0)
    z = np.sign(coef) * found[:, 2].reshape(coef.shape)
    return {"z": z, "p_value": two_sided_p_value(z), "conf_int": found[:, :2].reshape(*coef.shape, 2)}


def _notes(estimate: Estimate, request: Request, identified: Array, class_weights: Array) -> list[str]:
    is_robust, penalised = request.cov != "classical", estimate.penalised
    robust = f"clustered in {estimate.likelihood.rows.n_clusters:,} groups" if request.cov == "cluster" else request.cov
    notes = {
        "The fit is penalised, so there are no p-values. The intervals are posterior intervals, from the Laplace "
        "approximation with the penalty as the prior. For tests, fit with C=inf.": penalised,
        "The intervals are rough: a Gaussian prior of equal variance stands in for the lasso.": estimate.penalty.l1,
        "The estimates are Firth's, and the likelihood-ratio test includes his penalty.": estimate.firth,
        "Standard errors are from the observed information.": not (is_robust or penalised),
        f"Standard errors are robust: {robust}.": is_robust,
        "The likelihood-ratio test is not robust.": is_robust and not penalised,
        "Intervals, z and p are from the profile likelihood.": request.intervals == "profile",
        "A term that is not identified depends on those before it, "
        + (
            "so only the prior tells them apart." if penalised else "so the model is shown without it."
        ): not identified.all(),
        "Class weights count here as repeated rows. With cov='HC0' they count as sampling weights.": (
            not is_robust and (class_weights != 1).any()
        ),
    }
    return [note for note, applies in notes.items() if applies]
