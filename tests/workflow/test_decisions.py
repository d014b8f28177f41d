"""The positive class, cut-offs, offsets, trials and complete cases."""

import io
import json
import os
import stat

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx


def predicted(run, line):
    return pl.read_csv(io.StringIO(run(f"predict {line} --proba").stdout))


@pytest.mark.parametrize(
    ("command", "positive", "cutoff"),
    [
        ("fit t.csv --costs miss=5 false-alarm=1", "yes", 1 / 6),
        ("fit t.csv --cutoff 0.9 --positive NO", "no", 0.9),
        ("fit t.csv --cutoff 0.2 --model svm", "yes", 0.2),
        ("compare t.csv --costs false-alarm=3 --model perceptron naive-bayes --folds 2", "yes", 0.75),
    ],
)
def test_a_cut_off_is_obeyed_everywhere(run, customers, command, positive, cutoff):
    run(f"{command} --target left --out m")
    scored = predicted(run, "m t.csv")
    labels = scored["prediction"].to_list()
    assert_array_equal(scored["prediction"] == positive, scored[f"probability_{positive}"] >= cutoff)
    assert run("predict m t.csv").stdout.split()[1:] == labels == sx.load("m").predict(customers).tolist()
    figures = json.loads(run("evaluate m t.csv --json").stdout)
    assert (figures["positive"], figures["cutoff"]) == (positive, pytest.approx(cutoff))
    assert figures["accuracy"] == pytest.approx((scored["prediction"] == customers["left"]).mean())
    run("export m --out m.onnx")
    inputs = {name: customers[name].to_numpy()[:, None] for name in ("spend", "plan", "noise")}
    assert onnxruntime.InferenceSession("m.onnx").run(["label"], inputs)[0].tolist() == labels


def wrappers():
    logistic, scaled = sx.LogisticRegression(), make_pipeline(StandardScaler(), sx.LogisticRegression())
    yield lambda X, y: FixedThresholdClassifier(scaled, threshold=0.2, pos_label="a").fit(X, y)
    yield lambda X, y: make_pipeline(StandardScaler(), FixedThresholdClassifier(logistic, threshold=0.8)).fit(X, y)
    yield lambda X, y: FixedThresholdClassifier(FrozenEstimator(logistic.fit(X, y)), threshold=0.3).fit(X, y)
    yield lambda X, y: FixedThresholdClassifier(sx.RidgeClassifier().fit(X, y), threshold=0.4, pos_label="a")
    yield lambda X, y: FixedThresholdClassifier(logistic, threshold=1, response_method="decision_function").fit(X, y)
    yield lambda X, y: TunedThresholdClassifierCV(scaled, scoring=make_scorer(f1_score, pos_label="a"), cv=2).fit(X, y)
    yield lambda X, y: TunedThresholdClassifierCV(sx.RidgeClassifier(), cv=2).fit(X, y)


@pytest.mark.parametrize("wrap", list(wrappers()))
def test_scikit_learns_wrappers_are_saved_exported_and_evaluated(tmp_path, wrap):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 120, 3))
    y = np.where(X[:, 0] + rng.logistic(size=120) > 0.7, "a", "b")
    model = wrap(X, y)
    sx.save(model, tmp_path / "m")
    assert_array_equal(sx.load(tmp_path / "m").predict(new), model.predict(new))
    session = onnxruntime.InferenceSession(sx.to_onnx(model).SerializeToString())
    assert_array_equal(session.run(["label"], {"X": new})[0], model.predict(new))
    assert sx.evaluate(model, new, y).accuracy == pytest.approx(np.mean(model.predict(new) == y))


def test_an_unfitted_wrapper_is_refused(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        sx.save(TunedThresholdClassifierCV(sx.LogisticRegression()), tmp_path / "m")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--cutoff 1", "between 0 and 1"),
        ("--cutoff nan", "between 0 and 1"),
        ("--cutoff 0.2 --costs miss=2", "not both"),
        ("--costs mis=2", "not of 'mis'"),
        ("--costs miss=0", "above 0"),
        ("--costs miss=1,000", "above 0"),
        ("--cutoff 0.2 --model linear-svm", "linear-svm has none"),
        ("--positive maybe", "one of 'no', 'yes'"),
        ("--target plan --cutoff 0.2", "two classes"),
        ("--offset noise --model lda", "--offset needs"),
        ("--trials number", "not a number"),
    ],
)
def test_a_mistake_is_named(run, options, cause):
    (said,) = run(f"fit t.csv --target left --out m {options}", 2).stderr.splitlines()
    assert cause in said


