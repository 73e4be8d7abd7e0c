import numpy as np
import pytest
from matplotlib import pyplot
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import ordstat
from ordstat.errors import OptionError, UnsupportedError
from ordstat.inference.variance.satterthwaite import Satterthwaite
from ordstat.models import Cumulative
from ordstat.models.likelihood.mixed.few_groups import Adjusted
from ordstat.models.numerics.covariance import RootCovariance
from tests.internals import predictor_of
from tests.models.likelihood.mixed.by_hand import (
    by_group,
    chances,
    integrated,
    normal_grid,
    own_logs,
)
from tests.support import assert_close, flat, grouped, said

pytestmark = pytest.mark.filterwarnings("ignore:.*has only . groups")
DATA = grouped(slope_sd=0.4)


@pytest.fixture(scope="module")
def fit():
    return ordstat.fit("y ~ x + arm + (1 | id)", DATA)


def last(table):
    return table.to_frame().iloc[-1]


def test_the_summary_says_what_was_fitted(fit):
    text, sd = flat(fit.summary()), fit.variance_components().to_frame().estimate[0]
    for words in (
        "Proportional-odds mixed model (logit link)",
        "Groups 40 of id (5 rows each)",
        "adaptive Gauss-Hermite quadrature with 11 nodes",
        "Odds ratios are conditional on the group",
        f"id: SD of Intercept {sd:.3f}",
        f"id: latent intraclass correlation {sd**2 / (sd**2 + np.pi**2 / 3):.3f}",
        "The scores are for a new id.",
    ):
        assert words in text
    laplace = flat(fit.update(model=Cumulative("probit", quadrature=1)).summary())
    assert "by the Laplace approximation" in laplace
    assert "tends to understate" in laplace
    assert "Coefficients are conditional on the group" in laplace


@pytest.mark.usefixtures("without_profiles")
def test_the_intraclass_correlation_includes_outer_groups_and_slopes():
    data = DATA.assign(y=(DATA.y + (DATA.site % 3 == 0)).clip(upper=4))
    fit = ordstat.fit("y ~ x + (1 | site) + (t || id)", data, "probit")
    site, of_site, own, slope, of_id = (
        fit.variance_components(icc=True).to_frame().estimate
    )
    both = site**2 + own**2 + slope**2 * (data.t**2).mean()
    assert site > 0
    assert_close([of_site, of_id], np.array([site**2, both]) / (both + 1))
    heavy = fit.update("y ~ x + (1 | id)", model="cauchit")
    assert list(heavy.variance_components(icc=True).to_frame().kind) == ["sd"]


@pytest.mark.parametrize(
    ("small", "large", "mixture"),
    [
        ("1", "(1 | id)", (0, 1)),
        ("(1 | id)", "(t || id)", (0, 1)),
        ("(1 | id)", "(1 + t | id)", (1, 2)),
        ("(t || id)", "(1 + t | id)", (1, 1)),
    ],
)
def test_a_variance_is_tested_with_the_boundary_correction(small, large, mixture):
    a, b = (ordstat.fit(f"y ~ x + {terms}", DATA) for terms in (small, large))
    table, statistic = b.anova(a), 2 * (b.llf - a.llf)
    expected = np.mean([stats.chi2.sf(statistic, df) if df else 0 for df in mixture])
    assert_close([last(table).statistic, last(table).p_value], [statistic, expected])
    assert ("boundary correction" in flat(table)) == (len(set(mixture)) == 2)


def test_anova_of_one_fit_tests_its_random_terms_too(fit):
    slope = fit.update("y ~ x + arm + (1 + t | id)")
    assert list(slope.anova().to_frame().term) == ["x", "arm", "t in (1 + t | id)"]
    assert_close(last(slope.anova()).p_value, last(slope.anova(fit)).p_value)
    assert list(fit.anova().to_frame().term) == ["x", "arm", "(1 | id)"]


