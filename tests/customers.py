"""A small table, and a command line to run on it, for the tests of workflows and reports."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from separatrix._cli.main import main


@pytest.fixture(scope="session")
def customers():
    """Only "spend" and "plan" say anything about "left". The rows are sorted by it, so "number" would give it away."""
    rng = np.random.default_rng(0)
    spend, plan = rng.normal(500, 100, 240), rng.choice(["basic", "plus", "gold"], 240, p=[0.5, 0.3, 0.2])
    left = (spend - 540) / 40 + 2 * (plan == "gold") + rng.logistic(size=240) > 0
    table = pl.DataFrame(
        {"spend": spend, "plan": plan, "noise": rng.normal(size=240), "left": np.where(left, "yes", "no")}
    )
    return table.sort("left", maintain_order=True).with_row_index("number")


@pytest.fixture
def run(tmp_path, monkeypatch, customers):
    """Run a command line in a folder that holds t.csv, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    customers.write_csv("t.csv")

    def run(line, status=0, stdin=None):
        result = CliRunner().invoke(main, line.split(), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run
