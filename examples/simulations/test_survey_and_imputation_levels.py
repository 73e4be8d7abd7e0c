"""Short runs of the studies of surveys and imputation, on seeds that the manual does not report."""

import runpy
import subprocess
import sys

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

SURVEYS = runpy.run_path(EXAMPLES / "survey_tests.py")
IMPUTATION = runpy.run_path(EXAMPLES / "imputation_tests.py")


def most_misses(trials):
    return 100 * stats.binom.ppf(0.9995, trials, 0.05) / trials


@pytest.mark.parametrize(
    ("design", "trials"),
    [("A domain of units", 150), ("Half of all units", 100), ("Fay", 60)],
)
def test_intervals_cover_the_finite_population(design, trials):
    rates = SURVEYS["rates"](SURVEYS["DESIGNS"][design], trials, first_seed=10_000)
    assert rates["No interval"] == 0
    assert rates.drop("No interval").mean() > 2.5
    assert rates.max() <= most_misses(trials)


def test_the_command_in_the_manual_gives_the_same_rates_with_two_jobs():
    command = [sys.executable, EXAMPLES / "survey_tests.py", "Fay", "--trials", "4"]
    printed = subprocess.check_output([*command, "--jobs", "2"], text=True)
    rates = SURVEYS["rates"](SURVEYS["DESIGNS"]["Fay"], 4)
    assert printed == f"Fay {rates.round(1).to_dict()}\n"


def test_imputing_removes_the_bias_of_complete_cases():
    found = IMPUTATION["study"](60, first_seed=10_000)
    judged = IMPUTATION["judged"](found)
    assert (100 - judged.coverage).max() <= most_misses(60)
    assert (judged.bias.abs() < 3.5 * judged.error).all()
    dropping = IMPUTATION["judged"](found.assign(estimate=found.complete))
    assert abs(dropping.bias["z"]) > 2 * abs(judged.bias["z"])
