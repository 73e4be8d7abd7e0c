"""SPSS, Stata, SAS, Parquet and R files."""

import gzip
import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import ordstat
from ordstat.data.ranks.scales import is_anchored_scale
from ordstat.errors import DataError, OptionError
from tests.data.files.test_reader import CASES, CLEAN, RANKS
from tests.support import HERE, assert_close, assert_same_table, said

FILES = HERE / "data" / "files" / "stored"


def test_parquet(tmp_path):
    ranked = CLEAN.assign(pain=pd.Categorical(CLEAN.pain, RANKS, ordered=True))
    ranked.to_parquet(tmp_path / "survey.parquet")
    assert_same_table(
        ordstat.read(tmp_path / "survey.parquet"), ranked, missing=CLEAN.isna()
    )


@pytest.mark.parametrize(
    "name", ["survey.sav", "survey.dta", "survey.rds", "survey.rda", "labelled.rds"]
)
def test_labels_and_levels_give_the_order_of_ranks(name):
    """The files are written by R: see files/make_files.R. Their last row is a refusal."""
    table = ordstat.read(FILES / name)
    assert table.pain.cat.ordered
    assert list(table.pain.cat.categories) == RANKS
    assert pd.isna(table.pain[6])
    assert_same_table(table[:6].astype(CLEAN.dtypes), CLEAN, missing=CLEAN.isna())


def test_sas():
    table = ordstat.read(FILES / "survey.xpt")
    assert_same_table(
        table[["dose", "income"]][:6],
        CLEAN[["dose", "income"]],
        check_dtype=False,
        missing=CLEAN.isna(),
    )


def test_an_alphabetical_factor_gives_no_order():
    assert not ordstat.read(FILES / "survey.rds").clinic.cat.ordered


def test_partly_labelled_codes_stay_numbers(tmp_path):
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(
        pd.DataFrame({"age": [30, 99]}),
        path,
        variable_value_labels={"age": {99: "refused"}},
    )
    assert list(ordstat.read(path).age) == [30, 99]
    assert list(ordstat.read(path, missing="refused").age.isna()) == [False, True]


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
    table = ordstat.read(FILES / "derived.rds")
    assert not table.view.cat.ordered
    assert list(table.z) == [-1, 0, 1]


def test_text_stays_text():
    table = ordstat.read(CASES / "padded_text.sav")
    assert list(table.code[:3]) == ["01", "1", "001"]
    assert list(table.sic[:2]) == ["1E3", "1000"]


@pytest.mark.parametrize("kind", ["sav", "dta", "xport", "parquet"])
def test_stored_text_is_never_a_number_or_a_missing_code(kind, tmp_path):
    table, path = pd.DataFrame({"code": ["01", "1", "NA", "."]}), tmp_path / f"s.{kind}"
    write = getattr(pyreadstat, f"write_{kind}", pd.DataFrame.to_parquet)
    write(table, path)
    assert_same_table(ordstat.read(path), table)
    assert list(ordstat.read(path, missing=["NA"]).code.isna()) == [0, 0, 1, 0]


def test_integers_with_gaps_are_numbers():
    age = ordstat.read(CASES / "integers_with_missing.dta").age
    assert age.dtype == float
    assert_close(age[:3], [np.nan, 67, 19], rtol=0, missing=[True, False, False])


def test_r_keeps_long_integers_and_time_zones():
    assert list(ordstat.read(CASES / "integer64.rds").id) == [5, 1200]
    first = ordstat.read(CASES / "time_zone.rds").t[0]
    assert (first.isoformat(), first.year) == ("2020-01-01T00:30:00+11:00", 2020)


def test_a_repeated_name_loses_no_column_and_cannot_be_fitted():
    table = ordstat.read(CASES / "repeated_name.rds")
    assert (list(table), table.to_numpy().tolist()) == (["a", "a"], [[1, 3], [2, 4]])
    with pytest.raises(DataError, match=r"\ba\b"):
        ordstat.fit("y ~ a", table.assign(y=[1, 2]))


def test_a_level_for_the_missing_value_is_missing():
    assert list(ordstat.read(CASES / "missing_as_level.rds").f.isna()) == [0, 1, 0]


def test_sound_r_files_are_read():
    assert list(ordstat.read(CASES / "labelled_text.rds").n.dropna()) == ["lo", "hi"]
    assert ordstat.read(CASES / "workspace_with_function.RData").shape == (3, 5)
    as_text = ordstat.read(FILES / "derived_as_text.rds")
    assert_same_table(as_text, ordstat.read(FILES / "derived.rds"))


def test_unusual_r_columns():
    table, (message,) = said(lambda: ordstat.read(FILES / "unusual.rds"))
    assert message.startswith('nowhere has the unknown time zone "Mars/Olympus"')
    assert table.never[2].year == 9999
    assert table.endless[0].isoformat() == "1969-12-31T21:00:00.500000-03:00"
    assert list(table.endless.isna()) == [0, 1, 1]
    assert table.clock[0] == pd.Timestamp("2020-01-01 00:30")
    assert list(table["inner.code"].dropna()) == ["01", "NA"]
    sums = table["pair.1"] + table["pair.2"]
    assert_close(sums, [5, 7, np.nan], rtol=0, missing=[False, False, True])


@pytest.mark.parametrize("name", ["survey.sav", "survey.dta", "labelled.rds"])
def test_codes_are_kept_in_a_form_that_can_be_saved(name):
    kept = json.loads(json.dumps(ordstat.read(FILES / name).attrs))
    assert kept["codes"] == {"pain": {"None": 1, "Mild": 2, "Severe": 3}}


