"""Reading a response in interval(), and what is refused."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.data.ranks.bounds import Ranks
from ordstat.errors import DataError, FormulaError
from tests.support import as_options, assert_close, offered, ranged, said

DATA = ranged()
FIT = ordstat.fit("interval(low, high) ~ x", DATA)
WORDS = ["None", "Mild", "Moderate", "Severe"]


def in_words(ranks):
    return np.array(WORDS)[ranks - 1]


def labelled(join, spell=lambda ranks: ranks.astype(str)):
    low, high = (pd.Series(spell(DATA[end].to_numpy())) for end in ("low", "high"))
    return DATA.assign(grade=low.where(low == high, low + join + high))


def assert_is_the_fit(fit):
    assert_close(fit.params, FIT.params.to_numpy(), atol=1e-9)


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_a_missing_or_infinite_end_is_open(gap):
    low, high = DATA.low.mask(DATA.low == 1, -gap), DATA.high.mask(DATA.high == 4, gap)
    data = DATA.assign(
        low=low.mask(DATA.high == 1, 1), high=high.mask(DATA.low == 4, 4)
    )
    assert data[["low", "high"]].isin([1, 2, 3, 4]).to_numpy().mean() < 1
    assert_is_the_fit(FIT.update(data=data))


def test_a_row_without_either_end_is_dropped():
    is_lost = DATA.index < 7
    data = DATA.assign(low=DATA.low.mask(is_lost), high=DATA.high.mask(is_lost))
    assert FIT.update(data=data).llf == pytest.approx(FIT.update(data=DATA[7:]).llf)
    assert "293 (7 dropped" in str(FIT.update(data=data).summary())


def test_a_code_or_non_answer_opens_its_end():
    is_coded = (DATA.high == 4) & (DATA.low == 3)
    coded = DATA.assign(high=DATA.high.mask(is_coded, 99))
    with pytest.raises(DataError, match="high has 99") as error:
        FIT.update(data=coded)
    assert_is_the_fit(
        ordstat.fit(f"interval(low, {offered(error.value)[0]}) ~ x", coded)
    )
    high = np.where(is_coded, "Don't know", in_words(DATA.high))
    assert_is_the_fit(
        FIT.update(data=DATA.assign(low=in_words(DATA.low), high=high), levels=WORDS)
    )


def test_ends_in_words_take_their_order_from_levels_or_a_categorical():
    data = DATA.assign(low=in_words(DATA.low), high=in_words(DATA.high))
    with pytest.raises(DataError, match="will not guess") as error:
        FIT.update(data=data)
    assert_is_the_fit(FIT.update(data=data, **as_options(offered(error.value)[0])))
    ordered = data.astype({"high": pd.CategoricalDtype(WORDS, ordered=True)})
    assert FIT.update(data=ordered).levels == WORDS


def test_the_ends_may_be_named_computed_or_equal():
    assert_is_the_fit(ordstat.fit("interval(upper=high, lower=low) ~ x", DATA))
    assert_is_the_fit(ordstat.fit("interval(log(low), log(high)) ~ x", DATA))
    same = ordstat.fit("interval(y, y) ~ x", DATA)
    assert same.llf == pytest.approx(ordstat.fit("y ~ x", DATA).llf)


@pytest.mark.parametrize("join", ["-", "–", " - ", "/", " or ", " to "])
def test_labels_that_name_ranges_are_offered_interval(join):
    with pytest.raises(DataError, match="lies in that range") as error:
        ordstat.fit("grade ~ x", labelled(join))
    (response,) = offered(error.value)
    fit = ordstat.fit(f"{response} ~ x", labelled(join))
    assert fit.levels == [1, 2, 3, 4]
    assert_is_the_fit(fit)


def test_a_range_is_offered_where_its_number_would_have_passed_for_a_rank():
    data = DATA.assign(grade=DATA.y.astype(str).replace("2", "2-3"))
    with pytest.raises(DataError, match=r"interval\(grade\)"):
        ordstat.fit("grade ~ x", data)
    assert (
        len(ordstat.fit("grade ~ x", data, levels=["1", "2-3", "3", "4"]).levels) == 4
    )


def test_labels_in_words_are_ranges_unless_levels_lists_them():
    data = labelled(" or ", in_words)
    with pytest.raises(DataError, match=r"interval\(grade\)"):
        ordstat.fit("grade ~ x", data, levels=WORDS)
    assert_is_the_fit(ordstat.fit("interval(grade) ~ x", data, levels=WORDS))
    own = [*WORDS[:2], "Mild or Moderate", *WORDS[2:]]
    assert ordstat.fit("interval(grade) ~ x", data, levels=own).levels == own


def test_labels_read_alike_from_a_file_a_sheet_and_the_shell(tmp_path, command):
    data, path = labelled("-"), tmp_path / "grades.csv"
    data.to_csv(path, index=False)
    mixed = data.assign(grade=[int(g) if g.isdigit() else g for g in data.grade])
    for table in (ordstat.read(path), mixed):
        assert_is_the_fit(ordstat.fit("interval(grade) ~ x", table))
    status, out, err = command(f'fit "interval(grade) ~ x" {path} --levels 1,2,3,4')
    assert (status, err) == (0, "")
    assert f"{FIT.llf:.2f}" in out


def test_new_rows_may_hold_plain_numbers_where_the_fit_had_labels():
    fit = ordstat.fit("interval(grade) ~ x", labelled("-"), levels=list("1234"))
    new = ranged(seed=1)
    expected = FIT.score(new.assign(low=new.y, high=new.y))
    assert_close(fit.score(new.assign(grade=new.y)), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        ("interval(high, low) ~ x", DataError, "high is above low in"),
        ("interval(low, high, y) ~ x", FormulaError, "the two ends"),
        ("interval(low, 4) ~ x", FormulaError, "the two ends"),
        ("y ~ interval(low, high)", FormulaError, "only be the whole response"),
        ("factor(interval(low, high)) ~ x", FormulaError, "only be the whole response"),
        ("interval(low, high) ~ x + low", FormulaError, "low is part of the response"),
        ("interval(low, pmax(high, 4)) ~ x", DataError, "one and the same rank, 4"),
        ("Surv(low, high) ~ x", FormulaError, r"interval\(lower, upper\)"),
    ],
)
def test_a_misused_interval_is_refused(formula, error, words):
    with pytest.raises(error, match=words):
        ordstat.fit(formula, DATA)


@pytest.mark.parametrize(
    ("low", "high", "levels"),
    [
        (DATA.y.replace(3, 2), DATA.y.replace(2, 3), None),
        (DATA.y.clip(upper=3), DATA.y.where(DATA.y < 3), [1, 2, 3, 4]),
        (DATA.y.where(DATA.y > 2), DATA.y.clip(lower=2), [1, 2, 3, 4]),
    ],
)
def test_ranks_that_no_row_tells_apart_are_refused_with_a_merger(low, high, levels):
    data = DATA.assign(low=low, high=high)
    with pytest.raises(DataError, match=r"tells apart the ranks \d and \d") as error:
        FIT.update(data=data, levels=levels)
    response, kept = offered(error.value)
    merged = ordstat.fit(f"{response} ~ x", data, **as_options(kept))
    plain = ordstat.fit("y ~ x", data.assign(y=low.fillna(1)))
    assert merged.llf == pytest.approx(plain.llf)


def test_bands_that_share_their_ends_are_refused():
    bands = DATA.assign(low=10 * DATA.y, high=10 * DATA.y + 10)
    with pytest.raises(DataError, match="bands that only share their ends"):
        FIT.update(data=bands)


def test_a_rank_that_is_only_in_ranges_draws_a_warning():
    fit, warned = said(lambda: FIT.update(data=DATA.assign(low=DATA.low.clip(upper=3))))
    assert ["No row has the rank 4 except within a range" in w for w in warned] == [
        True
    ]
    assert not fit.predict_proba()[4].any()


def test_innermost_ranges_hold_all_the_likeliest_shares():
    rng = np.random.default_rng(0)
    for _ in range(30):
        bounds = Ranks.between(*np.sort(rng.integers(7, size=(2, 6)), axis=0))
        holds, kept = bounds.holds(7), bounds.positions(7)
        shares = np.zeros(7)
        shares[kept] = bounds.among(kept).shares(np.ones(6), len(kept))
        # At the maximum, no rank would gain from more probability.
        gains = (holds / (holds @ shares)[:, None]).mean(axis=0)
        assert gains.max() < 1 + 1e-3


def counted_grades(counts):
    """The second arm has the same counts, the other way round."""
    n = list(counts.values())
    arms = {"arm": np.repeat([0, 1], len(n)), "n": n + n[::-1]}
    return pd.DataFrame({"g": list(counts) * 2, **arms})


@pytest.mark.filterwarnings("ignore:No row has the rank")
def test_a_categorical_orders_a_rank_that_is_only_in_ranges():
    data = counted_grades({"4": 20, "3-4": 10, "2-3": 10, "2": 50, "1": 60})

    def fitted(order):
        ordered = data.astype({"g": pd.CategoricalDtype(order, ordered=True)})
        return ordstat.fit("interval(g) ~ arm", ordered, weights="n")

    falling, rising = fitted(data.g[:5]), fitted(data.g[:5][::-1])
    assert falling.levels == [4, 3, 2, 1] == rising.levels[::-1]
    assert falling.params["arm"] == pytest.approx(-rising.params["arm"], abs=1e-4)
    with pytest.raises(DataError, match="does not show the place of 3"):
        fitted(["1", "2", "4", "2-3", "3-4"])


@pytest.mark.parametrize(
    "label", ["1,2", "<3", "<2.5", "3+", "3 or more", "1-2-3", "2 and 3", "2~3", "2--3"]
)
def test_a_label_that_only_looks_like_a_range_is_refused(label):
    data = counted_grades({"1": 60, label: 9, "2": 50, "2-3": 9, "3": 30})
    with pytest.raises(DataError, match="cannot read as two ranks") as error:
        ordstat.fit("interval(g) ~ arm", data, weights="n")
    assert f'has "{label}",' in str(error.value)
    own = ["1", label, "2", "3"]
    assert ordstat.fit("interval(g) ~ arm", data, weights="n", levels=own).levels == own


def test_a_word_that_is_only_in_ranges_must_be_listed():
    counts = {
        "none": 60,
        "mild": 9,
        "mild-moderate": 50,
        "moderate-severe": 50,
        "severe": 9,
    }
    data = counted_grades(counts).astype(
        {"g": pd.CategoricalDtype(counts, ordered=True)}
    )
    with pytest.raises(DataError, match="names a rank that no row has alone"):
        ordstat.fit("interval(g) ~ arm", data, weights="n")


def test_a_range_may_leave_out_its_second_stem():
    data = labelled("-")
    data, levels = (
        data.assign(grade="Grade " + data.grade),
        [f"Grade {k}" for k in "1234"],
    )
    assert_is_the_fit(ordstat.fit("interval(grade) ~ x", data, levels=levels))


def test_a_code_among_labels_is_dropped_by_the_offered_line():
    data = labelled("-")
    coded = pd.concat([data, data[:5].assign(grade="99")], ignore_index=True)
    with pytest.raises(DataError, match="has 99") as error:
        ordstat.fit("interval(grade) ~ x", coded)
    assert_is_the_fit(ordstat.fit(f"interval({offered(error.value)[0]}) ~ x", coded))


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ([0, 0, 10, 20], [0, 10, 20, 30]),
        ([0, 0, 10, 20], [0, 10, 20, np.nan]),
        ([np.nan, np.nan, 10, 20], [10, 10, 20, np.nan]),
    ],
)
def test_bands_are_refused_beside_a_zero_or_with_open_ends(low, high):
    bands = DATA.assign(low=np.take(low, DATA.y - 1), high=np.take(high, DATA.y - 1))
    with pytest.raises(DataError, match="bands that only share their ends"):
        FIT.update(data=bands)


def test_a_second_grade_left_blank_by_sure_graders_is_offered_its_formula():
    data = DATA.assign(high=DATA.high.where(DATA.low < DATA.high))
    with pytest.raises(DataError, match="would say nothing") as error:
        FIT.update(data=data)
    assert_is_the_fit(ordstat.fit(f"{offered(error.value)[0]} ~ x", data))


def test_a_rounded_value_that_equals_a_limit_draws_the_strict_formula():
    rng = np.random.default_rng(0)
    lab, value = rng.integers(2, size=6000), rng.lognormal(0, 0.7, 6000).round(1)
    limit = np.where(lab, 1.0, 0.5)
    data = pd.DataFrame({"lab": lab, "high": np.maximum(value, limit)})
    data["low"] = data.high.where(value >= limit)
    closed, (warning,) = said(lambda: ordstat.fit("interval(low, high) ~ lab", data))
    strict = ordstat.fit(f"{offered(warning)[0]} ~ lab", data)
    assert closed.pvalues["lab"] < 0.05 < strict.pvalues["lab"]


@pytest.mark.parametrize("date", ["02-Jan", "1/2/2026", "2026-01-02"])
def test_a_range_that_a_spreadsheet_made_a_date_is_named_as_one(date):
    with pytest.raises(DataError, match="turns a range such as 1-2 into a date"):
        ordstat.fit(
            "interval(grade) ~ x", labelled("-").replace({"grade": {"1-2": date}})
        )