def test_costs_ask_for_the_event_if_it_may_be_the_first_class(run, customers):
    customers.with_columns(pl.col("left").replace({"yes": "bad", "no": "good"})).write_csv("loans.csv")
    assert "Say which with --positive" in run("fit loans.csv --target left --costs miss=5 --out m", 2).stderr
    assert "If the event is 'bad'" in run("fit loans.csv --target left --out m").stderr


def test_tuning_by_f1_scores_the_positive_class(run):
    scores = [
        float(run(f"fit t.csv --target left --tune --set C=1 scoring=f1 --out m {option}").stdout.split()[-1])
        for option in ("", "--positive yes", "--positive no")
    ]
    assert scores[0] == scores[1] < scores[2]


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_an_offset_adds_to_the_positive_class(run, customers, positive):
    run(f"fit t.csv --target left --drop plan --offset noise --positive {positive} --cutoff 0.4 --set C=inf --out m")
    X, y = sm.add_constant(customers["spend"].to_numpy()), (customers["left"] == positive).to_numpy()
    expected = sm.GLM(y, X, sm.families.Binomial(), offset=customers["noise"].to_numpy()).fit().fittedvalues
    assert_allclose(predicted(run, "m t.csv")[f"probability_{positive}"], expected, atol=1e-3)
    assert_array_equal(sx.load("m").predict(customers) == positive, expected > 0.4)
    refitted = sx.load("m").estimator_.fit(customers.drop("left"), customers["left"])
    assert_allclose(refitted.predict_proba(customers)[:, int(positive == "yes")], expected, atol=1e-3)
    run("export m --out m.onnx")
    inputs = {name: customers[name].to_numpy()[:, None] for name in ("spend", "noise")}
    assert_array_equal(onnxruntime.InferenceSession("m.onnx").run(["label"], inputs)[0] == positive, expected > 0.4)
    assert "no column 'noise'" in run("predict m -", 2, stdin="spend\n1\n").stderr


def test_a_lasso_leaves_the_named_columns_unpenalised(run):
    run("fit t.csv --target left --set C=0.001 l1_ratio=1 penalty_weights={'plan':0,'noise':0} --out m")
    encoder, model = sx.load("m")
    assert encoder.get_feature_names_out()[model.coef_[0] != 0].tolist() == ["plan=gold", "plan=plus", "noise"]
    assert "'plain'" in run("fit t.csv --target left --set penalty_weights={'plain':0} --out m", 2).stderr


def test_successes_of_trials(run):
    table = pl.DataFrame({"dose": np.arange(6.0), "trials": 20, "dead": [0, 4, 9, 13, 18, 20]})
    table.write_csv("d.csv")
    assert "120 trials" in run("fit d.csv --target dead --trials trials --set C=inf --out m").stderr
    counts = np.column_stack([table["dead"], 20 - table["dead"]])
    expected = sm.GLM(counts, sm.add_constant(np.arange(6.0)), sm.families.Binomial()).fit().fittedvalues
    assert_allclose(predicted(run, "m d.csv")["probability_1"], expected, atol=1e-3)
    figures = json.loads(run("evaluate m d.csv --json").stdout)
    assert (figures["rows"], figures["confusion"]) == (6, [[47, 9], [13, 51]])
    assert sx.evaluate(sx.load("m"), table).to_dict() == figures
    table.with_columns(trials=10).write_csv("d.csv")
    assert "Row 5 of column 'dead'" in run("fit d.csv --target dead --trials trials --out m", 2).stderr


def test_complete_cases_give_the_model_of_the_complete_rows(run, customers):
    row = pl.int_range(240)
    holed = customers.drop("number").with_columns(pl.when(row % 7 > 0).then("spend"), pl.when(row % 9 > 0).then("plan"))
    holed.with_columns(pl.when(row % 2 > 0).then("noise")).write_csv("holed.csv")
    holed.drop_nulls().write_csv("whole.csv")
    result = run("fit holed.csv --target left --drop noise --complete-cases --out m")
    assert f"Skipped {240 - holed.drop_nulls().height} rows with a missing value" in result.stderr
    run("fit whole.csv --target left --drop noise --out n")
    assert run("evaluate m holed.csv").stdout == run("evaluate n whole.csv").stdout


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_only_its_owner_can_read_a_file_that_holds_training_rows(run):
    def is_shared(path):
        return bool(stat.S_IMODE(os.stat(path).st_mode) & 0o077)

    assert "training row" not in run("fit t.csv --target left --out m").stderr
    assert is_shared("m") == is_shared("t.csv")
    os.chmod("m", 0o644)
    said = run("fit t.csv --target left --model svm --out m").stderr, run("export m --out m.onnx").stderr
    assert all(f"It holds {len(sx.load('m')[-1].support_)} training rows" in one for one in said)
    assert not is_shared("m")
    assert not is_shared("m.onnx")


