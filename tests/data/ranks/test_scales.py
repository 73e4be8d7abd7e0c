"""Bands are ordered by their numbers, and sorted text is never an order."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import DataError, DataWarning
from tests.support import HERE, as_options, flat, offered, proportional_odds

FILES = HERE / "cases" / "files"
BANDS = [
    ["(-10,0]", "(0,2]", "(2,20]"],
    ["(-Inf,-5]", "(-5,-0.5]", "(-0.5,0.25]", "(0.25,Inf]"],
    ["[-inf, -2.5)", "[-2.5, -1.0)", "[-1.0, 10.0)", "[10.0, inf)"],
    ["(1,100]", "(100,500]", "(500,1e+03]", "(1e+03,2.5e+04]"],
    ["(1,25]", "(25,100]", "(100,125]"],
    ["]-1,5;-0,5]", "]-0,5;0,25]", "]0,25;2]"],
    ["<-5%", "-5% to 0%", "0% to 5%", ">5%"],
    ["< −10", "−10 to −2", "−2 to 2", "≥ 2"],
    ["below -10", "-10--5", "-5 - 0", "0-5", "5+"],
    ["-5 or less", "-5 to -1", "0", "over 0"],
    ["-10 to -20", "0 to -10", "0 to 10", "more than 10"],
    ["under -$500", "-$500 to -$100", "-$99 to $99", "over $99"],
    ["-Inf to -1.5", "-1.5 to -0.5", "-0.5 to 3", "3 to Inf"],
    ["<=-.5", "–0.49 to 0.49", ">=.5"],
    ["Grade -1", "Grade -2", "Grade -3"],
    ["under-18", "18-24", "over-24"],
]


def with_labels(labels):
    data = proportional_odds(120, len(labels))
    return data.assign(y=np.array(labels)[data.y - 1])


def order_taken_or_offered(data):
    try:
        return ordstat.fit("y ~ x", data).levels
    except DataError as error:
        offer = re.search(r"If this order is right, pass\s+levels=(.*)", str(error))
        return offer and ast.literal_eval(offer[1])


def test_a_cut_with_a_negative_bound_is_fitted_without_a_warning():
    data = ordstat.read(FILES / "negative_bands.csv")
    fit = ordstat.fit("cut(change, c(-10,0,2,20)) ~ age", data)
    assert fit.params["age"] == pytest.approx(0.050271, abs=1e-6)


@pytest.mark.parametrize("bands", BANDS, ids=" ".join)
def test_bands_as_text(bands):
    data = with_labels(bands)
    assert order_taken_or_offered(data) == bands
    chosen = data.assign(y=pd.Categorical(data.y, bands, ordered=True))
    assert ordstat.fit("y ~ x", chosen).levels == bands


def test_words_that_carry_the_sign_give_no_order():
    assert not order_taken_or_offered(with_labels(["10% less", "0% change", "5% more"]))


def test_letter_codes_are_no_order():
    pytest.importorskip("pyreadstat")
    data = ordstat.read(FILES / "letter_codes.sav")
    ranks = order_taken_or_offered(data)
    assert ranks == ["Nil", "Low", "Medium", "High"]
    fit = ordstat.fit("y ~ x", data, levels=ranks)
    assert fit.params["x"] == pytest.approx(2.30, abs=0.005)


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        (["1", "2", "10"], ["wet", "dry", "icy"]),
        (["A", "B", "C"], ["Low", "Medium", "High"]),
    ],
)
def test_text_codes_that_are_numbers_or_follow_a_known_scale(codes, labels, tmp_path):
    pytest.importorskip("pyreadstat").write_sav(
        with_labels(codes),
        tmp_path / "coded.sav",
        variable_value_labels={"y": dict(zip(codes, labels, strict=True))},
    )
    assert ordstat.fit("y ~ x", ordstat.read(tmp_path / "coded.sav")).levels == labels


@pytest.mark.parametrize("name", ["accents", "signs"])
def test_a_factor_that_r_sorted_by_locale_is_no_order(name):
    pytest.importorskip("rdata")
    with pytest.raises(DataError, match="will not guess"):
        ordstat.fit("y ~ x", ordstat.read(FILES / f"default_factor_{name}.rds"))


@pytest.mark.parametrize(
    ("levels", "is_chosen"),
    [
        (["dobry", "średni", "świetny", "zły"], False),
        (["bra", "dålig", "usel", "ätlig"], False),
        (["aucun", "Élevé", "faible", "Moyen"], False),
        (["lag", "łagodny", "mocny", "ostry"], False),
        (["aa", "a b", "a-c", "ad"], False),
        (["a", "ёж", "жук", "як"], False),
        (["fatalny", "zły", "średni", "dobry"], True),
        (["aucun", "faible", "élevé", "critique"], True),
        (["--", "-", "0", "+", "++"], True),
        (["плохо", "средне", "хорошо", "отлично"], True),
        (["(-10,0]", "(0,2]", "(2,20]"], True),
    ],
    ids=str,
)
def test_plain_factors_in_other_alphabets(levels, is_chosen, tmp_path):
    data = with_labels(levels)[["y", "x"]]
    data["y"] = pd.Categorical(data.y, pd.Index(levels, dtype=object))
    pytest.importorskip("rdata").write_rds(tmp_path / "plain.rds", data)
    assert ordstat.read(tmp_path / "plain.rds").y.cat.ordered == is_chosen


def test_an_unfamiliar_scale_in_alphabetical_order_warns():
    # SPSS's AUTORECODE, Stata's encode and R's ordered() all leave this.
    data = with_labels(["faible", "moyen", "élevé"])
    ranks = ["élevé", "faible", "moyen"]
    data["y"] = pd.Categorical(data.y, ranks, ordered=True)
    with pytest.warns(DataWarning, match="(?s)as sorting text leaves it.*levels="):
        ordstat.fit("y ~ x", data)
    with pytest.warns(DataWarning, match="as sorting text leaves it"):
        ordstat.decide(pd.DataFrame([[0.2, 0.3, 0.5]], columns=ranks))
    assert ordstat.fit("y ~ x", data, levels=ranks).levels == ranks


def test_four_unfamiliar_words_in_alphabetical_order_are_refused():
    ranks = ["huono", "välttävä", "hyvä", "loistava"]
    data = with_labels(ranks)
    data["y"] = pd.Categorical(data.y, ordered=True)
    with pytest.raises(DataError, match="as sorting text leaves it") as refusal:
        ordstat.fit("y ~ x", data)
    (line,) = offered(refusal.value)
    assert ordstat.fit("y ~ x", data, **as_options(line)).levels == sorted(ranks)
    expected = ordstat.fit("y ~ x", proportional_odds(120))
    assert list(ordstat.fit("y ~ x", data, levels=ranks).params) == list(
        expected.params
    )


@pytest.mark.parametrize(
    "labels", [["A", "B", "C"], ["Stage I", "Stage II", "Stage III"]]
)
def test_letters_and_stages_may_be_in_alphabetical_order(labels):
    data = with_labels(labels)
    ordered = data.assign(y=pd.Categorical(data.y, ordered=True))
    assert ordstat.fit("y ~ x", ordered).levels == labels


def test_a_formula_cannot_pass_sorted_text_off_as_an_order():
    data = with_labels(["none", "some", "all"])
    with pytest.raises(DataError, match="will not guess"):
        ordstat.fit('relevel(y, "none") ~ x', data)
    for response in ("as.numeric(factor(y))", "y.cat.codes"):
        with pytest.raises(DataError, match="no order, as all < none < some"):
            ordstat.fit(f"{response} ~ x", data.astype({"y": "category"}))
    ordered = data.assign(y=pd.Categorical(data.y, ordered=True))
    with pytest.warns(DataWarning, match="all < none < some"):
        ordstat.fit("as.numeric(y) ~ x", ordered)


def test_an_order_typed_in_the_formula_was_chosen():
    data = with_labels(["Child", "Teenager", "Young adult"])
    fit = ordstat.fit('factor(y, c("Child", "Teenager", "Young adult")) ~ x', data)
    assert fit.params["x"] > 0


@pytest.mark.parametrize(
    "response", ["addNA(y)", "factor(y, c(1, 2, 3, 4, NA), exclude=NULL)"]
)
def test_missing_is_a_rank_only_where_the_user_places_it(response, data):
    gaps = data.assign(y=data.y.where(data.z > -1))
    with pytest.raises(DataError, match="rank of the missing values") as refusal:
        ordstat.fit(f"{response} ~ x", gaps)
    fit = ordstat.fit(f"{response} ~ x", gaps, **as_options(*offered(refusal.value)))
    assert list(fit.params) == list(ordstat.fit("y ~ x", gaps.fillna({"y": 5})).params)
    fit = ordstat.fit(f"{response} ~ x", gaps, levels=[1, 2, 3, 4])
    assert list(fit.params) == list(ordstat.fit("y ~ x", gaps).params)
    assert 'counting "<NA>" as missing' in flat(fit.summary())
