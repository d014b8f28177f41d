import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

import separatrix as sx
from separatrix._workflow import training
from separatrix._workflow.importance import importance
from separatrix._workflow.measures import CONTENDERS


@pytest.fixture(scope="module")
def comparison(customers):
    return sx.compare(customers, "left", cv=3)


def test_every_model_is_ranked_beside_the_baseline(comparison, customers):
    areas = [one["auc"] for one in comparison.ranking]
    assert sorted(one["model"] for one in comparison.ranking) == sorted(CONTENDERS)
    assert np.diff(areas).max() < 1e-11
    assert comparison.baseline["accuracy"] == pytest.approx((customers["left"] == "no").mean())
    assert (comparison.baseline["balanced_accuracy"], comparison.baseline["auc"]) == (0.5, 0.5)
    assert comparison.ranking[0]["accuracy"] > comparison.baseline["accuracy"] + 0.15
    assert f"The winner is {comparison.best_name}" in str(comparison)


def test_the_figures_are_those_of_a_nested_cross_validation(customers):
    comparison = sx.compare(customers, "left", cv=3, models=["logistic"], rank_by="log_loss")
    inner, outer = (StratifiedKFold(n, shuffle=True, random_state=0) for n in (5, 3))
    model = make_pipeline(sx.TableEncoder(drop=["number"]), sx.LogisticRegressionCV(cv=inner, scoring="neg_log_loss"))
    names = {
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced_accuracy",
        "auc": "roc_auc",
        "log_loss": "neg_log_loss",
    }
    expected = cross_validate(model, customers.drop("left"), customers["left"].to_numpy(), cv=outer, scoring=names)
    (figures,) = (one for one in comparison.ranking if one["model"] == "logistic")
    for key in names:
        assert figures[key] == pytest.approx(abs(expected[f"test_{key}"].mean()), rel=1e-5)
        assert figures[f"{key}_std"] == pytest.approx(expected[f"test_{key}"].std(), rel=1e-4)


def test_nothing_is_learnt_from_held_out_rows(monkeypatch, customers):
    seen, begin = [], training.begin_fitting
    monkeypatch.setattr(training, "begin_fitting", lambda *a, **k: seen.append(a[1].X.rows - 1) or begin(*a, **k))
    splits = list(GroupKFold(3).split(customers, groups=np.arange(240) % 7))
    sx.compare(customers, "left", models=["lda"], cv=splits)
    assert [rows.tolist() for rows in seen] == [train.tolist() for train, _ in splits for _ in range(2)]


def test_a_row_number_is_no_column_in_any_fold(comparison):
    for model in [comparison.best_estimator, *comparison.winner.fold_models]:
        assert [column.name for column in model[0].columns_] == ["spend", "plan", "noise"]


def test_the_columns_that_matter_are_found(comparison):
    found = importance(comparison.winner.fold_models, comparison.examples, comparison.splits)
    assert [name for name, _, _ in found.columns] == ["spend", "plan", "noise"]
    assert abs(found.columns[-1][1]) < 0.02


def test_one_telling_column_is_found_among_many_sparse_ones(tmp_path):
    X = sp.random_array((150, 300), density=0.2, format="csr", rng=0)
    comparison = sx.compare(X, X[:, [123]].toarray()[:, 0] > 0, models=["linear-svm", "naive-bayes"], cv=2)
    found = importance(comparison.winner.fold_models, comparison.examples, comparison.splits)
    assert (found.columns[0][0], found.is_screened) == ("x123", True)
    sx.save(comparison.best_estimator, tmp_path / "m")
    assert sx.load(tmp_path / "m").predict(X).tolist() == comparison.best_estimator.predict(X).tolist()


def test_pure_noise_is_not_called_a_success():
    rng = np.random.default_rng(0)
    comparison = sx.compare(rng.normal(size=(100, 40)), rng.random(100) < 0.3, models=["lda", "least-squares"])
    assert "no model does clearly better than the majority class" in comparison.verdict()


def test_a_model_that_cannot_fit_is_listed_with_the_reason(customers):
    comparison = sx.compare(customers, "plan", models=["probit", "lda"])
    assert comparison.failures == {"probit": "It takes two classes, and there are 3."}
    assert "probit could not be fitted: It takes two classes" in str(comparison)
    with pytest.raises(ValueError, match=r"No model could be fitted\. probit: It takes two"):
        sx.compare(customers, "plan", models=["probit"])


