import gzip
import io
import json
import re
import subprocess
import sys
from datetime import time, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

from separatrix import SVC, load, read_table, save
from separatrix._cli.screen import showing_progress
from separatrix._runtime import progress
from separatrix._tables import delimited
from separatrix._workflow import prediction
from separatrix._workflow.model_names import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def customers(n=150):
    rng = np.random.default_rng(0)
    age, spend, plan = rng.integers(18, 80, n), rng.uniform(0, 5000, n).round(2), rng.integers(3, size=n)
    leaves = age / 20 - spend / 1500 + plan + rng.normal(0, 0.5, n) > 1.8
    columns = {"id": [f"{row:05}" for row in range(n)], "age": age, "spend": spend}
    frame = pl.DataFrame(
        columns | {"plan": np.array(["basic", "café", "pro"])[plan], "y": np.where(leaves, "yes", "no")}
    )
    return frame.with_columns(age=pl.when(pl.int_range(n) % 11 > 0).then("age"))


@pytest.fixture
def fitted(run):
    customers().write_csv("t.csv")
    return run("fit t.csv --target y --model svm --set probability=true --out m")


def table_in(result):
    return pl.read_csv(io.StringIO(result.stdout), infer_schema=False)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_a_mixed_table(run, name):
    customers().with_columns(w=pl.int_range(150) % 3).write_csv("t.csv")
    run(f"fit t.csv --target y --weight w --model {name} --out m" + " --order no yes" * (name == "ordinal"))
    accuracy = json.loads(run("evaluate m t.csv --json").stdout)["accuracy"]
    assert accuracy > 0.8
    is_right = table_in(run("predict m t.csv"))["prediction"] == customers()["y"]
    assert accuracy == pytest.approx(np.average(is_right, weights=np.arange(150) % 3))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_svmlight_text(run, name):
    y = np.arange(80) % 2
    X = np.random.default_rng(0).poisson(np.where(y[:, None], [6, 1, 1], [1, 1, 6]))
    dump_svmlight_file(X, 2 * y - 1, "t.svm", zero_based=False)
    run(f"fit t.svm --model {name} --out m")
    assert json.loads(run("evaluate m t.svm --json").stdout)["accuracy"] > 0.9


def test_qda_is_regularised_only_for_indicator_columns(run, fitted):
    for extra, expected in [("", 0.1), ("--drop age plan", 0), ("--set reg_param=0.5", 0.5)]:
        run(f"fit t.csv --target y --model qda --out m {extra}")
        assert load("m")[-1].reg_param == expected


def test_a_sample_needs_no_target(run):
    run("fit sample:iris --out m")
    assert "Accuracy 0.97" in " ".join(run("evaluate m sample:iris").stdout.split())


def test_fit_says_how_it_read_each_column(fitted):
    lines = [" ".join(line.split()) for line in fitted.stderr.splitlines()]
    assert {"left out: identifier 'id'", "number, some missing 'age'", "text, 3 categories 'plan'"} <= set(lines)
    assert "relative gap" in fitted.stderr
    assert fitted.stdout == ""


def test_a_spreadsheet_export_gives_the_same_model(run, fitted):
    text = customers().write_csv(separator=";", decimal_comma=True, null_value="n/a", line_terminator="\r\n")
    text = (
        "Customers\r\n\r\n"
        + text.replace("id;age", "ID; Age ").replace(";pro;no", "; PRO;No", 3)
        + ";;;;\r\nTotal;;99;;\r\n"
    )
    result = run(
        "fit - --target Y --model svm --set probability=true --out other", stdin=gzip.compress(text.encode("cp1252"))
    )
    assert "Skipped 1 row with no label" in result.stderr
    assert run("predict other t.csv --proba").stdout == run("predict m t.csv --proba").stdout


def test_totals_and_footnotes_do_not_become_classes(run):
    result = run("fit - --target y --out m", stdin="y,a,b\nu,1,2\nv,3,1\nv,4,0\nTotal,8,3\n\nSource: survey\n")
    assert "Skipped 2 rows" in result.stderr
    assert "Rows in each class: 'u' 1, 'v' 2." in result.stderr


def test_a_labelled_row_named_total_is_learnt_from(run):
    result = run("fit - --target y --model lda --out m", stdin="firm,a,y\nBP,1,u\nEni,2,u\nShell,5,v\nTotal,8,v\n")
    assert "'u' 2, 'v' 2." in result.stderr


