import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.special
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference.problems import jacobian
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, RobustScaler, StandardScaler

from separatrix import LogisticRegression, OrdinalRegression, TableEncoder, load, save, summary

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


@pytest.mark.parametrize("scaler", [StandardScaler(), StandardScaler(with_mean=False), MinMaxScaler(), RobustScaler()])
def test_a_scaler_is_undone(table, scaler):
    X, model = table[["age", "smokes"]], LogisticRegression(C=np.inf)
    expected = model.fit(X, table.ill).summary(X, table.ill)
    found = summary(make_pipeline(scaler, clone(model)).fit(X, table.ill), X, table.ill)
    assert_allclose(found.conf_int, expected.conf_int, rtol=1e-6)
    assert_allclose(found.marginal_effects.effect, expected.marginal_effects.effect, rtol=1e-6)
    with pytest.raises(ValueError, match="PolynomialFeatures may mix"):
        summary(make_pipeline(PolynomialFeatures(), LogisticRegression()).fit(X, table.ill), X, table.ill)


def test_an_ordinal_pipeline_is_in_the_tables_units(table):
    y = np.digitize(table.age / 12 + table.ill + np.random.default_rng(1).logistic(size=400), [3.5, 5, 6])
    X = table.assign(bern=table.city == "Bern", linz=table.city == "Linz")[["age", "smokes", "bern", "linz"]]
    expected = OrdinalRegression(C=np.inf).fit(X, y).summary(X, y)
    found = summary(make_pipeline(TableEncoder(drop=["ill"]), OrdinalRegression(C=np.inf)).fit(table, y), table, y)
    assert_allclose(found.conf_int, expected.conf_int, rtol=1e-5)
    assert found.terms["city"] == pytest.approx(expected.contrast("bern", "linz").joint_test, rel=1e-4)


@pytest.mark.parametrize("settings", ["--set C=inf", ""])
def test_marginal_effects_go_through_every_term_of_a_formula(table, run, settings):
    table = table.assign(dose=np.exp(3 * np.sin(np.arange(400))), wait=np.arange(400) % 37)
    table.to_csv("t.csv", index=False)
    formula = "ill ~ bs(age, df=3) + age:smokes + smokes * city + log(dose) + I(wait > 20)"
    run(f"fit t.csv --formula {formula.replace(' ', '')} {settings} --out m")
    model = load("m")
    effects = summary(model, table).marginal_effects

    def risks(**values):
        return model.predict_proba(table.assign(**values))[:, 1]

    def slope(name):
        return np.mean(risks(**{name: table[name] + 1e-6}) - risks()) / 1e-6

    expected = {"age": slope("age"), "dose": slope("dose"), "smokes": np.mean(risks(smokes=1) - risks(smokes=0))}
    expected |= {f"city={city}": np.mean(risks(city=city) - risks(city="Graz")) for city in ("Bern", "Linz")}
    expected["wait"] = np.mean(risks(wait=table.wait + 1) - risks())
    assert dict(zip(effects.names, effects.effect, strict=True)) == pytest.approx(expected, rel=1e-4)


def test_an_effect_through_an_interaction_has_the_delta_methods_error(table, summarise):
    _, _, effects = summarise("--formula ill~age*smokes --set C=inf", "--reference 1")
    peer = smf.logit("ill ~ age * smokes", table).fit(disp=0)

    def by_hand(coef):
        def risks(age, smokes):
            return scipy.special.expit(coef[0] + coef[1] * age + (coef[2] + coef[3] * age) * smokes)

        p = risks(table.age, table.smokes)
        slope = p * (1 - p) * (coef[1] + coef[3] * table.smokes)
        return -np.mean([slope, risks(table.age, 1) - risks(table.age, 0)], axis=1)

    slopes = jacobian(by_hand, peer.params.to_numpy(), 1e-4 * peer.bse.to_numpy())
    assert_allclose(effects.effect, by_hand(peer.params.to_numpy()), rtol=1e-5)
    assert_allclose(effects.std_err**2, np.diag(slopes @ peer.cov_params() @ slopes.T), rtol=1e-4)


@pytest.mark.parametrize("formula", ["sqrt(packs)", "I(packs^0.5)"])
def test_a_root_of_zeros_has_no_derivative_and_gets_the_change_for_one_unit(table, formula):
    table = table.assign(packs=table.smokes * table.age.round())
    model = make_pipeline(TableEncoder(formula=formula), LogisticRegression()).fit(table, table.ill)
    raised = table.assign(packs=np.minimum(table.packs + 1, table.packs.max()))
    change = np.mean(model.predict_proba(raised)[:, 1] - model.predict_proba(table)[:, 1])
    assert_allclose(summary(model, table, "ill").marginal_effects.effect, [change])


def test_an_interaction_is_printed_in_the_unit_of_its_number(table):
    table = table.assign(age=table.age + 1000, income=table.age**3)
    model = make_pipeline(TableEncoder(formula="(age + income) * smokes"), LogisticRegression()).fit(table, table.ill)
    assert summary(model, table, "ill").units.tolist() == [1, 1, 10_000, 1, 1, 10_000]


