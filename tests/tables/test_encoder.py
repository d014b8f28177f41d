from datetime import date, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from separatrix import TableEncoder


def people(n=120, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "age": [None if row % 7 == 0 else age for row, age in enumerate(rng.integers(18, 80, n).tolist())],
            "income": 1e9 + rng.normal(size=n),
            "city": [["Oslo", "Oslo", "Lima", "Pune", None][code] for code in rng.integers(5, size=n)],
            "joined": [date(2020, 1, 1) + timedelta(days) for days in rng.integers(900, size=n).tolist()],
            "member": rng.random(n) < 0.4,
        }
    )


def test_complete_table_matches_scikit_learn():
    frame = people().drop_nulls().select("age", "income", "city").to_pandas()
    oracle = make_column_transformer((StandardScaler(), ["age", "income"]), (OneHotEncoder(), ["city"]))
    assert_allclose(TableEncoder().fit_transform(frame), oracle.fit_transform(frame), atol=1e-6)


def test_outputs_lead_back_to_the_tables_own_units():
    frame, encoder = people(), TableEncoder(encoding="reference")
    X = encoder.fit_transform(frame)
    assert encoder.get_feature_names_out().tolist() == [
        *[
            "age",
            "age is missing",
            "income",
            "city=Lima",
            "city=Pune",
            "city is missing",
            "joined",
            "member=true",
        ]
    ]
    for values, output in zip(X.T, encoder.outputs_, strict=True):
        source = frame[output.source]
        expected = {
            "number": lambda source=source: source.fill_null(source.mean()),
            "date": source.to_physical,
            "missing": source.is_null,
            "level": lambda source=source, output=output: source.cast(str).eq_missing(output.level),
        }[output.role]()
        assert_allclose(values * output.scale + output.centre, expected.cast(float), atol=1e-12)


def test_codes_leave_gaps_as_nan():
    encoder = TableEncoder(encoding="codes", scale=False).fit(people().select("age", "city"))
    X = encoder.transform(pl.DataFrame({"age": [30, None, 1], "city": ["PUNE", "Rome", None]}))
    assert_array_equal(X, [[30, 2], [np.nan, np.nan], [1, np.nan]])


@pytest.mark.parametrize("encoding", ["one-hot", "reference"])
def test_every_kind_of_frame_and_output_agrees(encoding):
    frame, encoder = people(), TableEncoder(encoding=encoding)
    X = encoder.fit_transform(frame)
    pandas = frame.to_pandas()
    for other in [
        pandas,
        pandas.convert_dtypes(),
        pandas.astype({"city": "category"}),
        pandas.astype(object),
        frame.cast(pl.String),
        frame.to_arrow(),
    ]:
        assert_allclose(clone(encoder).fit_transform(other), X)
        assert_allclose(encoder.transform(other), X)
    sparse = encoder.set_params(sparse_output=True).fit_transform(frame)
    sparse.check_format()
    assert_array_equal(sparse.toarray(), X)


def test_arrays_and_frames_as_output():
    encoder = TableEncoder().set_output(transform="pandas")
    X = encoder.fit_transform(np.array([[1, "a"], [3, "b"]], object))
    pd.testing.assert_frame_equal(
        X, pd.DataFrame({"x0": [-1.0, 1], "x1=a": [1.0, 0], "x1=b": [0.0, 1]}), check_column_type=False
    )


def test_columns_match_by_name_and_surprises_are_counted():
    encoder = TableEncoder().fit(people().select("income", "city"))
    X, surprises = encoder.encode(
        pl.DataFrame({"extra": [1, 2, 3], " CITY": ["oslo ", "Rome", "Rome"], "Income": [None] * 3})
    )
    assert_array_equal(X, [[0, 0, 1, 0, 0], [0] * 5, [0] * 5])
    assert surprises == {("city", "unseen"): 2, ("income", "missing"): 3}
    with pytest.raises(ValueError, match="no column 'income'"):
        encoder.transform(people().drop("income"))
    with pytest.raises(NotFittedError):
        TableEncoder().transform(people())


