"""95% intervals hold the truth about 95% of the time."""

import numpy as np
import pytest
from scipy import special, stats

import ordstat
from tests.support import SLOPES, proportional_odds

SAMPLES = 200
CUTS = 1.3 * special.logit([1 / 3, 2 / 3])


def wald(fit, _):
    return fit.conf_int().loc["x"], SLOPES[0]


def threshold(fit, _):
    return fit.conf_int().loc["2|3"], CUTS[1]


def profile(fit, _):
    return fit.conf_int(method="profile").loc["z"], SLOPES[1]


def clustered(fit, data):
    twice = data.loc[data.index.repeat(2)].reset_index()
    return fit.update(data=twice).robust("index").conf_int().loc["x"], SLOPES[0]


def threshold_model(fit, _):
    return fit.update(model="all_threshold").conf_int().loc["x"], SLOPES[0]


def probability(fit, data):
    ends = fit.probabilities(data[:1].assign(x=2, z=0, u=0)).iloc[0]
    return ends, special.expit(CUTS[0] - 2 * SLOPES[0])


def margin(fit, data):
    slope = (
        stats.logistic.pdf(CUTS[1] - data[["x", "z", "u"]] @ SLOPES).mean() * SLOPES[2]
    )
    return fit.margins("u").to_frame().iloc[2], slope


@pytest.fixture(scope="module")
def fits():
    tables = (proportional_odds(300, 3, seed) for seed in range(SAMPLES))
    return [(ordstat.fit("y ~ x + z + u", table), table) for table in tables]


@pytest.mark.parametrize(
    "interval",
    [wald, threshold, profile, clustered, threshold_model, probability, margin],
)
def test_coverage(interval, fits):
    found = [interval(*each) for each in fits]
    covered = np.sum(
        [ends.conf_low <= truth <= ends.conf_high for ends, truth in found]
    )
    low, high = stats.binom.interval(0.995, SAMPLES, 0.95)
    assert low <= covered <= high
