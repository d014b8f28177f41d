import csv
import os
import stat
import zipfile
from decimal import Decimal

import polars as pl
import pytest

from separatrix import read_table
from separatrix._tables.atomic import check_destination, replacing
from separatrix._tables.writers import write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1"]
PLAIN = ["-1", "+", "-1,5", "<=50K", "a=b", "{=A1}", "https://example.com"]


@pytest.mark.parametrize("ending", ["csv", "CSV.gz", "tsv", "parquet", "xlsx"])
def test_batches_come_back_in_order(tmp_path, ending):
    frame = pl.DataFrame({"name": [f"né, {n}" for n in range(24)], "p": [n / 8 for n in range(24)]})
    write_table([frame[:0], *frame.iter_slices(2)], tmp_path / f"out.{ending}")
    assert read_table(tmp_path / f"out.{ending}").equals(frame)


def test_csv_holds_no_formula(tmp_path):
    write_table([pl.DataFrame({"=name": FORMULAS + PLAIN})], tmp_path / "out.csv")
    cells = [cell for (cell,) in csv.reader((tmp_path / "out.csv").read_text().splitlines())]
    assert cells == ["'=name", *("'" + formula for formula in FORMULAS), *PLAIN]


def test_workbook_holds_no_formula_link_or_rounded_identifier(tmp_path):
    write_table([pl.DataFrame({"=name": FORMULAS + PLAIN}).with_columns(id=2**60 + 1)], tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet
    assert "hyperlink" not in sheet
    assert "<t>=1+1</t>" in sheet
    assert f"<t>{2**60 + 1}</t>" in sheet


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, ending):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    path = tmp_path / f"out.{ending}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(batches(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_links_and_permissions_are_respected(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    with replacing(link) as file:
        file.write(b"new")
    assert (real.read_text(), link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == ("new", True, 0o600)
    with pytest.raises(ValueError, match="is an input"):
        check_destination(link, ["sample:iris", real])


def test_a_workbook_keeps_every_digit_of_a_decimal(tmp_path):
    values = [Decimal("12345678901234567890.00"), Decimal("1234567890123456.78"), Decimal("2.50")]
    write_table([pl.DataFrame({"id": values})], tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert all(f"<t>{value}</t>" in sheet for value in values[:2])
    assert "<v>2.5" in sheet


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet", "xlsx"])
def test_a_full_disk_is_a_system_error_that_names_the_file(tmp_path, ending):
    (path := tmp_path / f"out.{ending}").symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"No space left.*out.{ending}"):
        write_table([pl.DataFrame({"a": range(5_000)})], path)


@pytest.mark.skipif(not os.path.exists("/dev/fd"), reason="needs names for open files")
def test_an_open_file_such_as_standard_output_is_appended_to(tmp_path):
    (path := tmp_path / "all.csv").write_text("earlier\n")
    with path.open("a") as appending:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{appending.fileno()}")
        write_table([pl.DataFrame({"a": [1]})], tmp_path / "stdout")
    assert path.read_text() == "earlier\na\n1\n"