@pytest.fixture
def grades(run, customers):
    ranks = np.digitize(customers["spend"] + 50 * customers["noise"].reverse(), [450, 550])
    table = customers.select("spend", "plan", "noise", rank=ranks, grade=np.array(["low", "mid", "high"])[ranks])
    table.drop("rank").write_csv("words.csv")
    table.drop("rank").cast({"grade": pl.Enum(["low", "mid", "high"])}).write_parquet("ordered.parquet")
    table.drop("rank").to_pandas().astype({"grade": "category"}).to_parquet("unordered.parquet")
    ranked = pd.CategoricalDtype(["none", "low", "mid", "high"], ordered=True)
    table.drop("rank").to_pandas().astype({"grade": ranked}).to_parquet("pandas.parquet")
    table.with_columns(grade=pl.col("rank") * 4.5 + 2).drop("rank").write_csv("numbers.csv")
    return table


@pytest.mark.parametrize(
    "source", ["words.csv --order LOW mid high top", "ordered.parquet", "pandas.parquet", "numbers.csv"]
)
def test_an_ordinal_model_takes_its_order_from_the_user_or_the_table(run, grades, source):
    run(f"fit {source} --target grade --model ordinal --drop plan --offset noise --set C=inf --out m")
    X, offset = grades["spend"].to_numpy()[:, None], grades["noise"].to_numpy()
    expected = sx.OrdinalRegression(C=np.inf).fit(X, grades["rank"], offset=offset).predict_proba(X, offset=offset)
    table = source.split()[0]
    assert_allclose(predicted(run, f"m {table} --reasons 1").select("^probability.*$"), expected, atol=1e-3)
    accuracy = json.loads(run(f"evaluate m {table} --json").stdout)["accuracy"]
    assert accuracy == pytest.approx(np.mean(expected.argmax(axis=1) == grades["rank"].to_numpy()))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("words.csv --model ordinal", "with --order"),
        ("unordered.parquet --model ordinal", "with --order"),
        ("words.csv --model ordinal --order low high", "lacks the class 'mid'"),
        ("words.csv --model ordinal --order low mid low high", "'low' twice"),
        ("words.csv --order low mid high", "is for --model ordinal"),
        ("numbers.csv --model ordinal --tune", "ordinal cannot be tuned"),
    ],
)
def test_the_order_never_comes_from_the_alphabet(run, grades, options, cause):
    assert cause in run(f"fit {options} --target grade --out m", 2).stderr


@pytest.mark.parametrize("positive", ["low", "high"])
def test_the_summary_of_two_ordered_classes_is_for_the_positive_one(run, grades, positive):
    grades.filter(pl.col("grade") != "mid").select("noise", "grade").write_csv("two.csv")
    fit = f"fit two.csv --target grade --positive {positive} --set C=inf --set tol=1e-12"
    run(f"{fit} --model ordinal --order low high --out ordinal")
    run(f"{fit} --model logistic --out logistic")
    ordinal, logistic = (sx.summary(sx.load(name), pl.read_csv("two.csv")) for name in ("ordinal", "logistic"))
    assert_allclose(ordinal.coef, logistic.coef[::-1] * [1, -1], rtol=1e-4)
    assert ordinal.marginal_effects.classes == [positive]
    assert_allclose(ordinal.marginal_effects.effect, logistic.marginal_effects.effect, rtol=1e-4)


@pytest.mark.parametrize("index_label", [None, False])
@pytest.mark.parametrize("dates", [{"freq": "D"}, {"freq": "h", "tz": "Europe/Berlin"}])
def test_an_unnamed_index_of_dates_is_no_predictor(run, grades, dates, index_label):
    frame = grades.select("spend", "noise", "grade").to_pandas()
    frame.index = pd.date_range("2020-01-01", periods=len(frame), **dates)
    frame.to_csv("indexed.csv", index_label=index_label)
    run("fit indexed.csv --target grade --model lda --out m")
    assert sx.load("m")[0].left_out_ == {"unnamed 1": "identifier"}