def test_a_class_of_one_row_counts_as_a_mistake(customers):
    y = np.array(["alone", *customers["left"][1:]])
    comparison = sx.compare(customers.drop("left"), y, models=["least-squares", "naive-bayes", "svm"], cv=3)
    assert not comparison.failures
    for standing in comparison.standings:
        assert (standing.confusion.sum(), standing.confusion[0].sum(), standing.confusion[0, 0]) == (240, 1, 0)


def test_rows_without_weight_or_label_are_dropped(customers):
    weights = np.arange(240) % 3
    table = customers.drop("number").with_columns(pl.when(pl.int_range(240) % 10 > 0).then("left"))
    kept = (weights > 0) & (np.arange(240) % 10 > 0)
    whole = sx.compare(table, "left", sample_weight=weights, models=["lda"])
    part = sx.compare(table.filter(kept), "left", sample_weight=weights[kept], models=["lda"])
    assert whole.contenders[0].by_fold == part.contenders[0].by_fold
    assert whole.contenders[0].confusion.sum() == weights[kept].sum()


def test_the_ranking_can_be_by_log_loss(customers):
    ranking = sx.compare(customers, "left", models=["perceptron", "qda", "lda"], rank_by="log_loss").ranking
    assert ranking[0]["log_loss"] < ranking[1]["log_loss"]
    assert (ranking[2]["model"], ranking[2]["log_loss"]) == ("perceptron", None)


@pytest.mark.parametrize(("thorough", "rows"), [(False, 100), (True, 240)])
def test_a_kernel_model_says_when_it_saw_only_a_sample(monkeypatch, customers, thorough, rows):
    monkeypatch.setattr(training, "_MOST_FITTED_BY_KERNEL", 100)
    comparison = sx.compare(customers, "left", models=["svm"], cv=2, thorough=thorough)
    assert comparison.best_estimator[-1].shape_fit_[0] == pytest.approx(rows, abs=1)
    assert ("a sample of 100 rows" in str(comparison)) != thorough


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        ([0, 0, 0, 1], {}, "two classes of at least two rows"),
        ([0, 1, np.nan, 1], {}, "missing labels"),
        ([0, 1, 0], {}, "inconsistent numbers"),
        ("label", {}, "no column 'label'"),
        ([0, 1, 0, 1], {"models": ["forest"]}, "no model 'forest'"),
        ([0, 1, 0, 1], {"rank_by": "f1"}, "rank_by must be"),
    ],
)
def test_bad_requests_name_their_cause(y, settings, message):
    with pytest.raises(ValueError, match=message):
        sx.compare(np.eye(4), y, **settings)


def test_the_command_prints_json_and_saves_the_winner(run):
    result = run("compare t.csv --target LEFT --model lda probit --folds 3 --drop noise --json --out m")
    printed = json.loads(result.stdout)
    assert (printed["rows"], printed["folds"], printed["classes"]) == (240, 3, ["no", "yes"])
    assert (printed["best"], printed["rank_by"]) == ("probit", "auc")
    assert f"Fitted {printed['best']} with" in result.stderr
    assert json.loads(run("evaluate m t.csv --json").stdout)["accuracy"] > 0.75
    assert sx.load("m")[0].left_out_.keys() == {"number", "noise"}


def test_the_command_takes_svmlight_text(run, customers):
    X = (customers["spend", "noise"].to_numpy() - [500, 0]) / [100, 1]
    dump_svmlight_file(X, (customers["left"] == "yes").to_numpy().astype(int), "t.svm", zero_based=False)
    assert "naive-bayes could not be fitted: Negative" in run("compare t.svm --model lda naive-bayes --out m").stdout
    assert json.loads(run("evaluate m t.svm --json").stdout)["accuracy"] > 0.75


@pytest.mark.parametrize("options", ["--out t.csv", "--report t.csv", "--report x --out x", "--report no/r.html"])
def test_the_command_refuses_a_destination_before_it_works(run, options):
    before = Path("t.csv").read_bytes()
    assert run(f"compare t.csv --target left {options}", 2).stderr.count("\n") == 1
    assert Path("t.csv").read_bytes() == before


def test_only_the_report_needs_the_plot_extra(run, monkeypatch):
    script = (
        "import sys; sys.modules.update(matplotlib=None, jinja2=None); from separatrix._cli.main import main; main()"
    )
    line = "compare t.csv --target left --model naive-bayes --out m"
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True, check=True)
    assert "majority class" in done.stdout
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert "plot extra" in run(line + " --report r.html", 2).stderr
