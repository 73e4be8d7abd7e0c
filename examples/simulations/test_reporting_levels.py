"""A short run of the study of a paper's intervals, on seeds that the manual does not report."""

import runpy

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

STUDY = runpy.run_path(EXAMPLES / "reporting_tests.py")


@pytest.mark.parametrize(
    ("study", "design", "trials"),
    [
        ("trial", STUDY["TRIALS"]["200 rows"], 120),
        ("trial", STUDY["TRIALS"]["20 clusters of 10"], 40),
        ("prediction", STUDY["PREDICTIONS"]["30 clusters of 10"], 40),
    ],
)
def test_intervals_cover(study, design, trials):
    rates = STUDY["rates"](STUDY[study], design, trials, first_seed=10_000)
    assert rates["No interval"] == 0
    assert rates.max() <= 100 * stats.binom.ppf(0.9995, trials, 0.05) / trials
