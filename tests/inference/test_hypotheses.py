import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ordstat
from ordstat.errors import SeparationWarning, UnsupportedError
from ordstat.inference.concordance import concordance
from ordstat.models import Cumulative
from tests.support import example, flat, proportional_odds

CRITICAL = stats.chi2.ppf(0.95, 1)


def only(table):
    return table.to_frame().iloc[-1]


@pytest.mark.parametrize(
    "options", [{"model": "cauchit"}, {"nominal": "~ z"}, {"scale": "~ g"}]
)
@pytest.mark.slow
def test_a_profile_ends_where_the_refitted_likelihood_has_fallen(options, data):
    fit = ordstat.fit("y ~ x + u", data, **options)
    for end in fit.conf_int(method="profile").loc["x"]:
        held = fit.update(f"y ~ u + offset({end!r} * x)")
        assert 2 * (fit.llf - held.llf) == pytest.approx(CRITICAL, abs=1e-5)


def test_a_thresholds_profile_is_the_binomials(data):
    below, n = (data.y <= 2).sum(), len(data)

    def excess(cut):
        return (
            2
            * np.diff(
                stats.binom.logpmf(below, n, [stats.logistic.cdf(cut), below / n])
            )[0]
            - CRITICAL
        )

    top = np.log(below / (n - below))
    expected = [optimize.brentq(excess, *ends) for ends in ((-2, top), (top, 2))]
    assert_allclose(
        ordstat.fit("y ~ 1", data).conf_int(method="profile").loc["2|3"],
        expected,
        atol=1e-6,
    )


def test_under_separation_a_profile_is_one_sided(data):
    data["top"] = (data.y == 4) & (data.index < 20)
    with pytest.warns(SeparationWarning):
        fit = ordstat.fit("y ~ x + top", data)
    ends = fit.conf_int(method="profile")
    low, high = ends.loc["top[T.True]"]
    assert high == np.inf
    assert 2 * (
        fit.llf - fit.update(f"y ~ x + offset({low!r} * top)").llf
    ) == pytest.approx(CRITICAL, abs=1e-4)
    assert np.isfinite(ends.drop("top[T.True]")).all(axis=None)


def test_marginality(data):
    fit = ordstat.fit("y ~ x * g + z", data)
    assert list(fit.drop1().to_frame().term) == ["z", "x:g"]
    tests = fit.anova().to_frame().set_index("term")
    gain = fit.update("y ~ x + g + z").llf - fit.update("y ~ g + z").llf
    assert tests.statistic["x"] == pytest.approx(2 * gain)
    assert list(tests.df) == [1, 2, 1, 2]


def test_nominal_and_scale_terms_are_tested_too(data):
    fit = ordstat.fit("y ~ x + g", data, nominal="~ g", scale="~ z")
    tests = fit.drop1().to_frame().set_index("term")
    assert dict(tests.df) == {"x": 1, "g (nominal)": 4, "z (scale)": 1}
    assert tests.statistic["g (nominal)"] == pytest.approx(
        2 * (fit.llf - fit.update(nominal=None).llf)
    )


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        ({"formula": "y ~ x"}, {"formula": "y ~ poly(x, 3)"}, 2),
        ({"formula": "y ~ I(x + z)"}, {"formula": "y ~ x + z"}, 1),
        ({"formula": "y ~ x + g"}, {"formula": "y ~ x", "nominal": "~ g"}, 6),
        ({}, {"scale": "~ g"}, 2),
        ({"model": Cumulative(thresholds="equidistant")}, {}, 2),
        (
            {"model": Cumulative(thresholds="equidistant")},
            {"model": Cumulative(thresholds="symmetric"), "nominal": "~ z"},
            4,
        ),
    ],
)
def test_nested_fits_by_either_test(small, large, df):
    data = proportional_odds(3000, 5).assign(
        z=lambda d: np.random.default_rng(1).normal(size=len(d))
    )
    small, large = (
        ordstat.fit(**{"formula": "y ~ x", "data": data, **each})
        for each in (small, large)
    )
    ratio, wald = only(large.anova(small)), only(small.anova(large.robust()))
    assert (ratio.df, ratio.test, wald.df, wald.test) == (df, "LR", df, "Wald")
    assert ratio.statistic == pytest.approx(2 * (large.llf - small.llf))
    assert wald.statistic == pytest.approx(ratio.statistic, rel=0.12, abs=0.3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formula": "y ~ z + u"}, "not nested"),
        ({"formula": "y ~ x + z", "model": "probit"}, "not nested"),
        ({"formula": "y ~ x + z + offset(u)"}, "offsets differ"),
        ({"formula": "y ~ x + holes"}, "different rows"),
        ({"formula": "y ~ x + z", "weights": np.full(300, 2)}, "different weights"),
    ],
)
def test_anova_refuses(change, message, data):
    fit = ordstat.fit("y ~ x", data.assign(holes=data.z.mask(data.index < 3)))
    with pytest.raises(ordstat.OrdstatError, match=message):
        fit.anova(fit.update(**change))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda f: f.robust(np.arange(300) // 5), "clusters"),
        (
            lambda f: f.update(sampling_weights=1 + np.arange(300) % 3),
            "sampling weights",
        ),
        (lambda f: f.update(model=Cumulative(penalty=2)), "penalty"),
        (lambda f: f.update(model="all_threshold"), "no likelihood"),
    ],
)
def test_without_a_valid_likelihood_tests_are_walds_and_say_so(make, reason, data):
    fit = make(ordstat.fit("y ~ x + z", data))
    assert reason in flat(fit.drop1())
    assert_allclose(fit.drop1().to_frame().statistic, fit.tidy().statistic[:2] ** 2)
    assert np.isnan(fit.glance().lr_p_value.item())
    with pytest.warns(ordstat.OrdstatWarning, match=reason):
        assert fit.conf_int(method="profile").equals(fit.conf_int())


