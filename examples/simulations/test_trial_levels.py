"""Short runs of the studies of trials and of proportional odds, on seeds of their own."""

import runpy

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

TRIALS = runpy.run_path(EXAMPLES / "trial_tests.py")
PARALLEL = runpy.run_path(EXAMPLES / "parallel_tests.py")


def most_errors(samples):
    """The percentage that a method with a level of 5% passes in one run of 2,000."""
    return 100 * stats.binom.ppf(0.9995, samples, 0.05) / samples


@pytest.mark.parametrize(
    ("design", "trials"),
    [
        ("30 an arm", 80),
        ("No deaths under the drug, 100 an arm", 40),
        ("Confounding and an omitted curve", 60),
        ("Dropout and confounding, 200 an arm", 60),
        ("12 clusters of 20", 50),
    ],
)
def test_the_intervals_of_treatment_effects_cover(design, trials):
    found = TRIALS["coverage"](TRIALS["DESIGNS"][design], trials, first_seed=10_000)
    assert found["no_interval"] == 0
    assert 100 - found[TRIALS["MEASURES"]].min() <= most_errors(trials) + 1e-9


def test_the_study_sees_that_the_models_own_risks_miss():
    design = TRIALS["DESIGNS"]["200 an arm"]
    found = TRIALS["coverage"](design, 15, "model", first_seed=10_000)
    assert found["risk_difference"] < 50


@pytest.mark.parametrize(
    ("design", "samples"),
    [
        ("60 rows, sparse ranks", 100),
        ("200 rows, rare levels", 60),
        ("20 clusters of 15", 40),
    ],
)
def test_the_tests_of_proportional_odds_hold_their_level(design, samples):
    found = PARALLEL["rejections"](PARALLEL["DESIGNS"][design], samples, 10_000)
    assert found["untested"] == 0
    assert (found[["summary", "brant"]] <= most_errors(samples) + 1e-9).all()


def test_the_tests_of_proportional_odds_have_power():
    found = PARALLEL["rejections"](PARALLEL["DESIGNS"]["Power: 400 rows"], 20, 10_000)
    assert (found[["summary", "brant"]] >= 70).all()
