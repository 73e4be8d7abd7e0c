"""Short runs of the studies of surveys and imputation, on seeds that the manual does not report."""

import runpy
import subprocess
import sys

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

SURVEYS = runpy.run_path(EXAMPLES / "survey_tests.py")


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


@pytest.fixture
def imputation(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return runpy.run_path(EXAMPLES / "imputation_tests.py")


@pytest.mark.parametrize("name", ["interaction", "codes", "clustered"])
def test_imputing_is_unbiased_and_its_intervals_cover(imputation, name):
    found = imputation["results"](name, "ordstat", range(10_000, 10_040))
    judged = imputation["judged"](found, imputation["STUDIES"][name].truth)
    assert 100 - judged["coverage"] <= most_misses(40)
    assert abs(judged["bias"]) < 3.3 / 40**0.5


def test_complete_cases_are_biased_by_the_same_dropout(imputation):
    found = imputation["results"]("clustered", "complete", range(10_000, 10_040))
    assert imputation["judged"](found, 0)["bias"] > 1


def test_the_study_of_tests_after_imputing_runs(imputation):
    found = [
        imputation["rejections"]("independent", seed) for seed in range(10_000, 10_004)
    ]
    assert list(found[0].index) == ["arm", "factor", "Brant", "subgroups"]
    assert sum(each.sum() for each in found) <= 4
