"""The answers of R 4.2's `glm`, `MASS::polr` and `sandwich`, which r_answers.R wrote down."""

import json
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from separatrix import LogisticRegression, OrdinalRegression, likelihood_ratio

R = json.loads(Path(__file__).with_name("r_answers.json").read_text())


def study():
    """From the generator of Park and Miller, which gives the same numbers in both languages."""
    states = list(accumulate(range(11 * 240), lambda state, _: 16807 * state % 2147483647, initial=2024))
    age, smokes, town, weight, count, clinic, exposure, ill, grade, trials, cases = (
        np.reshape(states[1:], (11, 240)) / 2147483647
    )
    d = pd.DataFrame({"age": 20 + np.floor(50 * age), "smokes": 1.0 * (smokes < 0.4)})
    d = d.assign(south=1.0 * (np.floor(4 * town) == 2), west=1.0 * (town >= 0.75), exposure=exposure - 0.5)
    d = d.assign(weight=1 + 5 * weight, copies=1 + np.floor(3 * count), clinic=np.floor(8 * clinic))
    score = 0.04 * (d.age - 45) + d.smokes + 0.7 * d.west
    d = d.assign(ill=1 * (score + logit(ill) > 0.5), grade=np.digitize(score + logit(grade), [-0.5, 0.7, 2]))
    d = d.assign(trials=1 + np.floor(12 * trials))
    return d.assign(cases=np.floor((d.trials + 1) * expit(score - 0.5 + logit(cases) / 2)))


D = study()
X = D[["age", "smokes", "south", "west"]]
TRIALS = {"y": D.cases, "trials": D.trials, "offset": D.exposure}
CLUSTERS = {"groups": D.clinic}
LOGIT = LogisticRegression(C=np.inf)

CASES = {
    "logit": (LOGIT, {"y": D.ill}, {}),
    **{cov: (LOGIT, {"y": D.ill}, {"cov": cov}) for cov in ("HC0", "HC1", "HC3")},
    "cluster": (LOGIT, {"y": D.ill}, CLUSTERS),
    "profile": (LOGIT, {"y": D.ill}, {"intervals": "profile"}),
    "sampling": (LOGIT, {"y": D.ill, "sample_weight": D.weight}, {}),
    "sampling cluster": (LOGIT, {"y": D.ill, "sample_weight": D.weight}, CLUSTERS),
    "sampling HC3": (LOGIT, {"y": D.ill, "sample_weight": D.weight}, {"cov": "HC3"}),
    "counts": (LOGIT, {"y": D.ill, "sample_weight": D.copies}, {}),
    "trials": (LOGIT, TRIALS, {}),
    **{f"trials {cov}": (LOGIT, TRIALS, {"cov": cov}) for cov in ("HC1", "HC3")},
    "trials cluster": (LOGIT, TRIALS, CLUSTERS),
    **{
        f"ordinal {link}": (OrdinalRegression(link, C=np.inf), {"y": D.grade}, {})
        for link in ("logit", "probit", "cloglog")
    },
    "ordinal HC0": (OrdinalRegression(C=np.inf), {"y": D.grade}, {"cov": "HC0"}),
    "ordinal offset": (
        OrdinalRegression(C=np.inf),
        {"y": D.grade, "sample_weight": D.copies, "offset": D.exposure},
        {},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_summary_is_that_of_r(name):
    model, data, options = CASES[name]
    summary = model.fit(X, **data).summary(X, **data, **options)
    answers = {key.split()[-1]: values for key, values in R.items() if key.rpartition(" ")[0] == name}
    assert answers
    for attribute, values in answers.items():
        assert_allclose(np.ravel(getattr(summary, attribute)), values, rtol=2e-5, err_msg=attribute)


def test_a_factor_is_tested_as_in_r():
    smaller, larger = (LOGIT.fit(A, D.ill).summary(A, D.ill) for A in (X[["age", "smokes"]], X))
    assert likelihood_ratio(smaller, larger) == pytest.approx((*R["town lr"], 2, *R["town lr_p_value"]), rel=1e-6)
    assert larger.contrast("south", "west").joint_test[:2] == pytest.approx((*R["town wald"], 2), rel=1e-6)