@pytest.mark.parametrize("n_rows", [5, 201, 260])
@pytest.mark.parametrize(
    ("ending", "n_real"),
    [
        ("Total,,{total},\n", 0),
        ("TOTAL,-,{total},\nAmounts in euros\n", 0),
        ("\nSource: a survey\nSecond line\n", 0),
        ("Total,40,12,\n", 1),
        ("Total,40,{total},pro\n", 1),
        ("Ann Lee,,,\n", 1),
        ("\nC17,,,\n", 1),
    ],
)
def test_a_footer_gets_no_prediction_but_every_real_row_does(run, fitted, monkeypatch, n_rows, ending, n_real):
    monkeypatch.setattr(delimited, "BLOCK", 400)
    rows = "".join(f"c{row},40,10,pro\n" for row in range(n_rows))
    result = run("predict m - --keep id", stdin="id,age,spend,plan\n" + rows + ending.format(total=10 * n_rows))
    assert table_in(result).height == n_rows + n_real
    assert ("totals or footnotes" in result.stderr) == (not n_real)


def test_settings_and_column_choices_reach_the_model(run, fitted):
    run("fit t.csv --target y --model svm --set C=10 kernel=linear --drop spend plan --categorical age --out m")
    encoder, model = load("m")
    assert (model.C, model.kernel) == (10, "linear")
    assert [(column.name, column.kind) for column in encoder.columns_] == [("age", "text")]


@pytest.mark.parametrize("source", ["new.csv", "new.parquet"])
def test_batches_give_one_row_for_each_row_in_order(run, fitted, monkeypatch, source):
    monkeypatch.setattr(delimited, "BLOCK", 500)
    monkeypatch.setattr(prediction, "BATCH_CELLS", 100)
    new = customers().select("plan", "spend", "id", pl.col("age").alias("AGE"), note=pl.lit("x"))
    new[[3, 140], "plan"] = "gold"
    new.write_csv("new.csv")
    new.write_parquet("new.parquet")
    result = run(f"predict m {source} --proba --keep id note")
    output = table_in(result)
    assert output.columns == ["id", "note", "prediction", "probability_no", "probability_yes"]
    assert output["id"].equals(new["id"])
    assert output["prediction"].to_list() == load("m").predict(new).tolist()
    assert_allclose(output[:, 3:].cast(pl.Float64), load("m").predict_proba(new))
    assert result.stderr == "Column 'plan' has an unseen category in 2 rows.\n"


def test_empty_rows_are_counted_and_no_rows_give_a_header(run, fitted):
    result = run("predict m -", stdin="age,spend,plan\n30,1,pro\n,,\n,,pro\n")
    assert (table_in(result).height, "1 empty row" in result.stderr) == (2, True)
    assert run("predict m - --proba", stdin="age,spend,plan\n").stdout == "prediction,probability_no,probability_yes\n"


@pytest.mark.parametrize("out", ["p.csv", "p.parquet", "p.xlsx"])
def test_output_files(run, fitted, out):
    run(f"predict m t.csv --out {out}")
    assert read_table(out).equals(table_in(run("predict m t.csv")))


@pytest.mark.parametrize("out", ["p.csv", "p.xlsx"])
def test_types_that_only_parquet_has_are_written_plainly_or_refused(run, fitted, out):
    customers(3).with_columns(wait=timedelta(minutes=1.5), at=time(9, 30), tags=[1, 2]).write_parquet("t.parquet")
    run(f"predict m t.parquet --keep wait at --out {out}")
    assert read_table(out).row(0)[:2] == (90, "09:30:00")
    assert "'tags' holds List" in run(f"predict m t.parquet --keep tags --out {out}", status=2).stderr


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_column_name_is_never_a_pattern(run, name):
    customers().rename({"spend": name}).write_csv("t.csv")
    run(f"fit t.csv --target y --model lda --drop {name} --out m")
    assert [column.name for column in load("m")[0].columns_] == ["age", "plan"]


def test_figures_match_scikit_learn(run, fitted):
    figures = json.loads(run("evaluate m t.csv --json").stdout)
    y, predicted, chances = customers()["y"], load("m").predict(customers()), load("m").predict_proba(customers())
    assert figures["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert figures["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(y, chances[:, 1]))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(y, chances))


def test_an_unknown_label_counts_as_a_mistake(run, fitted):
    result = run("evaluate m - --json", stdin="age,spend,plan,y\n79,0,pro,YES\n79,0,pro,[maybe]\n")
    assert json.loads(result.stdout)["accuracy"] == 0.5
    assert "no class '[maybe]'" in result.stderr


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_keeps_its_numbering(run, first):
    Path("t.svm").write_text(f"1 {first}:1\n2 {first + 1}:1\n3 {first + 2}:1\n" * 3)
    run("fit t.svm --model svm --out m")
    assert sp.issparse(load("m").support_vectors_)
    assert run("predict m -", stdin=f"0 {first + 1}:1\n").stdout == "prediction\n2\n"
    result = run("predict m -", stdin=f"0 {first + 2}:1 99:5\n")
    assert (result.stdout, "Ignored 1 value" in result.stderr) == ("prediction\n3\n", True)


