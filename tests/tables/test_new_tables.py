"""A model reads a new table as it read its training table, whatever rows are beside each other."""

from pathlib import Path

import numpy as np
import pytest
from cli.conftest import run  # noqa: F401

from separatrix._tables import delimited

AMOUNTS = np.linspace(0.01, 3, 60)


@pytest.fixture
def train(run):  # noqa: F811
    def train(cells, options=""):
        """The class is "high" in the last third of the rows."""
        rows = (f'"{cell}",{"high" if 3 * row >= 2 * len(cells) else "low"}\n' for row, cell in enumerate(cells))
        Path("t.csv").write_text("x,kind\n" + "".join(rows), "utf-8")
        run(f"fit t.csv --target kind --model lda --out m {options}")

    return train


@pytest.fixture
def predict(run):  # noqa: F811
    def predict(*cells, options="", status=0, separator=","):
        result = run(
            f"predict m - {options}", status, f"n{separator}x\n" + "".join(f'q{separator}"{cell}"\n' for cell in cells)
        )
        return result.stderr if status else result.stdout.split()[1:]

    return predict


def test_the_decimal_mark_is_trainings(train, predict):
    train([f"{amount:.3f}".replace(".", ",") for amount in AMOUNTS])
    assert predict("1,234") == predict("1,234", "0,5")[:1] == ["low"]
    assert predict("2.9", "0.1") == ["high", "low"]
    assert "--decimal" in predict("1,234", "2.9", status=2)
    assert predict("1,234", "2.9", options="--decimal point") == ["high", "high"]


def test_a_later_batch_can_contradict_an_earlier_one(train, predict, monkeypatch):
    train([f"{amount:.3f}".replace(".", ",") for amount in AMOUNTS])
    monkeypatch.setattr(delimited, "BLOCK", 100)
    assert "'1,234' in row 2 can be read in two ways" in predict("1,234", *["1"] * 600, "2.9", status=2)


def test_commas_that_training_never_met_are_settled_by_the_new_file(train, predict):
    train(AMOUNTS.round(3))
    assert predict("1,234", "0,5", separator=";") == ["low", "low"]
    assert "--decimal" in predict("1,234", separator=";", status=2)


def test_the_order_of_dates_is_trainings(train, predict):
    train([f"{day}/{month}/2024" for month in range(1, 13) for day in (5, 25)])
    assert predict("01/12/2024", "12/01/2024") == ["high", "low"]
    assert "--dates" in predict("01/12/2024", "12/25/2024", status=2)
    assert predict(*["01/01/2050"] * 30) == ["high"] * 30


def test_a_sign_that_is_lost_gained_or_changed_stops_the_prediction(train, predict):
    train([f"{30 * amount:.1f}%" for amount in AMOUNTS])
    assert "Row 2 of column 'x' holds '0.8', which is not a percentage" in predict("0.8", status=2)
    assert predict("0.8", options="--allow-shift") == predict("80 %") == ["high"]
    train([f"${30 * amount:.2f}" for amount in AMOUNTS])
    assert predict("80", "USD 80") == ["high", "high"]
    assert "not in $, as in training" in predict("80 €", status=2)
    assert "without a percent sign" in predict("80%", status=2)


def test_changed_units_stop_predict_and_evaluate(train, predict, run):  # noqa: F811
    train(AMOUNTS)
    assert "'x' is typically 1505, but in training it ran from 0.01 to 3" in predict(*1000 * AMOUNTS, status=2)
    assert len(predict(*1000 * AMOUNTS, options="--allow-shift")) == 60
    assert len(predict(*1000 * AMOUNTS[:19])) == 19
    assert "--allow-shift" in run("evaluate m -", 2, "x,kind\n" + "500,high\n" * 20).stderr


def test_a_larger_unit_stops_predict_too(train, predict):
    train(20_000 + 30_000 * AMOUNTS)
    assert "Have its units changed?" in predict(*20 + 30 * AMOUNTS, status=2)
    assert len(predict(*[0] * 20)) == 20


@pytest.mark.parametrize(("trained", "later"), [([2020] * 20 + [2021] * 10, 2035), (np.arange(40) // 4, 500)])
def test_years_and_counters_may_move_on(train, predict, trained, later):
    train(trained)
    assert len(predict(*[later] * 20)) == 20


def test_the_options_of_fit_are_remembered(run):  # noqa: F811
    rows = [[["b", "B", "NA"][row % 3], "-9" if row == 4 else row % 3 + row / 100, "ça"] for row in range(30)]
    Path("t.csv").write_text("".join("{}:{}:{}\n".format(*row) for row in rows), "cp850")
    run("fit t.csv --target 1 --model lda --out m --no-header --case keep --missing -9 --separator : --encoding cp850")
    figures = run("evaluate m t.csv --json")
    assert '"rows": 30' in figures.stdout
    assert '"classes": ["B", "NA", "b"]' in figures.stdout
    assert run("predict m -", stdin="2.1:a\n0.1:a\n").stdout.split() == ["prediction", "NA", "b"]
