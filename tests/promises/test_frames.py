"""Frames of plain numbers take a short cut, and keep scikit-learn's rules for column names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from separatrix import LogisticRegression, NaiveBayes

COLUMNS = {"a": [0.5, 1.5, 2.0, 4.0, 3.5, 0.0], "b": [1, 0, 3, 2, 5, 1]}
LABELS = [0, 0, 1, 1, 1, 0]
every_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@every_frame
@pytest.mark.parametrize("model", [LogisticRegression(), NaiveBayes()], ids=str)
@pytest.mark.parametrize("kind", [int, float])
def test_a_frame_is_its_array_with_names(frame, model, kind):
    X, array = frame(COLUMNS | {"b": list(map(kind, COLUMNS["b"]))}), np.array(list(COLUMNS.values())).T
    assert_allclose(model.fit(array, LABELS).predict_proba(array), model.fit(X, LABELS).predict_proba(X))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["b", "a"]])
    assert not hasattr(model.fit(array, LABELS), "feature_names_in_")


@every_frame
def test_a_missing_value_is_refused(frame):
    model = LogisticRegression().fit(frame(COLUMNS), LABELS)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame({"a": [1.0, 2.0], "b": [1, None]}))