def test_two_approximations_are_never_compared(fit):
    crossed = fit.update(". ~ . + (1 | item)", model=Cumulative(quadrature=1))
    laplace = fit.update(model=Cumulative(quadrature=1))
    table = fit.anova(crossed)
    assert_close(table.to_frame().log_likelihood, [laplace.llf, crossed.llf])
    assert_close(last(table).statistic, 2 * (crossed.llf - laplace.llf), atol=1e-8)
    assert "Model 1 was fitted again" in flat(table)


@pytest.mark.parametrize(
    "other",
    [
        "y ~ x + arm + t + z",
        "y ~ x + arm + t + (1 | site)",
        "y ~ x + arm + z + (0 + t | id)",
        "y ~ x + (1 | id) + (1 | item) + (1 | site)",
    ],
)
def test_models_that_are_not_nested_are_refused(fit, other):
    with pytest.raises(OptionError, match="not nested"):
        fit.anova(fit.update(other))


@pytest.mark.slow
def test_degrees_of_freedom_are_those_of_an_analysis_of_group_means():
    # A table of counts is much quicker to profile than its 4,000 rows.
    rows = grouped(10, 400).assign(arm=lambda d: d.id < 5, x=lambda d: d.x > 0)
    data = rows.value_counts(["id", "arm", "x", "y"]).reset_index(name="n")
    data["x"] = data.x.astype(float)
    fit = ordstat.fit("y ~ x + arm + (1 | id)", data, weights=ordstat.Counts("n"))
    effects = fit.update("y ~ x + factor(id)").params[1:10]
    means = np.append(0, effects)
    exact = stats.ttest_ind(means[:5], means[5:])
    within, between = fit.tidy().iloc[0], fit.tidy().iloc[1]
    assert_close([between.df, between.statistic], [8, exact.statistic], rtol=0.02)
    assert within.df > 1000
    assert_close(last(fit.drop1()).p_value, exact.pvalue, rtol=0.03)
    ends = fit.conf_int(method="profile").iloc[1]
    assert_close(ends, exact.confidence_interval(), rtol=0.02, atol=0.02)

    # REML's likelihood ratio for the variance of the means, on 8 df.
    pooled = np.sqrt((means[:5].var(ddof=1) + means[5:].var(ddof=1)) / 2)
    part = fit.variance_components().to_frame().iloc[0]
    ratios = (pooled / np.array([part.conf_low, part.conf_high])) ** 2
    assert_close(8 * (ratios - 1 - np.log(ratios)), stats.chi2.ppf(0.95, 1), rtol=0.1)


def test_a_likelihood_ratio_becomes_the_exact_f_of_a_linear_model():
    n, df, size, f = 12, 8, 2, 3.7
    inflation = n / df * np.eye(3)
    found = Satterthwaite(inflation, np.sqrt(2 / df) * inflation[None], 1e9)
    rows = np.array([[1.0, 2, 0], [0, 1, 3]])
    ratio = n * np.log1p(size * f / df)
    p_value = found.ratio_p_value(RootCovariance(np.eye(3)), rows, ratio, size)
    assert_close(p_value, stats.f.sf(f, size, df))


def test_the_adjustments_gradient_is_exact():
    fit = ordstat.fit("y ~ arm + (t | id) + (1 | item)", DATA, scale="~ x")
    solution = predictor_of(fit).solution
    adjusted = Adjusted.of(solution)
    at = solution.point.parameters + 0.05
    differences = optimize.approx_fprime(
        at, lambda v: adjusted.at(v, solution.point).value, 1e-7
    )
    assert_close(adjusted.at(at, solution.point).gradient, differences, atol=1e-4)


