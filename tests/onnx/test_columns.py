import datetime
import sys
import unicodedata

import numpy as np
import onnx
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.pipeline import make_pipeline

import separatrix as sx
from separatrix._cli.main import main
from separatrix._workflow.model_names import MODELS

CITIES = ["Köln", "New York", "Gießen", "a.b*(c)", "7", "İzmir", "ﬁsh", "Αθήνας", "北京", "rare", None]
SPELLINGS = [
    *CITIES,
    *[
        "KÖLN",
        " köln\t",
        unicodedata.normalize("NFD", "Köln"),
        "new\u00a0 york\u200b",
        "GIESSEN",
        "gießen",
        "7.0",
        "7,00",
    ],
    *["ΑΘΉΝΑΣ", "FISH", "n/a", " NULL ", "?", "", "  ", "Koln", "NewYork", "aXb*(c)", "70", "7.000", "Köln\nKöln"],
]


def table(cities, n_rows, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "id": range(n_rows),
            "label": pl.Series(
                np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(5e4, 9, n_rows)), nan_to_null=True
            ),
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(days)) for days in rng.integers(0, 60, n_rows)],
            "home city": [cities[k % len(cities)] for k in range(n_rows)],
        }
    )


TRAINING, NEW = table(CITIES, 200, 0), table(SPELLINGS, 100, 1)
Y = np.random.default_rng(2).choice(["no", "yes"], 200)


@pytest.mark.parametrize("max_categories", [255, 6])
@pytest.mark.parametrize("encoding", ["one-hot", "reference", "codes"])
def test_the_encoder_agrees_on_every_spelling(assert_agrees, encoding, max_categories):
    classifier = sx.NaiveBayes({2: "categorical"}) if encoding == "codes" else sx.LogisticRegression()
    model = make_pipeline(sx.TableEncoder(encoding=encoding, max_categories=max_categories), classifier)
    assert_agrees(model.fit(TRAINING, Y), NEW)


def test_thousands_of_long_categories_agree(assert_agrees):
    rows = pl.DataFrame({"text": [f"the product with the number {k % 1500}" for k in range(3000)]})
    encoder = sx.TableEncoder(max_categories=2000, sparse_output=True)
    model = make_pipeline(encoder, sx.MultinomialNB()).fit(rows, np.random.default_rng(0).integers(0, 2, 3000))
    assert_agrees(model, rows[::7].select(pl.all().str.to_uppercase()), atol=1e-9)


def test_naive_bayes_on_text_has_an_input_for_each_column(assert_agrees):
    columns = ["label", "home city"]
    assert_agrees(sx.NaiveBayes().fit(TRAINING[columns], Y), NEW[columns])


def test_inputs_are_the_columns_in_use_and_outputs_give_way_to_them():
    graph = sx.to_onnx(make_pipeline(sx.TableEncoder(), sx.SVC()).fit(TRAINING, Y)).graph
    assert [one.name for one in graph.input] == ["label", "day", "home city"]
    assert [one.name for one in graph.output] == ["label_", "scores"]


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.mark.filterwarnings("ignore:.*Perceptron")
@pytest.mark.parametrize("name", MODELS)
def test_the_command_exports_what_fit_saved(run_onnx, tmp_path, name):
    csv, model, exported = tmp_path / "t.csv", tmp_path / "m", tmp_path / "m.onnx"
    TRAINING.with_columns(y=Y).write_csv(csv)
    command(
        "fit",
        csv,
        "--target",
        "y",
        "--model",
        name,
        "--out",
        model,
        *(["--order", *sorted(set(Y))] * (name == "ordinal")),
    )
    assert "days since 1970" in command("export", model, "--out", exported).stderr
    assert run_onnx(onnx.load(exported), NEW)[0].tolist() == sx.load(model).predict(NEW).tolist()


def test_the_command_keeps_its_input_and_names_a_missing_extra(tmp_path, monkeypatch):
    sx.save(sx.GaussianNB().fit([[0], [1]], [0, 1]), model := tmp_path / "m")
    assert "will not be overwritten" in command("export", model, "--out", model).stderr
    monkeypatch.setitem(sys.modules, "onnx", None)
    result = command("export", model, "--out", tmp_path / "m.onnx")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "onnx extra" in result.stderr
