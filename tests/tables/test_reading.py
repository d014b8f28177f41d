"""A file as people save it reads the same as a clean one, or gets a message that names the cause."""

import csv
import gzip
import io
import unicodedata
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from separatrix import read_table
from separatrix._tables import delimited, sources

HEADER = ["age", "income", "city", "joined", "y"]
ROWS = [
    [34, 1234.5, "Zürich", date(2024, 1, 31), "yes"],
    [None, 980.25, "São Paulo", date(2023, 2, 1), "no"],
    [51, -20000.125, "Portland, OR", date(2022, 12, 5), "no"],
    [29, 1e-12, "Zürich", None, "yes"],
    [40, 7.0, None, date(2021, 7, 4), "no"],
]
EXPECTED = pl.DataFrame(ROWS, HEADER, orient="row").cast({"joined": pl.Datetime("us")})


def written(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([HEADER, *rows])
    return text.getvalue()


CLEAN = written()


@pytest.fixture
def read(tmp_path):
    def read(content, target="y", **options):
        path = tmp_path / "table [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, target, **options)

    return read


@pytest.fixture
def column(read):
    def column(cells, separator=",", **options):
        lines = [f'"{cell}"{separator}{"ab"[row % 2]}\n' for row, cell in enumerate(cells)]
        return read(f"x{separator}y\n" + "".join(lines), **options)["x"].to_list()

    return column


VARIANTS = {
    "clean": CLEAN,
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "decimal commas": written(delimiter=";").replace(".", ","),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Customers, by year\n\nTarget,y\n" + CLEAN,
    "sep line": "sep=;\n" + written(delimiter=";"),
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,,\n  \n"),
    "spaces": CLEAN.replace(",", ", ").replace(",  OR", ", OR").replace("\n", " \n"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "missing spelt out": CLEAN.replace("\n,", "\nn/a,").replace(",,yes", ",-,yes").replace("7.0,,", "7.0,NULL,"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]},
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("in_blocks", [False, True])
def test_variant_reads_as_the_clean_file(read, monkeypatch, variant, in_blocks):
    if in_blocks:  # Rows past the first few take another way through the parser.
        monkeypatch.setattr(delimited, "ROWS_ABOVE_HEADER", 7 if variant == "title" else 2)
    assert_frame_equal(read(VARIANTS[variant]), EXPECTED, check_exact=True)


@pytest.mark.parametrize("seed", range(8))
def test_cells_survive_any_block_boundary(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(delimited, "BLOCK", int(rng.integers(20, 200)))
    monkeypatch.setattr(delimited, "ROWS_ABOVE_HEADER", 3)
    pieces = ["a", "é", ",", '"', "\n", "b c"]
    rows = [
        ["".join(rng.choice(pieces, rng.integers(3), p=[0.6, 0.1, 0.1, 0.05, 0.05, 0.1])) + "z" for _ in HEADER]
        for _ in range(80)
    ]
    (tmp_path / "t.csv").write_text(written(rows), "utf-8")
    table = sources.read_whole(tmp_path / "t.csv", ["y"], sources.ReadOptions(separator=","))
    assert table.cells.rows() == list(map(tuple, rows))
    assert table.rows.tolist() == list(range(2, 82))


def test_a_quote_inside_a_cell_is_text(read):
    assert read("x,y\n" + 'pipe 5",a\nrod,b\n' * 200)["x"].to_list() == ['pipe 5"', "rod"] * 200


def test_encoding_is_found_when_the_first_accent_comes_late(read):
    assert read(("x,y\n" + "plain,a\n" * 40_000 + "5 € café,b\n").encode("cp1252"))["x"][-1] == "5 € café"


def test_another_encoding_can_be_named(read):
    assert read("x,y\nМосква,a\n".encode("cp1251"), encoding="cp1251")["x"][0] == "Москва"


def test_letter_case_gives_way_to_the_commonest_spelling(read):
    table = read("x, Y \nStraße,Yes\nSTRASSE ,yes\nStraße, yes\nb,NO\n")
    assert table.to_dict(as_series=False) == {"x": ["Straße"] * 3 + ["b"], "y": ["yes"] * 3 + ["NO"]}


def test_labels_that_only_look_missing_are_kept(read):
    assert read("x,y\n1,none\n2,-\n3,+\n4,NA\n")["y"].to_list() == ["none", "-", "+", None]


def test_a_value_that_equals_the_target_is_not_the_header(read):
    assert read("Mail\n,words,spam\n0,5,spam\n1,7,ham\n2,9,spam\n", "spam").shape == (3, 3)
    with pytest.raises(ValueError, match=r"no column 'yes'\. The columns are 'age'"):
        read(CLEAN, "yes")


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["1,234.5", "12", "1,000,000", "1,00,000"], ",", [1234.5, 12, 1e6, 1e5]),
        (["1,234", "950"], ",", [1234, 950]),
        (["1.234", "0.5"], ";", [1.234, 0.5]),
        (["1.234,5", "1.234", "0,5"], ";", [1234.5, 1234, 0.5]),
        (["1\u00a0234,5", "1\u202f000"], ";", [1234.5, 1000]),
        (["1'234.5", "CHF 7"], ";", [1234.5, 7]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "£6"], ",", [1200.5, -3, -4, -5, 6]),
        (["12,5 €", "−3 €"], ";", [12.5, -3]),
        ([" $ 1,200.50 ", " $ -   ", " $ (5.00)"], ",", [1200.5, 0, -5]),
        (["1.234,50-", " -   € ", "7,00"], ";", [-1234.5, 0, 7]),
        (["$ -", "$ -", "$ 3"], ",", [0, 0, 3]),
        (["50%", "12.5 %", "0.25"], ",", [0.5, 0.125, 0.25]),
        (["1E3", "+.5", "１２"], ",", [1000, 0.5, 12]),
        (["1", "2", "NaN", "#DIV/0!", "?", "None", "--"], ",", [1, 2, None, None, None, None, None]),
    ],
)
def test_spellings_of_numbers(column, cells, separator, values):
    assert column(cells, separator) == values


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b;y\n1.234;0,5;u\n2.000;1,25;v\n")["a"].to_list() == [1234, 2000]
    assert read("a;b;y\n1.234;0.5;u\n2.000;1.25;v\n")["a"].to_list() == [1.234, 2]


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "1/31/24", "31.01.2024", "31. 1. 2024",
     "31 Jan 2024", "31-JAN-24", "January 31st, 2024", "Wed, 31 Jan 2024", "2024-01-31T00:00:00Z",
     "2024-01-31 01:30+01:30", "2024-01-30T19:00:00.000-0500", "1/31/2024 12:00 AM",
     "31st of January 2024", "January 31, 2024 at 12:00 AM"],
)  # fmt: skip
def test_spellings_of_dates(column, cell):
    assert column([cell, cell]) == [datetime(2024, 1, 31)] * 2