# On some processors an older SciPy's SLSQP rounds past a bound, warns, and clips.
@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
def test_an_intervals_ends_lie_on_the_profile():
    fit = ordstat.fit(
        "y ~ x + (1 + t | id)", grouped(60, 8, slope_sd=0.4), Cumulative(quadrature=1)
    )
    adjusted = predictor_of(fit)._adjusted
    top, change = adjusted.point, predictor_of(fit).effects.to_user
    parts = fit.variance_components(0.1).to_frame()

    def drop(free, place, end):
        a, b, r = np.insert(free[-2:], place, end)
        root = np.linalg.solve(change, [[a, 0], [b * r, b * np.sqrt(1 - r**2)]])
        triangle = np.linalg.cholesky(root @ root.T)
        point = adjusted.at(np.append(free[:-2], triangle[np.tril_indices(2)]), top)
        return top.value - point.value if point else 1e3

    for place, end in [(1, parts.conf_low[1]), (2, parts.conf_high[2])]:
        start = np.append(top.parameters[:-3], parts.estimate.drop(place))
        bounds = [(None, None)] * 5 + [(-0.99, 0.99) if place == 1 else (0.01, None)]
        least = optimize.minimize(
            drop, start, (place, end), "SLSQP", bounds=bounds, tol=1e-6
        )
        assert_close(least.fun, stats.chi2.ppf(0.9, 1) / 2, atol=2e-3)


def test_margins_integrate_over_the_effects_and_allow_for_the_variances_error(fit):
    points, weights = normal_grid(101)

    def log_likelihood(v):
        latent = (
            v[0] * DATA.x.to_numpy()
            + v[1] * DATA.arm.to_numpy()
            + v[5] * points[:, None]
        )
        logs = by_group(own_logs(DATA, chances("logit", v[2:5], latent)), DATA.id)
        return integrated(logs, weights).sum()

    def average(v, arm):
        latent = v[0] * DATA.x.to_numpy() + v[1] * arm + v[5] * points[:, None]
        return weights @ chances("logit", v[2:5], latent).mean(axis=1)

    top = np.append(fit.params, fit.variance_components().to_frame().estimate)
    covariance = np.linalg.inv(-approx_hess(top, log_likelihood, 1e-3))
    for table, quantity in (
        (fit.margins("arm"), lambda v: average(v, 1) - average(v, 0)),
        (fit.average_probabilities(at={"arm": 1}), lambda v: average(v, 1)),
    ):
        frame, gradient = table.to_frame(), approx_fprime(top, quantity, centered=True)
        assert_close(frame.estimate, quantity(top), atol=1e-8)
        assert_close(
            frame.std_error**2,
            (gradient @ covariance @ gradient.T).diagonal(),
            rtol=2e-3,
        )
        assert "averaged over the random effects" in flat(table)
    assert set(fit.margins().to_frame().term) == {"x", "arm"}


def test_a_table_sets_mixed_and_plain_fits_side_by_side(fit):
    fits = {"Plain": fit.update("y ~ x + arm"), "Mixed": fit}
    table = ordstat.table(fits, labels={"id": "Patient"}, scores=False)
    frame = table.to_frame().set_index("label")
    own = frame.loc["Patient: SD of Intercept"]
    expected = fit.variance_components().to_frame().iloc[0]
    assert (own.model, own.estimate, own.conf_low) == (
        "Mixed",
        expected.estimate,
        expected.conf_low,
    )
    assert frame.estimate["Groups of Patient"] == 40
    assert "Mixed: Odds ratios are conditional on the group" in flat(table)
    errors = ordstat.table(fits, uncertainty="std_error", scores=False)
    assert f"({expected.std_error:.3f})" in flat(errors)


def test_the_caterpillar_draws_each_effect_in_order(fit):
    ax, effects = (
        fit.plot_random_effects(alpha=0.1),
        fit.random_effects().sort_values("estimate"),
    )
    assert_close(ax.lines[-1].get_xdata(), effects.estimate)
    widths = [np.ptp(bar[:, 0]) for bar in ax.collections[0].get_segments()]
    assert_close(widths, 2 * stats.norm.ppf(0.95) * effects.std_error)
    both = fit.update("y ~ x + (t | id) + (1 | site)", model=Cumulative(quadrature=1))
    titles = [
        each.get_title() for each in both.plot_random_effects(labels={"t": "Visit"})
    ]
    assert titles == ["id: Intercept", "id: Visit", "site: Intercept"]
    names = both.plot_random_effects("site").get_yticklabels()
    assert sorted(int(name.get_text()) for name in names) == list(range(10))
    pyplot.close("all")


