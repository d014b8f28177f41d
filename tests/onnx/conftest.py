import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
import scipy.sparse as sp

from separatrix import to_onnx


def cells(column):
    if column.dtype == pl.String:
        return np.array(column.fill_null("").to_list(), object)[:, None]
    values = column.dt.epoch("s") / 86_400 if column.dtype.is_temporal() else column
    return values.cast(pl.Float64).to_numpy()[:, None]


@pytest.fixture
def run_onnx():
    """The outputs of an exported model in ONNX Runtime, for a matrix or a data frame."""

    def run(exported, rows):
        onnx.checker.check_model(exported, full_check=True)
        assert [opset.domain for opset in exported.opset_import] == [""]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
        if isinstance(rows, pl.DataFrame):
            return session.run(None, {one.name: cells(rows[one.name]) for one in session.get_inputs()})
        return session.run(None, {"X": rows.toarray() if sp.issparse(rows) else rows})

    return run


@pytest.fixture
def assert_agrees(run_onnx):
    def check(model, rows, rtol=1e-9, atol=1e-11):
        labels, values = run_onnx(to_onnx(model), rows)
        expected = model.predict_proba(rows) if hasattr(model, "predict_proba") else model.decision_function(rows)
        assert labels.tolist() == model.predict(rows).tolist()
        np.testing.assert_allclose(values, expected, rtol=rtol, atol=atol, strict=True)

    return check
