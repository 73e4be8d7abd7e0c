"""Codes for no answer, such as 9, 999 or -9, are never fitted as ranks or amounts."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning
from tests.support import (
    HERE,
    as_options,
    assert_close,
    flat,
    offered,
    proportional_odds,
    with_gaps,
)

PLAIN = proportional_odds(400, 5).assign(age=lambda d: (50 + 12 * d.x).round().clip(18))
IS_CODED = PLAIN.index % 20 == 0
ANSWERED = PLAIN[~IS_CODED]
AGREEMENT = [
    "Strongly disagree",
    "Disagree",
    "Neither agree nor disagree",
    "Agree",
    "Strongly agree",
]


# A code that is fitted as it is does dominate the fit.
may_dominate = pytest.mark.filterwarnings("ignore::ordstat.errors.InfluenceWarning")


def coded(column, *codes):
    values = PLAIN[column].to_numpy().copy()
    values[IS_CODED] = np.resize(codes, IS_CODED.sum())
    return PLAIN.assign(**{column: values})


def refusal_of(formula, data, match="apart from its other values", **options):
    with pytest.raises(DataError, match=match) as refusal:
        ordstat.fit(formula, data, **options)
    return refusal.value


def assert_same(fit, expected):
    assert fit.nobs == expected.nobs
    assert_close(fit.params, expected.params, rtol=1e-7)
    assert_close(fit.bse, expected.bse, rtol=1e-7)


@pytest.fixture
def labelled(tmp_path):
    """A table as it is read from SPSS or Stata, with these value labels."""

    def reading(table, ending="sav", **labels):
        path = tmp_path / f"survey.{ending}"
        write = getattr(pyreadstat, f"write_{ending}")
        write(table, path, variable_value_labels=labels)
        return ordstat.read(path)

    return reading


@pytest.fixture
def refused_age(labelled):
    return labelled(coded("age", 999), age={999: "Refused"})


@pytest.mark.parametrize(
    "codes", [[8], [9], [99], [999], [-1], [-9], [-99], [7, 9], [-9, 99]], ids=str
)
def test_an_unlabelled_code_in_the_response_is_refused_with_two_lines(codes):
    data = coded("y", *codes)
    missing, meant = offered(
        refusal_of("y ~ x", data, f"y has {codes[0]} .*in 20 rows")
    )
    assert_same(ordstat.fit(f"{missing} ~ x", data), ordstat.fit("y ~ x", ANSWERED))
    assert ordstat.fit("y ~ x", data, **as_options(meant)).levels == sorted(set(data.y))


@pytest.mark.parametrize(
    "codes", [[999], [-9], [-99], [-1], [998, 999], [-9, 999]], ids=str
)
@may_dominate
def test_an_unlabelled_code_in_a_predictor_is_refused_with_two_lines(codes):
    data = coded("age", *codes)
    missing, meant = offered(
        refusal_of("y ~ age", data, f"age has {codes[0]} .*in 20 rows")
    )
    assert_same(ordstat.fit(f"y ~ {missing}", data), ordstat.fit("y ~ age", ANSWERED))
    shifted = ordstat.fit("y ~ age", data.assign(age=data.age + 0.5))
    assert ordstat.fit(f"y ~ {meant}", data).llf == pytest.approx(shifted.llf)


def test_an_age_of_999_in_one_row_of_a_hundred_is_refused():
    data = PLAIN.assign(age=PLAIN.age.mask(PLAIN.index < 4, 999))
    assert "age has 999 in 4 rows" in str(refusal_of("y ~ age", data))


def test_the_codes_7_and_9_of_a_health_survey():
    data = ordstat.read(HERE / "cases" / "files" / "codes_7_9.xpt")
    missing, meant = offered(refusal_of("MOOD ~ AGE", data, "MOOD has 7 and 9"))
    fit = ordstat.fit(f"{missing} ~ AGE", data)
    assert fit.levels == [0, 1, 2, 3]
    assert fit.params["AGE"] == pytest.approx(0.0483, abs=5e-5)
    assert ordstat.fit("MOOD ~ AGE", data, **as_options(meant)).nobs == len(data)


WITHIN_TERMS = [
    "y ~ log({})",
    "y ~ ns({}, 3)",
    "y ~ scale({}) * g",
    "y ~ {0} + I({0}^2)",
    "y ~ cut({}, c(0, 40, 60, Inf))",
    "y ~ I({} > 60)",
    "y ~ z + offset({} / 20)",
    "y ~ ifelse({} > 60, 1, 0)",
    "y ~ {0} + I({0} == 50)",
]


@pytest.mark.parametrize("formula", WITHIN_TERMS)
def test_a_code_is_found_inside_a_term(formula, refused_age):
    expected, data = ordstat.fit(formula.format("age"), ANSWERED), coded("age", 999)
    assert_same(ordstat.fit(formula.format("age"), refused_age), expected)
    missing, _ = offered(refusal_of(formula.format("age"), data))
    assert_same(ordstat.fit(formula.format(missing), data), expected)


@pytest.mark.parametrize("part", ["nominal", "scale"])
def test_a_code_is_found_in_the_other_parts_of_a_model(part, refused_age):
    def centred(term):
        return {part: f"~ center({term})"}

    expected, data = ordstat.fit("y ~ z", ANSWERED, **centred("age")), coded("age", 999)
    assert_same(ordstat.fit("y ~ z", refused_age, **centred("age")), expected)
    missing, _ = offered(refusal_of("y ~ z", data, **centred("age")))
    assert_same(ordstat.fit("y ~ z", data, **centred(missing)), expected)


@pytest.mark.parametrize("response", ["{} >= 3", "pmin({}, 3)", "6 - {}"])
def test_a_code_is_found_inside_a_computed_response(response):
    data = coded("y", 9)
    missing, meant = offered(refusal_of(f"{response.format('y')} ~ x", data))
    expected = ordstat.fit(f"{response.format('y')} ~ x", ANSWERED)
    assert_same(ordstat.fit(f"{response.format(missing)} ~ x", data), expected)
    assert ordstat.fit(f"{response.format(meant)} ~ x", data).nobs == 400


def test_the_line_for_a_response_that_is_made_a_factor_works():
    data = coded("y", 9)
    missing, _ = offered(refusal_of("ordered(y) ~ x", data))
    assert_same(ordstat.fit(f"{missing} ~ x", data), ordstat.fit("y ~ x", ANSWERED))


@may_dominate
def test_the_lines_quote_an_awkward_name():
    data = coded("age", 999).rename(columns={"age": "age (years)"})
    missing, meant = offered(refusal_of("y ~ `age (years)`", data))
    assert_same(ordstat.fit(f"y ~ {missing}", data), ordstat.fit("y ~ age", ANSWERED))
    assert ordstat.fit(f"y ~ {meant}", data).nobs == 400


def test_a_code_that_is_already_dealt_with_is_not_refused():
    data, expected = coded("age", 999), ordstat.fit("y ~ age", ANSWERED)
    assert_same(ordstat.fit("y ~ age", data, subset="age < 999"), expected)
    assert_same(ordstat.fit("y ~ age", data, weights=1 * ~IS_CODED), expected)
    assert_same(ordstat.fit("y ~ ifelse(age == 999, NA, age)", data), expected)
    assert_same(ordstat.fit("y ~ ifelse(age > 900, NA, age)", data), expected)
    flagged = ordstat.fit("y ~ age + I(age == 999)", data)
    assert flagged.nobs == 400
    assert flagged.params["age"] == pytest.approx(expected.params["age"], rel=0.02)


def test_minus_9_is_a_code_beside_a_scale_of_0_to_10():
    data = PLAIN.assign(trust=np.where(IS_CODED, -9, PLAIN.index % 11))
    assert "trust has -9 in 20 rows" in str(refusal_of("y ~ trust", data))


def test_na_if_does_not_excuse_another_code():
    data = coded("age", -9, 999)
    assert "has -9 in 10 rows" in str(refusal_of("y ~ na_if(age, 999)", data))


def test_a_table_of_counts_is_judged_by_its_cases():
    cells = coded("y", 9).groupby(["g", "y"]).size().reset_index(name="n")
    assert "9 in 20 rows" in str(refusal_of("y ~ g", cells, weights="n"))


SOUND = {
    "children": np.random.default_rng(0).poisson(1.5, 400),
    "ages up to 99": np.resize(np.arange(18, 100), 400),
    "a scale of 1 to 9": np.resize(np.arange(1, 10), 400),
    "a two-sided scale": np.resize([-3, -2, -1, 1, 2, 3], 400),
    "weeks of visits": np.resize([0, 1, 2, 3, 4, 8], 400),
    "years of school": np.resize([0, 6, 9, 12, 16], 400),
    "cylinders": np.resize([4, 4, 4, 6, 8, 8], 400),
    "cylinders with few eights": np.repeat([3, 4, 5, 6, 8], [4, 220, 3, 93, 80]),
    "percentiles": np.resize([1, 10, 25, 50, 75, 90, 99], 400),
}


@pytest.mark.parametrize("name", SOUND)
def test_ordinary_numbers_that_end_in_such_a_code_are_quiet(name):
    assert ordstat.fit("y ~ v", PLAIN.assign(v=SOUND[name])).nobs == 400


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_a_labelled_non_answer_in_the_response_is_missing(ending, labelled):
    labels = dict(enumerate(AGREEMENT, 1)) | {8: "Don't know"}
    fit = ordstat.fit("y ~ x", labelled(coded("y", 8), ending, y=labels))
    assert fit.levels == AGREEMENT
    assert_same(fit, ordstat.fit("y ~ x", ANSWERED))
    assert """counting "Don't know" as missing""" in flat(fit.summary())


def test_a_non_answer_beside_unlabelled_ranks_is_missing(labelled):
    fit = ordstat.fit("y ~ x", labelled(coded("y", 6), y={6: "Don't know"}))
    assert fit.levels == [1, 2, 3, 4, 5]
    assert_same(fit, ordstat.fit("y ~ x", ANSWERED))


@may_dominate
def test_a_labelled_non_answer_in_a_numeric_predictor_is_missing(refused_age):
    fit, expected = (ordstat.fit("y ~ age + g", d) for d in (refused_age, ANSWERED))
    assert_same(fit, expected)
    counted = '380 (20 dropped for missing values), counting "Refused" (999) in age'
    assert counted in flat(fit.summary())
    assert_close(*(f.margins("age").to_frame().estimate for f in (fit, expected)))
    assert_close(*(ordstat.evaluate(f).score for f in (fit, expected)))
    assert ordstat.fit("y ~ I(age)", refused_age).nobs == 400


def test_in_a_factor_a_non_answer_stays_a_level(labelled):
    table = PLAIN.assign(vote=np.where(IS_CODED, 8, 1 + PLAIN.index % 2))
    data = labelled(table, vote={1: "Left", 2: "Right", 8: "Don't know"})
    expected = ordstat.fit("y ~ factor(vote)", table)
    assert expected.nobs == 400
    assert_same(ordstat.fit("y ~ vote", data), expected)
    partly = labelled(table, vote={8: "Don't know"})
    assert_same(ordstat.fit("y ~ factor(vote)", partly), expected)


def test_a_subset_that_a_non_answer_would_meet_is_refused(refused_age):
    def over(age, formula="y ~ z"):
        return ordstat.fit(formula, refused_age, subset=f"{age} >= 50")

    with pytest.raises(
        DataError, match='20 rows where age is 999 = "Refused"'
    ) as refusal:
        over("age")
    missing, meant = offered(refusal.value)
    older = ANSWERED[ANSWERED.age >= 50]
    assert_same(over(missing), ordstat.fit("y ~ z", older))
    assert over(meant).nobs == len(older) + 20
    assert_same(over("age", "y ~ age"), ordstat.fit("y ~ age", older))


@pytest.mark.parametrize(
    "action",
    [
        lambda data: ordstat.describe(data, variables="age"),
        lambda data: ordstat.impute(with_gaps(data[["y", "age", "z"]], "z"), 2)[0].z,
    ],
    ids=["describe", "impute"],
)
def test_without_a_formula_a_code_draws_a_warning_with_a_line(action):
    data = coded("age", 999)
    with pytest.warns(DataWarning, match="age has 999") as caught:
        action(data)
    exec(offered(caught[0].message)[0], {"data": data})
    assert str(action(data)) == str(action(PLAIN.assign(age=PLAIN.age.mask(IS_CODED))))


def test_a_non_answer_that_only_new_rows_have_gets_no_prediction(refused_age):
    fit = ordstat.fit("y ~ age", ANSWERED)
    assert list(fit.predict_proba(refused_age)[1].isna()) == list(IS_CODED)
    with pytest.warns(DataWarning, match="leave out 20 rows"):
        assert_close(fit.score(refused_age), fit.score())


def test_describe_and_impute_take_a_labelled_non_answer_for_missing(refused_age):
    gaps = PLAIN.assign(age=PLAIN.age.mask(IS_CODED))
    found, expected = (
        ordstat.describe(d, variables="age") for d in (refused_age, gaps)
    )
    assert str(found) == str(expected)
    filled, expected = (
        ordstat.impute(d[["y", "age", "z"]], 2) for d in (refused_age, gaps)
    )
    assert_close(filled[0].age, expected[0].age)


def test_a_scale_that_stata_numbered_alphabetically_is_refused(labelled):
    words = pd.Categorical(np.array(AGREEMENT)[PLAIN.y - 1])
    labels = dict(enumerate(words.categories, 1))
    data = labelled(PLAIN.assign(y=words.codes + 1.0), "dta", y=labels)
    right, meant = offered(refusal_of("y ~ x", data, "follows the alphabet"))
    assert_same(
        ordstat.fit("y ~ x", data, **as_options(right)), ordstat.fit("y ~ x", PLAIN)
    )
    assert ordstat.fit("y ~ x", data, **as_options(meant)).levels == sorted(AGREEMENT)


def test_a_familiar_scale_may_run_either_way_but_not_be_shuffled():
    def in_order(places):
        words, ranks = np.array(AGREEMENT)[PLAIN.y - 1], [AGREEMENT[p] for p in places]
        return PLAIN.assign(y=pd.Categorical(words, ranks, ordered=True))

    expected = ordstat.fit("y ~ x", PLAIN)
    downwards = ordstat.fit("y ~ x", in_order([4, 3, 2, 1, 0]))
    assert downwards.params["x"] == pytest.approx(-expected.params["x"])
    shuffled = in_order([1, 0, 2, 3, 4])
    right, _ = offered(refusal_of("y ~ x", shuffled, "is not that of its scale"))
    assert_same(ordstat.fit("y ~ x", shuffled, **as_options(right)), expected)


@pytest.mark.parametrize("twin", ["2 FAIR", "2  fair", "2 fair."])
def test_ranks_that_differ_only_in_spelling_are_refused(twin):
    ranks = ["1 poor", "2 fair", twin, "3 good", "4 great"]
    data = PLAIN.assign(y=pd.Categorical.from_codes(PLAIN.y - 1, ranks, ordered=True))
    (meant,) = offered(refusal_of("y ~ x", data, "differ only in case, spacing"))
    assert ordstat.fit("y ~ x", data, **as_options(meant)).levels == ranks


@pytest.mark.parametrize("rows", [True, False])
@pytest.mark.parametrize("kind", ["labelled", "na_if", "meant"])
def test_what_counts_as_missing_survives_saving(kind, rows, labelled, tmp_path):
    table = coded("age", 999).assign(y=PLAIN.y.mask(PLAIN.index % 20 == 1, 9))
    data, n_used = table, 400 if kind == "meant" else 360
    formula = {"na_if": "na_if(y, 9) ~ na_if(age, 999)", "meant": "I(y) ~ I(age)"}.get(
        kind
    )
    if kind == "labelled":
        data = labelled(table, age={999: "Refused"}, y={9: "Don't know"})
    fit = ordstat.fit(formula or "y ~ age", data)
    fit.save(tmp_path / "model", rows=rows)
    loaded = ordstat.load(tmp_path / "model")
    assert str(loaded.summary()) == str(fit.summary())
    # The new rows have the codes without their labels, as a CSV file does.
    predicted = loaded.predict_proba(table)
    is_coded = (table.age == 999) & (kind != "meant")
    assert_close(predicted, fit.predict_proba(data), missing=is_coded.to_frame())
    assert predicted[1].isna().sum() == (0 if kind == "meant" else 20)
    again = loaded if rows else ordstat.load(tmp_path / "model", data=data)
    assert again.nobs == again.update(". ~ . + z").nobs == n_used
    assert_same(again.robust(), fit.robust())


def test_text_among_numbers_is_blamed_and_not_the_numbers():
    fit = ordstat.fit("y ~ age", PLAIN)
    with pytest.raises(DataError, match='values such as "n/a"') as refusal:
        fit.predict({"age": ["62.5", "n/a"]})
    assert "62.5" not in str(refusal.value)


def test_stored_rows_keep_the_labels_of_columns_that_are_added_later(
    refused_age, tmp_path
):
    ordstat.fit("y ~ z", refused_age).save(tmp_path / "model", rows=True)
    wider = ordstat.load(tmp_path / "model").update(". ~ . + age")
    assert_same(wider, ordstat.fit("y ~ z + age", ANSWERED))


@pytest.mark.parametrize("scale", [[1, 2, 3, 4, 5, 6], [3, 4, 5]])
def test_an_eight_beside_a_scale_is_still_refused(scale):
    refusal_of("y ~ v", PLAIN.assign(v=np.resize([*scale * 4, 8], 400)))


def test_a_subset_that_an_unlabelled_code_would_meet_is_refused():
    data = coded("age", 999)
    missing, meant = offered(refusal_of("y ~ z", data, subset="age >= 50"))
    older = ordstat.fit("y ~ z", ANSWERED[ANSWERED.age >= 50])
    for subset in (
        f"{missing} >= 50",
        "age >= 50 & age != 999",
        "age > 49 & age < 120",
    ):
        assert_same(ordstat.fit("y ~ z", data, subset=subset), older)
    assert ordstat.fit("y ~ z", data, subset=f"{meant} >= 50").nobs == older.nobs + 20
    assert ordstat.fit("y ~ z", data, subset="age != 50").nobs == (data.age != 50).sum()


SCHOOLING = {1: "Primary", 2: "Secondary", 3: "College", 4: "Degree", 8: "Don't know"}


@pytest.fixture
def schooled(labelled):
    school = np.where(IS_CODED, 8, pd.qcut(PLAIN.x, 4, labels=False) + 1)
    return labelled(PLAIN.assign(school=school), school=SCHOOLING)


@pytest.mark.parametrize(
    "term",
    [
        "C(school, Poly)",
        "C(school, contr.sdif)",
        "C(school, Helmert)",
        "C(factor(school), contr.poly)",
        "s(school)",
        "s(ordered(school))",
    ],
)
def test_a_non_answer_is_not_the_top_level_of_a_term_that_uses_the_order(
    term, schooled
):
    answered = schooled[~IS_CODED]
    answered = answered.assign(school=answered.school.cat.remove_unused_categories())
    fit = ordstat.fit(f"y ~ {term}", schooled)
    assert_same(fit, ordstat.fit(f"y ~ {term}", answered))
    assert (fit.predict_proba(schooled).isna().any(axis=1) == IS_CODED).all()


def test_it_stays_a_level_of_a_contrast_that_does_not(schooled):
    assert ordstat.fit("y ~ C(school, Sum)", schooled).nobs == 400


def test_a_code_that_its_label_has_replaced_is_refused_with_the_label(schooled):
    with pytest.raises(ordstat.OrdstatError, match='write "Primary" for 1'):
        ordstat.fit("y ~ z", schooled, subset="school == 1")
    with pytest.raises(
        ordstat.OrdstatError, match='"College" for 3 and "Degree" for 4'
    ):
        ordstat.fit("y ~ I(school %in% c(3, 4))", schooled)


def test_the_line_that_gives_two_fits_the_same_rows_works(refused_age):
    small = ordstat.fit("y ~ z", refused_age, subset="u < 1")
    with pytest.raises(DataError, match="different rows") as refusal:
        small.anova(small.update(". ~ . + age"))
    small = small.update(**as_options(offered(refusal.value)[0]))
    expected = ordstat.fit("y ~ z", ANSWERED[ANSWERED.u < 1])
    assert str(small.anova(small.update(". ~ . + age"))) == str(
        expected.anova(expected.update(". ~ . + age"))
    )


def test_agreement_leaves_out_a_labelled_non_answer(labelled):
    scale = dict(enumerate(AGREEMENT, start=1))
    table = coded("y", 8).assign(other=np.roll(PLAIN.y, 1))
    data = labelled(table, y=scale | {8: "Don't know"}, other=scale)
    expected = ordstat.agreement(ANSWERED.y, table.other[~IS_CODED]).to_frame()
    assert_close(
        ordstat.agreement(data.y, data.other).to_frame().estimate, expected.estimate
    )


def test_without_a_formula_a_code_among_ranks_is_refused_with_a_line():
    data = coded("y", 99).assign(other=np.roll(PLAIN.y, 1))
    with pytest.raises(DataError, match="y has 99") as refusal:
        ordstat.agreement(data.y, data.other)
    exec(offered(refusal.value)[0], {"data": data})
    assert "380 (20 dropped)" in flat(ordstat.agreement(data.y, data.other))