def test_diagnostics_do_not_use_a_groups_own_ranks(fit):
    proba = fit.predict_proba(random="marginal").to_numpy()
    side = np.sign(DATA[["y"]].to_numpy() - [1, 2, 3, 4])
    assert_close(fit.residuals(), (proba * side).sum(axis=1))
    assert list(fit.goodness_of_fit(4).to_frame().term) == ["Lipsitz"]
    assert list(fit.nominal_test().to_frame().df) == [2, 2]
    assert list(fit.scale_test().to_frame().df) == [1, 1]


@pytest.mark.parametrize(
    "action",
    [
        lambda fit: fit.robust(),
        lambda fit: fit.robust("site", method="bootstrap"),
        lambda fit: fit.anova(fit.update("y ~ x").robust()),
        lambda fit: fit.influence(),
        lambda fit: fit.brant(),
        lambda fit: ordstat.evaluate(fit).permutation_test(),
        lambda fit: fit.plot_proportional_odds(),
        lambda fit: fit.statsmodels,
    ],
)
def test_what_needs_independent_rows_is_refused(fit, action):
    with pytest.raises(UnsupportedError, match="A model with random terms has no"):
        action(fit)


@pytest.mark.parametrize(
    "name", ["variance_components", "random_effects", "plot_random_effects"]
)
def test_a_plain_fit_has_no_random_effects(name):
    with pytest.raises(UnsupportedError, match=r"such as \(1 \| id\)"):
        getattr(ordstat.fit("y ~ x", DATA), name)()


def test_a_variance_of_zero_is_tested_although_the_fits_have_different_nodes():
    fit = ordstat.fit("y ~ x + (1 | site/id)", grouped(20, 5, sd=2))
    assert fit.variance_components().to_frame().estimate[0] == 0
    assert fit.anova().to_frame().set_index("term").p_value["(1 | site)"] == 1


def test_effects_of_single_groups_are_refused(fit):
    for action in (lambda: fit.margins("id"), lambda: fit.margins(at={"id": 1})):
        with pytest.raises(OptionError, match="id names the groups of a random term"):
            action()


def test_no_test_depends_on_where_a_scale_columns_zero_lies():
    data, found = grouped(12, 12), []
    for shift in (0, 1, -8):
        fit = said(
            lambda s=shift: ordstat.fit(
                "y ~ x + (1 | id)", data.assign(z=data.z + s), scale="~ z"
            )
        )[0]
        icc, margin = last(fit.variance_components(icc=True)), last(fit.margins("x"))
        tests = fit.tidy().iloc[-1], margin
        found.append(
            [
                *icc[["std_error", "conf_low", "conf_high"]],
                *(t[k] for t in tests for k in ("p_value", "df")),
            ]
        )
    assert_close(found[1:], found[:1] * 2, rtol=5e-3)


def test_equal_variances_in_two_arms_are_tested_without_a_boundary(fit):
    apart = fit.update("y ~ x + arm + (0 + factor(arm) || id)")
    expected = stats.chi2.sf(2 * (apart.llf - fit.llf), 1)
    assert_close(last(fit.anova(apart)).p_value, expected)


def test_a_slopes_interval_holds_zero_unless_the_boundary_test_rejects_it():
    data = grouped(30, 8, seed=1).assign(t=lambda d: d.t - 3.5)
    small, large = (
        ordstat.fit(f"y ~ x + t + ({effects} | id)", data, Cumulative(quadrature=1))
        for effects in ("1", "1 + t")
    )
    one_df = stats.chi2.sf(2 * (large.llf - small.llf), 1)
    assert one_df < 0.02 < last(small.anova(large)).p_value < 0.05
    assert large.variance_components(0.05).to_frame().conf_low[1] > 0
    wider = large.variance_components(0.02).to_frame()
    assert list(wider.conf_low[1:]) == [0, -1]
