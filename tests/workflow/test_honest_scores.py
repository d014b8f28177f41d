"""No row's group, future or label takes part in fitting or tuning the model that scores it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold

import separatrix as sx
from separatrix._tables.frames import as_table
from separatrix._tables.labels import Examples
from separatrix._workflow import training
from separatrix._workflow.examples import read_times
from separatrix._workflow.splits import make_splits


@pytest.fixture(scope="module")
def panel():
    """Five visits of each patient, whose label is chance: only knowing the patient predicts it."""
    rng, patient = np.random.default_rng(0), np.arange(300) // 5
    traits = rng.normal(size=(60, 40))[patient] + rng.normal(0, 0.05, (300, 40))
    return pl.DataFrame(traits).with_columns(patient_id=patient, ill=rng.integers(0, 2, 60)[patient])


@pytest.mark.parametrize("seed", range(30))
def test_folds_keep_groups_apart_and_train_on_the_past(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(60, 300))
    groups = rng.integers(rng.integers(8, n), size=n) if seed % 3 != 1 else None
    times = rng.integers(rng.integers(2, 50), size=n) * 0.5 if seed % 3 else None
    examples = Examples(None, np.arange(3), rng.integers(3, size=n), None, 0, groups=groups, times=times)
    splits = make_splits(examples, 5)
    held_out = np.concatenate([test for _, test in splits])
    assert len(set(held_out)) == len(held_out) == (n if times is None else len(held_out))
    for train, test in splits:
        assert groups is None or not set(groups[train]) & set(groups[test])
        assert times is None or times[train].max() < times[test].min()


def test_grouped_folds_share_out_a_rare_class():
    groups = np.arange(500) // 5
    examples = Examples(None, np.arange(2), (groups < 5).astype(int), None, 0, groups=groups)
    assert [examples.labels[test].sum() for _, test in make_splits(examples, 5)] == [5] * 5


@pytest.mark.parametrize("option", ["", "--groups patient_id", "--drop patient_id", "--no-groups"])
def test_compare_keeps_a_patients_rows_together(run, panel, option):
    panel.write_csv("p.csv")
    result = run(f"compare p.csv --target ill --model least-squares --folds 3 --json {option}")
    is_grouped = option != "--no-groups"
    assert (json.loads(result.stdout)["ranking"][0]["auc"] < 0.7) == is_grouped
    assert ("values of 'patient_id' are the groups" in result.stderr) == is_grouped


@pytest.mark.parametrize("role", ["groups", "time"])
@pytest.mark.parametrize("name", ["logistic", "lda", "least-squares"])
def test_the_inner_folds_are_as_honest_as_the_outer(monkeypatch, panel, role, name):
    searches, search = [], training._search
    monkeypatch.setattr(training, "_search", lambda *a: searches.append((a[2], search(*a))) or searches[-1][1])
    table = panel.rename({"patient_id": "who"})[:, -4:]
    comparison = sx.compare(table, "ill", models=[name], cv=2, **{role: "who"})
    assert "who" not in [column.name for column in comparison.best_estimator[0].columns_]
    assert searches
    for examples, fitted in searches:
        who = examples.X.numbers("who").to_numpy()
        for train, test in fitted.cv if isinstance(fitted.cv, list) else fitted.cv.split():
            assert not set(who[train]) & set(who[test])
            assert role == "groups" or who[train].max() < who[test].min()


def test_groups_from_python_are_no_predictor_and_bind_a_splitter(panel):
    table = panel.to_pandas().rename(columns={"patient_id": "who"})
    found = sx.compare(table, "ill", models=["naive-bayes"], cv=GroupKFold(2), groups=table.who)
    assert found.best_estimator[0].left_out_ == {"who": "groups"}
    with pytest.raises(ValueError, match="both sides"):
        sx.compare(table, "ill", cv=KFold(2, shuffle=True, random_state=0), groups="who")
    with pytest.raises(ValueError, match="299 values"):
        sx.compare(table, "ill", groups=table.who[1:])


def test_dates_from_python_order_the_folds(customers):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(0).permutation(240), "D")
    found = sx.compare(customers, "left", models=["naive-bayes"], time=pd.Series(days))
    assert [days[train].max() < days[test].min() for train, test in found.splits] == [True] * 5


def test_quarters_are_ordered_by_year_first(customers):
    quarters = np.arange(240) % 12
    found = sx.compare(
        customers, "left", models=["naive-bayes"], cv=2, time=[f"{2020 + q // 4} Q{q % 4 + 1}" for q in quarters]
    )
    assert [(quarters[train].max(), quarters[test].min()) for train, test in found.splits] == [(3, 4), (7, 8)]


@pytest.mark.parametrize("layout", ["{1:02}.{0}", "{1}/{0}", "M{1} {0}", "{0}.{1}"])
def test_months_are_ordered_however_they_are_written(layout):
    months = [layout.format(2020 + month // 12, month % 12 + 1) for month in range(30)]
    assert (np.diff(read_times(as_table(pl.DataFrame({"month": months})), "month")) > 0).all()


def test_a_date_that_ends_in_its_year_is_not_ordered_as_a_number():
    with pytest.raises(ValueError, match="end in the year"):
        read_times(as_table(pl.DataFrame({"day": [31012024, 1022024, 15012025]})), "day")


@pytest.mark.parametrize(("name", "layouts"), [("Subject", ["{:04}", "{}"]), ("patient_id", ["1,{:03}"] * 2)])
def test_groups_are_found_as_spreadsheets_write_them(panel, name, layouts):
    names = [layouts[row % 2].format(patient + 1) for row, patient in enumerate(panel["patient_id"])]
    table = panel.drop("patient_id").with_columns(pl.Series(name, names))
    found = sx.compare(table, "ill", models=["perceptron"], cv=2)
    assert not any(set(train // 5) & set(test // 5) for train, test in found.splits)


def test_tuning_takes_groups_and_does_not_save_the_folds(run, panel):
    panel.write_csv("p.csv")
    scores = {}
    for option in ["", "--no-groups"]:
        run(f"fit p.csv --target ill --tune --set C=0.001,10 --out m {option}")
        scores[option] = sx.load("m")[-1].best_score_
    assert scores[""] < -0.6 < scores["--no-groups"]
    assert sx.load("m")[-1].cv is None


def test_several_identifiers_are_a_question_only_where_there_are_folds(run, panel):
    panel.with_columns(doctor_id=pl.int_range(300) % 30, branch_id=pl.int_range(300) % 3)[:, -6:].write_csv("p.csv")
    assert "'patient_id', 'doctor_id' each repeat" in run("compare p.csv --target ill", 2).stderr
    assert "--groups" in run("fit p.csv --target ill --tune --out m", 2).stderr
    run("fit p.csv --target ill --out m")
    assert {column.name: column.kind for column in sx.load("m")[0].columns_ if "id" in column.name} == {
        "branch_id": "text"
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--time plan", "neither dates nor numbers"),
        ("--groups left", "both the groups and the target"),
        ("--groups plan --no-groups", "not both"),
        ("--weights-are counts", "needs --weight"),
    ],
)
def test_a_mistake_about_roles_is_named(run, options, cause):
    (said,) = run(f"compare t.csv --target left {options}", 2).stderr.splitlines()
    assert cause in said


def test_a_table_of_counts_scores_as_the_rows_that_it_counts(run):
    cells = pl.DataFrame({"dose": [0, 0, 1, 1], "cured": [0, 1, 0, 1], "people": [80, 20, 30, 70]})
    cells.write_csv("cells.csv")
    cells[np.arange(4).repeat(cells["people"])].drop("people").write_csv("rows.csv")
    found = {}
    for name, options in [("cells", "--weight people"), ("rows", "")]:
        ranked = run(f"compare {name}.csv --target cured --model lda --json --out m {options}")
        evaluated = json.loads(run(f"evaluate m {name}.csv --json").stdout)
        found[name] = [
            json.loads(ranked.stdout)["ranking"][0]["auc"],
            evaluated["accuracy"],
            *evaluated["intervals"]["auc"],
        ]
    assert_allclose(found["cells"], found["rows"])
    assert found["cells"][1] == 0.75


def test_a_weighted_row_is_never_on_both_sides_of_a_fold(customers):
    found = sx.compare(customers, "left", sample_weight=np.full(240, 50), models=["naive-bayes"], cv=2)
    assert len(found.examples.labels) == 240


def test_the_scale_of_sampling_weights_changes_nothing(run, customers):
    found = []
    for scale, options in [(0.25, ""), (1000, "--weights-are sampling")]:
        customers.with_columns(w=scale * (1 + pl.int_range(240) % 3)).write_csv("w.csv")
        assert "sampling weights" in run(f"fit w.csv --target left --weight w --out m {options}").stderr
        figures = json.loads(run("evaluate m w.csv --json").stdout)
        found.append([figures["log_loss"], *figures["intervals"]["accuracy"]])
    assert_allclose(*found, rtol=1e-6)


@pytest.fixture(scope="module")
def rare():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 4))
    return X, 1.2 * X[:, 0] + rng.logistic(size=700) > 3.2


def test_an_svm_ranks_a_rare_class_and_is_saved_with_probabilities(rare):
    found = sx.compare(*rare, models=["svm"], cv=2)
    assert found.ranking[0]["auc"] > 0.7
    assert found.best_params["class_weight"] == "balanced"
    assert found.best_estimator.predict_proba(rare[0])[:, 1].mean() == pytest.approx(rare[1].mean(), abs=0.02)


def test_fit_tunes_an_svm_so_that_it_finds_a_rare_class(run, rare):
    pl.DataFrame(rare[0]).with_columns(y=rare[1] * 1).write_csv("rare.csv")
    assert "Cross-validated roc_auc" in run("fit rare.csv --target y --model linear-svm --tune --out m").stdout
    assert json.loads(run("evaluate m rare.csv --json").stdout)["per_class"][1]["recall"] > 0.6
    assert "To flag more" in run("fit rare.csv --target y --out m").stderr


def test_tuning_for_auc_keeps_the_probabilities_sound(rare):
    found = sx.compare(*rare, models=["least-squares", "lda", "logistic"], cv=3)
    assert found.best_name == "logistic"
    assert sx.evaluate(found.best_estimator, *rare).calibration_slope == pytest.approx(1, abs=0.3)
    assert "To flag more" in str(found)


def test_a_clear_lead_beats_simplicity():
    X = np.random.default_rng(0).normal(size=(200, 2))
    assert sx.compare(X, np.hypot(*X.T) > 1.2, models=["logistic", "qda"], cv=3).best_name == "qda"
