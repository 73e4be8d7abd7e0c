import re

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import ordstat
from ordstat.models import Ensemble
from ordstat.models.learners.distinct_rows import DistinctRows, NormalScores
from ordstat.models.learners.ensemble import learned_weights, pooled, share_corrections
from tests.support import assert_close, flat, proportional_odds


def pool_of_noise(n_rows, weights, shares):
    """Three members' ratios, and ranks that are drawn from their pool."""
    rng = np.random.default_rng(0)
    ratios = rng.normal(size=(3, n_rows, len(shares)))
    proba = shares * np.exp(sum(w * r for w, r in zip(weights, ratios, strict=True)))
    proba /= proba.sum(axis=1, keepdims=True)
    ranks = (rng.random((n_rows, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    assert_close(pooled(np.array(weights), ratios, shares), proba)
    return ratios, np.tile(shares, (n_rows, 1)), ranks


def test_many_rows_give_the_true_weights_and_few_the_defaults():
    defaults, shares = np.full(3, 0.4), np.array([0.1, 0.6, 0.3])
    many = pool_of_noise(30_000, [0.9, 0.3, -0.2], shares)
    found = learned_weights(defaults, *many, np.ones(30_000))
    assert_close(found, [0.9, 0.3, 0], atol=0.03)
    few = pool_of_noise(10, [0.9, 0.3, -0.2], shares)
    assert_close(learned_weights(defaults, *few, np.ones(10)), defaults, atol=0.08)


def test_the_weights_maximise_the_penalised_likelihood():
    defaults, counts = np.full(3, 0.4), 1.0 + np.arange(80) % 3
    ratios, shares, ranks = pool_of_noise(80, [0.9, 0.3, 0.2], np.array([0.2, 0.8]))

    def loss(weights):
        own = pooled(weights, ratios, shares)[np.arange(80), ranks]
        return -counts @ np.log(own) - stats.norm.logpdf(weights, defaults, 0.1).sum()

    expected = optimize.minimize(loss, defaults, method="Powell", tol=1e-10).x
    found = learned_weights(defaults, ratios, shares, ranks, counts)
    assert_close(found, expected, atol=1e-4)


def test_the_trees_gain_weight_on_steps_and_the_summary_says_so():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.integers(8, size=600), "z": rng.integers(3, size=600)}
    )
    is_noise = rng.random(600) < 0.2
    data["y"] = np.where(is_noise, rng.integers(3, size=600), 2 * (data.x % 2))
    data.loc[data.z == 0, "y"] = np.where(is_noise, data.y, 1)[data.z == 0]
    fit = ordstat.fit("y ~ x + z", data[:500], "ensemble")
    summary = flat(fit.summary(data[500:]))
    assert float(re.search(r"Boosted ordinal trees (\S+) 0\.55", summary)[1]) > 0.7


def test_normal_scores_are_those_of_the_mid_ranks():
    x = np.random.default_rng(0).poisson(3, (200, 1)).astype(float)
    scores = NormalScores.of(DistinctRows.of(x, np.zeros(200, int), np.ones(200)))
    expected = stats.zscore(stats.norm.ppf((stats.rankdata(x) - 0.5) / 200))
    assert_close(scores(x)[:, 0], expected)


def test_shares_are_shrunk_only_where_the_counts_allow():
    even = np.array([26.0, 33, 28, 35, 28])
    assert_close(even * share_corrections(even), 30, atol=0.6)
    assert_close(share_corrections(np.array([20.0, 60, 150, 70])), 1, atol=0.1)


@pytest.mark.slow
def test_beats_proportional_odds_on_a_curve_and_keeps_up_on_its_own_ground():
    def f1(model, formula, frame):
        return ordstat.fit(formula, frame[:200], model).score(frame[200:])["f1"]

    data = proportional_odds(5200)
    assert (
        f1("ensemble", "y ~ x + z + u", data)
        > f1("logit", "y ~ x + z + u", data) - 0.015
    )
    data["y"] = np.digitize(data.x * data.z + data.u / 4, [-0.4, 0, 0.4])
    assert (
        f1(Ensemble(shrink_shares=False), "y ~ x + z", data)
        > f1("logit", "y ~ x + z", data) + 0.15
    )


def test_noise_warns():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"y": rng.integers(3, size=90), "x": rng.normal(size=90)})
    with pytest.warns(ordstat.OrdstatWarning, match="ensemble is no better"):
        ordstat.fit("y ~ x", noise, "ensemble")
