"""Every example in the manual runs, and every link between its pages leads somewhere."""

import re
import shlex
from itertools import pairwise, takewhile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from separatrix._cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh|bash|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_A_GPU_OR_CLUSTER = re.compile(r"--device[ =]cuda|--scheduler")


def examples(page):
    """Each block of Python and each command line, in the page's order."""
    for language, block in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            yield language, block
            continue
        for line in block.replace("\\\n", "").splitlines():
            if line.startswith("separatrix ") and not NEEDS_A_GPU_OR_CLUSTER.search(line):
                yield language, line


def write_the_tables_named(words):
    """One table serves every example: it has all the columns that they name."""
    rng, n = np.random.default_rng(0), 80
    age, spend = rng.integers(18, 80, n), rng.uniform(0, 500, n).round(2)
    table = pl.DataFrame({"id": range(n), "customer_id": range(n), "age": age, "spend": spend})
    labels = np.where(age / 20 - spend / 200 + rng.normal(size=n) > 1, "yes", "no")
    target = words[words.index("--target") + 1] if "--target" in words else "churned"
    table = table.with_columns(pl.Series(target, labels), plan=rng.choice(["basic", "pro"], n))
    writers = {".csv": table.write_csv, ".xlsx": table.write_excel, ".parquet": table.write_parquet}
    for word in takewhile(lambda word: not word.startswith("--"), words[2:]):
        path = Path(word, "part.parquet") if word.endswith("/") else Path(word.replace("*", "part"))
        if path.suffix in writers and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            writers[path.suffix](path)


def run(line):
    words = shlex.split(line, comments=True)
    write_the_tables_named(words)
    result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.stderr}"
    assert all(Path(file).stat().st_size for flag, file in pairwise(words) if flag in ("--out", "--report"))


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    if "churn.model" in page.read_text("utf-8"):  # Some pages start from this model.
        run("separatrix fit customers.xlsx --target churned --out churn.model")
    names = {"__name__": "__main__"}
    for language, example in examples(page):
        if language == "python":
            exec(compile(example, name(page), "exec"), names)
        else:
            run(example)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
