"""A folder or a pattern of files gives what the same rows in one file give."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli.conftest import run  # noqa: F401
from numpy.testing import assert_allclose
from svm.oracle import blobs

import separatrix as sx
from separatrix._workflow import partitioned

# ruff: noqa: F811


@pytest.fixture
def table(run):
    X, y = blobs(2400, 2)
    cities = np.sort(np.random.default_rng(0).choice(["Lima", "Oslo", "Rome"], len(y)))
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "city": cities, "w": 1 + y, "y": np.array(["no", "yes"])[y]})
    table.write_csv("all.csv")
    Path("parts").mkdir()
    table[:1500].write_parquet("parts/0.parquet")
    shouted = table[1500:2000].with_columns(pl.col("y").str.to_uppercase()).rename(str.upper)
    shouted[:, ::-1].write_csv("parts/1.csv", separator=";", decimal_comma=True)
    table[:0].write_csv("parts/2.csv")
    table[2000:].write_csv("parts/3.csv")
    Path("parts/_SUCCESS").touch()
    return table


@pytest.mark.parametrize("name", ["logistic", "svm", "lda", "naive-bayes"])
def test_a_folder_gives_the_model_of_one_file(run, table, name, monkeypatch):
    monkeypatch.setattr(partitioned, "_PIECE_CELLS", 0)
    options = f"--target y --weight w --model {name}" + " --set tol=1e-6" * (name == "svm")
    assert "2,400 rows of 2 classes" in run(f"fit parts {options} --out many").stderr
    run(f"fit all.csv {options} --out one")
    many, one = sx.load("many"), sx.load("one")
    assert many.classes_.tolist() == ["no", "yes"]
    method = "decision_function" if name == "svm" else "predict_proba"
    assert_allclose(getattr(many, method)(table), getattr(one, method)(table), atol=3e-3)


def test_a_file_without_weight_changes_nothing(run, table):
    table[:50].with_columns(w=0, city=pl.lit("Bern")).write_csv("parts/4.csv")
    run("fit parts --target y --weight w --model lda --out many")
    run("fit all.csv --target y --weight w --model lda --out one")
    assert_allclose(sx.load("many").predict_proba(table), sx.load("one").predict_proba(table))


def test_prediction_and_evaluation_take_the_files_in_order(run, table):
    run("fit all.csv --target y --drop w --model lda --out m")
    found = run("predict m parts/*.*")
    assert found.stdout == run("predict m all.csv").stdout
    assert "empty" not in found.stderr
    many, one = (json.loads(run(f"evaluate m {source} --json").stdout) for source in ("parts", "all.csv"))
    assert many["confusion"] == one["confusion"]


@pytest.mark.parametrize("source", ["hive", "hive/*/*.parquet", "./hive/**/0.parquet"])
def test_columns_in_the_folders_names_are_read(run, table, source):
    for (city,), rows in table.group_by("city"):
        Path(f"hive/city={city}").mkdir(parents=True)
        rows.drop("city").write_parquet(f"hive/city={city}/0.parquet")
    run(f"fit {source} --target y --drop w --model lda --out m")
    assert "city" in sx.load("m")[0].feature_names_in_
    assert pl.read_csv(io.StringIO(run(f"predict m {source} --keep city").stdout))["city"].equals(table["city"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,city,w,y\n1,2,Oslo,1,no\n1,oops,Oslo,1,no\n", "Row 3 of column 'b'"),
        ("", "empty"),
        ("a,city,w,y\n1,Oslo,1,no\n", "no column 'b'"),
        ("a,b,c,city,w,y\n1,2,3,Oslo,1,no\n", "column 'c', which the first file lacks"),
    ],
)
def test_a_bad_file_is_named(run, table, text, cause):
    Path("parts/4.csv").write_text(text)
    message = run("fit parts --target y --model lda --out m", status=2).stderr
    assert message.count("4.csv") == 1
    assert cause in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit none*.csv --target y --out m", "no CSV or Parquet file"),
        ("fit parts --target y --out parts/3.csv", "is an input"),
        ("fit parts --target y --model perceptron --out m", "perceptron has no distributed form"),
        ("fit parts --target y --tune --out m", "--tune has no distributed form"),
    ],
)
def test_mistakes_are_named(run, table, line, cause):
    assert cause in run(line, status=2).stderr
