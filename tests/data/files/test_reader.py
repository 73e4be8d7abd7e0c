import csv
import gzip
import io
import itertools
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.data.files import input_file
from ordstat.errors import DataError, DataWarning, LimitError, OptionError
from tests.support import HERE, assert_same_table, pasted, said

CASES = HERE / "cases" / "files"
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
    assert_same_table(read(FORMS[form]), CLEAN, missing=CLEAN.isna())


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
    assert_same_table(
        read(CLEAN.to_csv()), CLEAN, check_index_type=False, missing=CLEAN.isna()
    )
    assert list(read('"y" "x"\n"1" 1 0.5\n"2" 2 NA\n').columns) == ["y", "x"]


def test_long_codes_keep_their_digits(read):
    assert list(read("id,y\n90071992547409931,1\n90071992547409932,2\n").id) == [
        "90071992547409931",
        "90071992547409932",
    ]


def test_size_limit_before_and_after_unpacking(read, monkeypatch):
    monkeypatch.setattr(input_file, "MAX_BYTES", 1000)
    for content in (b"1\n" * 501, gzip.compress(b"1\n" * 501)):
        with pytest.raises(LimitError, match="limit"):
            read(content)


@pytest.mark.parametrize(
    "content",
    ["a," * 1001, "a,b\n" + "1,2\n" * 300 + "," * 500 + "\n"],
    ids=["columns", "cells"],
)
def test_a_very_wide_line_is_refused_before_it_is_parsed(content, read, monkeypatch):
    monkeypatch.setattr(input_file, "MAX_COLUMNS", 1000)
    monkeypatch.setattr(input_file, "MAX_CELLS", 10_000)
    with pytest.raises(LimitError, match="the limit is"):
        read(content)


@pytest.mark.parametrize("rows_before", [0, 30_000])
@pytest.mark.parametrize("word", ["Zürich", "€", "très"])
def test_unicode_is_silent_and_windows_text_shows_a_word(word, rows_before, read):
    content = "y,place\n" + "1,Bern\n" * rows_before + f"2,{word}\n"
    for encoding in ("utf-8", "utf-16", "utf-16-le"):
        assert read(content.encode(encoding)).place.iloc[-1] == word
    table, (message,) = said(lambda: read(content.encode("cp1252")))
    assert f'"{word}"' in message
    assert table.place.iloc[-1] == word
    again = read(content.encode("cp1252"), **pasted(message, "encoding"))
    assert_same_table(again, table)


WESTERN_WORDS = (
    *(["£1 or less", "£2", "£30"], ["37°C", "38°C", "±1"], ["€5", "€50", "free"]),
    *(["Zürich", "Genève", "Bern"], ["sí", "no", "año"], ["Ærø", "Åre", "Tromsø"]),
    *(["µg", "mg", "½ dose"], ["don’t know", "18–24", "“other”"]),
)
OTHER_WORDS = (["✓", "✗", "none"], ["Москва", "Омск", "Уфа"], ["是", "否", "≥ 5"])


def short_tables():
    """Tables that do not read like prose, each with its words and its bytes."""
    unicode = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
    for words, n in itertools.product(WESTERN_WORDS + OTHER_WORDS, (1, 10, 100)):
        rows = (f"{i % 5},{i / 7:.2f},{word}\n" for i, word in enumerate(words * n))
        text = "y,x,g\n" + "".join(rows)
        for encoding in [*unicode, "cp1252"] if words in WESTERN_WORDS else unicode:
            yield words * n, text.encode(encoding)


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
def test_a_table_need_not_read_like_prose(read):
    for words, content in short_tables():
        assert list(read(content, text=["g"]).g) == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("shift", range(8))
def test_a_long_file_is_not_judged_by_half_a_letter(encoding, shift, read):
    content = f"y{'a' * shift},mood\n" + "1,😀😀😀😀😀😀\n" * 9000
    assert list(read(content.encode(encoding)).mood) == ["😀" * 6] * 9000


def test_another_code_page_is_never_misread_in_silence():
    with pytest.warns(DataWarning, match='"£ódŸ".*encoding="cp1250"'):
        ordstat.read(CASES / "polish_code_page.csv")
    table = ordstat.read(CASES / "polish_code_page.csv", encoding="cp1250")
    assert table.miasto[0] == "Łódź"


def test_two_encodings_in_one_file_show_a_garbled_word(read):
    content = ("y,place\n" + "1,Zürich\n" * 30_000).encode() + b"2,Gen\xe8ve\n"
    with pytest.warns(DataWarning, match='"ZÃ¼rich"'):
        read(content)
    with pytest.raises(DataError, match="Line 30,002 .* not utf-8 text.*encoding="):
        read(content, encoding="utf-8")


def test_bzip2_at_its_fastest_level():
    table = ordstat.read(CASES / "fast_packed.csv.bz2")
    assert table.to_dict("list") == {"a": [1, 3], "b": [2, 4]}