def test_numbered_categories_match_however_they_are_stored():
    encoder = TableEncoder(categorical=["zone"]).fit(pl.DataFrame({"zone": [1, 2]}))
    for zones in ([2.0, 1.0], ["2", "1.0"]):
        assert_array_equal(encoder.transform(pl.DataFrame({"zone": zones})), [[0, 1], [1, 0]])


def test_what_is_left_out_and_how_to_keep_it():
    rng = np.random.default_rng(0)
    frame = people().with_columns(
        record=rng.permutation(120) + 500,
        customerId=rng.choice(10**9, 120),
        salary=rng.choice(10**9, 120),
        paid=rng.choice(10**9, 120),
        store_id=rng.integers(5, size=120),
        name=pl.Series([f"person {n}" for n in range(120)]),
        blank=None,
        country=pl.lit("NO"),
    )
    expected = dict.fromkeys(["record", "customerId", "name"], "identifier") | {
        "blank": "empty",
        "country": "constant",
    }
    assert TableEncoder().fit(frame).left_out_ == expected
    insisting = TableEncoder(numeric=["record", "customerId"], categorical=["name"], drop=["AGE"])
    assert insisting.fit(frame).left_out_ == {"age": "dropped", "blank": "empty", "country": "constant"}
    with pytest.raises(ValueError, match="No column is left"):
        TableEncoder().fit(frame.select("name", "blank"))


def test_very_many_categories_take_bounded_memory():
    codes = np.random.default_rng(0).integers(20_000, size=200_000)
    X = TableEncoder().fit_transform(pl.DataFrame({"code": codes}).select("c" + pl.col("code").cast(str)))
    assert (X.shape, X.nnz) == ((200_000, 256), 200_000)


def test_a_whole_weight_is_a_repeated_row():
    frame = people().with_columns(city=pl.when(pl.int_range(120) == 0).then(pl.lit("Rome")).otherwise("city"))
    weights = np.arange(120) % 4
    weighted = TableEncoder().fit(frame, sample_weight=weights)
    repeated = TableEncoder().fit(frame[np.repeat(np.arange(120), weights)])
    assert_allclose(weighted.transform(frame), repeated.transform(frame), atol=1e-5)


def test_partitions_are_described_as_their_whole():
    frame = people().to_pandas().assign(code=np.repeat(["a", "B", "b ", "c"], [60, 40, 19, 1]))
    encoder = TableEncoder(max_categories=2, case="fold")
    whole = clone(encoder).fit(frame)
    encoder.fit(dd.from_pandas(frame, npartitions=3))
    assert_allclose(encoder.transform(frame), whole.transform(frame), atol=1e-5)
    with pytest.raises(ValueError, match="'B', 'b', which differ only in letter case"):
        TableEncoder().fit(dd.from_pandas(frame, chunksize=100))


def test_input_features_name_the_columns_of_an_array():
    encoder = TableEncoder().fit(np.array([[1, "a"], [3, "b"]], object))
    assert encoder.get_feature_names_out(["age", "city"]).tolist() == ["age", "city=a", "city=b"]
    with pytest.raises(ValueError, match="should have length equal"):
        encoder.get_feature_names_out(["age"])
    with pytest.raises(ValueError, match="not equal to feature_names_in_"):
        TableEncoder().fit(people().select("age", "city")).get_feature_names_out(["city", "age"])


def test_drift_compares_the_shares_of_trainings_bins():
    frame = people()
    encoder = TableEncoder().fit(frame)
    for drift in encoder.drift(frame):
        assert_allclose(drift.new, drift.training, atol=1e-5)
    age, _, city, *_ = encoder.drift(frame.with_columns(age=200, city=pl.lit("Rome")))
    assert (age.bins[age.new.argmax()][:4], city.bins[city.new.argmax()]) == ("over", "any other")
    assert_allclose(age.training[-1], frame["age"].is_null().mean(), atol=1e-5)
