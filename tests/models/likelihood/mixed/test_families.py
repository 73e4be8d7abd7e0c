"""Random terms in the adjacent-category and sequential families."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import ordstat
from ordstat.models import Sequential
from tests.models.likelihood.by_hand import STEPWISE, rank_chances
from tests.models.likelihood.mixed.by_hand import (
    by_group,
    dummies,
    integrated,
    normal_grid,
    own_logs,
)
from tests.support import assert_close, grouped

DATA = grouped(30, 6)
X, ARM, T = (DATA[name].to_numpy(float) for name in ("x", "arm", "t"))
MODELS = STEPWISE | {"stopping cauchit": Sequential("cauchit")}


def deviations(fit):
    parts = fit.variance_components().to_frame()
    return parts.estimate[parts.kind == "sd"].to_numpy()


def with_intercept(model, values):
    """The slope of x, the thresholds, the nominal effects of arm, and the deviation."""
    points, weights = normal_grid(141)
    eta = values[1:4] + np.outer(ARM, values[4:7]) - values[0] * X[:, None]
    proba = rank_chances(model, eta - values[7] * points[:, None, None])
    return integrated(by_group(own_logs(DATA, proba), DATA.id), weights).sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.usefixtures("without_profiles")
def test_a_random_intercepts_estimates_and_predictions_follow_from_the_integral(name):
    model = replace(MODELS[name], quadrature=31)
    fit = ordstat.fit("y ~ x + (1 | id)", DATA, model, nominal="~ arm")
    top = np.append(fit.params, deviations(fit))
    assert fit.llf == pytest.approx(with_intercept(model, top), abs=1e-4)
    slopes = approx_fprime(top, lambda v: with_intercept(model, v), 1e-5, centered=True)
    assert_close(slopes, 0, atol=1e-3)
    covariance = np.linalg.inv(-approx_hess(top, lambda v: with_intercept(model, v)))
    assert_close(fit.bse, covariance.diagonal()[:-1] ** 0.5, rtol=1e-3)

    # A new group's probabilities, and their errors, average over its effect.
    points, weights = normal_grid(281)

    def averaged(v):
        return weights @ rank_chances(
            model, v[1:4] + v[4:7] - 0.7 * v[0] - v[7] * points[:, None]
        )

    shown = fit.probabilities({"x": [0.7], "arm": [1]}, random="marginal")
    assert_close(shown.estimate, averaged(top), atol=1e-7)
    gradient = approx_fprime(top, averaged, 1e-5, centered=True)
    assert_close(
        shown.std_error, np.diag(gradient @ covariance @ gradient.T) ** 0.5, rtol=2e-3
    )


@pytest.mark.parametrize("name", ["adjacent", "stopping"])
@pytest.mark.usefixtures("without_profiles")
def test_the_default_nodes_are_enough(name):
    fit = ordstat.fit("y ~ x + (1 | id)", DATA, name, nominal="~ arm")
    top = np.append(fit.params, deviations(fit))
    assert fit.llf == pytest.approx(with_intercept(MODELS[name], top), abs=0.01)
    assert fit.variance_components().to_frame().kind.tolist() == ["sd"]


@pytest.mark.parametrize("name", ["adjacent", "stopping"])
@pytest.mark.usefixtures("without_profiles")
def test_a_random_slope_has_the_likelihood_of_the_double_integral(name):
    data, model = grouped(30, 6, slope_sd=0.5), replace(MODELS[name], quadrature=15)
    fit = ordstat.fit("y ~ x + (1 + t || id)", data, model)
    (level, slope), (points, weights) = deviations(fit), normal_grid(57)
    shifts = level * points[:, None, None] + slope * points[:, None] * T
    eta = fit.params.to_numpy()[1:] - (fit.params["x"] * X + shifts)[..., None]
    logs = by_group(own_logs(data, rank_chances(model, eta)), data.id)
    assert fit.llf == pytest.approx(
        integrated(integrated(logs, weights), weights).sum(), abs=1e-3
    )


@pytest.mark.parametrize("name", ["adjacent", "continuation cloglog"])
@pytest.mark.usefixtures("without_profiles")
def test_crossed_groups_have_laplaces_likelihood(name):
    model = replace(MODELS[name], quadrature=1)
    fit = ordstat.fit("y ~ x + (1 | id) + (1 | t)", grouped(12, 8), model)
    data = grouped(12, 8)
    loadings = np.hstack(
        [
            sd * dummies(data[g])
            for sd, g in zip(deviations(fit), ("id", "t"), strict=True)
        ]
    )
    eta = fit.params.to_numpy()[1:] - fit.params["x"] * data.x.to_numpy()[:, None]

    def loss(effects):
        proba = rank_chances(model, eta - (loadings @ effects)[:, None])
        return effects @ effects / 2 - own_logs(data, proba).sum()

    mode = optimize.minimize(loss, np.zeros(20), jac="3-point", tol=1e-8).x
    expected = -loss(mode) - np.linalg.slogdet(approx_hess(mode, loss))[1] / 2
    assert fit.llf == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["adjacent", "stopping"])
@pytest.mark.usefixtures("without_profiles")
def test_a_large_sample_recovers_the_truth(name):
    rng, cuts = np.random.default_rng(1), np.array([-1.0, 0.2, -0.3, 1.0])
    group, x = np.arange(6000) // 10, rng.normal(size=6000)
    latent = 0.5 * x + 0.7 * rng.normal(size=600)[group]
    below = rank_chances(MODELS[name], cuts - latent[:, None]).cumsum(axis=1)
    data = {"y": (rng.random((6000, 1)) > below).sum(axis=1), "x": x, "id": group}
    fit = ordstat.fit("y ~ x + (1 | id)", data, name)
    assert (abs(fit.params - [0.5, *cuts]) < 3 * fit.bse).all()
    assert deviations(fit).item() == pytest.approx(0.7, abs=0.07)


def test_with_two_ranks_the_three_logit_families_are_one_model():
    data = DATA.assign(y=DATA.y > 2)
    logit, *others = (
        ordstat.fit("y ~ x + (1 | id)", data, name)
        for name in ("logit", "adjacent", "stopping")
    )
    for fit in others:
        assert_close(fit.tidy().iloc[:, 1:], logit.tidy().iloc[:, 1:], rtol=1e-4)
        assert_close(fit.predict_proba(data), logit.predict_proba(data), atol=1e-7)


@pytest.mark.filterwarnings("ignore::ordstat.errors.SeparationWarning")
@pytest.mark.parametrize("name", ["adjacent", "stopping"])
def test_separation_spoils_only_the_rows_that_it_concerns(name, tmp_path):
    data = DATA.assign(s=(DATA.y == DATA.y.max()) * (DATA.index % 2))
    fit = ordstat.fit("y ~ x + s + (1 | id)", data, name)
    fit.save(tmp_path / "fit.ordstat", rows="needed")
    for each in (fit, ordstat.load(tmp_path / "fit.ordstat")):
        others, separated = (
            each.probabilities(data[:1].assign(s=s)).std_error for s in (0, 1)
        )
        assert others.notna().all()
        assert separated.isna().all()
