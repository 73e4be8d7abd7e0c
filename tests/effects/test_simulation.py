"""Drawing responses from a fit, and the power that follows from them."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ordstat
from ordstat.errors import OrdstatError
from ordstat.models import Cumulative
from tests.daily import DEAD, course, daily, fitted
from tests.support import assert_close, example, flat, grouped, ranged, with_gaps

DATA = grouped(40, 5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + arm", {"model": "multinomial"}),
        ("y ~ x + arm", {"cluster": "id", "scale": "~ arm"}),
        ("y ~ x + (t | id)", {"model": Cumulative(quadrature=3)}),
        ("y ~ x", {"model": "svm"}),
    ],
)
def test_each_row_is_drawn_with_its_own_probabilities(formula, options):
    fit, new = ordstat.fit(formula, DATA, **options), DATA[3:13]
    draws = fit.simulate(new, n=2000)
    shares = np.transpose([draws.eq(rank).mean(axis=1) for rank in fit.levels])
    expected = fit.predict_proba(new, random="marginal" if "|" in formula else None)
    assert draws.index.equals(new.index)
    assert_close(shares, expected, atol=0.04)


def test_draws_are_labels_that_a_seed_fixes_and_a_frequency_repeats():
    housing = example("housing")
    fit = ordstat.fit("Sat ~ Infl", housing, weights="Freq")
    draws = fit.simulate(n=2, seed=3)
    assert list(draws) == ["sim_1", "sim_2"]
    assert draws.sim_1.dtype == housing.Sat.dtype
    assert draws.index.equals(housing.index.repeat(housing.Freq))
    assert draws.sim_1.equals(fit.simulate(seed=3).sim_1)
    assert not draws.sim_1.equals(fit.simulate().sim_1)
    assert list(fit.simulate({"Infl": ["Low", None]}).sim_1.isna()) == [False, True]


@pytest.mark.slow
def test_new_random_effects_have_the_fitted_variances():
    fit = ordstat.fit("y ~ x + (1 | id) + (1 | item)", grouped(60, 10, sd=1.5))
    new = grouped(1500, 10, seed=1)
    again = fit.update(data=new.assign(y=fit.simulate(new).sim_1))
    before, after = (
        each.variance_components().to_frame().estimate[0] for each in (fit, again)
    )
    assert after == pytest.approx(before, rel=0.06)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.8])
def test_clusters_keep_their_correlation(correlation):
    rng, group = np.random.default_rng(0), np.arange(8000) // 4
    data = pd.DataFrame({"id": group, "x": rng.normal(size=8000)})
    shared, own = rng.normal(size=2000)[group], rng.normal(size=8000)
    error = special.ndtr(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)
    data["y"] = np.searchsorted([-1, 1], data.x + special.logit(error))
    fit = ordstat.fit("y ~ x", data, cluster="id")
    again = fit.update(data=data.assign(y=fit.simulate().sim_1))
    for each in (fit, again):
        note = flat(each.power("x", 10, simulations=20)).partition(
            "latent correlation "
        )[2]
        assert float(note.partition(",")[0]) == pytest.approx(correlation, abs=0.04)


def test_whole_paths_follow_the_chain_and_stay_where_they_are_absorbed():
    fit, start = fitted(), daily().query("day == 0")
    draws = fit.simulate(n=300)
    shares = np.transpose(
        [draws.eq(y).mean(axis=1).groupby("day").mean() for y in fit.levels]
    )
    assert_close(
        shares, course(fit.params.to_numpy(), start, 6).mean(axis=1), atol=0.01
    )
    assert draws.eq(DEAD).groupby("id").cummax().equals(draws.eq(DEAD))
    assert fit.simulate(start).equals(fit.simulate())


def two_arms(control, odds_ratio):
    below = special.logit(np.cumsum(control)[:-1])
    shares = [
        np.diff(special.expit(below - shift), prepend=0, append=1)
        for shift in (0, np.log(odds_ratio))
    ]
    table = pd.DataFrame({"arm": np.repeat([0, 1], 4), "y": np.tile(range(4), 2)})
    table["n"] = (1e4 * np.ravel(shares)).round()
    return ordstat.fit("y ~ arm", table, weights=ordstat.Counts("n"))


def test_two_arms_have_the_power_and_the_size_of_the_rank_sum_test():
    control = [0.2, 0.4, 0.3, 0.1]
    pilot = two_arms(control, 2)
    row = pilot.power("arm", 160, simulations=600).to_frame().iloc[0]
    assert abs(row.power - ordstat.power(control, 2, 160).power) < 3 * row.std_error
    assert_close(row.std_error, np.sqrt(row.power * (1 - row.power) / 600))
    assert_close(
        [row.conf_low, row.conf_high],
        stats.binomtest(round(600 * row.power), 600).proportion_ci(),
    )
    plan = pilot.power("arm", power=0.9, simulations=300)
    assert plan.n == pytest.approx(
        ordstat.sample_size(control, 2, power=0.9).n, rel=0.15
    )
    assert plan.power == pytest.approx(0.9, abs=0.02)


@pytest.mark.slow
def test_no_result_depends_on_the_workers():
    pilot = ordstat.fit("y ~ x + arm", DATA)
    one, two = (pilot.power("arm", [60, 120], simulations=60, n_jobs=k) for k in (1, 2))
    assert one.to_frame().equals(two.to_frame())


@pytest.mark.parametrize(
    ("formula", "options", "term", "rows"),
    [
        ("y ~ x + arm", {"cluster": "id"}, "arm", 100),
        (
            "y ~ x + arm + (1 | site/id)",
            {"model": Cumulative(quadrature=1)},
            "arm",
            100,
        ),
        (
            "y ~ I(site > 4) + (1 | site/id)",
            {"model": Cumulative(quadrature=1)},
            "site",
            400,
        ),
    ],
)
def test_n_counts_the_units_that_the_term_rests_on(formula, options, term, rows):
    plan = ordstat.fit(formula, DATA, **options).power(term, 20, simulations=20)
    assert list(plan.to_frame()[["n_rows", "n_failed"]].iloc[0]) == [rows, 0]


def test_a_term_is_tested_with_those_that_hold_it_at_the_effect_that_is_given():
    pilot = fitted(0.25).update(". ~ . + arm:day")
    none = pilot.power("arm", 60, effect={"arm": 0, "arm:day": 0}, simulations=40)
    large = pilot.power("arm", 60, effect={"arm": 0, "arm:day": -0.6}, simulations=20)
    assert none.power <= 0.15 < 0.85 <= large.power
    assert "test of arm and arm:day together" in flat(none)
    same = pilot.power("arm", 120, simulations=20).to_frame()
    assert same.n_rows[0] == pytest.approx(pilot.nobs, rel=0.04)


@pytest.mark.parametrize(
    ("options", "asked", "message"),
    [
        ({}, {"term": "armm"}, 'not a term of the model. Did you mean "arm"'),
        ({}, {"n": 1.5}, "n must be"),
        ({}, {"effect": {"x": 1}}, r'as in \{"arm": ...\}'),
        ({}, {"n": None, "effect": 1e-4}, "the limit is 1,000,000"),
        ({"model": "svm"}, {}, "no quick test"),
        ({"model": Cumulative(penalty=1)}, {}, "with a penalty"),
        ({"survey": ordstat.Survey(None, clusters="id")}, {}, "with a survey's design"),
        ({"data": with_gaps(DATA, "x"), "impute": 3}, {}, "with imputations"),
        ({"data": ranged(), "formula": "interval(low, high) ~ arm"}, {}, "with ranges"),
    ],
)
def test_power_refuses_what_it_cannot_simulate(options, asked, message):
    pilot = ordstat.fit(**{"formula": "y ~ x + arm", "data": DATA, **options})
    with pytest.raises(OrdstatError, match=message):
        pilot.power(**{"term": "arm", "n": 50, **asked})


def test_a_path_starts_from_its_own_time_and_needs_its_predictors():
    today = pd.DataFrame({"id": [1, 2], "arm": 1, "age": [0, None], "day": 4, "y": 3})
    draws = fitted().simulate(today, n=3000)
    shares = [draws.loc[1, 6].eq(rank).mean() for rank in range(1, 5)]
    assert_close(shares, fitted().predict_proba(today, time=6).iloc[0], atol=0.03)
    assert list(draws.sim_1.dropna().index) == [(1, 5), (1, 6)]
    assert fitted().simulate(today[:0]).empty


@pytest.mark.parametrize(
    ("formula", "term"), [("y ~ x + arm", "x"), ("y ~ x * arm", "x:arm")]
)
def test_an_effect_has_the_same_power_wherever_its_columns_zero_is(formula, term):
    near, far = (
        ordstat.fit(formula, DATA.assign(x=DATA.x + zero)).power(
            term, 80, effect=-0.6, simulations=40
        )
        for zero in (0, 2000)
    )
    assert 0.1 < near.power == far.power


def test_power_refuses_missed_visits_that_a_term_for_the_gap_describes():
    pilot = fitted(0.25).update(". ~ . + log(day - previous(day))")
    with pytest.raises(OrdstatError, match=r"Write factor\(day\) in its place"):
        pilot.power("arm", 50)