def test_contrasts_agree_with_statsmodels(data):
    fit = ordstat.fit("y ~ x + z + g", data).robust(tests="large-sample")
    named = {
        "same": "g[T.b] = g[T.c]",
        "half": "x + 2 * z = 0.5",
        "even": "3|4 - 2 * 2|3 + 1|2",
    }
    ours = fit.wald_test(named).to_frame()
    assert list(ours.term) == [*named, "Joint"]
    assert_allclose(
        ours.p_value[:3], fit.statsmodels.t_test(list(named.values())).pvalue
    )
    assert ours.statistic[3] == pytest.approx(
        fit.statsmodels.wald_test(list(named.values()), scalar=True).statistic
    )
    assert only(fit.wald_test(["g[T.b]", "g[T.c]", "g[T.b] = g[T.c]"])).df == 2
    with pytest.raises(ordstat.OrdstatError, match="names of params: x, z"):
        fit.wald_test("x * z = 0")


def test_more_hypotheses_than_clusters_have_no_statistic(data):
    with pytest.warns(ordstat.OrdstatWarning):
        fit = ordstat.fit("y ~ x + z + u", data).robust("g")
    assert np.isnan(only(fit.wald_test(["x", "z", "u"])).statistic)
    assert "too few clusters" in flat(fit.wald_test(["x", "z", "u"]))


def test_brants_note_gives_a_call_that_repairs_the_model():
    data = proportional_odds(1500)
    data.loc[(data.g == "c") & (data.y == 2) & (data.index % 3 > 0), "y"] = 3
    fit = ordstat.fit("y ~ x + z + u + g", data)
    for each in (fit, fit.robust()):
        assert 'fit.update(nominal="~ g")' in flat(each.brant())
    repaired = fit.update(nominal="~ g").brant().to_frame()
    assert list(repaired.term) == ["Overall", "x", "z", "u"]
    assert repaired.p_value.min() > 0.05


def test_goodness_of_fit(data):
    fit = ordstat.fit("Sat ~ Infl + Type + Cont", example("housing"), weights="Freq")
    saturated = fit.update(nominal="~ Infl * Type * Cont")
    deviance = fit.goodness_of_fit().to_frame().iloc[1]
    assert (deviance.statistic, deviance.df) == pytest.approx(
        (2 * (saturated.llf - fit.llf), 40)
    )
    bent = (
        ordstat.fit("y ~ I(exp(2 * x))", proportional_odds(1000)[lambda d: d.x < 2])
        .goodness_of_fit()
        .to_frame()
    )
    assert list(bent.term) == ["Lipsitz"]
    assert bent.p_value[0] < 0.001


@pytest.mark.parametrize("n_ranks", [2, 5, 37])
def test_concordance_agrees_with_counting_pairs(n_ranks):
    rng = np.random.default_rng(n_ranks)
    rows = pd.DataFrame(
        {
            "s": rng.integers(9, size=60) / 3,
            "r": rng.integers(n_ranks, size=60),
            "w": rng.random(60),
        }
    )
    pairs = [
        (a.w * b.w, (np.sign(b.s - a.s) + 1) / 2)
        for a, b in itertools.product(rows.itertuples(), repeat=2)
        if a.r < b.r
    ]
    weights, ordered = np.array(pairs).T
    assert concordance(*(rows[c].to_numpy() for c in "srw")) == pytest.approx(
        np.average(ordered, weights=weights)
    )


@pytest.mark.parametrize(
    "method",
    [
        "drop1",
        "anova",
        "brant",
        "nominal_test",
        "scale_test",
        "robust",
        "influence",
        "goodness_of_fit",
        "plot_forest",
        "plot_proportional_odds",
    ],
)
def test_a_model_without_a_method_names_those_with_it(method, data):
    fit = ordstat.fit("y ~ x", data[:80], "gp")
    with pytest.raises(UnsupportedError, match='Gaussian process.*"logit"'):
        getattr(fit, method)()


@pytest.mark.slow
def test_a_profile_that_runs_into_crossing_thresholds(data):
    fit = ordstat.fit("y ~ 1", data, nominal="~ z")
    ends, z = fit.conf_int(method="profile").loc["2|3:z"], data[["z"]].to_numpy()

    def loss(p):
        below = stats.logistic.cdf(p[:3] + z * p[3:])
        shares = np.diff(np.pad(below, ((0, 0), (1, 1)), constant_values=(0, 1)))
        return -np.log(shares[data.index, data.y - 1].clip(min=1e-300)).sum()

    in_order = {
        "type": "ineq",
        "fun": lambda p: np.diff(p[:3] + np.outer([z.min(), z.max()], p[3:])).ravel(),
    }
    for end in ends:
        held = {"type": "eq", "fun": lambda p, end=end: p[4] - end}
        best = optimize.minimize(
            loss, [-1, 0, 1, end, end, end], constraints=[in_order, held], tol=1e-10
        )
        assert 2 * (fit.llf + best.fun) == pytest.approx(CRITICAL, abs=1e-4)
