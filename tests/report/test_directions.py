"""One effect has one direction, in every table and plot."""

import json
import re

import numpy as np
import pytest
from matplotlib import pyplot

import ordstat
from tests.support import assert_close, assert_same_table, flat, two_arms

ESTIMATES = ["estimate", "conf_low", "conf_high"]


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ arm + x", two_arms())


@pytest.fixture(scope="module", params=["logit", "probit"])
def freed(request):
    """The true slope of x is 1 at both thresholds."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    error = (rng.logistic if request.param == "logit" else rng.normal)(size=2000)
    data = {"x": x, "y": np.digitize(x + error, [-0.5, 0.5])}
    return ordstat.fit("y ~ x", data, request.param, nominal="~ x")


def slopes(table):
    return (
        table.to_frame().query("part in ('location', 'nominal')").dropna(subset="term")
    )


def points(ax):
    values = np.asarray(ax.lines[1].get_xdata())
    pyplot.close(ax.figure)
    return values[~np.isnan(values)]


def test_params_keep_the_sign_of_clm(freed):
    assert_close(freed.params.filter(like=":x"), [-1, -1], atol=0.12)
    assert_close(freed.tidy().estimate, freed.params)


@pytest.mark.parametrize("layout", ["stacked", "inline", "rows"])
def test_a_table_gives_a_freed_effect_the_slopes_sign(freed, layout):
    fits = {"Parallel": freed.update(nominal=None), "Freed": freed}
    table = ordstat.table(fits, layout=layout, estimate="coefficient", scores=False)
    found = slopes(table)
    assert_close(found.estimate, [1, 1, 1], atol=0.12)
    assert_close(
        found[["conf_high", "conf_low"]][1:],
        -freed.conf_int().filter(like=":x", axis=0),
    )
    assert "lower ranks" not in flat(table)


def test_the_summary_and_the_forest_give_it_the_slopes_sign(freed):
    wanted, text = -freed.params.filter(like=":x"), flat(freed.summary())
    rows = re.findall(r"\d\|\d:x (\S+) (\S+) (\S+)", text)
    estimate, error, z = np.array(rows, dtype=float).T
    assert_close(estimate, wanted, atol=5e-4)
    assert_close(z, estimate / error, rtol=0.02)
    assert "has the other sign" in text
    assert_close(points(freed.plot_forest(estimate="coefficient")), wanted)


def test_where_low_ranks_are_good_every_table_has_the_same_odds_ratio(fit):
    wanted = np.exp(-np.r_[fit.params.iloc[0], fit.conf_int().iloc[0][::-1]])
    lower = {"better": "lower"}
    table = ordstat.table(fit, layout="inline", **lower)
    contrasts = fit.contrasts("arm", **lower)
    for found in (
        fit.treatment_effects("arm", **lower).to_frame()[ESTIMATES],
        slopes(table)[ESTIMATES],
        np.exp(contrasts.to_frame()[ESTIMATES]),
        np.exp(fit.subgroups("arm", "sex", **lower).to_frame()[ESTIMATES]),
    ):
        assert_close(found.iloc[0], wanted)
    assert points(fit.plot_forest(**lower))[0] == pytest.approx(wanted[0])
    assert "above 1 means lower ranks of y" in flat(table)
    assert "A positive one means lower ranks of y" in flat(contrasts)


@pytest.mark.parametrize(
    "options",
    [{}, {"nominal": "~ arm"}, {"scale": "~ x"}, {"model": "adjacent"}],
    ids=str,
)
def test_a_table_for_lower_ranks_is_that_of_the_reversed_scale(fit, options):
    own = fit.update(**options)
    turned = own.update(data=two_arms().eval("y = 5 - y"))
    frames = (
        ordstat.table(each, layout="inline", better=better).to_frame()
        for each, better in ((own, "lower"), (turned, "higher"))
    )
    found, wanted = (
        frame.dropna(subset="p_value").sort_values("estimate")[[*ESTIMATES, "p_value"]]
        for frame in frames
    )
    assert_close(found, wanted, rtol=1e-4)


def test_contrasts_for_lower_ranks_are_of_a_rank_or_a_lower_one(fit):
    table = fit.contrasts("arm", outcome="at_least", better="lower")
    control, drug = (
        fit.predict_proba(two_arms().assign(arm=arm)).mean().cumsum()[:3]
        for arm in ("control", "drug")
    )
    assert_close(table.to_frame().estimate, drug - control)
    assert "Rank 1 or lower" in flat(table)
    assert_same_table(
        fit.contrasts("arm", outcome="mean", better="lower").to_frame(),
        fit.contrasts("arm", outcome="mean").to_frame(),
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, better: ordstat.table(fit, better=better),
        lambda fit, better: fit.contrasts("arm", better=better),
        lambda fit, better: fit.plot_forest(better=better),
    ],
)
def test_a_direction_that_cannot_be_followed_is_refused(fit, call):
    with pytest.raises(ordstat.OrdstatError, match='mean "lower"'):
        call(fit, "low")
    with pytest.raises(ordstat.OrdstatError, match="reverse order"):
        call(fit.update(model="multinomial"), "lower")


def test_the_command_line_takes_the_direction(fit, command, tmp_path):
    two_arms().to_csv(path := tmp_path / "trial.csv", index=False)
    printed = command(f"contrasts 'y ~ arm + x' {path} arm --better lower --json")[1]
    (row,) = json.loads(printed)["table"]
    assert row["estimate"] == pytest.approx(-fit.params.iloc[0])


def test_a_profile_with_a_lost_end_keeps_the_other_on_its_side(fit, monkeypatch):
    ends = fit.conf_int().to_numpy().copy()
    ends[:, 1] = np.nan
    monkeypatch.setattr("ordstat.analysis.parameters._profiles", lambda *_: ends)
    options = {"estimate": "coefficient", "method": "profile", "scores": False}
    frame = ordstat.table(fit, keep="x", better="lower", **options).to_frame()
    assert np.isnan(frame.conf_low[0])
    assert_close(frame.conf_high[0], -fit.conf_int().conf_low["x"])
