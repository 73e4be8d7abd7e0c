"""The diverging bars of a survey's items, and observed against predicted shares."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import ordstat
from ordstat.errors import DataError, OptionError, OrdstatError
from tests.support import (
    KINDS_OF_FIT,
    assert_close,
    expanded,
    fit_of_kind,
    pasted,
    two_arms,
    with_gaps,
)

DATA = two_arms().assign(five=lambda d: np.minimum(d.y + d.n - 1, 5))
AGREE = ["Disagree", "Neutral", "Agree"]


@pytest.fixture(autouse=True)
def closing():
    yield
    pyplot.close("all")


def widths(ax):
    """By bar and rank."""
    return np.array([[bar.get_width() for bar in bars] for bars in ax.containers]).T


def names(ax):
    return [tick.get_text() for tick in ax.get_yticklabels()]


def test_the_bars_are_weighted_shares_that_part_at_the_middle_rank():
    ax = ordstat.plot_likert(DATA, ["five", "y"], by="arm", sampling_weights="w")
    shares = [
        pd.crosstab(DATA.arm, DATA[item], DATA.w, aggfunc="sum", normalize="index")
        for item in ("five", "y")
    ]
    assert_close(widths(ax), 100 * pd.concat(shares).fillna(0))
    assert_close([bar.get_center()[0] for bar in ax.containers[2]], [0] * 4, atol=1e-9)
    assert names(ax) == ["five", "control", "drug", "y", "control", "drug"]
    assert ax.get_xlabel().startswith("Weighted percent")
    assert str((DATA.arm == "drug").sum()) in [text.get_text() for text in ax.texts]


def test_an_even_scale_parts_between_its_halves():
    ax = ordstat.plot_likert(DATA, "y")
    assert ax.containers[2][0].get_x() == pytest.approx(0, abs=1e-9)
    assert f"{100 * (DATA.y > 2).mean():.0f}%" in [text.get_text() for text in ax.texts]


def test_frequencies_a_survey_and_a_subset_are_honoured():
    def drawn(data=DATA, **options):
        return widths(ordstat.plot_likert(data, ["y", "five"], **options))

    assert_close(drawn(weights="n"), drawn(expanded(DATA, "n")))
    assert_close(
        drawn(survey=ordstat.Survey("w", clusters="site")), drawn(sampling_weights="w")
    )
    assert_close(drawn(subset="x > 0"), drawn(DATA[DATA.x > 0]))


def test_each_item_uses_all_who_answered_it():
    data = pd.DataFrame(
        {
            "a": [*AGREE, "Don't know", None],
            "b": ["Agree"] * 4 + ["Neutral"],
            "g": [*"xxyy", None],
        }
    )
    with pytest.raises(DataError, match="a or b holds labels") as caught:
        ordstat.plot_likert(data, ["a", "b"])
    levels = pasted(str(caught.value).rpartition("\n")[2], "levels")
    assert_close(
        widths(ordstat.plot_likert(data, ["a", "b"], **levels)),
        [[100 / 3] * 3, [0, 20, 80]],
    )
    by_group = ordstat.plot_likert(data, ["a", "b"], by="g", sort=True, **levels)
    assert names(by_group) == ["b", "x", "y", "Missing", "a", "x", "y"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (
            pd.Categorical(AGREE * 20, AGREE[::-1], ordered=True),
            "order their ranks differently",
        ),
        (["Agree", "Yes", "No"] * 20, 'b has "Yes" and "No"'),
        ([None] * 60, "Nobody has answered b"),
    ],
)
def test_items_on_different_scales_are_refused(second, message):
    data = {"a": pd.Categorical(AGREE * 20, AGREE, ordered=True), "b": second}
    with pytest.raises(DataError, match=message):
        ordstat.plot_likert(data, ["a", "b"])


def test_an_answer_that_nobody_chose_does_not_move_the_middle():
    ax = ordstat.plot_likert({"a": [1, 2, 4, 5, 5] * 10}, "a")
    assert_close(widths(ax), [[20, 20, 0, 20, 40]])
    assert "Left: 1 to 2. Right: 4 to 5." in ax.get_xlabel()


def test_groups_can_be_crossed_and_stay_apart_under_one_name():
    crossed = ordstat.plot_likert(DATA, "y", by=["arm", "sex"])
    assert_close(
        widths(crossed),
        100 * pd.crosstab([DATA.arm, DATA.sex], DATA.y, normalize="index"),
    )
    alike = ordstat.plot_likert(
        DATA, "y", by="sex", labels={"f": "Adult", "m": "Adult"}
    )
    assert_close(widths(alike), 100 * pd.crosstab(DATA.sex, DATA.y, normalize="index"))


def test_a_code_for_no_answer_is_not_drawn_as_the_top_rank():
    with pytest.raises(DataError, match=r"five.*99"):
        ordstat.plot_likert(
            DATA.assign(five=DATA.five.mask(DATA.x > 1.5, 99)), ["y", "five"]
        )


@pytest.mark.parametrize("kind", KINDS_OF_FIT)
def test_the_check_draws_the_observed_shares_over_the_mean_predictions(kind):
    fit, rows = fit_of_kind(kind), DATA[DATA.x > -1] if kind == "subset" else DATA
    weights = rows.w if kind == "sampled" else 1 + 0 * rows.w
    for ax, sex in zip(fit.plot_check("sex"), "fm", strict=True):
        own, of_own = rows[rows.sex == sex], weights[rows.sex == sex]
        assert_close(widths(ax)[:, 0], np.average(fit.predict_proba(own), 0, of_own))
        assert_close(
            ax.lines[0].get_xdata(), of_own.groupby(own.y).sum() / of_own.sum()
        )


def test_a_model_without_predictors_is_checked_by_crossed_columns():
    axes = ordstat.fit("y ~ 1", DATA).plot_check(["arm", "sex"])
    observed = pd.crosstab([DATA.arm, DATA.sex], DATA.y, normalize="index")
    assert_close([ax.lines[0].get_xdata() for ax in axes], observed)
    assert_close(
        widths(axes[3])[:, 0], DATA.y.value_counts(normalize=True).sort_index()
    )


def test_the_checks_intervals_are_exact_for_simple_rows_and_follow_a_design():
    fit = ordstat.fit("y ~ x", DATA)
    ends = fit.plot_check("arm", alpha=0.1)[0].collections[0].get_segments()[0][:, 0]
    controls = DATA.y[DATA.arm == "control"]
    assert_close(
        ends, stats.binomtest((controls == 1).sum(), len(controls)).proportion_ci(0.9)
    )
    copies = expanded(DATA.assign(person=DATA.index, n=3), "n")
    for options in (
        {"cluster": "person"},
        {"survey": ordstat.Survey("n", clusters="person")},
    ):
        ax = fit.update(data=copies, **options).plot_check("arm", alpha=0.1)[0]
        assert_close(ax.collections[0].get_segments()[0][:, 0], ends, 0.03)


def test_the_check_shows_an_omitted_curve_and_passes_the_right_model():
    data = two_arms(3000).eval("x = x ** 2 - 1").assign(root=two_arms(3000).x)

    def misses(formula):
        axes = ordstat.fit(formula, data).plot_check("root")
        ends = np.array([ax.collections[0].get_segments() for ax in axes])[..., 0]
        predicted = np.array([widths(ax)[:, 0] for ax in axes])
        return ((predicted < ends[..., 0]) | (predicted > ends[..., 1])).mean()

    assert misses("y ~ x + arm + factor(site)") > 0.5
    assert misses("y ~ root + arm + factor(site)") <= 1 / 16


@pytest.mark.parametrize(
    "options", [{}, {"survey": ordstat.Survey("w", clusters="site")}]
)
def test_after_imputing_only_observed_ranks_are_checked(options):
    data = with_gaps(DATA, "x", "y", share=0.15)
    axes = ordstat.fit("y ~ x + arm", data, impute=2, **options).plot_check("x")
    counts = [int(ax.get_title().rpartition("= ")[2][:-1]) for ax in axes]
    assert sum(counts) == data.y.notna().sum()
    assert axes[-1].get_title().startswith("x: missing")


@pytest.mark.parametrize(
    ("by", "error", "message"),
    [
        ("y", OptionError, "y is the response"),
        (["arm", 3], OptionError, "name of a column"),
        ("name", OrdstatError, "240 values, but the plot has room for 20"),
        ("sight", DataError, 'Did you mean "site"'),
    ],
)
def test_a_bad_column_to_check_by_is_refused(by, error, message):
    fit = ordstat.fit("y ~ x", DATA.assign(name="n" + DATA.index.astype(str)))
    with pytest.raises(error, match=message):
        fit.plot_check(by)
