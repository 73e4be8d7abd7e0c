"""Short runs of the study of smooths and chosen terms, on seeds that the manual does not report."""

import runpy

import pytest
from scipy import stats

from tests.test_examples import EXAMPLES

STUDY = runpy.run_path(EXAMPLES / "shape_tests.py")


def rates(study, design, trials):
    work, designs = STUDY["STUDIES"][study]
    return STUDY["rates"](work, designs[design], trials, first_seed=10_000)


def most(trials):
    return 100 * stats.binom.ppf(0.9995, trials, 0.05) / trials


@pytest.mark.parametrize(
    ("design", "trials"), [("400 rows", 120), ("50 clusters of 10", 40)]
)
def test_smooths_hold_their_level(design, trials):
    found = rates("smooths", design, trials)
    assert found["Withheld"] == 0
    assert found.max() <= most(trials)


def test_intervals_cover_after_freeing_terms_where_the_usual_ones_do_not():
    found = rates("auto", "Moderate", 150)
    assert found["ordstat"] <= most(150) < found["As if planned"]