def test_a_combination_that_never_occurs_is_noted(table):
    table = table[(table.city != "Bern") | (table.smokes == 0)]
    model = make_pipeline(TableEncoder(formula="city * smokes"), LogisticRegression()).fit(table, table.ill)
    assert "in 'city:smokes' never occur" in summary(model, table, "ill").notes[-1]


def test_terms_contrasts_and_a_smaller_model(table, summarise, run):
    run("fit t.csv --target ill --set C=inf --drop city --out small")
    figures, *_ = summarise("--set C=inf", "--against small --contrast city=Linz-city=Bern")
    peer, smaller = (smf.logit(formula, table).fit(disp=0) for formula in (FORMULA, "ill ~ age + smokes"))
    wald = peer.wald_test(np.eye(5)[1:3], scalar=True)
    assert [*figures["terms"][2].values()][1:] == pytest.approx([wald.statistic, 2, wald.pvalue], rel=1e-4)
    assert figures["contrasts"][0]["p_value"] == pytest.approx(peer.t_test([0, -1, 1, 0, 0]).pvalue, rel=1e-4)
    assert figures["likelihood_ratio"]["statistic"] == pytest.approx(2 * (peer.llf - smaller.llf))


def test_it_obeys_the_positive_class_offset_trials_and_complete_cases(table, summarise):
    table = table.assign(n=3 + np.arange(400) % 4, ill=table.ill + np.arange(400) % 3, exposure=np.sin(np.arange(400)))
    table.loc[:9, "age"] = None
    table.to_csv("t.csv", index=False)
    figures, terms, effects = summarise("--set C=inf --trials n --offset exposure --positive 0 --complete-cases")
    rows = table.dropna().assign(well=table.n - table.ill)
    peer = smf.glm("well + " + FORMULA, rows, family=sm.families.Binomial(), offset=rows.exposure).fit()
    assert_allclose(terms.loc[TERMS, ["coef", "std_err"]].T, [peer.params, peer.bse], rtol=1e-5)
    assert (figures["aic"], figures["deviance"], figures["rows"]) == pytest.approx((peer.aic, peer.deviance, 390))
    slopes = np.average(peer.mu * (1 - peer.mu), weights=rows.n) * peer.params.age
    assert effects.loc["age", "effect"] == pytest.approx(slopes, rel=1e-5)
    assert_allclose(summary(load("m"), table).std_err, terms.std_err)


def test_large_whole_weights_are_asked_about_unless_they_are_frequencies(table, summarise, run):
    table = table.assign(people=np.random.default_rng(0).integers(500, 5000, 400))
    table.to_csv("t.csv", index=False)
    run("fit t.csv --target ill --weight people --set C=inf --out m")
    assert "--weights-are sampling" in run("summary m t.csv", 2).stderr
    peer = smf.glm(FORMULA, table, family=sm.families.Binomial(), var_weights=table.people).fit(cov_type="HC0")
    for fit, options in [("", "--weights-are sampling"), ("--weight people --weights-are sampling --set C=inf", "")]:
        assert_allclose(summarise(fit, options)[1].loc[TERMS, "std_err"], peer.bse, rtol=1e-5)
    cells = table.assign(age=table.age.round(-1)).groupby(["age", "smokes", "city", "ill"], as_index=False).sum()
    cells.to_csv("t.csv", index=False)
    assert summarise("--weight people --set C=inf")[0]["n_obs"] == table.people.sum()


def test_a_published_table_keeps_text_as_text(table, summarise, run):
    hostile = {"age": "=1+1", "smokes": "<b>a|b</b> [c](d) *e*"}
    table.assign(age=table.age * 1000).rename(columns=hostile).to_csv("t.csv", index=False)
    terms = summarise("--set C=inf")[1]
    for ending in ("csv", "xlsx", "md", "html"):
        run(f"summary m t.csv --out s.{ending}")
    for frame, name in [(pd.read_csv("s.csv"), "'=1+1"), (pl.read_excel("s.xlsx").to_pandas(), "=1+1")]:
        assert frame.term[1] == name
        assert_allclose(frame.odds_ratio, terms.odds_ratio)
        assert frame.odds_ratio_per_unit[1] == pytest.approx(frame.odds_ratio[1] ** 10_000)
    assert r"| &lt;b&gt;a\|b&lt;/b&gt; \[c\](d) \*e\* |" in Path("s.md").read_text("utf-8")
    assert "&lt;b&gt;a|b" in Path("s.html").read_text("utf-8")
    assert "must end in" in run("summary m t.csv --out s.pdf", 2).stderr
    assert "will not be overwritten" in run("summary m t.csv --out t.csv", 2).stderr


@pytest.mark.parametrize("city", ["Bern", "Graz"])
@pytest.mark.parametrize("options", ["", "--model ordinal", "--formula ill~age*smokes+city"])
def test_a_level_that_separates_is_named_as_a_level(table, run, city, options):
    table.assign(ill=table.ill * (table.city != city)).to_csv("t.csv", index=False)
    message = run(f"fit t.csv --target ill --set C=inf --out m {options}", 2).stderr
    assert f"by level '{city}' of column 'city' ({sum(table.city == city)} rows, all '0'), so" in message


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
