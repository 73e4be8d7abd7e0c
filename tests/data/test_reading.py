import csv
import gzip
import io
import sys
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import ordstat
from ordstat.data.files import source
from ordstat.errors import DataError, DataWarning, LimitError
from tests.support import HERE

CLEAN = pd.DataFrame(
    {
        "pain": ["None", "Mild", "Severe", "Mild", "None", "Severe"],
        "dose": [0.5, 1.25, 2.75, -1.5, 0.125, np.nan],
        "income": [12500, 8300, 1045000, 1200, 950, 23000],
        "clinic": ["Zürich", "Bern", "Genève; Nord, 2", "Bern", "Zürich", "Bern"],
    }
)
RANKS = ["None", "Mild", "Severe"]


def text(sep=",", decimal=".", thousands="", frame=CLEAN, **options):
    marks = str.maketrans({",": thousands, ".": decimal})
    numbers = {
        "dose": frame.dose.map(lambda v: "" if np.isnan(v) else f"{v}".translate(marks))
    }
    numbers["income"] = frame.income.map(lambda v: f"{v:,}".translate(marks))
    return frame.assign(**numbers).to_csv(
        sep=sep, index=False, lineterminator="\n", **options
    )


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("survey.csv", content)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def reading(content, name="survey.csv", **options):
        (tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return ordstat.read(tmp_path / name, **options)

    return reading


FORMS = {
    "plain": text(),
    "tabs": text("\t"),
    "spaces": text(" ", quoting=csv.QUOTE_ALL),
    "German": text(";", ",", "."),
    "French": text(";", ",", "\u202f"),
    "Swiss": text(";", ".", "'"),
    "thousands commas": text(",", ".", ","),
    "quoted decimal commas": text(",", ","),
    "mark": text().encode("utf-8-sig"),
    "UTF-16": text("\t").encode("utf-16"),
    "UTF-16 without a mark": text().encode("utf-16-be"),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "title": "Pain survey, wave 2\n\n" + text(";", ","),
    "padded titles": "Pain survey;;;\nExported:;2026-01-05;;\n;;;\n" + text(";", ","),
    "a title with commas": "Pain survey, wave 2, May\n" + text(),
    "Excel's hint": "sep=;\n" + text(";"),
    "empty rows": text().replace("\n", "\n\n,,,\n"),
    "stray spaces": text("\t").replace("\t", " \t\u00a0"),
    "trailing separators": text().replace("\n", ",\n"),
    "gzip": gzip.compress(text().encode()),
    "zip": zipped(text()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one(form, read):
    assert_frame_equal(read(FORMS[form]), CLEAN)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (
            "y;x\n1;1.234\n2;2.500\n",
            'line 2.*decimal="."',
            {"decimal": ","},
            [1234, 2500],
        ),
        ("1,2\n3,4\n", "header=0", {"header": 0}, [2, 4]),
        (
            "y,x\nHow much?,How old?\n1,30\n2,40\n",
            r"skip=\[2\]",
            {"skip": [2]},
            [30, 40],
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    content, message, options, expected, read
):
    with pytest.raises(DataError, match=message):
        read(content)
    assert list(read(content, **options).iloc[:, 1]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("y,x\n", "no rows"),
        ("y,x\n1,2\n1,2,5\n3,4\n", "Line 3 has 3 fields"),
        ('y,x\n1,2\n1,"a\n3,4\n', "line 3 is never closed"),
        ('y,x\n1,"a\n2,"b"\n3,c\n', "line 2 is never closed"),
        ("%PDF-1.7", "not a table"),
        (gzip.compress(text().encode())[:-20], "cut short"),
    ],
)
def test_a_broken_file_gets_its_cause(content, message, read):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_stray_in_numbers_is_reported_and_never_a_factor(read):
    with pytest.warns(DataWarning, match='dose.*"n/a" on line 4, read as missing'):
        assert np.isnan(read("Title\n" + text().replace("1.25", "n/a")).dose[1])
    content = text().replace("1.25", "12 kg")
    with pytest.warns(DataWarning, match='dose.*"12 kg" on line 3'):
        table = read(content)
    with pytest.raises(DataError, match='dose mixes numbers with.*"12 kg"'):
        ordstat.fit("pain ~ dose", table, levels=RANKS)
    assert list(read(content, missing=["12 kg", 0.5]).dose.isna()) == [1, 1, 0, 0, 0, 1]
    assert read(content, text="dose").dose[1] == "12 kg"


def test_text_read_as_missing_is_reported(read):
    content = text().replace("Bern", "NA")
    with pytest.warns(DataWarning, match='clinic has "NA" in 3 rows'):
        assert read(content).clinic.isna().sum() == 3
    assert read(content, text="clinic").clinic[1] == "NA"
    assert read(content, missing="NA").clinic.isna().sum() == 3


@pytest.mark.parametrize(
    ("content", "message", "rows"),
    [
        (text() + "Total,3.125,1090950,\nSource: a survey\n", "Left out 2 lines", 6),
        (text() + text(), "column names again", 12),
        ('y,picks\n1,"1,2"\n2,3\n', "lists of answers", 2),
        ("y\tx\n1\t5\t\n2\t5\t\n", "one field more", 2),
        (text() + "Mild,2", "Line 8 has 2 fields", 7),
        ("y,x\n1,5%\n2,7%\n", "without the % sign", 2),
        ("y,x\n1,Москва\n".encode("cp1251"), "encoding=", 1),
    ],
)
def test_oddities_warn(content, message, rows, read):
    with pytest.warns(DataWarning, match=message):
        assert len(read(content)) == rows


def test_row_names_are_not_a_column(read):
    assert_frame_equal(read(CLEAN.to_csv()), CLEAN, check_index_type=False)
    assert list(read('"y" "x"\n"1" 1 0.5\n"2" 2 NA\n').columns) == ["y", "x"]


def test_long_codes_keep_their_digits(read):
    assert list(read("id,y\n90071992547409931,1\n90071992547409932,2\n").id) == [
        "90071992547409931",
        "90071992547409932",
    ]


def test_size_limit_before_and_after_unpacking(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
    for content in (b"1\n" * 501, gzip.compress(b"1\n" * 501)):
        with pytest.raises(LimitError, match="limit"):
            read(content)


def test_a_missing_file_suggests_its_neighbour(read, tmp_path):
    read(text())
    with pytest.raises(DataError, match='mean "survey.csv"'):
        ordstat.read(tmp_path / "survy.csv")


def test_a_missing_extra_names_its_install_command(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ordstat.OrdstatError, match=r'pip install "ordstat\[stats\]"'):
        read(b"$FL2", "survey.sav")


def test_excel(tmp_path):
    path = tmp_path / "survey.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.Series(["Collected in May", "by post"]).to_excel(
            book, sheet_name="Notes", index=False
        )
        CLEAN.to_excel(book, sheet_name="Wave 1", index=False, startrow=2, startcol=1)
        book.sheets["Wave 1"]["A1"] = "Pain survey"
    assert_frame_equal(ordstat.read(path), CLEAN)
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN[:2].to_excel(book, sheet_name="Wave 2", index=False)
    with pytest.raises(DataError, match='sheet="Wave 1"'):
        ordstat.read(path)
    assert (
        len(ordstat.read(path, sheet="Wave 2")) == len(ordstat.read(path, sheet=3)) == 2
    )


def test_parquet(tmp_path):
    ranked = CLEAN.assign(pain=pd.Categorical(CLEAN.pain, RANKS, ordered=True))
    ranked.to_parquet(tmp_path / "survey.parquet")
    assert_frame_equal(ordstat.read(tmp_path / "survey.parquet"), ranked)


@pytest.mark.parametrize(
    "name", ["survey.sav", "survey.dta", "survey.rds", "survey.rda", "labelled.rds"]
)
def test_labels_and_levels_give_the_order_of_ranks(name):
    """The files are written by R: see files/make_files.R. Their last row is a refusal."""
    table = ordstat.read(HERE / "data" / "files" / name)
    assert table.pain.cat.ordered
    assert list(table.pain.cat.categories) == RANKS
    assert pd.isna(table.pain[6])
    assert_frame_equal(table[:6].astype(CLEAN.dtypes), CLEAN)


def test_sas():
    table = ordstat.read(HERE / "data" / "files" / "survey.xpt")
    assert_frame_equal(
        table[["dose", "income"]][:6], CLEAN[["dose", "income"]], check_dtype=False
    )


def test_an_alphabetical_factor_gives_no_order():
    assert not ordstat.read(HERE / "data" / "files" / "survey.rds").clinic.cat.ordered


def test_partly_labelled_codes_stay_numbers(tmp_path):
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(
        pd.DataFrame({"age": [30, 99]}),
        path,
        variable_value_labels={"age": {99: "refused"}},
    )
    with pytest.warns(DataWarning, match='99 = "refused"'):
        assert list(ordstat.read(path).age) == [30, 99]
    assert list(ordstat.read(path, missing="refused").age.isna()) == [False, True]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("sat,,sex\nAgree,a,F\nNeutral,b,M\nAgree,c,M", ["sat", "V2", "sex"]),
        ("sat,age,\n1,30,a\n2,40,b\n3,50,c", ["sat", "age", "V3"]),
        ('"","x"\n"1",5\n"2",6\n"3",7', ["x"]),
        (
            "# of children,sat\nnone,Agree\none,Neutral\ntwo,Agree",
            ["# of children", "sat"],
        ),
        ("Pain level\nVery low\nVery high\nVery low", ["Pain level"]),
        ("id,x,g\nP 1,1,a\nP 2,2,b\nP 3,,", ["id", "x", "g"]),
    ],
)
def test_no_row_is_taken_for_a_header_or_a_note(content, names, read):
    table = read(content)
    assert (list(table.columns), len(table)) == (names, 3)


