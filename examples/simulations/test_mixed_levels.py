"""A short run of the study of mixed models' tests, on seeds that the manual does not report."""

import runpy

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

STUDY = runpy.run_path(EXAMPLES / "mixed_tests.py")


@pytest.mark.parametrize(
    ("design", "trials"), [("10 groups of 10", 120), ("200 groups of 3, SD 0", 30)]
)
def test_tests_and_intervals_hold_their_level(design, trials):
    rates = STUDY["rates"](STUDY["DESIGNS"][design], trials, first_seed=10_000)
    most = 100 * stats.binom.ppf(0.999, trials, 0.05) / trials
    assert rates["No result"] == 0
    assert rates.drop("z between").max() <= most