def test_times_of_day(column):
    assert column(["1/31/2024 1:05:30 PM", "2/1/2024 12:00 pm"]) == [
        datetime(2024, 1, 31, 13, 5, 30),
        datetime(2024, 2, 1, 12),
    ]


def test_versions_and_month_names_are_text(column):
    assert column(["1.2.10", "3.1.11"]) == ["1.2.10", "3.1.11"]
    assert column(["may", "june"]) == ["may", "june"]


@pytest.mark.parametrize(
    ("cells", "option", "choice", "first"),
    [
        (["1,234", "2,500"], "decimal", "comma", 1.234),
        (["1.234", "950"], "decimal", "comma", 1234),
        (["1.234", "950"], "decimal", "point", 1.234),
        (["01/02/2024", "03/04/2024"], "dates", "day-first", datetime(2024, 2, 1)),
        (["01/02/2024", "03/04/2024"], "dates", "month-first", datetime(2024, 1, 2)),
    ],
)
def test_ambiguity_names_the_column_and_the_option(column, cells, option, choice, first):
    with pytest.raises(ValueError, match=rf"'x' is ambiguous.*row 2.*--{option} {choice}"):
        column(cells, ";")
    assert column(cells, ";", **{option: choice})[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Title\n\nx,y\n1,a\n\n2,b\nabout 3,a\n",
            "Row 7 of column 'x' holds 'about 3', which is not a number",
        ),
        ("x,y\n" + "1,a\n\n" * 200 + "1O,b\n", "Row 402 of column 'x' holds '1O'"),
        ("x;y\n1,5;a\n2,5;b\n3.5;a\n", "Row 4 of column 'x' holds '3.5'"),
        ("x,y\n2024-01-01,a\n2024-01-02,a\n2024-02-30,b\n", "Row 4 .* not a date"),
        ("x,y\n1,a\n-inf,b\n", "Row 3 .* not a finite number"),
        ("x,y\n" + "1,a\n" * 200 + "1,5,b\n", "Row 202 has 3 cells, but the header has 2"),
        ("x,y\n" + "1,a\n" * 200 + '"2,b\n3,a\n', "Row 202 has an unmatched quote"),
        ("x,y\n" + "1,a\n" * 200 + "z" * 1_000_001 + ",a\n", "Row 202 .* too long a cell"),
        (",".join(f"c{n}" for n in range(100_001)), "100,001 columns, and the limit is 100,000"),
        ("x,x,y\n1,2,a\n", "names 'x' more than once"),
        ("", "empty"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged or cut short"),
        (b"PAR1\x15 and no more", "damaged or cut short"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        ("1 1:1 3:2\n0 2:x\n", "not valid svmlight"),
        ("1 1:1\n0 2:nan\n", "Row 2 holds NaN"),
        ("1 1:1 2000000000:1\n", "limit is 100,000,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_the_file_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=r"table \[1\]\.csv: .*" + message):
        read(content)


def test_categorical_overrides_numbers(column):
    assert column(["1", "2", "3+"], categorical=["X"]) == ["1", "2", "3+"]


def test_parquet_in_batches(tmp_path):
    frame = pl.DataFrame(np.arange(2500 * 1001.0).reshape(2500, -1))
    frame.write_parquet(tmp_path / "[wide].parquet")
    assert_frame_equal(read_table(tmp_path / "[wide].parquet"), frame)


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def test_workbook_with_notes_a_title_and_text_among_numbers(tmp_path):
    rows = [[], ["Customers"], [], HEADER, *ROWS[:2], [], *ROWS[2:], [1, "n/a", "Zürich", None, "no"]]
    path = workbook(tmp_path / "t.xlsx", {"Notes": [["Read me"]], "Data": rows})
    assert_frame_equal(read_table(path, "y").head(5), EXPECTED, check_exact=True)
    rows[-1][1] = "lots"
    with pytest.raises(ValueError, match="Row 11 of column 'income' holds 'lots'"):
        read_table(workbook(path, {"Data": rows}), "y")


def test_two_suitable_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "t.xlsx", {"2023": [HEADER, *ROWS], "2024": [HEADER, ROWS[0]]})
    with pytest.raises(ValueError, match=r"'2023', '2024'\. Say which with --sheet"):
        read_table(path, "y")
    assert read_table(path, "y", sheet="2024").height == 1


def test_a_stray_cell_in_a_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write("XFD1048576", "oops")
    with pytest.raises(ValueError, match="reaches to cell XFD1048576"):
        read_table(tmp_path / "t.xlsx")


def test_svmlight_stays_sparse_and_keeps_its_numbering(read):
    X, y, first_index = read("# two rows\n+1 1:0.5 3:2\r\n-1 2:1 # note\n")
    assert (X.format, X.toarray().tolist(), y.tolist(), first_index) == (
        "csr",
        [[0.5, 0, 2], [0, 1, 0]],
        [1, -1],
        1,
    )
    assert read("1 0:7 2:1\n").X.toarray().tolist() == [[7, 0, 1]]
    assert read("1 2:1\n", first_index=0).X.toarray().tolist() == [[0, 0, 1]]


def test_samples():
    assert read_table("sample:iris")["target"].value_counts()["count"].to_list() == [50] * 3
    with pytest.raises(ValueError, match="sample:wine"):
        read_table("sample:beer")


@pytest.mark.parametrize("layout", ["%B %d, %Y", "%d %B %Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y"])
def test_every_month_is_known_by_name(column, layout):
    days = [datetime(2024, month, 2 * month) for month in range(1, 13)]
    assert column([day.strftime(layout) for day in days]) == days


def test_short_years_and_whole_months(column):
    assert [day.year for day in column(["1/31/55", "1/31/99", "1/31/00", "1/31/49"])] == [1955, 1999, 2000, 2049]
    assert column(["January 2024", "Dec 2023", "2022-05"]) == [
        datetime(2024, 1, 1),
        datetime(2023, 12, 1),
        datetime(2022, 5, 1),
    ]


def test_totals_and_footnotes_are_not_rows(read):
    table = read("a,b,y\n1,2,u\n3,4,v\nTotal,6,\nSource: a survey\n")
    assert table.rows() == [(1, 2, "u"), (3, 4, "v")]