def test_many_partly_labelled_columns_are_read_quietly(tmp_path):
    table = pd.DataFrame({f"q{j}": [30, 98, 99, 41] for j in range(77)})
    labels = {key: {98: "Don't know", 99: "Refused"} for key in table}
    labels["q0"] = {30: "Thirty or less"}
    path = tmp_path / "s.sav"
    pyreadstat.write_sav(
        table, path, variable_value_labels=labels, column_labels={"q1": "Your age"}
    )
    found = ordstat.read(path)
    assert found.attrs["labels"] == {"q1": "Your age"}
    assert list(found.q5) == [30, 98, 99, 41]
    answered = ordstat.read(path, missing=["Don't know", "Refused"])
    assert list(answered.q5.dropna()) == [30, 41]


@pytest.mark.parametrize("code", [-99, "-99"])
def test_a_missing_code_may_be_given_as_text_or_as_a_number(code, tmp_path):
    table = pd.DataFrame({"age": [30.0, -99, 50], "pain": [1.0, -99, 2]})
    table.assign(pain=pd.Categorical(["1", "-99", "2"])).to_parquet(
        tmp_path / "a.parquet"
    )
    labels = {"pain": {-99: "Skipped", 1: "Mild", 2: "Severe"}}
    pyreadstat.write_sav(table, tmp_path / "a.sav", variable_value_labels=labels)
    for name in ("a.parquet", "a.sav"):
        found = ordstat.read(tmp_path / name, missing=[code])
        assert found.age.mean() == 40
        assert list(found.pain.isna()) == [False, True, False]


@pytest.mark.parametrize(("code", "left"), [(2, ["0", "2"]), ("2", ["0", "1"])])
def test_a_label_that_is_a_number_is_not_taken_for_a_code(code, left, tmp_path):
    table, path = pd.DataFrame({"pain": [1.0, 2, 3]}), tmp_path / "a.sav"
    labels = {"pain": {1: "0", 2: "1", 3: "2"}}
    pyreadstat.write_sav(table, path, variable_value_labels=labels)
    assert list(ordstat.read(path, missing=[code]).pain.dropna()) == left


def test_a_missing_value_in_text_made_from_numbers_stays_missing():
    table = ordstat.read(CASES / "text_from_numbers.rds")
    fit, _ = said(lambda: ordstat.fit("y ~ x + site", table))
    assert (fit.nobs, round(fit.params["x"], 4)) == (54, 0.2145)
    assert ordstat.read(CASES / "compact_text.rds").fillna("").to_dict("list") == {
        "a": ["1", "2", ""],
        "b": ["100000", "", "3"],
        "c": ["0.3", "0.333333333333333", "1"],
    }


def test_a_falling_sequence_keeps_its_last_values():
    assert list(ordstat.read(CASES / "countdown.rds").place) == list(range(60, 0, -1))


def test_compact_vectors_are_expanded_as_r_expands_them():
    compact = ordstat.read(FILES / "compact.rds")
    assert_same_table(compact, ordstat.read(FILES / "expanded.rds"))
    assert list(compact.text[1:6]) == ["NaN", "-Inf", "0", "1e+05", "100001"]


def test_a_workspace_that_only_r_can_read_is_not_called_damaged():
    with pytest.raises(DataError, match="only R can read") as caught:
        ordstat.read(CASES / "workspace_with_glm.RData")
    message = str(caught.value)
    assert "damaged" not in message
    assert f'load("{CASES.as_posix()}/workspace_with_glm.RData")' in message
    assert "saveRDS(" in message


def test_an_r_file_that_is_cut_short_is_called_so(read):
    content = gzip.decompress((FILES / "survey.rds").read_bytes())
    with pytest.raises(DataError, match="cut short"):
        read(content[:-30], "survey.rds")


def test_a_factor_with_words_at_its_ends_keeps_its_order():
    fit = ordstat.fit("y ~ x", ordstat.read(CASES / "anchored_scale.rds"))
    assert list(fit.levels) == ["Not at all", *"123456789", "Fully"]
    assert round(fit.params["x"], 4) == -0.2604


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Gar nicht", *"123456789", "Voll"], True),
        (["Nie", *"234", "Immer"], True),
        (["Never", *"12345", "Always"], True),
        (["Fully", *"123456789", "Not at all"], False),
        (["None", *"123456789", "Don't know"], False),
        (["None", *"123", "Other"], False),
        (["Low", *"245", "High"], False),
    ],
)
def test_only_a_rising_scale_counts_as_anchored(labels, expected):
    assert is_anchored_scale(labels) == expected


@pytest.mark.parametrize(
    ("kind", "shown_as"), [("sav", "TIME8"), ("sav", "TIME11.2"), ("xport", "HHMM")]
)
def test_a_duration_does_not_wrap_at_24_hours(kind, shown_as, tmp_path):
    seconds, path = [3600, 90_000.1, np.nan, -1800], tmp_path / f"stays.{kind}"
    table = pd.DataFrame({"age": [30.0, 40, 50, 60], "stay": seconds})
    getattr(pyreadstat, f"write_{kind}")(
        table, path, variable_format={"stay": shown_as}
    )
    stays = ordstat.read(path).stay.dt.total_seconds()
    assert_close(stays, seconds, rtol=0, missing=pd.isna(seconds))


@pytest.mark.parametrize("name", ["survey.sav", "survey.rds"])
def test_lines_to_skip_are_refused_and_not_ignored(name):
    with pytest.raises(OptionError, match="skip= leaves out lines.*subset="):
        ordstat.read(FILES / name, skip=[2, 3])
