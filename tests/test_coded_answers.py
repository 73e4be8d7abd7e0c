"""Labelled codes that are no order of ranks, and labels that are one answer."""

import numpy as np
import pyreadstat
import pytest

import ordstat
from ordstat.answers import no_answers, with_neutral_inside
from ordstat.errors import DataError, DataWarning
from tests.support import HERE, flat, pasted, proportional_odds, said

ENGLISH = {1: "Poor", 2: "Fair", 3: "Good", 4: "Great", 8: "Don't know", 9: "Refused"}
FINNISH = {1: "Huono", 2: "Välttävä", 3: "Hyvä", 4: "Loistava", 8: "EOS", 9: "Tyhjä"}
PLAIN = proportional_odds(200)
ANSWERED = PLAIN[20:]


@pytest.fixture
def survey(tmp_path):
    def reading(labels, **options):
        table = PLAIN.assign(y=[8, 9] * 10 + list(ANSWERED.y))
        path = tmp_path / "survey.sav"
        pyreadstat.write_sav(table, path, variable_value_labels={"y": labels})
        return ordstat.read(path, **options)

    return reading


def test_a_neutral_answer_coded_last_gets_the_levels_to_paste():
    data = ordstat.read(HERE / "cases" / "files" / "neutral_coded_last.sav")
    _, (message,) = said(lambda: ordstat.fit("y ~ age", data))
    assert '"Neither helped nor hurt" coded above both ends' in message
    fit = ordstat.fit("y ~ age", data, **pasted(message, "levels"))
    assert fit.params["age"] == pytest.approx(0.053248, abs=1e-6)


@pytest.mark.parametrize(
    ("labels", "place"),
    [
        (["Agree", "Disagree", "Neutral"], 1),
        (["Better", "Worse", "About the same"], 1),
        (["Very fair", "Fair", "Unfair", "Neither fair nor unfair"], 2),
        (["Agree", "Neutral", "Disagree"], None),
        (["No change", "Some gain", "Large gain"], None),
        (["Can trust", "Cannot trust", "Depends"], 1),
        (["Both parents", "One parent", "Neither"], None),
    ],
)
def test_where_a_neutral_answer_belongs(labels, place):
    found = with_neutral_inside(labels)
    assert (found and found[1].index(found[0])) == place


@pytest.mark.parametrize(
    ("codes", "apart"),
    [
        ([1, 2, 3, 4, 5, 8, 9], [8, 9]),
        ([0, 1, 2, 77, 88, 99], [77, 88, 99]),
        ([-9, -8, 1, 2, 3], [-9, -8]),
        (range(1, 10), []),
        ([-2, -1, 0, 1, 2], []),
        ([-2, -1, 1, 2], []),
        ([0, 25, 50, 100], []),
        ([1, 2, 3, 6, 7, 8], []),
        ([0, 1, 2, 3, 6], []),
        ([-2, -1, 1, 2, 8], [8]),
    ],
)
def test_codes_set_apart_from_the_scale_are_no_answers(codes, apart):
    labels = {f"label {code}": code for code in codes}
    assert [labels[label] for label in no_answers(list(labels), labels)] == apart


def test_a_point_that_nobody_chose_leaves_no_gap_in_a_scale_with_labelled_ends():
    assert no_answers([1, 2, 3, 4, 5, 7], {"Low": 1, "High": 7}) == []


@pytest.mark.parametrize("labels", [ENGLISH, FINNISH], ids=["English", "Finnish"])
def test_pasted_levels_give_the_fit_to_those_who_answered(labels, survey):
    data = survey(labels)
    ordstat.fit("g == 'a' ~ x", data)  # y is not in the formula, so nothing is said
    _, (message,) = said(lambda: ordstat.fit("y ~ x", data))
    fit, _ = said(lambda: ordstat.fit("y ~ x", data, **pasted(message, "levels")))
    np.testing.assert_allclose(fit.params, ordstat.fit("y ~ x", ANSWERED).params)
    counted = f'counting "{labels[8]}" and "{labels[9]}" as missing'
    assert f"180 (20 dropped for missing values), {counted}" in flat(fit.summary())


def test_only_a_non_answer_may_be_left_out_of_levels(survey):
    data, labels = survey(ENGLISH), list(ENGLISH.values())
    assert ordstat.fit("y ~ x", data, levels=labels).nobs == 200
    with pytest.raises(DataError, match='"Great"'):
        ordstat.fit("y ~ x", data, levels=labels[:3])


def test_a_misspelt_rank_does_not_pass_for_a_non_answer(survey):
    with pytest.raises(DataError, match='"EOS"'):
        ordstat.fit(
            "y ~ x", survey(FINNISH), levels=[*list(FINNISH.values())[:4], "EOZ"]
        )


@pytest.mark.filterwarnings("ignore:.*missing")
def test_what_levels_left_out_stays_out(survey, tmp_path):
    data = survey(FINNISH)
    fit = ordstat.fit("y ~ x", data, levels=list(FINNISH.values())[:4])
    plain = ordstat.fit("y ~ x", ANSWERED)
    assert fit.update(". ~ . + z").nobs == 180
    np.testing.assert_allclose(fit.robust().bse, plain.robust().bse)
    assert list(ordstat.evaluate(fit).scores.f1) == list(
        ordstat.evaluate(plain).scores.f1
    )
    fit.save(path := tmp_path / "m.ordstat")
    assert str(ordstat.load(path).summary()) == str(fit.summary())
    assert ordstat.load(path, data=data).update().nobs == 180
    assert list(ordstat.load(path).score(data)) == list(fit.score(data))
    for model in (fit, ordstat.load(path, data=data)):
        assert flat(model.score(data)) == flat(fit.score(data[20:]))


def test_a_numbered_factor_gets_the_term_to_paste(survey):
    data = survey(ENGLISH)
    _, (message,) = said(lambda: ordstat.fit("x > 0 ~ as.numeric(y)", data))
    term = message.split("\n")[-1].strip()
    fit, _ = said(lambda: ordstat.fit(f"x > 0 ~ as.numeric({term})", data))
    expected = ordstat.fit("x > 0 ~ y", ANSWERED)
    np.testing.assert_allclose(fit.params, expected.params)


def test_partly_labelled_numbers_are_spoken_of_when_they_enter_a_formula(tmp_path):
    table = PLAIN.assign(hours=[0, 1, 5, 12, 89] * 40)
    labels = {"hours": {89: "89 or more"}}
    pyreadstat.write_sav(table, tmp_path / "s.sav", variable_value_labels=labels)
    data = ordstat.read(tmp_path / "s.sav")
    ordstat.fit("y ~ x", data)
    with pytest.warns(DataWarning, match='hours enters.*89 = "89 or more"'):
        ordstat.fit("y ~ x + hours", data)


def test_twin_labels_are_spoken_of_when_they_enter_a_formula(tmp_path):
    PLAIN.assign(city=["Bern", "bern", "Basel", "Basel"] * 50).to_csv(
        tmp_path / "s.csv"
    )
    data = ordstat.read(tmp_path / "s.csv")
    ordstat.fit("y ~ x", data)
    with pytest.warns(DataWarning, match="city has labels that differ only in case"):
        ordstat.fit("y ~ city", data)
