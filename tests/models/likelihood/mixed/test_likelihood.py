"""The estimates maximise a likelihood that is written out independently."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import ordstat
from ordstat.errors import ConvergenceWarning, CrossingWarning, SeparationWarning
from ordstat.models import Cumulative
from ordstat.models.likelihood.mixed import modes
from ordstat.models.likelihood.mixed.likelihood import MarginalLikelihood
from ordstat.models.likelihood.parameterisation import Parameterisation
from tests.internals import design_of, predictor_of, unfitted_rows
from tests.models.likelihood.mixed import by_hand
from tests.models.likelihood.mixed.by_hand import (
    by_group,
    chances,
    dummies,
    integrated,
    normal_grid,
    own_logs,
)
from tests.support import LINKS, assert_close, example, expanded, flat, grouped

pytestmark = pytest.mark.filterwarnings("ignore:.*has only . groups")


def estimates(fit):
    return np.append(fit.params, fit.variance_components().to_frame().estimate)


def assert_is_maximum(fit, log_likelihood, *, errors=True):
    top = estimates(fit)
    assert_close(log_likelihood(top), fit.llf, rtol=0, atol=2e-5)
    assert_close(approx_fprime(top, log_likelihood, 1e-4, centered=True), 0, atol=2e-3)
    if errors:
        variances = np.linalg.inv(-approx_hess(top, log_likelihood, 1e-3)).diagonal()
        own = np.append(fit.bse, fit.variance_components().to_frame().std_error)
        assert_close(own, np.sqrt(variances), rtol=2e-3)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.usefixtures("without_profiles")
def test_every_link_with_weights_an_offset_and_nominal_and_scale_effects(link):
    data = grouped(24, 6, ranks=3).assign(n=lambda d: 1 + d.index % 2)
    data["z"] = data.t // 3
    options = {"weights": "n", "nominal": "~ arm", "scale": "~ z"}
    model = Cumulative(link, quadrature=100 if link == "cauchit" else 31)
    fit = ordstat.fit("y ~ x + offset(t / 10) + (1 | id)", data, model, **options)
    points, weights = normal_grid(101)

    def log_likelihood(v):
        cuts = v[1:3] + np.outer(data.arm, v[3:5])
        latent = (v[0] * data.x + data.t / 10).to_numpy() + v[6] * points[:, None]
        logs = own_logs(
            data, chances(link, cuts, latent, np.exp(v[5] * data.z.to_numpy()))
        )
        return integrated(by_group(logs * data.n.to_numpy(), data.id), weights).sum()

    assert_is_maximum(fit, log_likelihood)


@pytest.mark.usefixtures("without_profiles")
def test_quadrature_over_a_correlated_slope():
    data = grouped(20, 6, slope_sd=0.6, ranks=3)
    fit = ordstat.fit("y ~ x + (1 + t | id)", data, Cumulative(quadrature=21))
    points, weights = normal_grid(41)
    u, w = (each.reshape(-1, 1) for each in np.meshgrid(points, points))

    def log_likelihood(v):
        slopes = v[4] * (v[5] * u + np.sqrt(1 - v[5] ** 2) * w)
        latent = v[0] * data.x.to_numpy() + v[3] * u + slopes * data.t.to_numpy()
        logs = by_group(own_logs(data, chances("logit", v[1:3], latent)), data.id)
        return integrated(logs, np.outer(weights, weights).ravel()).sum()

    assert_is_maximum(fit, log_likelihood, errors=False)


@pytest.mark.usefixtures("without_profiles")
def test_quadrature_over_nested_groups():
    data = grouped(32, 3, ranks=3)
    data["y"] = (data.y + (data.site % 3 == 0)).clip(upper=3)
    fit = ordstat.fit(
        "y ~ x + (1 | site/id)", data, Cumulative("probit", quadrature=15)
    )
    points, weights = normal_grid(41)

    def log_likelihood(v):
        latent = (
            v[0] * data.x.to_numpy()
            + v[3] * points[:, None]
            + v[4] * points[:, None, None]
        )
        logs = by_group(own_logs(data, chances("probit", v[1:3], latent)), data.id)
        sites = by_group(integrated(logs, weights), data.groupby("id").site.first())
        return integrated(sites, weights).sum()

    assert_is_maximum(fit, log_likelihood, errors=False)
    assert abs(fit.update(model="probit").llf - fit.llf) < 0.01
    assert (
        abs(fit.update(model=Cumulative("probit", quadrature=1)).llf - fit.llf) > 0.05
    )


def crossed():
    """Three groupings, whose groups fall into components of several sizes."""
    data, rng = grouped(40, 8, slope_sd=0.4, ranks=3), np.random.default_rng(1)
    data["item"] = np.where(
        data.id < 28, rng.integers(36, size=320), 40 + 2 * data.site + data.t % 2
    )
    shift = rng.normal(size=70)[data.item] + rng.normal(size=10)[data.site]
    return data.assign(y=(data.y + np.round(0.7 * shift)).clip(1, 3).astype(int))


@pytest.mark.parametrize("cells", [modes._CELLS_A_CHUNK, 200])
@pytest.mark.usefixtures("without_profiles")
def test_laplace_over_crossed_groups_and_the_predictions_that_follow(
    cells, monkeypatch
):
    monkeypatch.setattr(modes, "_CELLS_A_CHUNK", cells)
    data = crossed()
    fit = ordstat.fit(
        "y ~ x + (t || id) + (1 | item) + (1 | site)", data, Cumulative(quadrature=1)
    )
    ids, items, sites = (dummies(data[name]) for name in ("id", "item", "site"))

    def loadings(v):
        return np.hstack(
            [
                v[3] * ids,
                v[4] * ids * data[["t"]].to_numpy(),
                v[5] * items,
                v[6] * sites,
            ]
        )

    def laplace(v):
        return by_hand.laplace(
            data, "logit", v[1:3], v[0] * data.x.to_numpy(), loadings(v)
        )

    assert "Laplace" in str(fit.summary(data).facts[-1])
    assert_is_maximum(fit, lambda v: laplace(v)[0], errors=False)

    # Each row gets another's item, so most pairs of groups were never seen together.
    v, others = estimates(fit), np.roll(np.arange(len(data)), 101)
    own = loadings(v)
    own[:, 80:-10] = own[others, 80:-10]
    new = design_of(fit, data.assign(item=data.item.to_numpy()[others]))
    means, variances = predictor_of(fit).effects.shifts(new)
    _, mode, covariance = laplace(v)
    assert_close(variances, ((own @ covariance) * own).sum(axis=1), rtol=1e-4)
    assert np.corrcoef(means, own @ mode)[0, 1] > 0.999


@cache
def with_every_kind_of_term(link):
    data = grouped(16, 6).assign(n=lambda d: 1 + d.index % 3)
    options = {"weights": "n", "nominal": "~ arm", "scale": "~ z"}
    return ordstat.fit("y ~ x + (1 | id)", data, link, **options)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("terms", "nodes"),
    [
        ("(1 + t | id)", 1),
        ("(1 + t + x | id)", 3),
        ("(1 + t | id) + (1 + x | site)", 2),
        ("(1 + t | id) + (1 + x | item) + (1 | site)", 1),
    ],
)
def test_the_gradient_is_exact_away_from_the_maximum(link, terms, nodes):
    fit = with_every_kind_of_term(link)
    rows = unfitted_rows(fit, f"y ~ x + {terms}")
    own = predictor_of(fit).solution
    likelihood = MarginalLikelihood.of(Parameterisation.of(rows, fit.model), rows)
    likelihood = replace(likelihood, nodes=nodes)
    variances = np.random.default_rng(0).uniform(
        -0.3, 0.4, likelihood.loadings.cells.shape[1]
    )
    at = np.append(0.9 * own.point.parameters[:-1], variances)
    point = likelihood.at(at)
    differences = approx_fprime(
        at, lambda v: likelihood.at(v, point).value, 1e-5, centered=True
    )
    assert_close(point.gradient, differences, rtol=1e-5, atol=1e-6)


STRUCTURES = ["(1 | id)", "(1 + t | id)", "(1 | site/id)", "(t || id) + (1 | item)"]


def results(fit):
    tidy, parts = fit.tidy(), fit.variance_components().to_frame()
    return np.concatenate(
        [[fit.llf], tidy.p_value[:3], tidy.df[:3], parts.conf_high[:1]]
    )


@pytest.mark.slow
@pytest.mark.parametrize("terms", STRUCTURES)
def test_units_row_order_labels_and_repeating_by_weight_change_nothing(terms):
    counted = grouped(slope_sd=0.5).assign(n=lambda d: d.index % 3)
    fit = ordstat.fit(f"y ~ x + t + arm + {terms}", counted, weights="n")
    data = expanded(counted, "n")
    assert_close(fit.params, ordstat.fit(fit.formula, data).params, atol=1e-6)
    changed = data.assign(x=data.x * 1e6 + 1e8, arm=data.arm * 1000, t=data.t / 1e4)
    changed = changed.assign(
        id=data.id.map(lambda n: f"é{n * 7 % 41}"), site=-data.site
    )
    other = ordstat.fit(fit.formula, changed.sample(frac=1, random_state=0))
    assert_close(other.params[:3] * [1e6, 1e-4, 1000], fit.params[:3], rtol=1e-6)
    assert_close(results(other), results(fit), rtol=1e-4)
    assert_close(other.predict_proba().sort_index(), fit.predict_proba(data), atol=1e-6)


def test_a_correlated_slope_on_calendar_years_fits_as_one_on_visits():
    data = grouped(slope_sd=0.5)
    fit = ordstat.fit("y ~ x + t + (1 + t | id)", data)
    years = fit.update(data=data.assign(t=data.t + 2010))
    assert_close([years.llf, *years.bse[:2]], [fit.llf, *fit.bse[:2]], rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_groups_of_5000_rows_do_not_overflow(link):
    data = grouped(6, 5000)
    fit = ordstat.fit("y ~ x + (1 | id)", data, link)
    fixed = ordstat.fit("y ~ x + factor(id)", data, link)
    assert_close(fit.params["x"], fixed.params["x"], rtol=2e-3)
    assert_close(fit.bse["x"], fixed.bse["x"], rtol=2e-3)
    effects = fit.random_effects().estimate.to_numpy()
    assert_close(effects[1:] - effects[0], fixed.params[1:6], atol=0.01)


def test_a_deviation_of_zero_is_a_result():
    data = grouped(sd=0, seed=2)
    fit, plain = ordstat.fit("y ~ x + (1 | id)", data), ordstat.fit("y ~ x", data)
    (part,) = fit.variance_components().to_frame().itertuples()
    assert (part.estimate, part.conf_low) == (0, 0)
    assert 0.2 < part.conf_high < 1
    assert_close([fit.llf, *fit.bse], [plain.llf, *plain.bse], rtol=1e-6)
    assert "Intercept in id is estimated as zero" in flat(fit.summary())
    assert plain.anova(fit).to_frame().p_value.iloc[-1] == 1


def test_a_correlation_of_one_is_a_result():
    fit = ordstat.fit("y ~ x + (1 + t | id)", grouped(seed=2))
    table = fit.variance_components()
    assert abs(table.to_frame().estimate[2]) == 1
    assert "estimated at its boundary" in flat(table)
    assert np.isfinite(fit.tidy().p_value).all()


def test_a_separated_level_leaves_the_rest_usable():
    data = grouped().assign(rare=lambda d: (d.y == 4) & (d.index % 5 == 0))
    with pytest.warns(SeparationWarning, match="standard error for rare"):
        fit = ordstat.fit("y ~ x + rare + (1 | id)", data)
    rest = ordstat.fit("y ~ x + (1 | id)", data[~data.rare], Cumulative(quadrature=11))
    assert np.isnan(fit.bse.iloc[1])
    assert_close(fit.tidy().drop(1).iloc[:, 1:3], rest.tidy().iloc[:, 1:3], rtol=1e-4)
    assert fit.drop1().to_frame().p_value.lt(0.01).all()


@pytest.mark.usefixtures("without_profiles")
def test_nominal_thresholds_are_held_where_they_meet():
    data = grouped(24, 6, ranks=3)
    data.loc[(data.arm == 1) & (data.y == 2), "y"] = 3
    with pytest.warns(CrossingWarning, match="around rank 2"):
        fit = ordstat.fit("y ~ x + (1 | id)", data, nominal="~ arm")
    points, weights = normal_grid(101)

    def log_likelihood(v):
        cuts = np.where(data[["arm"]] == 1, v[3], v[1:3])
        latent = v[0] * data.x.to_numpy() + v[4] * points[:, None]
        logs = by_group(own_logs(data, chances("logit", cuts, latent)), data.id)
        return integrated(logs, weights).sum()

    v = estimates(fit)
    top = np.array([*v[:3], v[1] + v[3], v[5]])
    assert_close([v[2] + v[4], log_likelihood(top)], [top[3], fit.llf], atol=5e-3)
    assert_close(approx_fprime(top, log_likelihood, 1e-4, centered=True), 0, atol=0.02)
    assert np.isfinite(fit.tidy().p_value).all()


def test_tied_thresholds_are_tested_against_free_ones():
    free = ordstat.fit("y ~ x + (1 | id)", grouped(ranks=5))
    tied = free.update(model=Cumulative(thresholds="equidistant"))
    assert np.ptp(np.diff(tied.thresholds)) < 1e-10
    test = tied.anova(free).to_frame().iloc[-1]
    assert_close([test.df, test.statistic], [2, 2 * (free.llf - tied.llf)])


def test_a_search_that_is_cut_short_gives_no_errors(monkeypatch):
    monkeypatch.setattr("ordstat.models.likelihood.mixed.search._HALVINGS", 0)
    with pytest.warns(ConvergenceWarning, match=r"\(1 \| id\) did not reach a maximum"):
        fit = ordstat.fit("y ~ x + (1 | id)", grouped())
    assert fit.bse.isna().all()
    assert fit.variance_components().to_frame().conf_high.isna().all()


def test_ranks_in_perfect_order_within_groups_give_no_errors():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(300) // 10, "x": rng.normal(size=300)})
    data["y"] = np.digitize(data.x + rng.normal(size=30)[data.id], [-0.5, 0.5])
    with pytest.warns(ConvergenceWarning, match=r"\(1 \| id\)"):
        fit = ordstat.fit("y ~ x + (1 | id)", data)
    assert fit.bse.isna().all()


def test_the_cauchit_copes_with_three_rows_a_group_unless_by_laplace():
    formula, data = "y ~ time + trt + (1 | id)", example("arthritis")
    fit = ordstat.fit(formula, data, "cauchit")
    assert (
        abs(fit.llf - fit.update(model=Cumulative("cauchit", quadrature=100)).llf)
        < 0.005
    )
    with pytest.warns(ConvergenceWarning, match="Under the cauchit link"):
        fit.update(model=Cumulative("cauchit", quadrature=1))


@pytest.mark.parametrize("nodes", [1, 15])
def test_the_cauchit_takes_two_terms_where_clmm_fails(nodes):
    formula = "rating ~ temp + contact + (1 | judge) + (1 | bottle)"
    fit = ordstat.fit(formula, example("wine"), Cumulative("cauchit", quadrature=nodes))
    one = fit.update(". ~ . - (1 | bottle)")
    assert_close([fit.llf, *fit.bse], [one.llf, *one.bse], rtol=1e-5)


def test_a_long_fit_shows_progress_at_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("ordstat.system.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    ordstat.fit("y ~ x + (1 | id)", grouped())
    shown = capsys.readouterr().err
    assert "Mixed model" in shown
    assert "Standard errors" in shown


@pytest.mark.usefixtures("without_profiles")
def test_separated_groups_are_pushed_beyond_the_reach_of_wide_effects():
    data = grouped(36, 6, sd=5).assign(top=lambda d: d.id < 6)
    data.loc[data.top, "y"] = 4
    with pytest.warns(SeparationWarning, match="standard error for top"):
        fit = ordstat.fit(
            "y ~ x + top + (1 | id)", data, Cumulative("probit", quadrature=21)
        )
    rest = fit.update("y ~ x + (1 | id)", data[~data.top])
    assert_close(np.delete(estimates(fit), 1), estimates(rest), atol=1e-4)
    assert_close(fit.llf, rest.llf, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_two_visits_in_perfect_order_give_no_errors(seed):
    data = grouped(30, 2)
    levels = 2 * np.random.default_rng(seed).normal(size=30)[data.id]
    data["y"] = np.digitize(data.t + levels, [-1, 0.5, 2])
    with pytest.warns(ConvergenceWarning, match="swamp the latent error"):
        assert ordstat.fit("y ~ t + (1 | id)", data, "probit").bse.isna().all()
