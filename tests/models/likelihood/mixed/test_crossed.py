"""Crossed groups and three levels, against their whole integral and in large samples."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special

import ordstat
from ordstat.models import Adjacent, Cumulative, Sequential
from tests.internals import predictor_of
from tests.models.likelihood.mixed.by_hand import (
    by_group,
    chances,
    integrated,
    normal_grid,
    own_logs,
)
from tests.support import assert_close, flat

pytestmark = pytest.mark.filterwarnings("ignore:.*has only . groups")

CROSSED = "y ~ x + (1 | id) + (1 | rater)"
LAPLACE = Cumulative(quadrature=1)


def rated(subjects, raters, *, ratings=2, sd=2.0, rater_sd=0.8, cuts=(0.0,), seed=0):
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(subjects), ratings)
    data = pd.DataFrame({"id": subject, "rater": rng.integers(0, raters, len(subject))})
    data["x"], data["z"] = rng.normal(size=(2, len(data)))
    latent = data.x + sd * rng.normal(size=subjects)[subject]
    latent += rater_sd * rng.normal(size=raters)[data.rater]
    return data.assign(
        y=1 + np.searchsorted(cuts, latent + rng.logistic(size=len(data)))
    )


def whole_integral(data, slope, cut, sd, rater_sd):
    """Over three raters' effects on a grid, and within that over each subject's."""
    points, weights = normal_grid(29)
    nodes, shares = np.polynomial.hermite_e.hermegauss(13)
    logs, masses = [], []
    for cell in itertools.product(range(len(nodes)), repeat=3):
        latent = slope * data.x + rater_sd * nodes[list(cell)][data.rater]
        proba = chances(
            "logit", np.array([cut]), latent.to_numpy() + sd * points[:, None]
        )
        logs.append(integrated(by_group(own_logs(data, proba), data.id), weights).sum())
        masses.append(np.prod(shares[list(cell)] / shares.sum()))
    return special.logsumexp(logs, b=masses)


@pytest.mark.slow
def test_the_likelihood_is_near_the_whole_integral_where_laplaces_is_not():
    data = rated(60, 3, seed=5)
    gaps = []
    for model in (Cumulative(), LAPLACE):
        fit = ordstat.fit(CROSSED, data, model)
        deviations = fit.variance_components().to_frame().estimate
        assert (deviations > 0.3).all()
        gaps.append(abs(fit.llf - whole_integral(data, *fit.params, *deviations)))
    assert gaps[0] < 0.05
    assert gaps[1] > 0.5


@pytest.mark.parametrize(
    ("terms", "model", "options"),
    [
        ("(1 | id) + (1 | rater)", Cumulative("cauchit"), {}),
        ("(x | id) + (z || rater)", Cumulative(quadrature=3), {"weights": "n"}),
        ("(1 | id) + (1 | rater)", Cumulative("cloglog"), {"scale": "~ z"}),
        ("(1 | id) + (1 | rater)", Adjacent(), {}),
        ("(1 | id) + (1 | rater)", Sequential(), {"nominal": "~ z"}),
    ],
)
def test_the_gradient_is_that_of_the_approximation(terms, model, options):
    data = rated(60, 8, ratings=4, cuts=(-1, 1)).eval("n = 1 + id % 2")
    solution = predictor_of(
        ordstat.fit(f"y ~ x + {terms}", data, model, **options)
    ).solution
    at, point = solution.likelihood.at, solution.point.parameters + 0.02
    direction = np.random.default_rng(0).normal(size=len(point))
    rise = at(point + 1e-5 * direction).value - at(point - 1e-5 * direction).value
    assert solution.likelihood.is_in_turn
    assert_close(at(point).gradient @ direction, rise / 2e-5, rtol=1e-5, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["(1 | id) + (1 | rater)", "(1 | school/class/id)"])
def test_two_binary_ratings_give_the_subjects_deviation(terms):
    data = rated(10_000, 20, rater_sd=0.5 * ("rater" in terms))
    data = data.assign(school=data.id // 1000, **{"class": data.id // 200})
    deviations = []
    for model in (Cumulative(), LAPLACE):
        effects = predictor_of(ordstat.fit(f"y ~ x + {terms}", data, model)).effects
        deviations.append(abs(effects.root[0, 0]))
    assert deviations[0] == pytest.approx(2, rel=0.05)
    assert deviations[1] < 1.7


def test_the_summary_says_how_each_grouping_was_integrated(tmp_path):
    fit = ordstat.fit("y ~ x + (1 | rater) + (1 | id)", rated(150, 8))
    method = "nodes for id, and the Laplace approximation for rater"
    assert method in flat(fit.summary(scores=False))
    assert fit.variance_components().to_frame().conf_high.notna().all()
    fit.save(tmp_path / "model", rows=True)
    loaded = ordstat.load(tmp_path / "model")
    assert method in flat(ordstat.table(loaded, statistics=[]))
    assert_close(
        loaded.drop1().to_frame().p_value, fit.drop1().to_frame().p_value, rtol=1e-3
    )


def test_a_small_bias_withholds_nothing():
    fit = ordstat.fit(CROSSED, rated(200, 40, ratings=3, cuts=(-1.5, 0, 1.5)))
    assert fit.variance_components().to_frame().conf_low.gt(0).all()


@pytest.mark.slow
def test_biased_variances_are_withheld_unless_laplace_was_asked_for():
    data = rated(500, 480, rater_sd=2, cuts=(-1, 1))
    fit = ordstat.fit(CROSSED, data)
    table = fit.variance_components()
    assert table.to_frame()[["estimate", "conf_low", "conf_high"]].isna().all(axis=None)
    assert "they are withheld. To get them, keep only one random term" in flat(table)
    assert "biases the variances" in flat(ordstat.table(fit, statistics=[]))
    asked = fit.update(model=LAPLACE).variance_components()
    assert asked.to_frame().conf_high.notna().all()