def test_scales_and_identifiers_stay_text(read):
    table = read("id,children,rating\n001,0,1 - Poor\n002,1,2\n003,3+,3\n")
    assert table.to_numpy().tolist()[::2] == [
        ["001", "0", "1 - Poor"],
        ["003", "3+", "3"],
    ]


@pytest.mark.filterwarnings("ignore:.*lists of answers")
def test_quoted_commas_do_not_turn_points_into_thousands(read):
    assert list(read('picks,bmi\n"1,2",22.125\n3,24.375\n').bmi) == [22.125, 24.375]


def test_an_unchosen_rank_keeps_its_place(tmp_path):
    labels = {"y": {1: "Poor", 2: "Refused", 3: "Fair", 4: "Good"}}
    pyreadstat.write_sav(
        pd.DataFrame({"y": [1, 4]}),
        tmp_path / "s.sav",
        variable_value_labels=labels,
        missing_ranges={"y": [2]},
    )
    assert list(ordstat.read(tmp_path / "s.sav").y.cat.categories) == [
        "Poor",
        "Fair",
        "Good",
    ]


def test_a_relevelled_factor_gives_no_order_and_a_matrix_is_a_column():
    table = ordstat.read(HERE / "data" / "files" / "derived.rds")
    assert not table.view.cat.ordered
    assert list(table.z) == [-1, 0, 1]
