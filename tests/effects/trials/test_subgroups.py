"""Treatment effects in subgroups, and their tests of interaction."""

import numpy as np
import pytest
from matplotlib import pyplot

import ordstat
from tests.effects.trials.tables import NUMBERS, effects
from tests.support import (
    KINDS_OF_FIT,
    assert_close,
    fit_of_kind,
    flat,
    said,
    two_arms,
)


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ arm + x + g", two_arms())


@pytest.mark.parametrize("kind", KINDS_OF_FIT)
def test_a_subgroups_effect_and_test_are_those_of_the_model_with_its_interaction(kind):
    fit = fit_of_kind(kind)
    small, large = (
        said(lambda more=more: fit.update(f". ~ . + sex{more}"))[0]
        for more in ("", " + arm:sex")
    )
    frame = fit.subgroups("arm", "sex").to_frame().query("subgroup == 'sex'")
    assert_close(
        frame[NUMBERS], large.contrasts("arm", by="sex").to_frame()[NUMBERS], rtol=1e-4
    )
    assert_close(
        frame.p_interaction, small.anova(large).to_frame().p_value[1], rtol=1e-4
    )
    assert frame.drop_duplicates("level").n.sum() == fit.nobs


def test_an_interaction_in_the_model_is_tested_whole(fit):
    """Here it is linear in a column whose three values are the subgroups."""
    data = two_arms()
    linear = ordstat.fit("y ~ arm * n", data).subgroups("arm", "n").to_frame()
    absent = ordstat.fit("y ~ arm", data).subgroups("arm", "n").to_frame()
    assert_close(
        linear[[*NUMBERS, "p_interaction"]][1:],
        absent[[*NUMBERS, "p_interaction"]][1:],
        rtol=1e-5,
    )


def test_gaps_in_a_subgroup_are_named(fit):
    data = two_arms().rename(columns={"sex": "df", "g": "my group"})
    data.loc[:6, "df"] = None
    data.loc[data["my group"] == "c", "arm"] = "drug"
    table = ordstat.fit("y ~ arm + x", data, cluster="site").subgroups(
        "arm", ["df", "my group"]
    )
    frame = table.to_frame()
    assert frame.groupby("subgroup").n.sum().to_dict() == {
        "Overall": 240,
        "df": 233,
        "my group": 240,
    }
    assert frame.estimate.isna().tolist() == [False] * 5 + [True]
    assert frame.df[:5].between(1, 23).all()
    assert "df is missing in 7 observations" in flat(table)
    assert "cannot be estimated" in flat(table)


def test_the_forest_shows_the_tables_numbers(fit):
    labels = {"sex": "Sex in $", "f": "Women", "site": "Not in this plot"}
    ax, frame = (
        fit.plot_subgroups("arm", ["sex", "g"], labels=labels),
        fit.subgroups("arm", ["sex", "g"]).to_frame(),
    )
    assert [t.get_text() for t in ax.get_yticklabels()][:3] == [
        "Overall",
        r"Sex in \$",
        "Women",
    ]
    points = ax.lines[1].get_xdata()
    assert_close(points[~np.isnan(points)], frame.odds_ratio)
    assert {f"{frame.p_interaction[1]:.3f}", "drug better →"} <= {
        t.get_text() for t in ax.texts
    }
    ax.figure.canvas.draw()
    assert all(
        ax.figure.bbox.contains(*t.get_window_extent().max)
        for t in ax.texts
        if t.get_text()
    )
    pyplot.close(ax.figure)


def test_the_test_is_of_the_effects_shown_when_the_arm_interacts_with_a_related_column():
    data = two_arms().eval("band = x > 0")
    data["y"] = data.y.where(data.arm == "drug", 5 - data.y)
    fit = ordstat.fit("y ~ arm * x", data)
    table, large = fit.subgroups("arm", "band"), fit.update(". ~ . + arm * band")
    gap = data.x[data.band].mean() - data.x[~data.band].mean()
    wanted = large.wald_test(
        f"arm[T.drug]:band[T.True] + {gap} * arm[T.drug]:x"
    ).to_frame()
    assert table.to_frame().p_interaction[1] == pytest.approx(
        wanted.p_value[0], rel=1e-4
    )
    assert wanted.p_value[0] < 1e-4
    assert "Interactions have Wald tests" in flat(table)


def test_subgroups_have_the_fits_own_rows_and_no_blank_level():
    data = two_arms()
    data.loc[::4, "w"], data.loc[1, "sex"] = np.nan, " "
    tuned = ordstat.fit(
        "y ~ arm + x", data, grid={"formula": ["y ~ arm + w + x", "y ~ arm + w * x"]}
    )
    counts = tuned.subgroups("arm", "sex").to_frame().n
    assert (len(counts), counts[0], counts[1:].sum()) == (3, 180, 179)
    data.loc[data.g == "b", "sex"] = None
    with pytest.raises(
        ordstat.OrdstatError, match="sex is missing in every row with some level of g"
    ):
        ordstat.fit("y ~ g", data).subgroups("g", "sex")


def test_a_column_may_lack_a_rare_rank_but_not_a_common_one():
    data = two_arms()
    data.loc[0, "y"] = data.y.max() + 1
    data.loc[::10, "sex"] = None
    frame = ordstat.fit("y ~ arm", data).subgroups("arm", "sex").to_frame()
    complete = ordstat.fit("y ~ arm", data.dropna(subset="sex")).subgroups("arm", "sex")
    assert_close(frame.estimate[1:], complete.to_frame().estimate[1:], atol=1e-6)
    data.loc[data.y == 1, "sex"] = None
    with pytest.raises(ordstat.OrdstatError, match="some level of the response"):
        ordstat.fit("y ~ arm", data).subgroups("arm", "sex")


def test_each_arm_has_its_own_test_of_interaction():
    data = two_arms(600)
    data["y"] = data.y.where((data.g != "c") | (data.sex == "f"), data.y.clip(lower=3))
    fit = ordstat.fit("y ~ g", data)
    found = (
        fit.subgroups("g", "sex")
        .to_frame()
        .dropna()
        .groupby("contrast")
        .p_interaction.first()
    )
    wanted = fit.update("y ~ g * sex").pvalues[["g[T.b]:sex[T.m]", "g[T.c]:sex[T.m]"]]
    assert_close(found, wanted, rtol=1e-5)
    assert found["c - a"] < 0.01 < found["b - a"]


def test_an_effect_can_be_had_at_each_visit():
    data = two_arms().rename(columns={"g": "measure"})
    fit = ordstat.fit("y ~ arm * measure + (1 | site)", data)
    assert "The effect varies with measure, and is averaged" in flat(
        fit.treatment_effects("arm")
    )
    by_visit = fit.treatment_effects("arm", at_least=3, by="measure")
    last = by_visit.to_frame().query("measure_ == 'c'")
    assert_close(last[NUMBERS], effects(fit, at={"measure": "c"})[NUMBERS])
    assert last.estimate.iloc[0] == pytest.approx(
        np.exp(fit.params.filter(regex=r"^arm[^:]*(:.*c\])?$").sum())
    )
    assert "measure = c" in flat(by_visit)
    assert "varies with" not in flat(by_visit)
