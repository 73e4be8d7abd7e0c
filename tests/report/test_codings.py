"""Tables under other codings of a factor, with nested factors, and with empty cells."""

import numpy as np
import pandas as pd
import pytest

import ordstat
from ordstat.errors import AliasingWarning
from tests.support import HERE, assert_close, flat, said, two_arms

NESTED = pd.read_csv(HERE / "cases" / "files" / "nested_factors.csv")


@pytest.mark.parametrize(
    ("term", "words", "shares"),
    [
        ("g", "hold where g is at its reference level", [1, 0, 0]),
        ("C(g, Treatment('c'))", "hold where g is at its reference level", [0, 0, 1]),
        *(
            (f"C(g, {name})", "are averaged equally over the levels of g", [1 / 3] * 3)
            for name in ("Sum", "Poly", "Helmert", "Diff")
        ),
    ],
)
def test_the_footnote_says_what_a_main_effect_is_under_its_coding(term, words, shares):
    table = ordstat.table(ordstat.fit(f"y ~ arm * {term}", two_arms()), layout="inline")
    within = ordstat.fit("y ~ g + g:arm", two_arms()).params.filter(like="arm")
    found = table.to_frame().set_index("term").estimate["arm[T.drug]"]
    assert np.log(found) == pytest.approx(within @ np.array(shares), abs=1e-6)
    assert f"the estimates for arm {words}" in flat(table)


def test_the_footnote_follows_each_variable_of_the_interactions():
    fit = ordstat.fit("y ~ arm * (x + C(g, Sum))", two_arms())
    assert (
        "for arm hold where x is 0, and are averaged equally over the levels of g"
        in flat(ordstat.table(fit, layout="inline"))
    )


def test_a_polynomial_is_not_said_to_be_held_at_zero():
    fit = ordstat.fit("y ~ arm * poly(x, 2)", two_arms())
    table = ordstat.table(fit, layout="inline", estimate="coefficient")
    assert "for arm hold where the columns that code x" in flat(table)


def test_without_a_reference_level_no_note_speaks_of_one():
    fit = ordstat.fit("y ~ C(arm, Sum) * C(g, Poly)", two_arms())
    assert "reference" not in flat(ordstat.table(fit, layout="inline"))


@pytest.mark.parametrize("terms", ["family / line", "family + line", "family * line"])
def test_balanced_contrasts_of_the_outer_factor_agree_with_emmeans(terms):
    fit = said(lambda: ordstat.fit(f"y ~ {terms}", NESTED))[0]
    table = fit.contrasts("family", pairs="all", average="balanced")
    assert_close(table.to_frame().estimate, [0.7596, -0.2991, -1.0587], atol=1e-4)
    assert "family and line are nested" in flat(table)


@pytest.mark.parametrize("average", ["balanced", "rows"])
def test_a_family_is_the_mean_of_its_lines(average):
    counts = pd.crosstab(NESTED.family, NESTED.line)
    weights = counts if average == "rows" else counts.clip(upper=1)
    weights = weights.div(weights.sum(axis=1), axis=0).to_numpy()
    gaps = (weights[1:] - weights[0])[:, 1:]
    lines = ordstat.fit("y ~ line", NESTED)
    variances = np.diag(gaps @ lines.cov_params().to_numpy()[:6, :6] @ gaps.T)
    fit = ordstat.fit("y ~ family / line", NESTED)
    found = fit.contrasts("family", average=average).to_frame()
    assert_close(found.estimate, gaps @ lines.params[:6], rtol=1e-5)
    assert_close(found.std_error, np.sqrt(variances), rtol=1e-5)


def test_lines_that_are_numbered_within_families_give_the_same_contrasts():
    numbers = dict(zip("abcdefg", "ABCABAB", strict=True))
    data = NESTED.assign(line=NESTED.line.map(numbers))
    fit = said(lambda: ordstat.fit("y ~ family / line", data))[0]
    found = fit.contrasts("family", pairs="all", average="balanced").to_frame()
    assert_close(found.estimate, [0.7596, -0.2991, -1.0587], atol=1e-4)


def test_lines_are_compared_within_their_family():
    fit = ordstat.fit("y ~ family / line", NESTED)
    with pytest.raises(ordstat.OrdstatError, match='pairs="all"'):
        fit.contrasts("line", by="family")
    frame = fit.contrasts("line", by="family", pairs="all").to_frame()
    found = frame.dropna(subset="estimate").set_index("contrast").estimate
    assert list(found.index) == ["b - a", "c - a", "c - b", "e - d", "g - f"]
    lines = ordstat.fit("y ~ line", NESTED).params
    assert found["e - d"] == pytest.approx(lines["line[T.e]"] - lines["line[T.d]"])


@pytest.fixture(scope="module")
def holed():
    data = two_arms().query("g != 'c' or arm == 'control'")
    with pytest.warns(AliasingWarning):
        return ordstat.fit("y ~ arm * g", data)


def test_an_empty_cell_has_no_probabilities_and_the_others_keep_theirs(holed, tmp_path):
    rows = pd.DataFrame({"arm": ["drug", "drug", "control"], "g": ["c", "b", "c"]})
    cells = two_arms().query("g != 'c' or arm == 'control'")
    one_way = ordstat.fit("y ~ cell", cells.assign(cell=cells.arm + cells.g))
    wanted = one_way.predict_proba({"cell": ["drugb", "controlc"]})
    holed.save(tmp_path / "model")
    for fit in (holed, ordstat.load(tmp_path / "model")):
        with pytest.warns(AliasingWarning, match="no prediction for 1 row"):
            found = fit.predict_proba(rows)
        assert found.iloc[0].isna().all()
        assert_close(found[1:], wanted, rtol=1e-5)
        with pytest.warns(AliasingWarning, match="no prediction for 1 row"):
            assert list(fit.predict(rows).lower.isna()) == [True, False, False]


def test_crossed_factors_with_an_empty_cell_are_not_taken_for_nested(holed):
    found = holed.contrasts("arm", average="balanced").to_frame()
    assert found.estimate.isna().all()
