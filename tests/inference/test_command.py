import json

import numpy as np
import pandas as pd
import pytest
import scipy.special
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from separatrix import LogisticRegression, TableEncoder, load, save

FORMULA = "ill ~ age + smokes + C(city, Treatment('Graz'))"
TERMS = ["intercept", "city=Bern", "city=Linz", "age", "smokes"]  # In the order of statsmodels.


@pytest.fixture
def table(run):
    rng = np.random.default_rng(0)
    age, smokes, city = rng.normal(50, 12, 400), rng.integers(2, size=400), rng.choice(3, 400, p=[0.2, 0.5, 0.3])
    ill = age / 12 - 4.5 + smokes + city / 3 + rng.logistic(size=400) > 0
    table = pd.DataFrame(
        {"age": age, "smokes": smokes, "city": np.take(["Bern", "Graz", "Linz"], city), "ill": ill * 1}
    )
    table.to_csv("t.csv", index=False)
    return table


@pytest.fixture
def summarise(run):
    def summarise(fit="", options=""):
        if fit:
            run(f"fit t.csv --target ill --out m {fit}")
        figures = json.loads(run(f"summary m t.csv --json {options}").stdout, parse_constant=pytest.fail)
        return figures, *(pd.DataFrame(figures[key]).set_index("term") for key in ("coefficients", "marginal_effects"))

    return summarise


@pytest.mark.parametrize(("name", "peer"), [("logistic", smf.logit), ("probit", smf.probit)])
def test_it_reports_in_the_tables_units_against_the_commonest_level(table, summarise, name, peer):
    (figures, terms, effects), result = summarise(f"--model {name} --set C=inf"), peer(FORMULA, table).fit(disp=0)
    assert_allclose(
        terms.loc[TERMS, ["coef", "std_err", "p_value"]].T, [result.params, result.bse, result.pvalues], 1e-5
    )
    assert (figures["rows"], figures["aic"]) == (400, pytest.approx(result.aic))
    assert "Reference levels: city=Graz." in figures["notes"]

    def mean(**values):
        return result.predict(table.assign(**values)).mean()

    expected = [result.get_margeff().margeff[2], mean(smokes=1) - mean(smokes=0), mean(city="Linz") - mean(city="Graz")]
    assert_allclose(effects.loc[["age", "smokes", "city=Linz"], "effect"], expected, rtol=1e-5)


def test_a_penalised_fit_has_the_same_terms_and_no_tests(table, summarise, run):
    figures, terms, effects = summarise("--model logistic")
    Z = np.column_stack([np.ones(400), table.city == "Bern", table.city == "Linz", table.age, table.smokes])
    p = load("m").predict_proba(table)[:, 1]
    assert_allclose(scipy.special.expit(Z @ terms.loc[TERMS, "coef"]), p)
    prior = np.diag([0, 1, 1, table.age.var(ddof=0), table.smokes.var(ddof=0)])
    prior[1:3, 1:3] -= 1 / 3  # Three levels, each of unit variance, less the reference.
    assert_allclose(terms.loc[TERMS, "std_err"] ** 2, np.linalg.inv(Z.T * p * (1 - p) @ Z + prior).diagonal())
    means = [load("m").predict_proba(table.assign(city=city))[:, 1].mean() for city in ("Graz", "Bern")]
    assert effects.loc["city=Bern", "effect"] == pytest.approx(means[1] - means[0])
    assert figures["penalised"]
    assert "p_value" not in terms
    assert terms.identified.all()
    assert "posterior" in run("summary m t.csv").stdout


def test_a_pipeline_from_python_gives_the_same_summary(table, summarise):
    expected = summarise("--model logistic --set C=inf")
    model = make_pipeline(TableEncoder(), StandardScaler(), LogisticRegression(C=np.inf))
    save(model.fit(table.drop(columns="ill"), table.ill), "m")
    for found, wanted in zip(summarise(options="--target ill")[1:], expected[1:], strict=True):
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-5)


def test_a_scaler_without_an_encoder_is_undone(table, summarise):
    X, model = table[["age", "smokes"]], LogisticRegression(C=np.inf)
    expected = model.fit(X, table.ill).summary(X, table.ill)
    save(make_pipeline(StandardScaler(), model).fit(X, table.ill), "m")
    _, terms, effects = summarise(options="--target ill")
    assert_allclose(terms[["lower", "upper"]], expected.conf_int, rtol=1e-6)
    assert_allclose(effects.effect, expected.marginal_effects.effect, rtol=1e-6)


def test_weights_are_remembered_and_groups_are_read(table, summarise):
    table = table.assign(n=np.arange(400) % 3, ward=[f"w{i % 20}" for i in range(400)])
    table.to_csv("t.csv", index=False)
    figures, terms, _ = summarise("--model logistic --set C=inf --weight n --drop ward", "--groups ward")
    rows = table.loc[table.index.repeat(table.n)].reset_index()
    result = smf.logit(FORMULA, rows).fit(disp=0, cov_type="cluster", cov_kwds={"groups": rows.ward.factorize()[0]})
    assert_allclose(terms.loc[TERMS, "std_err"], result.bse, rtol=1e-5)
    assert figures["n_obs"] == len(rows)


def test_no_row_is_dropped_silently(table, summarise, run):
    table = table.astype(object)
    table.loc[:29, "age"], table.loc[20:49, "city"], table.loc[100:102, "ill"] = None, None, None
    table.to_csv("t.csv", index=False)
    figures, terms, _ = summarise("--model logistic --set C=inf")
    assert (figures["n_obs"], figures["rows_without_label"]) == (397, 3)
    assert {"age is missing", "city is missing"} < set(terms.index)
    assert "Skipped 3 rows with no label" in run("summary m t.csv").stderr


def test_firth_profiles_softmax_and_svmlight(table, run):
    run("fit sample:iris --model logistic --set C=inf firth=true --out m")
    assert "against 'virginica'" in run("summary m sample:iris --reference Virginica").stdout
    dump_svmlight_file(table[["age", "smokes"]], table.ill, "t.svm", zero_based=False)
    run("fit t.svm --model logistic --set C=inf firth=true --out m")
    figures = json.loads(run("summary m t.svm --profile --json").stdout)
    assert [term["term"] for term in figures["coefficients"]] == ["intercept", "x1", "x2"]
    assert figures["intervals"] == "profile"


def test_mistakes_get_one_line(table, run):
    run("fit t.csv --target ill --model lda --out m")
    assert "--model logistic" in run("summary m t.csv", 2).stderr
    run("fit t.csv --target ill --model logistic --out m")
    table[:150].to_csv("part.csv", index=False)
    table.assign(ill=table.ill + table.smokes).to_csv("other.csv", index=False)
    table.assign(ward=["a", "b", None, "c"] * 100).to_csv("wards.csv", index=False)
    assert "needs the rows" in run("summary m part.csv", 2).stderr
    assert "no class '2'" in run("summary m other.csv", 2).stderr
    assert "Row 4 of column 'ward' is empty" in run("summary m wards.csv --groups ward", 2).stderr