def test_a_title_over_names_alone_is_no_table():
    with pytest.raises(DataError, match="column names but no rows"):
        ordstat.read(CASES / "title_and_no_rows.csv")


def test_a_label_that_happens_to_be_mean_is_data():
    assert list(ordstat.read(CASES / "last_label_is_mean.csv").temper)[3:] == [
        "calm",
        "mean",
    ]


ABOVE_THE_FOOT = "kind,age,grade\na,31,2\nb,45,3\nc,52,1\nd,38,3\n"


@pytest.mark.parametrize(
    ("foot", "rows", "message"),
    [
        ("Total,166,9", 4, "Left out 1 line"),
        ("Mean,41.5,2.25", 4, "Left out 1 line"),
        ("Total,166,9\nAverage,41.5,2.3", 4, "Left out 2 lines"),
        ("Total,166,1", 5, "kept as data"),
        ("Total,29,1", 5, None),
        ("Total (n=4),166,9\nMean,41.5,2.25", 4, "Left out 2 lines"),
        ("All,166,", 4, "Left out 1 line"),
        ("Total,4,4", 5, "kept as data"),
        ("total,,", 5, "kept as data"),
        ("mean,,", 5, None),
        ("Mary Jane Smith,,", 5, None),
    ],
)
def test_only_its_numbers_make_a_row_a_summary(foot, rows, message, read):
    table, messages = said(lambda: read(ABOVE_THE_FOOT + foot))
    assert len(table) == rows
    assert [message in each for each in messages] == [True] * bool(message)
    for each in messages:
        assert len(read(ABOVE_THE_FOOT + foot, **pasted(each, "skip"))) == 4


def test_a_small_sum_may_be_chance(read):
    table, (message,) = said(lambda: read("resection,grade\nnone,1\npart,2\ntotal,3\n"))
    assert len(table) == 3
    assert "kept as data" in message


def test_one_cause_gives_one_warning_that_lists_its_columns():
    path = CASES / "many_not_applicable.csv"
    table, (message,) = said(lambda: ordstat.read(path))
    assert [name for name in table if name in message.split(": ")[1]] == list(table)[2:]
    assert_same_table(ordstat.read(path, **pasted(message, "missing")), table)


def test_each_cause_has_its_own_warning(read):
    content = "a,b,c,d,e,f\n" + "1,2,3,4,5%,6%\n" * 3 + "n/a,-,12 kg,x,1%,2%\n"
    _, messages = said(lambda: read(content))
    assert [message[:22] for message in messages] == [
        '2 columns have "n/a" a',
        '2 columns have "12 kg"',
        "2 columns have numbers",
    ]


def test_few_distinct_values_keep_their_spelling(read):
    content = "site,ok,y\n" + "007,TRUE,1\n07,FALSE,2\n" * 200
    table = read(content, text=["site"])
    assert (list(table.site[:2]), table.ok.dtype) == (["007", "07"], bool)
    assert list(read(content, text=["ok"]).ok[:2]) == ["TRUE", "FALSE"]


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
    assert_same_table(ordstat.read(path), CLEAN, missing=CLEAN.isna())
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN[:2].to_excel(book, sheet_name="Wave 2", index=False)
    with pytest.raises(DataError, match='sheet="Wave 1"'):
        ordstat.read(path)
    assert (
        len(ordstat.read(path, sheet="Wave 2")) == len(ordstat.read(path, sheet=3)) == 2
    )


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


def test_a_currency_sign_needs_no_warning(read):
    table, messages = said(lambda: read("y,x\n1,$5\n2,$7.50\n"))
    assert (list(table.x), messages) == ([5, 7.5], [])


def test_a_slash_among_numbers_may_be_declared_a_label(read):
    content = "y,x\n1,5\n2,6\n2/3,7\n3,8\n"
    _, (message,) = said(lambda: read(content))
    assert "such as ranges of ranks" in message
    assert list(read(content, **pasted(message, "text")).y) == ["1", "2", "2/3", "3"]


@pytest.mark.parametrize(
    ("content", "missing"),
    [
        ("x;y\n1,5;2\n-99,9;3\n2,5;1\n", ["-99,9"]),
        ("x;y\n1,5;2\n-99,9;3\n2,5;1\n", ["-99.9"]),
        ("x,y\n$1.5,2\n-99,3\n$2.5,1\n", [-99]),
        ("x,y\n1.5,2\n-99.0,3\n2.5,1\nnone,1\n", ["-99", "none"]),
    ],
)
def test_a_declared_code_is_missing_however_its_column_is_written(
    content, missing, read
):
    assert list(read(content, missing=missing).x.dropna()) == [1.5, 2.5]


def test_codes_by_column_are_refused_and_not_ignored(read):
    with pytest.raises(OptionError, match="every column"):
        read("x,y\n1,2\n9,9\n", missing={"x": [9]})


def test_a_sheet_is_refused_for_a_file_without_sheets(read):
    with pytest.raises(ordstat.OrdstatError, match="sheet= chooses.*Leave it out"):
        read(b"y,x\n1,2\n", sheet="Wave 1")
