"""What a column is taken for, and which of its spellings are one category."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from separatrix import TableEncoder, read_table


@pytest.fixture
def read(tmp_path):
    def read(cells, target=None, **options):
        (tmp_path / "t.csv").write_text("n,x\n" + "".join(f"{n}.5,{cell}\n" for n, cell in enumerate(cells)), "utf-8")
        return read_table(tmp_path / "t.csv", target, **options)["x"].to_list()

    return read


def column_of(cells, name="x", **parameters):
    frame = pd.DataFrame({name: cells, "other": np.linspace(0, 1, len(cells))})
    encoder = TableEncoder(**parameters).fit(frame)
    return encoder.left_out_.get(name) or encoder.columns_[0]


@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical(["RR", "Rr", "rr"] * 9),
        pd.Categorical(["NA", "null", "1", "1.0", "a ", "a"] * 3),
        [2**60, 2**60 + 1, 2**60 + 2] * 9,
        pd.array([2**60, 2**60 + 1, None] * 9, "Int64"),
        [Decimal(10**20), Decimal(10**20 + 1)] * 9,
        ["NA", "Europe", "null", None] * 9,
        ["b", "B", None] * 9,
        ["0215", "215", "0480"] * 9,
    ],
    ids=lambda cells: str(cells[1]),
)
def test_typed_values_and_codes_are_exact(cells):
    X = TableEncoder().fit_transform(pd.DataFrame({"x": cells}))
    assert_array_equal(X.sum(axis=1), 1)
    assert X.shape[1] == pd.Series(cells).nunique(dropna=False)


def test_categorical_keeps_cells_as_written(read):
    cells = ["1.0", "1", "01", "1.10", "1.1", "b", "B"] * 4
    assert read(cells, categorical=["x"]) == cells
    assert read(["1", "2", "NA"], categorical=["x"]) == ["1", "2", None]


def test_stray_spellings_join_the_common_one_and_are_noted(read, caplog):
    assert set(read(["oat", "rye"] * 20 + ["oat.", "ｏａｔ", "RYE ", "Oat", "Oat", "Oat"], "x")) == {"oat", "rye"}
    assert caplog.messages == [
        "In column 'x', read 'Oat' as 'oat', 'RYE' as 'rye', 'oat.' as 'oat', 'ｏａｔ' as 'oat'."
    ]
    assert set(read(["A"] * 30 + ["A+", "A-"], "x")) == {"A", "A+", "A-"}
    assert set(read(["no", "No", "yes", "YES"] * 9 + ["no", "yes"], "x")) == {"no", "yes"}


@pytest.mark.parametrize("codes", [["b", "B"], ["TT", "Tt", "tt"], ["AaBb", "AABB"]])
def test_common_codes_that_differ_by_case_are_asked_about(read, codes):
    with pytest.raises(ValueError, match=r"differ only in letter case.*--case keep"):
        read(codes * 9, "x")
    assert read(codes * 9, "x", case="keep") == read(codes * 9, case="keep") == codes * 9
    assert len(set(read(codes * 9, case="fold"))) == 1


def test_na_is_asked_about_where_it_may_be_a_class(read):
    regions = ["NA", "EU", "APAC"] * 9
    with pytest.raises(ValueError, match=r"'NA' in 9 rows.*--missing"):
        read(regions, "x")
    assert read(regions, "x", missing=[]) == read(regions) == regions
    assert read(regions, "x", missing=["NA"])[:2] == [None, "EU"]
    assert read(["NA", "TRUE", "FALSE"] * 9, "x")[0] is None


def test_spellings_of_missing_can_be_named(read):
    assert read(["1.5", "-999", "-999.0", "refused", "NA"], missing=["-999", "refused"]) == [1.5, *[None] * 4]
    assert column_of([1.0, 2, -999], missing=[-999]).fill == 1.5


def test_many_unlike_cells_are_text_and_few_are_slips(read):
    tickets = [f"{'PC ' * (row % 10 < 3)}{17000 + row}" for row in range(60)]
    assert read(tickets) == tickets
    assert read(["0", "1", "2", "3+"] * 9)[:4] == ["0", "1", "2", "3+"]
    with pytest.raises(ValueError, match="holds 'refused', which is not a number"):
        read([*range(50), *["refused"] * 20])


def test_a_percentage_that_lost_its_sign_is_a_slip(read):
    with pytest.raises(ValueError, match="holds '45', which is not a percentage"):
        read(["10%", "20%", "45"])


def test_a_column_named_as_an_identifier_is_never_a_number():
    assert column_of(np.arange(90) % 30, "person_id") == column_of(np.arange(90.0) % 45, "userid") == "identifier"
    assert column_of(np.arange(90) % 3, "store_id").levels == ("0", "1", "2")
    assert column_of(np.arange(90) % 30, "person_id", numeric=["person_id"]).kind == "number"
    assert column_of(np.linspace(99, 101, 90), "index").kind == "number"


@pytest.mark.parametrize(
    ("trained", "new", "places"),
    [
        ([False, True], [1, 0], [1, 0]),
        ([False, True], ["Yes", "0.0"], [1, 0]),
        (["no", "yes"], [True, False], [1, 0]),
        (["0215", "0480"], [480, 215], [1, 0]),
        (pd.Categorical(["Tt", "tt", "X"]), ["tt ", "x.", "TT"], [1, 2, np.nan]),
    ],
)
def test_a_new_spelling_folds_onto_the_only_level_that_it_matches(trained, new, places):
    encoder = TableEncoder(encoding="codes").fit(pd.DataFrame({"x": trained}))
    assert_array_equal(encoder.transform(pd.DataFrame({"x": new})).ravel(), places)


def test_true_and_false_stand_for_a_column_of_ones_and_zeros():
    encoder = TableEncoder(scale=False).fit(pl.DataFrame({"x": [0, 1]}))
    assert_array_equal(encoder.transform(pl.DataFrame({"x": ["TRUE", "no"]})), [[1], [0]])


def test_rare_levels_are_pooled():
    column = column_of(["a"] * 9 + ["b"] * 5 + ["c"] * 4 + ["d"], min_frequency=5)
    assert [output.name for output in column.outputs()] == ["x=a", "x=b", "x is rare"]


def test_a_full_stop_makes_no_class_however_common(read):
    assert set(read([">50K", "<=50K"] * 10 + [">50K.", "<=50K."] * 5, "x")) == {">50K", "<=50K"}
    assert set(read(["a", "a'"] * 10, "x")) == {"a", "a'"}


def test_sodium_is_not_missing(read):
    assert set(read(["Na", "K", "Cl"] * 9)) == {"Na", "K", "Cl"}
    with pytest.raises(ValueError, match="'Na' in 9 rows, which could be a class"):
        read(["Na", "K", "Cl"] * 9, "x")


@pytest.mark.parametrize("name", ["rownames", "Unnamed: 0.1", "__index_level_0__", "Subject", "USUBJID", "Kunden-Nr"])
def test_other_names_of_identifiers(name):
    assert column_of(np.arange(90) // 3 * 7, name) == "identifier"


def test_a_subject_that_is_a_topic_is_a_category():
    assert len(column_of([first + second for first in "abcde" for second in "uvwxyz"] * 3, "subject").levels) == 30
