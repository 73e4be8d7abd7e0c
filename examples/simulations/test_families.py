"""The other families, Firth's estimates and robust tests hold their level."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ordstat
from ordstat.models import Cumulative, Sequential
from tests.support import HERE

SAMPLES = 300
CLUSTERS = runpy.run_path(HERE.parent / "examples" / "cluster_tests.py")
FURTHER = runpy.run_path(HERE.parent / "examples" / "further_terms.py")


def most(samples, rate=0.05):
    return stats.binom.ppf(0.995, samples, rate)


def proba_under(family, x):
    """With a slope of 0.6; in the multinomial model, that is the second rank's."""
    if family in ("adjacent", "multinomial"):
        steps = [0, 1, 2, 3] if family == "adjacent" else [0, 1, -1, 0.5]
        return special.softmax(np.outer(0.6 * x, steps), axis=1)
    eta = np.array([-1, -0.5, 0]) - 0.6 * x[:, None]
    stops = special.expit(eta) if family == "stopping" else -np.expm1(-np.exp(eta))
    stops = np.column_stack([stops, np.ones(len(x))])
    return stops * np.cumprod(
        np.column_stack([np.ones(len(x)), 1 - stops[:, :-1]]), axis=1
    )


@pytest.mark.parametrize("family", ["adjacent", "stopping", "multinomial", "cloglog"])
def test_tests_and_intervals_of_a_family(family):
    rng, errors = np.random.default_rng(0), []
    model = Sequential("cloglog") if family == "cloglog" else family
    name = "1:x" if family == "multinomial" else "x"
    for _ in range(SAMPLES):
        data = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "noise"])
        proba = proba_under(family, data.x.to_numpy())
        data["y"] = (proba.cumsum(axis=1) < rng.random((200, 1))).sum(axis=1)
        fit = ordstat.fit("y ~ x + noise", data, model)
        slope, top = fit.conf_int().loc[name], fit.probabilities(data[:1]).iloc[-1]
        errors.append(
            [
                not slope.conf_low < 0.6 < slope.conf_high,
                not top.conf_low < proba[0, -1] < top.conf_high,
                fit.drop1().to_frame().p_value[1] < 0.05,
                fit.goodness_of_fit(5).to_frame().p_value[0] < 0.05,
            ]
        )
    counts = np.sum(errors, axis=0)
    print(family, 100 * counts / SAMPLES)
    assert (counts <= most(SAMPLES)).all()
    assert (counts >= stats.binom.ppf(0.001, SAMPLES, 0.05))[:3].all()


@pytest.mark.parametrize("slope", [0, 2.5])
def test_firths_intervals_hold_and_his_estimates_are_unbiased_in_small_samples(slope):
    """With the larger slope, about a third of the samples are separated."""
    rng, x, found = np.random.default_rng(0), np.arange(24) % 2, []
    for _ in range(SAMPLES):
        y = np.digitize(slope * x + rng.logistic(size=24), [-1, 0.5])
        fit = ordstat.fit("y ~ x", {"y": y, "x": x}, Cumulative(firth=True))
        found.append([fit.params["x"], *fit.conf_int().loc["x"]])
    estimates, low, high = np.transpose(found)
    print(slope, estimates.mean(), 100 * np.mean((slope < low) | (slope > high)))
    assert ((slope < low) | (slope > high)).sum() <= most(SAMPLES)
    assert estimates.mean() == pytest.approx(slope, abs=3 * stats.sem(estimates))


@pytest.mark.parametrize("name", ["35 unequal, 3 treated", "10 unequal"])
def test_cluster_tests(name):
    design, simulate = CLUSTERS["DESIGNS"][name], CLUSTERS["simulate"]
    tests = list(CLUSTERS["TESTS"])
    small = simulate(design, 200, 1)[tests]
    assert small.notna().mean().min() > 0.9
    assert (small <= 0.05).sum().max() <= most(200)
    assert (simulate(design, 50, 1, "large-sample")["overall"] <= 0.05).sum() > most(50)
    assert (simulate(design, 50, 2, effect=1)["overall"] <= 0.05).sum() > most(50)


@pytest.mark.parametrize("name", FURTHER["DESIGNS"])
def test_shaped_nominal_and_random_terms(name):
    counts = FURTHER["rates"](name, 100)
    assert (counts <= most(100)).all()
    assert counts.sum() >= stats.binom.ppf(0.001, 100 * len(counts), 0.05)
