"""No row, file or class is lost, padded or merged in silence, however a table was saved."""

import bz2
import csv
import io
import lzma
import re
import zipfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from separatrix import TableEncoder, read_table
from separatrix._tables import delimited

NAMES = ["width", "count", "kind"]
ROWS = [[round(0.37 * row + 0.01, 2), row * 7 % 11, ["oat", "rye", "spelt"][row % 3]] for row in range(30)]
EXPECTED = pl.DataFrame(ROWS, NAMES, orient="row")


def lines(rows, layout="{},{},{}"):
    return "".join(layout.format(*row) + "\n" for row in rows)


def zipped(**files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


HEADER, BODY = lines([NAMES]), lines(ROWS)
CLEAN = HEADER + BODY
ARFF = "% Grain\n@RELATION grain\n@attribute 'width' real\n@attribute count integer\n@attribute kind {oat,rye,spelt}\n"


@pytest.fixture
def read(tmp_path):
    def read(content, target="kind", **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", target, **options)

    return read


FORMS = {
    "lined up": lines([NAMES, *ROWS], "{:>8} {:>6}   {:<9}"),
    "doubled tabs": lines([NAMES, *ROWS], "{}\t{}\t{}").replace("\trye", "\t\trye"),
    "spaces and a tab": lines([NAMES, *ROWS], '{}   {}\t"{}"'),
    "NumPy's header": "# " + lines([NAMES, *ROWS], "{} {} {}"),
    "a count of rows": lines([NAMES, *ROWS], "{:<8} {:<6} {}") + "\n(30 rows)\n",
    "one space": lines([NAMES, *ROWS], '{} {} "{}"'),
    "single quotes": lines([NAMES, *ROWS], "'{}','{}','{}'"),
    "Markdown": "```\n" + lines([NAMES, ["---", ":---:", "---"], *ROWS], "| {} | {} | {} |") + "```\n",
    "psql": lines([NAMES], " {} | {} | {}") + "------+-------+-----\n" + lines(ROWS, " {} | {} | {}") + "(30 rows)\n",
    "the target as a title": "Kind\n\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```",
    "comments": "# Made on Monday\n" + HEADER + lines(ROWS[:9]) + "# Second day\n" + lines(ROWS[9:]),
    "units": HEADER + "cm,,\n" + BODY,
    "survey": HEADER + 'How wide?,How many?,Which?\n"{""ImportId"":""1""}",q2,q3\n' + BODY,
    "joined files": HEADER + lines(ROWS[:9]) + HEADER + lines(ROWS[9:]),
    "separators after the header": HEADER.replace("\n", ",,\n") + BODY,
    "separators after the rows": HEADER + BODY.replace("\n", ",\n"),
    "end of file mark": CLEAN + "\x1a",
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(**{"data/t.csv": CLEAN, "__MACOSX/._t.csv": "?"}),
    "ARFF": ARFF + "@data\n% One, two, three\n" + lines(ROWS, "{}, {}, '{}'"),
    "R": HEADER + lines([[row + 1, *cells] for row, cells in enumerate(ROWS)], '"{}",{},{},"{}"'),
    "R with spaces": lines([NAMES], "{} {} {}") + lines([[n, *cells] for n, cells in enumerate(ROWS)], "r{} {} {} {}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file(read, form):
    table = read(FORMS[form], None if form.startswith("R") else "kind").select(NAMES)
    assert_frame_equal(table.cast(EXPECTED.schema), EXPECTED)


@pytest.mark.parametrize(
    ("content", "target", "message"),
    [
        (BODY, None, "Row 1 looks like data.*--no-header"),
        (BODY, "3", "Row 1 looks like data"),
        ("?,NA,oat\n" + BODY, "oat", "Row 1 looks like data"),
        (BODY, "oat", "Row 1 looks like data"),
        ("1.5,2.5\n0.1,4\n", None, "Row 1 looks like data"),
        ("ham\tSee you\nspam\tYou won\n", "1", "no column '1'.*--no-header"),
        (HEADER + lines(ROWS[:9]) + "4.5,oat\n" + lines(ROWS[9:]), "kind", "Row 11 has 2 cells, but the header has 3"),
        (CLEAN + "4.5", "kind", "Row 32 has 1 cell,"),
        (zipped(a="1", b="2"), None, "holds 'a', 'b', not one table"),
        (bz2.compress(CLEAN.encode())[:-9] + b"?" * 9, None, "damaged"),
        (ARFF + "@data\n{0 1, 2 oat}\n", None, "sparse ARFF"),
        ("1,3 1:0.5\n2 2:1\n", None, "several labels"),
        ("1 0:1 1:4 2:6 3:1\n2 0:2 1:6 2:9 3:0\n1 0:3 1:1 2:0 3:1\n", None, "precomputed kernel"),
        ('[{"a": 1}]', None, "This is JSON"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_what_cannot_be_read_is_named(read, content, target, message):
    with pytest.raises(ValueError, match=message):
        read(content, target)


def test_a_table_with_no_header_and_headers_that_look_like_data(read):
    assert read(BODY, "3", header=False).to_dict(as_series=False) == {
        str(j + 1): EXPECTED[:, j].to_list() for j in range(3)
    }
    assert read("0,1,kind\n" + BODY).columns == ["0", "1", "kind"]
    assert read("2019,2020\n5,6\n7,8\n", None).columns == ["2019", "2020"]
    assert read("410.5,415.5\n5,6\n7,8\n", None, header=True).height == 2


def test_a_survey_of_categories_alone_loses_its_questions(read):
    answers = "".join(f"{'AB'[row % 2]},{kind}\n" for row, (_, _, kind) in enumerate(ROWS))
    assert read("q1,kind\nI like to eat it,Grain\n" + answers).height == 30


def test_skipped_rows_and_encodings_are_noted(read, caplog):
    read(("Зерно\n" + HEADER + "см,штук,\n" + BODY.replace("oat", "овёс")).encode("cp1251"))
    assert [re.split("[,.]", message)[0] for message in caplog.messages] == [
        "Read the text as cp1251",
        "Skipped 1 row above the header",
        "Skipped 1 row of units or questions below the header",
    ]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["да", "нет"]),
        ("cp1251", ["МОСКВА", "Тверь"]),
        ("gb18030", ["是", "否"]),
        ("cp1252", ["größe", "übel"]),
        ("cp1252", ["café", "it’s"]),
        ("cp1252", ["£ cash", "°C"]),
        ("cp1252", ["MÜNCHEN", "Århus"]),
    ],
)
def test_a_few_words_among_digits_show_the_encoding(read, encoding, words):
    content = HEADER + lines([*row[:2], words[number % 2]] for number, row in enumerate(ROWS))
    assert read(content.encode(encoding))["kind"][:2].to_list() == words


@pytest.mark.parametrize("block", [40, 10_000])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotes_swallow_no_rows(read, monkeypatch, separator, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    monkeypatch.setattr(delimited, "ROWS_ABOVE_HEADER", 1)
    remarks = [f"fine {row}" for row in range(30)]
    remarks[3], remarks[20], remarks[22] = '"late again', 'a pipe of 5"', '"quoted" and more'
    remarks[-1] = '"last' if separator == "\t" else "last"
    rows = [[*NAMES, "remark"], *([*row, remark] for row, remark in zip(ROWS, remarks, strict=True))]
    assert read(lines(rows, separator.join(["{}"] * 4)))["remark"].to_list() == remarks


@pytest.mark.parametrize("dialect", [{"delimiter": "\t"}, {"doublequote": False, "escapechar": "\\", "quoting": 1}])
def test_proper_quotes_still_hold_separators_and_line_ends(read, dialect):
    cells = ["a\tb", 'say "hi", then', "one\ntwo\tor\tthree", "plain"] * 5
    content = io.StringIO()
    csv.writer(content, **dialect).writerows([["n", "kind"], *enumerate(cells)])
    assert read(content.getvalue())["kind"].to_list() == [" ".join(cell.split()) for cell in cells]


def test_names_with_spaces_in_lined_up_columns_and_in_a_single_column(read):
    assert read("home town   kind\nNew York    oat\nOslo        rye\n").rows() == [("New York", "oat"), ("Oslo", "rye")]
    assert read("name\nAda King\nAlan Turing\n", None)["name"].to_list() == ["Ada King", "Alan Turing"]
    assert read("kind\nwell, no\nyes; twice\n")["kind"].to_list() == ["well, no", "yes; twice"]
    assert read(ARFF + "@data\n?,?,?\n\n1,2,oat\n").height == 2
    assert read('x\n1\n""\n\n2\n', None)["x"].to_list() == [1, None, 2]


def test_every_table_of_a_folder_is_read(tmp_path, caplog):
    (tmp_path / "1.csv").write_text(HEADER + lines(ROWS[:9]))
    (tmp_path / "2.dat").write_text((HEADER + lines(ROWS[9:])).replace(",", ";").replace(".", ","))
    (tmp_path / "README.md").write_text("Grain")
    assert_frame_equal(read_table(tmp_path, "kind"), EXPECTED)
    assert "README.md" in caplog.text


@pytest.mark.parametrize("name", [None, "label"])
def test_pandas_index_is_no_column(tmp_path, name):
    EXPECTED.to_pandas().set_axis(pd.Index(np.arange(30) ** 2, name=name)).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").columns == NAMES


def test_parquet_types_that_polars_stumbles_on(tmp_path):
    frame = pd.DataFrame({"seen": pd.to_datetime(["2024-03-01T10:00+05:30", "2024-03-02T05:30+05:30"])})
    stored = pa.Table.from_pandas(frame.assign(month=pd.PeriodIndex(["2023-12", "2024-02"], freq="M")))
    pq.write_table(stored.append_column("extra", pa.array(['{"a": 1}', "2"], pa.json_())), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.row(0) == (datetime(2024, 3, 1, 4, 30, tzinfo=UTC), datetime(2023, 12, 1), '{"a": 1}')
    assert TableEncoder().fit_transform(table).shape == (2, 4)
    assert (
        TableEncoder().fit_transform(stored).shape == TableEncoder().fit_transform(stored.to_pandas()).shape == (2, 2)
    )


def test_a_workbook_that_declares_no_extent_is_measured(read):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, NAMES)
        sheet.write("XFD2", 1)
        sheet.write("A1000000", 1)
    with zipfile.ZipFile(content) as archive:
        parts = {name: re.sub(rb"<dimension[^>]*>", b"", archive.read(name)) for name in archive.namelist()}
    with pytest.raises(ValueError, match="reaches to cell XFD1000000"):
        read(zipped(**parts))


@pytest.mark.parametrize("layout", ["£{}", "{} €", "\xa0{}\xa0€"])
def test_a_western_file_whose_only_foreign_bytes_are_signs(read, layout):
    content = lines([NAMES], "{};{};{}") + lines(ROWS, layout + ";{};{}")
    assert_frame_equal(read(content.encode("cp1252")), EXPECTED)


def test_a_column_of_lists_does_not_lend_its_separator(read):
    assert read("tags,kind\n" + "a;b;c,oat\na;d;e,rye\n" * 15)["tags"][:2].to_list() == ["a;b;c", "a;d;e"]


def test_a_first_message_is_no_header(read):
    messages = [[["ham", "spam"][row % 2], f"call me about thing {row}"] for row in range(30)]
    with pytest.raises(ValueError, match="--no-header"):
        read(lines(messages, "{}\t{}"), "ham")
    assert len(read(lines([["spam", "message"], *messages], "{}\t{}"), "spam")) == 30


@pytest.mark.parametrize(
    ("second_row", "n_rows"), [("Favourite colour,Shop size,Grain bought", 30), ("tan,m,teff", 31)]
)
def test_captions_are_skipped_and_rare_categories_are_not(read, second_row, n_rows):
    assert len(read(f"colour,size,kind\n{second_row}\n" + "red,s,oat\nblue,xl,spelt\n" * 15)) == n_rows


def test_categories_that_pandas_stored_as_numbers(read):
    frame = pd.DataFrame({"zone": [1, 2, 7] * 9, "kind": [0, 1, 1] * 9}).astype("category")
    table = read(frame.to_parquet())
    assert TableEncoder().fit(table.drop("kind")).columns_[0].levels == ("1", "2", "7")
    assert table["kind"].to_list() == [0, 1, 1] * 9