def test_an_svmlight_column_0_that_training_lacked_shifts_nothing(run):
    run("fit - --out m", stdin="1 1:1\n2 2:1\n" * 3)
    result = run("predict m -", stdin="0 0:1 1:1\n")
    assert (result.stdout, "Ignored 1 value" in result.stderr) == ("prediction\n1\n", True)


def test_later_rows_settle_the_order_of_dates_at_prediction(run):
    days = [f"1/{day}/2024,{'late' if day > 15 else 'early'}\n" for day in range(1, 31) for _ in range(20)]
    Path("t.csv").write_text("day,y\n" + "".join(days))
    run("fit t.csv --target y --out m")
    assert table_in(run("predict m t.csv"))["prediction"].to_list() == ["early"] * 300 + ["late"] * 300


def test_a_model_saved_from_python(run, fitted):
    frame = customers().drop_nulls().select("age", "spend", "y")
    frame.select("y", "spend", "age").write_csv("named.csv")
    frame.drop("y").write_csv("plain.csv")
    for X, source in [(frame.drop("y"), "named.csv"), (frame.drop("y").to_numpy(), "plain.csv")]:
        model = SVC().fit(X, frame["y"])
        save(model, "m")
        assert table_in(run(f"predict m {source}"))["prediction"].to_list() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("line", "stdin", "message"),
    [
        ("fit absent.csv --target y --out n", None, "absent.csv: No such file"),
        ("fit t.csv --out n", None, "--target. The columns are 'id'"),
        ("fit t.csv --target z --out n", None, "t.csv: There is no column 'z'"),
        ("fit t.csv --target y --drop z --out n", None, "no column 'z'"),
        ("fit t.csv --target y --set C=-1 --out n", None, "'C' must be a number"),
        ("fit t.csv --target y --set depth=3 --out n", None, "no parameter 'depth'"),
        ("fit t.csv --target y --set C --out n", None, "NAME=VALUE"),
        ("fit t.csv --target y --model forest --out n", None, "'forest' is not one of"),
        ("fit t.csv --target y --weight age --out n", None, "Row 2 of column 'age' is empty"),
        ("fit t.csv --target y --out ./t.csv", None, "is an input"),
        ("fit t.csv --target y --out absent/n", None, "folder does not exist"),
        ("fit t.csv --target y --encoding klingon --out n", None, "unknown encoding"),
        ("fit - --target y --out n", "x,y\n1,a\n2,A\n", "only one class"),
        ("fit sample:iris --model probit --out n", None, "probit takes two classes, and there are 3. Use --model"),
        ("fit - --target y --weight w --out n", "y,w\na,0\nb,1\na,2\n", "No column is left"),
        ("fit - --target y --out n", "x,y\n", "no rows with a label"),
        ("fit - --target y --out n", "x,y\n" + "".join(f"1,{n}.5\n" for n in range(1001)), "limit is 1,000"),
        ("predict t.csv t.csv", None, "t.csv is not a separatrix model file"),
        ("predict m t.csv --out m", None, "is an input"),
        ("predict m t.csv --out n.pdf", None, "must end in one of"),
        ("predict m - --out n", "age,plan\n1,pro\n", "no column 'spend'"),
        ("predict m - --out n", "age,spend,plan\nold,1,pro\n", "Row 2 of column 'age' holds 'old'"),
        ("predict m - --out n", "1 1:2\n", "svmlight text has none"),
        ("evaluate m -", "age,spend,plan,y\n1,1,pro,0\n", "labels are '0', but the model's are 'no', 'yes'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, fitted, line, stdin, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (said,) = run(line, status=2, stdin=stdin).stderr.splitlines()
    assert message in said
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_probabilities_need_a_model_that_has_them(run):
    run("fit sample:wine --model svm --out m")
    assert "--set probability=true" in run("predict m sample:wine --proba", status=2).stderr


def test_warmup(run):
    assert re.match(r"[1-9]\d* compiled loops are ready", run("warmup qda").stderr)


def test_a_terminal_sees_the_gap(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", Terminal())
    with showing_progress("Fitting"):
        progress.report("pairs", 0.0123, 2, 45)
    assert "pairs, 2 of 45, gap 1.2e-02" in sys.stderr.getvalue()


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "separatrix", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in ["fit", "predict", "evaluate", "warmup"])
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "polars", "numba", "sklearn"}


def test_a_process_of_its_own_evaluates_a_model(run):
    run("fit sample:iris --model lda --out m")
    command = [sys.executable, "-m", "separatrix", "evaluate", "m", "sample:iris", "--json"]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["auc"] > 0.99
