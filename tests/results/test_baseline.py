"""The baseline table."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import ordstat
from tests.support import (
    assert_close,
    assert_same_table,
    expanded,
    flat,
    said,
    two_arms,
)

SUMMARIES = ["mean", "sd", "q1", "median", "q3"]
# A number has summaries, and a category's level has a percentage.
GAPS = dict.fromkeys(SUMMARIES, "level.notna()") | {"percent": "level.isna()"}


@pytest.fixture
def trial():
    data = two_arms()
    data.loc[:4, "x"] = data.loc[3:9, "g"] = None
    yield data
    pyplot.close("all")


def test_the_numbers_are_those_of_pandas(trial):
    frame = ordstat.describe(trial, by="arm", variables=["x", "g"]).to_frame()
    for group, rows in [*trial.groupby("arm"), ("Overall", trial)]:
        x, g = (
            frame[(frame.group == group) & (frame.variable == name)] for name in "xg"
        )
        assert_close(
            x[SUMMARIES].iloc[0],
            rows.x.describe()[["mean", "std", "25%", "50%", "75%"]],
        )
        assert_close(g.percent, 100 * rows.g.value_counts(normalize=True).sort_index())
        assert list(g.n) == list(rows.g.value_counts().sort_index())
        assert (x.missing.item(), g.missing.iloc[0]) == (
            rows.x.isna().sum(),
            rows.g.isna().sum(),
        )


def test_it_prints_as_a_journal_does():
    data = pd.DataFrame(
        {"arm": [0, 0, 0, 1, 1, None], "age": [30, 41, 50, 62, None, 70]}
    )
    data["stage"] = pd.Categorical(["I", "II", "I", "I", "I", "I"], ["I", "II", "III"])
    data.attrs["labels"] = {"age": "Age in years"}
    labels = {"arm: 0": "Placebo", "stage": "Stage"}
    assert flat(
        ordstat.describe(
            data, by="arm", statistic={"age": "mean"}, overall=False, labels=labels
        )
    ) == (
        "Characteristics by arm Placebo arm = 1 Unknown Characteristic N = 3 N = 2 N = 1 "
        "Age in years, mean (SD) 40.3 (10.0) 62.0 (n/a) 70.0 (n/a) Missing 0 1 0 "
        "Stage I 2 (67%) 2 (100%) 1 (100%) II 1 (33%) 0 (0%) 0 (0%) III 0 (0%) 0 (0%) 0 (0%) "
        "Categories show n (%). SD is the standard deviation."
    )


def test_rounding_hides_neither_a_rare_level_nor_a_small_spread():
    data = pd.DataFrame(
        {"rare": [True] + [False] * 999, "dose": np.linspace(0.001, 0.005, 1000)}
    )
    text = flat(ordstat.describe(data))
    assert "False 999 (99.9%) True 1 (0.1%)" in text
    assert "0.0030 (0.0020, 0.0040)" in text


def test_frequencies_equal_expanded_rows_and_are_not_described(trial):
    trial.loc[::7, "n"] = 0
    weighted = ordstat.describe(trial, by="arm", weights="n")
    plain = ordstat.describe(expanded(trial, "n").drop(columns="n"), by="arm")
    assert_same_table(weighted.to_frame(), plain.to_frame(), missing=GAPS)
    assert str(weighted) == str(plain)


def test_sampling_weights_change_all_but_the_counts_and_have_no_scale(trial):
    def frame(weights):
        return ordstat.describe(
            trial, by="arm", variables=["x", "sex"], sampling_weights=weights
        ).to_frame()

    found, plain, known = frame("w"), frame(None), trial.dropna(subset="x")
    assert_same_table(found, frame(1e4 * trial.w), missing=GAPS)
    assert_same_table(plain, frame(np.full(len(trial), 0.1)), missing=GAPS)
    assert list(found.n) == list(plain.n)
    assert found["mean"][2] == pytest.approx(np.average(known.x, weights=known.w))
    assert known.w[
        known.x <= found["median"][2]
    ].sum() / known.w.sum() == pytest.approx(0.5, abs=0.01)
    assert found.percent.iloc[-1] == pytest.approx(
        100 * np.average(trial.sex == "m", weights=trial.w)
    )


def test_what_is_left_out_is_told_to_the_analyst_alone(trial):
    trial["name"], trial["day"] = (
        [f"p{i}" for i in range(240)],
        pd.Timestamp("2026-01-01"),
    )
    table = ordstat.describe(trial, by="arm")
    assert "Left out: name (240 values) and day (dates)" in flat(table)
    assert "Left out" not in table.to_html()


def test_bands_follow_their_numbers_and_twin_spellings_warn():
    table = ordstat.describe({"age": ["10-19", "5-9", "20-29", " "]})
    assert list(table.to_frame().level) == ["5-9", "10-19", "20-29"]
    assert table.to_frame().missing[0] == 1
    assert (
        len(said(lambda: ordstat.describe({"sex": ["Male", "male", "Female"]}))[1]) == 1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "x"}, "room for 20 groups"),
        ({"by": ["arm", "sex"]}, "one column"),
        ({"by": "Arm"}, 'mean "arm"'),
        ({"variables": ["age"]}, 'no column "age"'),
        ({"variables": []}, "no columns"),
        ({"statistic": "range"}, '"median" or "mean"'),
        ({"statistic": {"sex": "mean"}}, "sex is not numeric"),
        ({"labels": {"sexx": "Sex"}}, 'mean "sex"'),
        ({"weights": "x"}, "weight x is missing"),
    ],
)
def test_refusals(trial, options, message):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.describe(trial, **options)


def test_a_subset_equals_its_rows_and_survey_weights_are_refused(trial):
    assert str(ordstat.describe(trial, subset="site < 9")) == str(
        ordstat.describe(trial[trial.site < 9])
    )
    with pytest.raises(ordstat.OrdstatError, match="sampling_weights="):
        ordstat.describe(trial, weights="w")


def test_halves_round_up_and_whole_quartiles_have_no_decimals():
    text = flat(
        ordstat.describe({"a": [0] * 21 + [1] * 3, "age": np.arange(24) // 2 * 4 + 40})
    )
    assert "3 (13%)" in text
    assert "62 (51, 73)" in text


def test_rows_without_a_group_are_told_from_a_group_called_unknown():
    data = {"race": ["A", "Unknown", "Unknown", None], "x": [1, 1, 2, 2]}
    frame = ordstat.describe(data, by="race", overall=False).to_frame()
    sizes = frame.groupby("group")["n"].sum().to_dict()
    assert sizes == {"A": 1, "Unknown": 2, "Missing": 1}
