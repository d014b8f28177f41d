"""Files that an earlier version saved keep their meaning. make_samples.py wrote them."""

import json
from pathlib import Path

import numpy as np
import pytest
from store.examples import CLASSIFIERS, outputs, rows_for

from separatrix import load

FOLDER = Path(__file__).with_name("format-1")
ANSWERS = dict(map(json.loads, (FOLDER / "answers.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("name", ANSWERS)
def test_a_stored_file_gives_its_stored_answers(name):
    answers = outputs(load(FOLDER / f"{name}.model"), rows_for(name.replace("-", " ")))
    for method, stored in ANSWERS[name].items():
        np.testing.assert_allclose(answers[method][::10], stored, rtol=1e-7, atol=1e-9)


def test_every_classifier_has_a_stored_file():
    assert set(CLASSIFIERS) <= ANSWERS.keys()
