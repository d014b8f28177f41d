"""Random tables read as the values that were written, and mangled ones get a `ValueError` at worst."""

import csv
import io
import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from separatrix import TableEncoder, read_table

WORDS = ["Köln", "São Paulo", "a, b", 'the "big" one', "x;y", "two\nlines", "=1+1", "über"]
LAYOUTS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]
SCRAPS = [*'",;\t|\n\r\0 -.%(€', "\n\n", '""', "1e999", "1e308", "9" * 30, "nan", "31/02/2024", "0000-00-00", "Total"]
SCRAPS += ["\ufeff", "٣", "^.*$", "*", "y", "9999-12-31 23:59+99", "1:2", "²"]


def spelt(amount, mark, rng):
    gap = rng.choice(["", " ", "," if mark == "." else "."])
    digits = f"{abs(amount):_.2f}".replace(".", mark).replace("_", gap)
    digits = rng.choice(["{}", "${}", "{} €", " {} "]).format(digits)
    return rng.choice(["-{}", "({})"]).format(digits.strip()) if amount < 0 else digits


def random_table(rng):
    """The text of a file, and the values of its columns."""
    n, mark, layout = rng.randint(6, 30), rng.choice(".,"), rng.choice(LAYOUTS)
    days = [datetime(2001, 1, 25) + timedelta(rng.randrange(9000) * bool(row)) for row in range(n)]
    values = {
        "amount": [None if row == 2 else rng.randint(-(10**8), 10**8) / 100 for row in range(n)],
        "day": days,
        "city": rng.choices(WORDS, k=n),
        "y": rng.choices(["yes", "no"], k=n),
    }
    cells = values | {
        "amount": [rng.choice(["", "NA", "-"]) if x is None else spelt(x, mark, rng) for x in values["amount"]],
        "day": [day.strftime(layout) for day in days],
    }
    names, text = rng.sample(list(values), 4), io.StringIO()
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=ending)
    writer.writerows([*rng.choice([[], [["Sales report"], []]]), names, *zip(*map(cells.get, names), strict=True)])
    return text.getvalue(), values | {"city": [" ".join(city.split()) for city in values["city"]]}


@pytest.mark.parametrize("seed", range(30))
def test_a_random_table_reads_as_it_was_written(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "t.csv"
    text, values = random_table(rng)
    path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    assert read_table(path, "y").to_dict(as_series=False) == values


@pytest.mark.parametrize("seed", range(60))
def test_a_mangled_table_is_refused_or_encodes_to_finite_numbers(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "t.csv"
    text = random_table(rng)[0]
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice(SCRAPS) + text[start + rng.choice([0, 0, 1, 10, 10_000]) :]
    path.write_bytes(text.encode())
    try:
        table = read_table(path, "y")
        matrix, refusal = TableEncoder().fit_transform(table), None
    except ValueError as error:
        refusal = str(error)
    if refusal:
        assert refusal.startswith((f"{path}: ", "X: ", "Column "))
    else:
        assert len(matrix) == table.height
        assert np.isfinite(matrix).all()
