"""Nominal effects, scale effects and tied thresholds."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

import ordstat
from ordstat.errors import CrossingWarning, DataWarning, SeparationWarning
from ordstat.models import Cumulative
from ordstat.models.likelihood.parameterisation import Parameterisation
from tests.internals import rows_of
from tests.support import LINKS, assert_close, example, flat


@pytest.mark.parametrize("barrier", [0, 0.01])
@pytest.mark.parametrize("link", LINKS)
def test_derivatives_match_finite_differences(link, barrier, data):
    training = rows_of(
        ordstat.fit("y ~ x + offset(u)", data, nominal="~ g", scale="~ z")
    )
    setting = Parameterisation.of(training, Cumulative(link, thresholds="symmetric"))
    objective = replace(setting.objective(training), barrier=barrier)
    start = objective.start() + np.random.default_rng(0).normal(
        0, 0.05, len(objective.start())
    )
    pairs = [
        (objective.at(start + step), objective.at(start - step))
        for step in 1e-6 * np.eye(len(start))
    ]
    point = objective.at(start)
    assert_close(
        point.gradient,
        [(a.value - b.value) / 2e-6 for a, b in pairs],
        rtol=1e-5,
        atol=1e-5,
    )
    assert_close(
        point.information.dense(),
        [(b.gradient - a.gradient) / 2e-6 for a, b in pairs],
        rtol=1e-5,
        atol=1e-5,
    )


def test_cauchit_agrees_with_direct_maximisation(data):
    fit = ordstat.fit("y ~ x", data, "cauchit", nominal="~ I(u > 0)", scale="~ z")

    def loss(p):
        cuts = np.pad(
            p[1:4] + np.outer(data.u > 0, p[4:7]),
            ((0, 0), (1, 1)),
            constant_values=(-np.inf, np.inf),
        )
        below = stats.cauchy.cdf(
            (cuts - p[0] * data[["x"]].to_numpy())
            / np.exp(p[7] * data[["z"]].to_numpy())
        )
        return -np.log(np.diff(below)[data.index, data.y - 1].clip(min=1e-300)).sum()

    best = optimize.minimize(loss, [0, -1, 0, 1, 0, 0, 0, 0])
    assert_close(fit.params, best.x, atol=1e-4)
    assert fit.llf == pytest.approx(-best.fun)


def test_thresholds_that_cross_on_new_rows_warn_and_stay_valid(data):
    fit = ordstat.fit("y ~ x", data, nominal="~ z")
    with pytest.warns(CrossingWarning, match="2 rows"):
        proba = fit.predict_proba(data[:3].assign(z=[-500, 0, 500]), extrapolate=True)
    assert (proba >= 0).all(axis=None)
    assert_close(proba.sum(axis=1), 1)


def test_a_group_without_a_middle_rank_holds_its_thresholds_together(data):
    data.loc[(data.g == "c") & (data.y == 2), "y"] = 1
    with pytest.warns(CrossingWarning, match="rank 2"):
        fit = ordstat.fit("y ~ 1", data, nominal="~ g")
    shares = data.groupby("g").y.value_counts(normalize=True).unstack(fill_value=0)
    assert_close(fit.predict_proba(), shares.loc[data.g], atol=1e-6)


@pytest.mark.slow
def test_a_group_without_an_end_rank_loses_only_its_own_estimates():
    with pytest.warns(SeparationWarning, match=r"4\|5"):
        fit = ordstat.fit("rating ~ contact", example("wine"), nominal="~ temp")
    assert list(fit.bse.index[fit.bse.isna()]) == [
        "4|5",
        "1|2:temp[T.warm]",
        "4|5:temp[T.warm]",
    ]
    assert np.isfinite(fit.conf_int(method="profile").loc["contact[T.yes]"]).all()


def test_they_are_summarised_evaluated_and_compared(data):
    plain = ordstat.fit("y ~ x + g", data)
    fit = plain.update(nominal="~ g", scale="~ z")
    text = flat(fit.summary())
    for phrase in (
        "Nominal ~ g",
        "Scale ~ z",
        "1|2:g[T.b]",
        "log scale:z",
        "Scale ratio",
    ):
        assert phrase in text
    assert "Odds ratio" not in text
    assert fit.aliased == []
    assert (
        ordstat.compare({"plain": plain, "general": fit}).tests.difference.abs().min()
        > 0
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nominal": "y ~ g"}, "without a response"),
        ({"nominal": ["g"]}, "not a list"),
        ({"scale": "~ y"}, "also among the predictors"),
        ({"scale": "~ offset(z)"}, "main formula"),
        ({"scale": "~ g", "model": "gp"}, '"logit"'),
        ({"nominal": "~ g", "model": "multinomial"}, "no nominal effects"),
    ],
)
def test_refusals(options, message, data):
    with pytest.raises(ordstat.OrdstatError, match=message):
        ordstat.fit("y ~ x", data, **options)


def test_a_scale_term_far_from_zero_warns_and_leaves_the_tests_alone(data):
    far = data.assign(z=data.z + 8)
    with pytest.warns(DataWarning, match=r"center\(z\)"):
        fit = ordstat.fit("y ~ x + u", far, scale="~ z")
    tests = [
        each.robust().drop1().to_frame().statistic
        for each in (fit, fit.update(data=data))
    ]
    assert_close(*tests, rtol=1e-6)
    years = [
        ordstat.fit("y ~ x + z", data.assign(z=data.z + shift)).scale_test().to_frame()
        for shift in (0, 2000)
    ]
    assert_close(years[0].statistic, years[1].statistic, rtol=1e-6)


def test_titles(data):
    fit = ordstat.fit("y ~ x", data, nominal="~ g")
    assert fit.glance().model.item() == "Partial proportional-odds model (logit link)"
    assert "with nominal and scale effects (logit link)" in repr(
        fit.update(scale="~ z")
    )
