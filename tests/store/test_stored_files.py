"""Files that any version saved keep their meaning. make_samples.py wrote them."""

import json
from pathlib import Path

import numpy as np
import pytest
from store.examples import CLASSIFIERS, outputs, rows_for

from separatrix import load

ANSWERS = {
    listing.with_name(f"{name}.model"): answers
    for listing in sorted(Path(__file__).parent.glob("format-*/answers.jsonl"))
    for name, answers in map(json.loads, listing.read_text().splitlines())
}


@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_file_gives_its_stored_answers(path):
    answers = outputs(load(path), rows_for(path.stem.replace("-", " ")))
    for method, stored in ANSWERS[path].items():
        np.testing.assert_allclose(answers[method][::10], stored, rtol=1e-7, atol=1e-9)


def test_every_classifier_has_a_stored_file():
    assert set(CLASSIFIERS) <= {path.stem for path in ANSWERS}
